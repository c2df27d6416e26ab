/* The GPU computes what the CPU does. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/cuda/rig.h"

static void compare_every_case(bool (*compare)(struct comparison *), bool reversed, double share,
                               bool one_layer_at_a_time)
{
    rig_emulator()->reversed = reversed;
    struct gpu *g = rig_gpu();
    struct gpu_case description;
    for (int i = 0; gpu_case_get(i, &description); i++) {
        struct comparison c = {.gpu = g, .subject = rig_subject(description)};
        c.subject->job.one_layer_at_a_time = one_layer_at_a_time;
        subject_place(c.subject, 0, share, !one_layer_at_a_time);
        cr_expect(compare(&c), "%s", c.err.message);
        if (getenv("W")) fprintf(stderr, "%s %.2f\n", description.name, c.worst);
        subject_close(c.subject);
    }
    rig_close(g);
}

Test(agreement, stages_forward)
{
    compare_every_case(compare_stages, false, 1, false);
}

Test(agreement, stages_reversed)
{
    compare_every_case(compare_stages, true, 1, false);
}

Test(agreement, passes)
{
    compare_every_case(compare_passes, false, 0.5, false);
}

Test(agreement, observations)
{
    compare_every_case(compare_observations, true, 0.5, true);
}
