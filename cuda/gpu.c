/* Finding a card, and loading the kernels that suit it. */
#include "cuda/gpu.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cuda/card.h"
#include "cuda/images.h"
#include "engine/base/numbers.h"

enum {
    LEAST_MARGIN_BYTES = 256 << 20,
    DISPLAY_MARGIN_BYTES = 1 << 30, /* a desktop takes more as windows open */
    FIRST_WITH_TENSOR_CORES = 75,   /* that multiply bytes */
};

#define KERNEL_NAME(name, threads) #name,
static const char *const kernel_names[] = {KERNELS(KERNEL_NAME)};

const char *gpu_fault_note(enum gpu_fault fault)
{
    static const char *const notes[] = {
        [GPU_FINE] = "",
        [GPU_ABSENT] = "no GPU",
        [GPU_NOT_BUILT] = "GPU found, built without CUDA",
        [GPU_OLD_DRIVER] = "GPU driver too old",
        [GPU_UNSUPPORTED] = "GPU not supported",
        [GPU_MISMATCH] = "GPU failed its check",
        [GPU_OUT_OF_MEMORY] = "GPU out of memory",
        [GPU_FAILED] = "GPU failed",
    };
    return notes[fault];
}

static bool start_driver(struct gpu *g)
{
    struct error cause = {0};
    enum driver_state state = driver_load(&g->driver, &cause);
    if (state != DRIVER_LOADED)
        return card_fail(g, state == DRIVER_ABSENT ? GPU_ABSENT : GPU_OLD_DRIVER, "%s",
                         cause.message);
    int result = g->driver.cuInit(0);
    if (result == DRIVER_STUB_LIBRARY)
        return card_fail(g, GPU_ABSENT,
                         "libcuda.so.1 is the CUDA toolkit's stub, not a driver; if there is a "
                         "card, take the stubs folder out of LD_LIBRARY_PATH");
    if (result == DRIVER_NO_DEVICE)
        return card_fail(g, GPU_ABSENT,
                         "the NVIDIA driver finds no card; if there is one, check "
                         "CUDA_VISIBLE_DEVICES, and under WSL2 remove Linux's own NVIDIA driver");
    return card_note(g, result, "cuInit") && CARD_CALL(g, cuDriverGetVersion, &g->facts.driver);
}

static int attribute(struct gpu *g, int which)
{
    int value = 0;
    CARD_DO(g, cuDeviceGetAttribute, &value, which, g->device);
    return value;
}

static void write_identity(struct gpu_facts *f)
{
    snprintf(f->identity, sizeof f->identity, "%.28s-%d-%d-%.8s", f->name, f->processors % 10000,
             f->driver % 1000000, kernel_images.checksum);
    for (char *c = f->identity; *c; c++)
        if (!isalnum((unsigned char)*c))
            *c = '-';
}

static bool find_card(struct gpu *g, int index)
{
    struct gpu_facts *f = &g->facts;
    int count = 0;
    if (!CARD_CALL(g, cuDeviceGetCount, &count))
        return false;
    if (index < 0 || index >= count)
        return card_fail(g, GPU_ABSENT, "there is no GPU %d: the driver finds %d, numbered from 0",
                         index, count);
    size_t total = 0;
    CARD_DO(g, cuDeviceGet, &g->device, index);
    CARD_DO(g, cuDeviceGetName, f->name, (int)sizeof f->name - 1, g->device);
    CARD_DO(g, cuDeviceTotalMem_v2, &total, g->device);
    f->total_bytes = total;
    f->processors = attribute(g, DRIVER_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    f->capability = 10 * attribute(g, DRIVER_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    f->capability += attribute(g, DRIVER_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    /* The watchdog is what a display brings with it. */
    f->drives_display = attribute(g, DRIVER_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT);
    write_identity(f);
    return !g->failed;
}

/* A cubin serves later cards of its own generation, and is taken before any PTX. */
static const struct kernel_image *choose_image(int capability)
{
    const struct kernel_image *best = NULL;
    for (const struct kernel_image *i = kernel_images.list; i->capability; i++) {
        if (i->capability > capability || (!i->portable && i->capability / 10 != capability / 10))
            continue;
        if (!best ||
            (i->portable == best->portable ? i->capability > best->capability : best->portable))
            best = i;
    }
    return best;
}

static const struct kernel_image *find_image(struct gpu *g)
{
    const struct gpu_facts *f = &g->facts;
    const struct kernel_image *image = choose_image(f->capability);
    int toolkit = kernel_images.toolkit;
    /* A cubin needs only a driver of its toolkit's generation. PTX needs one at least as new. */
    int needed = image && image->portable ? toolkit : toolkit / 1000 * 1000;
    if (!toolkit)
        card_fail(g, GPU_NOT_BUILT,
                  "%s was found, but Hearth was built without CUDA; install nvcc and build again",
                  f->name);
    else if (!image)
        card_fail(g, GPU_UNSUPPORTED,
                  "this build has no kernels for %s (sm_%d); build with an nvcc that lists it "
                  "under --list-gpu-code",
                  f->name, f->capability);
    else if (f->driver < needed)
        card_fail(g, GPU_OLD_DRIVER,
                  "the NVIDIA driver runs CUDA up to %d.%d, but the kernels for %s need %d.%d; "
                  "update the driver, or build with an older nvcc",
                  f->driver / 1000, f->driver % 1000 / 10, f->name, needed / 1000,
                  needed % 1000 / 10);
    return g->failed ? NULL : image;
}

struct loading {
    struct gpu *gpu;
    const struct kernel_image *image;
};

static void *load_module(void *context)
{
    const struct loading *l = context;
    struct gpu *g = l->gpu;
    card_enter(g);
    CARD_DO(g, cuModuleLoadData, &g->module, l->image->data);
    /* Kernels take their memory when they are fetched, so all are, before any is counted. */
    for (int i = 0; i < KERNEL_COUNT; i++)
        CARD_DO(g, cuModuleGetFunction, &g->kernels[i], g->module, kernel_names[i]);
    return NULL;
}

/* The driver compiles PTX inside its calls, unless it has the result in its cache. Only the time
 * that they take tells which, so they run on a thread while this one reports. */
static void load_reporting(struct loading *l, const struct progress *progress)
{
    enum { PERIOD_NS = 100000000, SECOND_NS = 1000000000 };
    pthread_t thread;
    if (!l->image->portable || !progress || pthread_create(&thread, NULL, load_module, l) != 0) {
        load_module(l);
        return;
    }
    struct timespec until;
    do {
        progress_report(progress, "the driver is compiling kernels", 0, 0, &(struct error){0});
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + PERIOD_NS) / SECOND_NS;
        until.tv_nsec = (until.tv_nsec + PERIOD_NS) % SECOND_NS;
    } while (pthread_timedjoin_np(thread, NULL, &until) != 0);
}

static bool load_kernels(struct gpu *g, const struct progress *progress)
{
    const struct kernel_image *image = find_image(g);
    struct CUctx_st *context = NULL;
    if (!image || !CARD_CALL(g, cuDevicePrimaryCtxRetain, &context, g->device))
        return false;
    g->context = context;
    /* The GTX 16 cards take the same instructions, but have no tensor cores to run them on. */
    g->facts.uses_tensor_cores =
        image->capability >= FIRST_WITH_TENSOR_CORES && !strstr(g->facts.name, "GTX 16");
    load_reporting(&(struct loading){g, image}, progress);
    card_enter(g);
    CARD_DO(g, cuStreamCreate, &g->work, DRIVER_STREAM_NON_BLOCKING);
    return CARD_CALL(g, cuStreamCreate, &g->copies, DRIVER_STREAM_NON_BLOCKING);
}

struct gpu *gpu_open(int index, const struct progress *progress, enum gpu_fault *fault,
                     struct error *err)
{
    struct gpu *g = calloc(1, sizeof *g);
    if (!g) {
        *fault = GPU_FAILED;
        fail_memory(err);
        return NULL;
    }
    bool ok = start_driver(g) && find_card(g, index) && load_kernels(g, progress);
    *fault = g->fault;
    if (ok)
        return g;
    card_check(g, err);
    gpu_close(g);
    return NULL;
}

void gpu_close(struct gpu *g)
{
    if (g && g->context) {
        g->driver.cuCtxSetCurrent(g->context);
        if (g->work)
            g->driver.cuStreamDestroy_v2(g->work);
        if (g->copies)
            g->driver.cuStreamDestroy_v2(g->copies);
        if (g->module)
            g->driver.cuModuleUnload(g->module);
        g->driver.cuCtxSetCurrent(NULL);
        g->driver.cuDevicePrimaryCtxRelease_v2(g->device);
    }
    free(g);
}

uint64_t gpu_capacity_bytes(int index)
{
    struct gpu g = {0};
    bool usable = start_driver(&g) && find_card(&g, index) && find_image(&g);
    return usable ? g.facts.total_bytes - MIN(g.facts.total_bytes, DISPLAY_MARGIN_BYTES) : 0;
}

const struct gpu_facts *gpu_facts(const struct gpu *g)
{
    return &g->facts;
}

enum gpu_fault gpu_last_fault(const struct gpu *g)
{
    return g->fault;
}

static bool free_less_margin(struct gpu *g, bool whole, uint64_t *bytes, struct error *err)
{
    size_t available = 0, total = 0;
    card_begin(g);
    CARD_DO(g, cuMemGetInfo_v2, &available, &total);
    size_t margin = MIN(MAX(total / 32, LEAST_MARGIN_BYTES), available / (whole ? 1 : 4));
    if (g->facts.drives_display)
        margin = MAX(margin, MIN(DISPLAY_MARGIN_BYTES, available / (whole ? 1 : 2)));
    *bytes = available - margin;
    return card_check(g, err);
}

bool gpu_available_bytes(struct gpu *g, uint64_t *bytes, struct error *err)
{
    return free_less_margin(g, false, bytes, err);
}

bool gpu_spare_bytes(struct gpu *g, uint64_t *bytes, struct error *err)
{
    return free_less_margin(g, true, bytes, err);
}
