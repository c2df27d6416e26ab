/* The emulator that watches for races finds each kind. tests/unit/cuda/agreement.c is linked with
 * this, and shows that Hearth's own kernels have none. */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <string.h>

#include "cuda/card.h"
#include "tests/unit/cuda/rig.h"

static void expect_race(const char *kernel, const char *words)
{
    cr_redirect_stderr();
    struct gpu *g = rig_gpu();
    void *memory = card_allocate(g, 1024);
    card_clear(g, memory, 1024);
    cr_expect_eq(rig_launch(g, kernel, 2, BLOCK, memory), DRIVER_SUCCESS);
    cr_expect_eq(g->driver.cuStreamSynchronize(g->work), DRIVER_LAUNCH_FAILED);
    cr_expect(strstr(rig_emulator()->fault, words), "%s", rig_emulator()->fault);
    gpu_close(g);
}

Test(races, a_shuffle_does_not_order_lanes)
{
    expect_race("bad_shuffled", "two lanes race");
}

Test(races, a_warps_barrier_does_not_order_warps)
{
    expect_race("bad_unsynced", "two warps race");
}

Test(races, an_atomic_without_a_fence_does_not_order_blocks)
{
    expect_race("bad_unfenced", "two blocks race");
}

Test(races, another_blocks_work_must_be_loaded_fresh)
{
    expect_race("bad_stale", "stale");
}

Test(races, what_is_loaded_as_fixed_must_not_change)
{
    expect_race("bad_unfixed", "fixed");
}
