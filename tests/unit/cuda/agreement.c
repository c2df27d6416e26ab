/* The GPU computes what the CPU does, within the VRAM that it said it would take. */
#include <criterion/criterion.h>
#include <criterion/parameterized.h>

#include "cuda/card.h"
#include "engine/base/buffer.h"
#include "tests/unit/cuda/rig.h"

static void expect_agreement(bool (*compare)(struct comparison *), struct gpu *g, struct subject *s)
{
    struct emulator *emulator = rig_emulator();
    struct comparison c = {.gpu = g, .subject = s};
    emulator->peak_bytes = emulator->pinned_bytes = 0;
    cr_expect(compare(&c), "%s", c.err.message);
    cr_expect_eq(emulator->peak_bytes, s->job.budget_bytes, "%s", s->description.name);
    cr_expect_eq(emulator->pinned_bytes, gpu_pinned_bytes(&s->job), "%s", s->description.name);
    cr_expect_eq(emulator->allocated_bytes, 0);
}

static struct criterion_test_params every_case(void)
{
    static int indexes[64];
    int count = 0;
    for (struct gpu_case c; gpu_case_get(count, &c); count++)
        indexes[count] = count;
    return cr_make_param_array(int, indexes, count);
}

ParameterizedTestParameters(agreement, each_case)
{
    return every_case();
}

ParameterizedTest(const int *index, agreement, each_case)
{
    struct gpu_case description;
    gpu_case_get(*index, &description);
    struct gpu *g = rig_gpu();
    struct subject *s = rig_subject(description);
    struct emulator *emulator = rig_emulator();
    for (int order = 0; order < 2; order++) {
        emulator->reversed = order;
        g->facts.uses_tensor_cores = order;
        subject_place(s, 0, 1, true);
        expect_agreement(compare_stages, g, s);
    }
    /* Integer weights take no other way through the host's code. */
    if (description.spec.shape.layers > 1) {
        emulator->reversed = *index % 2;
        subject_place(s, description.depth > 100, 0.5, true);
        expect_agreement(compare_passes, g, s);
        emulator->reversed = !emulator->reversed;
        s->job.one_layer_at_a_time = true;
        subject_place(s, 0, 0.5, false);
        expect_agreement(compare_observations, g, s);
    }
    subject_close(s);
    rig_close(g);
}

static void try_budgets(struct gpu_case description)
{
    static const struct {
        int first_layer;
        double share;
        bool head;
    } plans[] = {{3, 0, false},   {3, 0, true},    {2, 0, false}, {2, 1, true},
                 {1, 0.3, false}, {0, 0.75, true}, {0, 1, false}, {0, 1, true}};
    description.spec.shape.layers = 3;
    description.spec.shape.width = 64;
    description.batch = 33;
    description.depth = 2;
    struct gpu *g = rig_gpu();
    struct subject *s = rig_subject(description);
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        rig_emulator()->reversed = i % 2;
        subject_place(s, plans[i].first_layer, plans[i].share, plans[i].head);
        expect_agreement(compare_passes, g, s);
    }
    subject_close(s);
    rig_close(g);
}

Test(agreement, a_gated_model_at_budgets_from_nothing_to_everything)
{
    try_budgets(rig_case("as Llama"));
}

Test(agreement, a_relu_model_at_budgets_from_nothing_to_everything)
{
    struct gpu_case c = rig_case("as OPT");
    c.spec.neurons = 256;
    try_budgets(c);
}

Test(agreement, a_card_with_many_multiprocessors)
{
    rig_emulator()->processors = 82;
    struct gpu *g = rig_gpu();
    struct gpu_case c = rig_case("a long past");
    c.spec.shape.layers = 1;
    c.spec.neurons = 800;
    c.spec.window = 0;
    struct subject *s = rig_subject(c);
    subject_place(s, 0, 1, true);
    expect_agreement(compare_stages, g, s);
    subject_close(s);
    rig_close(g);
}

static void reverse_order(void)
{
    rig_emulator()->reversed = true;
}

Test(agreement, the_order_of_threads_changes_no_bit)
{
    struct gpu_case description = rig_case("mixed types");
    description.batch = 3;
    struct comparison c = {.gpu = rig_gpu(), .subject = rig_subject(description)};
    subject_place(c.subject, 0, 0.5, true);
    cr_expect(compare_repeats(&c, 2, reverse_order), "%s", c.err.message);
    subject_close(c.subject);
    rig_close(c.gpu);
}

Test(agreement, steps_of_several_tokens_give_the_bits_of_one_at_a_time)
{
    static const char *const names[] = {"in slices of", "as Bamboo", "as Qwen3.5", "as Nemotron 3",
                                        "a long past"};
    struct gpu *g = rig_gpu();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct gpu_case description = rig_case(names[i]);
        /* Its tokens then lie on both sides of where a past gets a second split. */
        description.depth = description.depth > 100 ? 123 : 2;
        description.batch = 64;
        struct subject *s = rig_subject(description);
        subject_place(s, 0, 0.5, true);
        struct comparison c = {.gpu = g, .subject = s};
        cr_expect(compare_steps(&c), "%s", c.err.message);
        subject_close(s);
    }
    rig_close(g);
}

Test(agreement, the_parts_of_a_job_add_up)
{
    struct subject *s = rig_subject(rig_case("mixed types"));
    subject_place(s, 1, 0.5, true);
    const struct gpu_job *job = &s->job;
    uint64_t steps = s->placement.layers[1].gpu_neurons / GROUP_WEIGHTS;
    cr_expect_eq(gpu_job_bytes(job), gpu_scratch_bytes(job) + gpu_head_bytes(job) +
                                         gpu_state_bytes(job, 1) + gpu_attention_bytes(job, 1) +
                                         gpu_predictor_bytes(job, 1) +
                                         steps * gpu_neuron_bytes(job, 1, GROUP_WEIGHTS));
    subject_close(s);
}
