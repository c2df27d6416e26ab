#include "cuda/card.h"

#include <stdarg.h>
#include <stdio.h>

#define KERNEL_THREADS(name, threads) threads,
static const unsigned kernel_threads[] = {KERNELS(KERNEL_THREADS)};

bool card_fail(struct gpu *g, enum gpu_fault fault, const char *format, ...)
{
    if (g->failed)
        return false;
    g->failed = true;
    g->fault = fault;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(g->cause.message, sizeof g->cause.message, format, arguments);
    va_end(arguments);
    return false;
}

static const char *remedy(int result)
{
    switch (result) {
    case DRIVER_OUT_OF_MEMORY:
        return "close other programs that use the GPU, or lower --vram";
    case DRIVER_DEVICE_UNAVAILABLE:
        return "another program has the card to itself";
    case DRIVER_SYSTEM_DRIVER_MISMATCH:
        return "the driver was updated while running, so restart the computer";
    case DRIVER_INVALID_IMAGE:
    case DRIVER_NO_BINARY_FOR_GPU:
    case DRIVER_UNSUPPORTED_PTX_VERSION:
        return "the driver refuses these kernels, so update it, or build again with CUDA_ARCHS "
               "set for this card";
    case DRIVER_UNKNOWN:
        return "after a suspend, reload the nvidia_uvm module or restart the computer";
    case DRIVER_LAUNCH_TIMEOUT:
        return "the display's watchdog stopped a kernel; start Hearth again to use the GPU";
    default:
        return "start Hearth again to use the GPU";
    }
}

bool card_note(struct gpu *g, int result, const char *call)
{
    if (result == DRIVER_SUCCESS)
        return true;
    const char *text = NULL;
    if (g->driver.cuGetErrorString(result, &text) != DRIVER_SUCCESS || !text)
        text = "unknown error";
    return card_fail(g, result == DRIVER_OUT_OF_MEMORY ? GPU_OUT_OF_MEMORY : GPU_FAILED,
                     "the GPU failed: %s (error %d in %s); %s", text, result, call, remedy(result));
}

bool card_check(const struct gpu *g, struct error *err)
{
    return !g->failed || fail(err, "%s", g->cause.message);
}

void card_enter(struct gpu *g)
{
    CARD_DO(g, cuCtxSetCurrent, g->context);
}

void card_begin(struct gpu *g)
{
    if (g->fault == GPU_OUT_OF_MEMORY) {
        g->failed = false;
        g->fault = GPU_FINE;
    }
    card_enter(g);
}

void card_drain(struct gpu *g)
{
    card_note(g, g->driver.cuCtxSetCurrent(g->context), "cuCtxSetCurrent");
    struct CUstream_st *streams[] = {g->copies, g->work};
    for (int i = 0; i < 2; i++)
        if (streams[i])
            card_note(g, g->driver.cuStreamSynchronize(streams[i]), "cuStreamSynchronize");
}

void *card_allocate(struct gpu *g, size_t bytes)
{
    void *address = NULL;
    return bytes && CARD_CALL(g, cuMemAlloc_v2, &address, bytes) ? address : NULL;
}

void card_free(struct gpu *g, void *address)
{
    if (address)
        g->driver.cuMemFree_v2(address);
}

struct CUevent_st *card_event(struct gpu *g)
{
    struct CUevent_st *event = NULL;
    return CARD_CALL(g, cuEventCreate, &event, DRIVER_EVENT_DISABLE_TIMING) ? event : NULL;
}

void card_free_event(struct gpu *g, struct CUevent_st *event)
{
    if (event)
        g->driver.cuEventDestroy_v2(event);
}

struct pinned card_pin(struct gpu *g, size_t bytes)
{
    struct pinned p = {.bytes = bytes};
    if (!CARD_CALL(g, cuMemHostAlloc, &p.memory, bytes, DRIVER_MEMHOSTALLOC_DEVICEMAP))
        return (struct pinned){0};
    CARD_DO(g, cuMemHostGetDevicePointer_v2, &p.address, p.memory, 0);
    return p;
}

void card_unpin(struct gpu *g, struct pinned *p)
{
    if (p->memory)
        g->driver.cuMemFreeHost(p->memory);
    *p = (struct pinned){0};
}

void card_clear(struct gpu *g, void *address, size_t bytes)
{
    if (bytes)
        CARD_DO(g, cuMemsetD8Async, address, 0, bytes, g->work);
}

void card_launch(struct gpu *g, enum kernel kernel, struct grid grid, const void *arguments)
{
    void *parameters[] = {(void *)arguments};
    CARD_DO(g, cuLaunchKernel, g->kernels[kernel], (unsigned)grid.x, (unsigned)grid.y,
            (unsigned)grid.z, kernel_threads[kernel], 1, 1, 0, g->work, parameters, NULL);
}
