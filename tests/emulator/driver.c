/* The driver's entry points: their checks, and the failures that tests ask for. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "tests/emulator/inside.h"

#pragma GCC visibility push(default)
#define DRIVER_PROTOTYPE(name, parameters) int name parameters;
DRIVER_CALLS(DRIVER_PROTOTYPE)
#pragma GCC visibility pop

enum { MAX_EVENTS = 64, MAX_GRID_SIDE = 65535 };

struct emulator emulated;

struct CUmod_st {
    const char *image;
    size_t bytes;
    bool is_text;
};

static struct CUctx_st {
    bool initialized;
    int holders;
    struct CUmod_st module;
    struct CUevent_st events[MAX_EVENTS];
    bool event_exists[MAX_EVENTS];
} card;

static _Thread_local struct CUctx_st *current;

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 10) : otherwise;
}

__attribute__((constructor)) static void read_settings(void)
{
    const char *order = getenv("EMULATED_ORDER");
    emulated = (struct emulator){
        .vram_bytes = setting("EMULATED_VRAM", 512 << 20),
        .capability = (int)setting("EMULATED_CAPABILITY", 120),
        .driver = (int)setting("EMULATED_DRIVER", 13090),
        .processors = (int)setting("EMULATED_PROCESSORS", 3),
        .drives_display = setting("EMULATED_DISPLAY", 0),
        .reversed = order && strcmp(order, "reverse") == 0,
        .init_result = (int)setting("EMULATED_INIT", DRIVER_SUCCESS),
        .usable_bytes = setting("EMULATED_USABLE", UINT64_MAX),
        .failing_call = setting("EMULATED_FAILING_CALL", 0),
        .failing_launch = setting("EMULATED_FAILING_LAUNCH", 0),
        .miscalculates = setting("EMULATED_MISCALCULATION", 0) == 1,
        .tensor_cores_miscalculate = setting("EMULATED_MISCALCULATION", 0) == 2,
    };
}

__attribute__((destructor)) static void write_report(void)
{
    const char *path = getenv("EMULATED_REPORT");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%llu %llu\n", (unsigned long long)emulated.peak_bytes,
                (unsigned long long)emulated.launches);
        fclose(file);
    }
}

__attribute__((visibility("default"))) struct emulator *emulator_get(void)
{
    return &emulated;
}

void emulator_fault(int error, const char *why)
{
    if (!emulated.error) {
        fprintf(stderr, "emulator: %s\n", why);
        snprintf(emulated.fault, sizeof emulated.fault, "%s", why);
        emulated.error = error;
    }
}

enum need { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT };

static int admit(const char *call, enum need need)
{
    emulated.last_call = call;
    if (++emulated.calls == emulated.failing_call) {
        emulated.failed_call = call;
        return strstr(call, "Alloc") ? DRIVER_OUT_OF_MEMORY : DRIVER_UNKNOWN;
    }
    if (need != NEEDS_NOTHING && !card.initialized)
        return DRIVER_NOT_INITIALIZED;
    if (need != NEEDS_CONTEXT)
        return DRIVER_SUCCESS;
    return current && card.holders ? emulated.error : DRIVER_INVALID_CONTEXT;
}

#define ENTER(need)                                                                                \
    do {                                                                                           \
        int refusal = admit(__func__, need);                                                       \
        if (refusal)                                                                               \
            return refusal;                                                                        \
    } while (0)
#define REQUIRE(condition, error)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return DRIVER_##error;                                                                 \
    } while (0)

int cuInit(unsigned flags)
{
    ENTER(NEEDS_NOTHING);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    REQUIRE(flags == 0, INVALID_VALUE);
    REQUIRE(!visible || *visible == '0', NO_DEVICE);
    card.initialized = emulated.init_result == DRIVER_SUCCESS;
    return emulated.init_result;
}

int cuDriverGetVersion(int *version)
{
    ENTER(NEEDS_NOTHING);
    *version = emulated.driver;
    return DRIVER_SUCCESS;
}

#define ERROR_TEXT(name, value)                                                                    \
    case value:                                                                                    \
        *text = #name;                                                                             \
        return DRIVER_SUCCESS;

int cuGetErrorString(int error, const char **text)
{
    switch (error) {
        DRIVER_ERRORS(ERROR_TEXT)
    default:
        *text = NULL;
        return DRIVER_INVALID_VALUE;
    }
}

int cuDeviceGetCount(int *count)
{
    ENTER(NEEDS_INIT);
    *count = 1;
    return DRIVER_SUCCESS;
}

int cuDeviceGet(int *device, int index)
{
    ENTER(NEEDS_INIT);
    REQUIRE(index == 0, INVALID_DEVICE);
    *device = 0;
    return DRIVER_SUCCESS;
}

int cuDeviceGetName(char *name, int size, int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(device == 0, INVALID_DEVICE);
    snprintf(name, size, "Emulated GPU");
    return DRIVER_SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(device == 0, INVALID_DEVICE);
    if (attribute == DRIVER_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = emulated.processors;
    else if (attribute == DRIVER_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)
        *value = emulated.drives_display;
    else if (attribute == DRIVER_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = emulated.capability / 10;
    else if (attribute == DRIVER_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *value = emulated.capability % 10;
    else
        return DRIVER_INVALID_VALUE;
    return DRIVER_SUCCESS;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(device == 0, INVALID_DEVICE);
    *bytes = emulated.vram_bytes;
    return DRIVER_SUCCESS;
}

int cuDevicePrimaryCtxRetain(struct CUctx_st **context, int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(device == 0, INVALID_DEVICE);
    if (emulated.error)
        return emulated.error;
    card.holders++;
    *context = &card;
    return DRIVER_SUCCESS;
}

/* This one lets go even when it is made to fail, so that a test can go on to its next case. */
int cuDevicePrimaryCtxRelease_v2(int device)
{
    int result = admit(__func__, NEEDS_INIT);
    REQUIRE(device == 0 && card.holders, INVALID_CONTEXT);
    if (--card.holders)
        return result;
    emulated.leaks = stream_destroy_all() + (card.module.image != NULL);
    emulated.leaks += memory_free_all();
    for (int i = 0; i < MAX_EVENTS; i++)
        emulated.leaks += card.event_exists[i];
    card = (struct CUctx_st){.initialized = true};
    return result;
}

int cuCtxSetCurrent(struct CUctx_st *context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(!context || context == &card, INVALID_CONTEXT);
    current = context;
    return DRIVER_SUCCESS;
}

static int read_cubin(struct CUmod_st *m)
{
    const Elf64_Ehdr *h = (const void *)m->image;
    REQUIRE(h->e_machine == EM_CUDA, INVALID_IMAGE);
    int target = (int)(h->e_flags >> (h->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
    REQUIRE(target / 10 == emulated.capability / 10 && target <= emulated.capability,
            NO_BINARY_FOR_GPU);
    m->bytes = h->e_shoff;
    emulated.image_capability = target;
    return DRIVER_SUCCESS;
}

static int read_ptx(struct CUmod_st *m)
{
    const char *version = strstr(m->image, ".version "), *target = strstr(m->image, ".target sm_");
    REQUIRE(version && target, INVALID_IMAGE);
    /* PTX 7.8 came with CUDA 11.8, 8.0 with 12.0, and so on. */
    char *minor;
    long major = strtol(version + strlen(".version "), &minor, 10);
    REQUIRE((major + 4) * 1000 + strtol(minor + 1, NULL, 10) * 10 <= emulated.driver ||
                major + 4 == 11, /* the stand-in's cubins are text too */
            UNSUPPORTED_PTX_VERSION);
    emulated.image_capability = (int)strtol(target + strlen(".target sm_"), NULL, 10);
    REQUIRE(emulated.image_capability <= emulated.capability, NO_BINARY_FOR_GPU);
    m->bytes = strlen(m->image);
    return DRIVER_SUCCESS;
}

int cuModuleLoadData(struct CUmod_st **module, const void *image)
{
    ENTER(NEEDS_CONTEXT);
    struct CUmod_st m = {.image = image, .is_text = memcmp(image, ELFMAG, SELFMAG) != 0};
    int result = m.is_text ? read_ptx(&m) : read_cubin(&m);
    result = result ? result : emulated.module_result;
    if (result == DRIVER_SUCCESS) {
        card.module = m;
        *module = &card.module;
    }
    return result;
}

int cuModuleUnload(struct CUmod_st *module)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(module == &card.module, INVALID_HANDLE);
    module->image = NULL;
    return DRIVER_SUCCESS;
}

int cuModuleGetFunction(struct CUfunc_st **function, struct CUmod_st *module, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(module == &card.module && module->image, INVALID_HANDLE);
    char symbol[128];
    size_t size = module->is_text ? snprintf(symbol, sizeof symbol, ".entry %.99s(", name)
                                  : snprintf(symbol, sizeof symbol, ".text.%.99s", name) + 1;
    REQUIRE(memmem(module->image, module->bytes, symbol, size) && kernels_find(name), NOT_FOUND);
    *function = (struct CUfunc_st *)kernels_find(name);
    return DRIVER_SUCCESS;
}

int cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER(NEEDS_CONTEXT);
    *available = emulated.vram_bytes - emulated.allocated_bytes;
    *total = emulated.vram_bytes;
    return DRIVER_SUCCESS;
}

int cuMemAlloc_v2(void **address, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(bytes, INVALID_VALUE);
    REQUIRE(emulated.allocated_bytes + bytes <= MIN(emulated.vram_bytes, emulated.usable_bytes),
            OUT_OF_MEMORY);
    return (*address = memory_allocate(MEMORY_DEVICE, bytes)) ? DRIVER_SUCCESS
                                                              : DRIVER_OUT_OF_MEMORY;
}

int cuMemFree_v2(void *address)
{
    ENTER(NEEDS_CONTEXT);
    return memory_free(MEMORY_DEVICE, address) ? DRIVER_SUCCESS : DRIVER_INVALID_VALUE;
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(bytes && flags == DRIVER_MEMHOSTALLOC_DEVICEMAP, INVALID_VALUE);
    return (*memory = memory_allocate(MEMORY_PINNED, bytes)) ? DRIVER_SUCCESS
                                                             : DRIVER_OUT_OF_MEMORY;
}

int cuMemHostGetDevicePointer_v2(void **address, void *memory, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags == 0 && memory_holds(MEMORY_PINNED, memory, 1), INVALID_VALUE);
    *address = memory;
    return DRIVER_SUCCESS;
}

int cuMemFreeHost(void *memory)
{
    ENTER(NEEDS_CONTEXT);
    return memory_free(MEMORY_PINNED, memory) ? DRIVER_SUCCESS : DRIVER_INVALID_VALUE;
}

/* A real driver takes pageable memory too, but then the copy overlaps with nothing. */
static int queue_bytes(struct CUstream_st *stream, struct work w)
{
    bool down = w.kind == WORK_DOWNLOAD;
    REQUIRE(stream_exists(stream), INVALID_HANDLE);
    REQUIRE(memory_holds(down ? MEMORY_PINNED : MEMORY_DEVICE, w.to, w.bytes), INVALID_VALUE);
    REQUIRE(w.kind == WORK_FILL ||
                memory_holds(down ? MEMORY_DEVICE : MEMORY_PINNED, w.from, w.bytes),
            INVALID_VALUE);
    stream_add(stream, w);
    return DRIVER_SUCCESS;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, struct CUstream_st *stream)
{
    ENTER(NEEDS_CONTEXT);
    return queue_bytes(stream,
                       (struct work){.kind = WORK_UPLOAD, .to = to, .from = from, .bytes = bytes});
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, struct CUstream_st *stream)
{
    ENTER(NEEDS_CONTEXT);
    emulated.downloads++;
    return queue_bytes(
        stream, (struct work){.kind = WORK_DOWNLOAD, .to = to, .from = from, .bytes = bytes});
}

int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, struct CUstream_st *stream)
{
    ENTER(NEEDS_CONTEXT);
    return queue_bytes(stream,
                       (struct work){.kind = WORK_FILL, .to = to, .value = value, .bytes = bytes});
}

int cuStreamCreate(struct CUstream_st **stream, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags == DRIVER_STREAM_NON_BLOCKING, INVALID_VALUE);
    return (*stream = stream_create()) ? DRIVER_SUCCESS : DRIVER_OUT_OF_MEMORY;
}

int cuStreamDestroy_v2(struct CUstream_st *stream)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(stream_exists(stream), INVALID_HANDLE);
    stream_destroy(stream);
    return DRIVER_SUCCESS;
}

int cuStreamQuery(struct CUstream_st *stream)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(stream_exists(stream), INVALID_HANDLE);
    return event_is_over(stream_end(stream)) ? DRIVER_SUCCESS : DRIVER_NOT_READY;
}

static bool wait_is_kept(void)
{
    return !emulated.ignored_wait || strcmp(emulated.ignored_wait, emulated.last_call) != 0;
}

int cuStreamSynchronize(struct CUstream_st *stream)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(stream_exists(stream), INVALID_HANDLE);
    if (wait_is_kept())
        event_reach(stream_end(stream));
    return emulated.error;
}

static bool event_exists(const struct CUevent_st *event)
{
    return (uintptr_t)event - (uintptr_t)card.events < sizeof card.events &&
           card.event_exists[event - card.events];
}

int cuStreamWaitEvent(struct CUstream_st *stream, struct CUevent_st *event, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(stream_exists(stream) && event_exists(event) && flags == 0, INVALID_HANDLE);
    if (wait_is_kept())
        stream_add(stream, (struct work){.kind = WORK_WAIT, .awaited = *event});
    return DRIVER_SUCCESS;
}

int cuEventCreate(struct CUevent_st **event, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags == DRIVER_EVENT_DISABLE_TIMING, INVALID_VALUE);
    bool *slot = memchr(card.event_exists, false, MAX_EVENTS);
    REQUIRE(slot, OUT_OF_MEMORY);
    *slot = true;
    *event = &card.events[slot - card.event_exists];
    **event = (struct CUevent_st){0};
    return DRIVER_SUCCESS;
}

int cuEventDestroy_v2(struct CUevent_st *event)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(event_exists(event), INVALID_HANDLE);
    card.event_exists[event - card.events] = false;
    return DRIVER_SUCCESS;
}

int cuEventRecord(struct CUevent_st *event, struct CUstream_st *stream)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(stream_exists(stream) && event_exists(event), INVALID_HANDLE);
    *event = stream_end(stream);
    return DRIVER_SUCCESS;
}

int cuEventSynchronize(struct CUevent_st *event)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(event_exists(event), INVALID_HANDLE);
    if (wait_is_kept())
        event_reach(*event);
    return emulated.error;
}

int cuLaunchKernel(struct CUfunc_st *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   struct CUstream_st *stream, void **parameters, void **extra)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(function && card.module.image && stream_exists(stream), INVALID_HANDLE);
    REQUIRE(grid_x - 1 < INT32_MAX && grid_y - 1 < MAX_GRID_SIDE && grid_z - 1 < MAX_GRID_SIDE,
            INVALID_VALUE);
    REQUIRE(block_y == 1 && block_z == 1 && !shared_bytes && parameters && !extra, INVALID_VALUE);
    REQUIRE(block_x == function->threads, LAUNCH_OUT_OF_RESOURCES);
    stream_add(stream, (struct work){.kind = WORK_LAUNCH,
                                     .kernel = function,
                                     .from = parameters[0],
                                     .grid = {grid_x, grid_y, grid_z},
                                     .doomed = ++emulated.launches == emulated.failing_launch});
    return DRIVER_SUCCESS;
}
