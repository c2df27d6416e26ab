/* The emulator objects to what a real card would. */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/card.h"
#include "tests/unit/cuda/rig.h"

static void expect_fault(const char *kernel, int error)
{
    cr_redirect_stderr();
    struct gpu *g = rig_gpu();
    void *memory = card_allocate(g, 1000), *more;
    cr_expect_eq(rig_launch(g, kernel, 1, BLOCK, memory), DRIVER_SUCCESS);
    cr_expect_eq(g->driver.cuStreamSynchronize(g->work), error);
    cr_expect_eq(g->driver.cuMemAlloc_v2(&more, 1), error);
    gpu_close(g);
}

Test(strictness, a_misaligned_load_is_fatal)
{
    expect_fault("bad_misaligned", DRIVER_MISALIGNED_ADDRESS);
}

Test(strictness, a_load_past_the_end_is_fatal)
{
    expect_fault("bad_overrunning", DRIVER_ILLEGAL_ADDRESS);
}

Test(strictness, a_barrier_that_some_threads_miss_is_fatal)
{
    expect_fault("bad_divergent", DRIVER_LAUNCH_FAILED);
}

Test(strictness, bad_requests_are_refused)
{
    struct gpu *g = rig_gpu();
    const struct driver *d = &g->driver;
    void *memory = card_allocate(g, 1024), *more;
    cr_expect_eq(rig_launch(g, "bad_overrunning", 65536, BLOCK, memory), DRIVER_INVALID_VALUE);
    cr_expect_eq(rig_launch(g, "bad_overrunning", 1, 1024, memory), DRIVER_LAUNCH_OUT_OF_RESOURCES);
    cr_expect_eq(d->cuMemAlloc_v2(&more, 0), DRIVER_INVALID_VALUE);
    cr_expect_eq(d->cuMemAlloc_v2(&more, rig_emulator()->vram_bytes), DRIVER_OUT_OF_MEMORY);
    cr_expect_eq(d->cuMemcpyHtoDAsync_v2(memory, "pageable", 8, g->work), DRIVER_INVALID_VALUE);
    cr_expect_eq(d->cuMemsetD8Async(memory, 0, 1025, g->work), DRIVER_INVALID_VALUE);
    d->cuCtxSetCurrent(NULL);
    cr_expect_eq(d->cuMemFree_v2(memory), DRIVER_INVALID_CONTEXT);
    gpu_close(g);
    cr_expect_eq(rig_emulator()->leaks, 1);
}

Test(strictness, work_runs_late_and_memory_starts_as_nonsense)
{
    struct gpu *g = rig_gpu();
    void *memory = card_allocate(g, 4);
    struct pinned p = card_pin(g, 4);
    float *seen = p.memory;
    *seen = 1;
    CARD_DO(g, cuMemcpyDtoHAsync_v2, seen, memory, 4, g->work);
    CARD_DO(g, cuStreamSynchronize, g->copies);
    cr_expect(*seen == 1 && g->driver.cuStreamQuery(g->work) == DRIVER_NOT_READY);
    CARD_DO(g, cuStreamSynchronize, g->work);
    cr_expect(*seen != *seen);
    card_unpin(g, &p);
    card_free(g, memory);
    rig_close(g);
}

Test(strictness, the_host_cannot_touch_vram)
{
    struct gpu *g = rig_gpu();
    volatile char *memory = card_allocate(g, 4);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        _exit(*memory);
    }
    int status;
    waitpid(child, &status, 0);
    cr_expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    card_free(g, (void *)memory);
    rig_close(g);
}
