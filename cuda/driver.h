/* The part of NVIDIA's driver API that Hearth uses, found in libcuda.so.1 at run time.
 *
 * Names are the library's own symbols, which cuda.h would rename. All exist from CUDA 11.0 on.
 * Addresses on the card are 64-bit numbers to the driver and pointers to us. */
#pragma once

#include <stddef.h>

#include "engine/base/error.h"

_Static_assert(sizeof(void *) == 8, "the driver's addresses are held in pointers");

/* X(name, value): each is cuda.h's CUDA_ERROR_name. */
#define DRIVER_ERRORS(X)                                                                           \
    X(INVALID_VALUE, 1)                                                                            \
    X(OUT_OF_MEMORY, 2)                                                                            \
    X(NOT_INITIALIZED, 3)                                                                          \
    X(STUB_LIBRARY, 34)                                                                            \
    X(DEVICE_UNAVAILABLE, 46)                                                                      \
    X(NO_DEVICE, 100)                                                                              \
    X(INVALID_DEVICE, 101)                                                                         \
    X(INVALID_IMAGE, 200)                                                                          \
    X(INVALID_CONTEXT, 201)                                                                        \
    X(NO_BINARY_FOR_GPU, 209)                                                                      \
    X(UNSUPPORTED_PTX_VERSION, 222)                                                                \
    X(INVALID_HANDLE, 400)                                                                         \
    X(NOT_FOUND, 500)                                                                              \
    X(NOT_READY, 600)                                                                              \
    X(ILLEGAL_ADDRESS, 700)                                                                        \
    X(LAUNCH_OUT_OF_RESOURCES, 701)                                                                \
    X(LAUNCH_TIMEOUT, 702)                                                                         \
    X(MISALIGNED_ADDRESS, 716)                                                                     \
    X(LAUNCH_FAILED, 719)                                                                          \
    X(SYSTEM_DRIVER_MISMATCH, 803)                                                                 \
    X(UNKNOWN, 999)

/* X(name, value): each is cuda.h's CU_name. */
#define DRIVER_CONSTANTS(X)                                                                        \
    X(DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                   \
    X(DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, 17)                                                    \
    X(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                               \
    X(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                               \
    X(STREAM_NON_BLOCKING, 1)                                                                      \
    X(EVENT_DISABLE_TIMING, 2)                                                                     \
    X(MEMHOSTALLOC_DEVICEMAP, 2)

#define DRIVER_ENUMERATOR(name, value) DRIVER_##name = (value),
enum { DRIVER_SUCCESS, DRIVER_ERRORS(DRIVER_ENUMERATOR) };
enum { DRIVER_CONSTANTS(DRIVER_ENUMERATOR) };

struct CUctx_st;
struct CUmod_st;
struct CUfunc_st;
struct CUstream_st;
struct CUevent_st;

/* X(name, parameters): each returns DRIVER_SUCCESS or an error. */
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuDriverGetVersion, (int *version))                                                          \
    X(cuGetErrorString, (int error, const char **text))                                            \
    X(cuDeviceGetCount, (int *count))                                                              \
    X(cuDeviceGet, (int *device, int index))                                                       \
    X(cuDeviceGetName, (char *name, int size, int device))                                         \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                               \
    X(cuDeviceTotalMem_v2, (size_t * bytes, int device))                                           \
    X(cuDevicePrimaryCtxRetain, (struct CUctx_st * *context, int device))                          \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                                  \
    X(cuCtxSetCurrent, (struct CUctx_st * context))                                                \
    X(cuModuleLoadData, (struct CUmod_st * *module, const void *image))                            \
    X(cuModuleUnload, (struct CUmod_st * module))                                                  \
    X(cuModuleGetFunction,                                                                         \
      (struct CUfunc_st * *function, struct CUmod_st * module, const char *name))                  \
    X(cuMemGetInfo_v2, (size_t * available, size_t * total))                                       \
    X(cuMemAlloc_v2, (void **address, size_t bytes))                                               \
    X(cuMemFree_v2, (void *address))                                                               \
    X(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags))                               \
    X(cuMemHostGetDevicePointer_v2, (void **address, void *memory, unsigned flags))                \
    X(cuMemFreeHost, (void *memory))                                                               \
    X(cuMemcpyHtoDAsync_v2,                                                                        \
      (void *to, const void *from, size_t bytes, struct CUstream_st *stream))                      \
    X(cuMemcpyDtoHAsync_v2,                                                                        \
      (void *to, const void *from, size_t bytes, struct CUstream_st *stream))                      \
    X(cuMemsetD8Async, (void *to, unsigned char value, size_t bytes, struct CUstream_st *stream))  \
    X(cuStreamCreate, (struct CUstream_st * *stream, unsigned flags))                              \
    X(cuStreamDestroy_v2, (struct CUstream_st * stream))                                           \
    X(cuStreamQuery, (struct CUstream_st * stream))                                                \
    X(cuStreamSynchronize, (struct CUstream_st * stream))                                          \
    X(cuStreamWaitEvent, (struct CUstream_st * stream, struct CUevent_st * event, unsigned flags)) \
    X(cuEventCreate, (struct CUevent_st * *event, unsigned flags))                                 \
    X(cuEventDestroy_v2, (struct CUevent_st * event))                                              \
    X(cuEventRecord, (struct CUevent_st * event, struct CUstream_st * stream))                     \
    X(cuEventSynchronize, (struct CUevent_st * event))                                             \
    X(cuLaunchKernel,                                                                              \
      (struct CUfunc_st * function, unsigned grid_x, unsigned grid_y, unsigned grid_z,             \
       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,                \
       struct CUstream_st *stream, void **parameters, void **extra))

#define DRIVER_MEMBER(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-*) */
struct driver {
    DRIVER_CALLS(DRIVER_MEMBER)
};

enum driver_state { DRIVER_LOADED, DRIVER_ABSENT, DRIVER_INCOMPLETE };

/* The library stays loaded: it starts threads that outlive every call. */
enum driver_state driver_load(struct driver *d, struct error *err);
