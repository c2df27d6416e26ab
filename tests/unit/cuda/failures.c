/* Whatever goes wrong is told, with its kind, and leaves nothing behind. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/test_model.h"
#include "engine/run/session.h"
#include "tests/support/scratch.h"
#include "tests/unit/cuda/rig.h"

static void expect_refusal(int index, enum gpu_fault want, const char *words)
{
    struct error err;
    enum gpu_fault fault;
    cr_assert_null(gpu_open(index, NULL, &fault, &err));
    cr_expect_eq(fault, want, "%s", err.message);
    cr_expect(strstr(err.message, words), "%s", err.message);
}

Test(opening, says_why_a_card_cannot_be_used)
{
    struct emulator *e = rig_emulator();
    e->init_result = DRIVER_STUB_LIBRARY;
    expect_refusal(0, GPU_ABSENT, "stub");
    e->init_result = DRIVER_NO_DEVICE;
    expect_refusal(0, GPU_ABSENT, "CUDA_VISIBLE_DEVICES");
    e->init_result = DRIVER_SYSTEM_DRIVER_MISMATCH;
    expect_refusal(0, GPU_FAILED, "restart");
    e->init_result = DRIVER_UNKNOWN;
    expect_refusal(0, GPU_FAILED, "nvidia_uvm");
    e->init_result = DRIVER_SUCCESS;
    expect_refusal(1, GPU_ABSENT, "no GPU 1");
    e->module_result = DRIVER_NO_BINARY_FOR_GPU;
    expect_refusal(0, GPU_FAILED, "CUDA_ARCHS");
    e->module_result = DRIVER_SUCCESS;
    e->capability = 61;
    expect_refusal(0, GPU_UNSUPPORTED, "sm_61");
    e->capability = 86;
    e->driver = 10020;
    expect_refusal(0, GPU_OLD_DRIVER, "up to 10.2");
    /* A driver of the toolkit's generation runs its cubins, but not its PTX. */
    e->driver = 11040;
    rig_close(rig_gpu());
    e->capability = 120;
    expect_refusal(0, GPU_OLD_DRIVER, "need 11.8");
}

Test(opening, takes_the_nearest_cubin_of_the_generation_or_else_ptx)
{
    static const int cards[][2] = {{75, 75}, {80, 80}, {86, 86}, {89, 86}, {90, 90}, {121, 90}};
    for (size_t i = 0; i < COUNT_OF(cards); i++) {
        rig_emulator()->capability = cards[i][0];
        struct gpu *g = rig_gpu();
        cr_expect_eq(rig_emulator()->image_capability, cards[i][1]);
        cr_expect_str_eq(gpu_facts(g)->name, "Emulated GPU");
        rig_close(g);
    }
}

static bool note_stage(void *context, const char *stage, double done, double total)
{
    (void)done, (void)total;
    *(const char **)context = stage;
    return true;
}

Test(opening, says_when_the_driver_has_to_compile)
{
    for (int is_new = 0; is_new < 2; is_new++) {
        const char *stage = "";
        enum gpu_fault fault;
        struct error err;
        rig_emulator()->capability = is_new ? 121 : 86;
        struct gpu *g = gpu_open(0, &(struct progress){note_stage, (void *)&stage}, &fault, &err);
        cr_assert(g, "%s", err.message);
        cr_expect_eq(strstr(stage, "compiling") != NULL, is_new);
        rig_close(g);
    }
}

enum { SMALL_BUDGET = 600000 }; /* its models are then narrow and quick, and no pass is recorded */

Test(opening, the_self_check_passes_a_sound_card_and_fails_another)
{
    struct emulator *e = rig_emulator();
    struct error err;
    struct gpu *g = rig_gpu();
    cr_expect(gpu_self_check(g, rig_pool(), SMALL_BUDGET, NULL, &err), "%s", err.message);
    cr_expect(gpu_facts(g)->uses_tensor_cores && e->launches > 0);
    e->miscalculates = true;
    cr_expect_not(gpu_self_check(g, rig_pool(), SMALL_BUDGET, NULL, &err));
    cr_expect_eq(gpu_last_fault(g), GPU_MISMATCH);
    cr_expect(strstr(err.message, "q4 weights differ"), "%s", err.message);
    cr_expect_leq(e->peak_bytes, SMALL_BUDGET);
    rig_close(g);
}

Test(opening, plainer_products_take_over_from_tensor_cores_until_the_driver_changes)
{
    struct emulator *e = rig_emulator();
    const char *folder = scratch_path("machine");
    struct error err;
    e->tensor_cores_miscalculate = true;
    for (int start = 0; start < 2; start++) {
        struct gpu *g = rig_gpu();
        e->launches = 0;
        cr_expect(gpu_self_check(g, rig_pool(), UINT64_MAX, folder, &err), "%s", err.message);
        cr_expect(!gpu_facts(g)->uses_tensor_cores && gpu_last_fault(g) == GPU_FINE);
        cr_expect_eq(e->launches == 0, start == 1);
        rig_close(g);
    }
    cr_expect_lt(e->peak_bytes, 32 << 20);

    e->driver = 12020;
    e->miscalculates = true;
    for (int start = 0; start < 2; start++) { /* a failure is not remembered as a pass */
        struct gpu *g = rig_gpu();
        cr_expect_not(gpu_self_check(g, rig_pool(), UINT64_MAX, folder, &err));
        rig_close(g);
    }
}

Test(opening, a_card_that_drives_a_display_keeps_a_gibibyte)
{
    struct emulator *e = rig_emulator();
    e->vram_bytes = 8ULL << 30;
    for (int display = 0; display < 2; display++) {
        e->drives_display = display;
        struct gpu *g = rig_gpu();
        uint64_t bytes;
        cr_assert(gpu_available_bytes(g, &bytes, &(struct error){0}));
        cr_expect_eq(e->vram_bytes - bytes, display ? 1 << 30 : 256 << 20);
        rig_close(g);
    }
}

/* Or some pair of processor and card would round the other way, and fail the check for nothing. */
Test(opening, no_choice_in_the_self_check_is_close)
{
    struct gpu *g = rig_gpu();
    for (enum test_model_style style = TEST_MODEL_RELU; style <= TEST_MODEL_HYBRID; style++) {
        struct test_model *s = test_model_open(
            g,
            (struct test_model_kind){style, WEIGHT_F16, style == TEST_MODEL_RELU ? 288 : 160,
                                     TEST_MODEL_BATCH},
            UINT64_MAX);
        float first[TEST_MODEL_RESULTS], later[TEST_MODEL_RESULTS];
        struct error err;
        cr_assert(test_model_run(s, rig_pool(), NULL, first, &err), "%s", err.message);
        for (int trial = 1; trial <= 6; trial++) {
            for (int i = 0; i < s->model.shape.width; i++)
                ((float *)s->layers[0].mixer.norm.weight)[i] +=
                    (i * i / trial % 2 ? 2e-4F : -2e-4F) * (trial % 2 ? 1 : -1);
            cr_assert(test_model_run(s, rig_pool(), NULL, later, &err), "%s", err.message);
            for (int i = 0; i < TEST_MODEL_RESULTS; i++)
                cr_assert_float_eq(later[i], first[i], 0.01);
        }
        test_model_close(s);
    }
    rig_close(g);
}

Test(opening, measuring_stays_within_the_budget)
{
    struct gpu *g = rig_gpu();
    struct gpu_rates r = {0};
    struct error err;
    cr_assert(gpu_measure(g, 600000, &r, &err), "%s", err.message);
    cr_expect(r.read_bytes_per_s > 0 && r.decode_bytes_per_s > 0 && r.upload_bytes_per_s > 0);
    cr_expect(r.launch_seconds > 0 && r.handoff_seconds > 0);
    cr_expect_leq(rig_emulator()->peak_bytes, 600000);
    rig_close(g);
}

static void expect_no_device(struct gpu *g, const struct gpu_job *job, enum gpu_fault want)
{
    struct error err;
    cr_assert_null(gpu_device_open(g, job, NULL, &err));
    cr_expect_eq(gpu_last_fault(g), want, "%s", err.message);
    cr_expect_eq(rig_emulator()->allocated_bytes, 0);
}

Test(memory, running_out_leaves_the_card_fit_for_a_smaller_plan)
{
    struct emulator *e = rig_emulator();
    struct gpu *g = rig_gpu();
    struct comparison c = {.gpu = g, .subject = rig_subject(rig_tiny_case())};
    struct gpu_job *job = &c.subject->job;
    subject_place(c.subject, 0, 1, true);
    job->budget_bytes--;
    expect_no_device(g, job, GPU_OUT_OF_MEMORY);
    cr_expect_eq(e->peak_bytes, 0);
    e->usable_bytes = job->budget_bytes++;
    expect_no_device(g, job, GPU_OUT_OF_MEMORY);
    e->vram_bytes = e->usable_bytes;
    expect_no_device(g, job, GPU_OUT_OF_MEMORY);

    subject_place(c.subject, 0, 0.5, true);
    cr_expect(compare_passes(&c), "%s", c.err.message);
    cr_expect_eq(gpu_last_fault(g), GPU_FINE);
    subject_close(c.subject);
    rig_close(g);
}

Test(memory, a_model_beyond_the_kernels_limits_is_refused)
{
    struct gpu *g = rig_gpu();
    struct gpu_case description = rig_tiny_case();
    description.spec.shape.width = 16384 + 32;
    description.spec.shape.layers = 1;
    description.spec.neurons = 32;
    struct subject *s = rig_subject(description);
    subject_place(s, 0, 1, true);
    expect_no_device(g, &s->job, GPU_UNSUPPORTED);
    subject_close(s);
    rig_close(g);
}

static bool stop_at_once(void *context, const char *stage, double done, double total)
{
    (void)context, (void)stage, (void)done, (void)total;
    return false;
}

static void *compare_on_this_thread(void *comparison)
{
    return compare_passes(comparison) ? comparison : NULL;
}

Test(memory, loading_can_be_cancelled_and_taken_up_by_another_thread)
{
    struct comparison c = {.gpu = rig_gpu(), .subject = rig_subject(rig_tiny_case())};
    subject_place(c.subject, 0, 1, true);
    struct progress progress = {stop_at_once, NULL};
    cr_expect_null(gpu_device_open(c.gpu, &c.subject->job, &progress, &c.err));
    cr_expect(c.err.cancelled && gpu_last_fault(c.gpu) == GPU_FINE);
    pthread_t thread;
    void *result;
    cr_assert_eq(pthread_create(&thread, NULL, compare_on_this_thread, &c), 0);
    pthread_join(thread, &result);
    cr_expect(result, "%s", c.err.message);
    subject_close(c.subject);
    rig_close(c.gpu);
}

struct outcome {
    bool finished;
    enum gpu_fault fault;
    struct error err;
    float logits[40];
};

static bool converse(struct device *d, const struct subject *s, struct outcome *o)
{
    struct session *session = rig_session(d, s);
    session_set_selectors(session, s->selectors);
    uint8_t cache[1024], *state = d->ops->state_memory(d, 0, &o->err);
    /* Comparing outputs makes even two tokens stream their cold weights. */
    struct scoring streaming = {.compare_outputs = true};
    bool ok = session_score(session, (int32_t[]){1, 2}, 2, &streaming, &o->err) &&
              d->ops->state_read(d, cache, state, sizeof cache, &o->err) &&
              d->ops->state_write(d, state, cache, sizeof cache, &o->err) &&
              session_decode(session, 3, &o->err);
    if (ok)
        memcpy(o->logits, session_logits(session), sizeof o->logits);
    session_close(session);
    return ok;
}

/* From opening the driver to closing it. */
static struct outcome live_once(const struct subject *s)
{
    struct outcome o = {0};
    struct emulator *e = rig_emulator();
    e->calls = e->launches = e->error = e->leaks = 0;
    e->failed_call = NULL;
    uint64_t available;
    struct gpu *g = gpu_open(0, NULL, &o.fault, &o.err);
    struct device *d = g && gpu_available_bytes(g, &available, &o.err)
                           ? gpu_device_open(g, &s->job, NULL, &o.err)
                           : NULL;
    o.finished = d && converse(d, s, &o);
    o.fault = g ? gpu_last_fault(g) : o.fault;
    if (d)
        d->ops->close(d);
    gpu_close(g);
    return o;
}

static struct subject *smallest_subject(void)
{
    struct gpu_case description = rig_tiny_case();
    description.spec.neurons = 64;
    struct subject *s = rig_subject(description);
    subject_place(s, 1, 0.5, true);
    return s;
}

Test(failures, each_driver_call_fails_in_turn)
{
    struct emulator *e = rig_emulator();
    struct subject *s = smallest_subject();
    struct outcome sound = live_once(s);
    cr_assert(sound.finished, "%s", sound.err.message);
    struct buffer failed = {0};
    for (uint64_t call = 1, calls = e->calls; call <= calls; call++) {
        e->failing_call = call;
        struct outcome o = live_once(s);
        const char *name = e->failed_call;
        buffer_printf(&failed, " %s ", name);
        if (o.finished) { /* the call was one of those that clean up */
            cr_expect_arr_eq(o.logits, sound.logits, sizeof o.logits, "%s", name);
            continue;
        }
        cr_expect(strstr(o.err.message, name), "%s: %s", name, o.err.message);
        cr_expect_eq(o.fault, strstr(name, "Alloc") ? GPU_OUT_OF_MEMORY : GPU_FAILED, "%s", name);
        cr_expect(e->leaks == 0 && e->error == 0, "%s", name);
    }
#define EXPECT_FAILED(name, parameters)                                                            \
    cr_expect(strstr(failed.data, " " #name " ") || strstr(#name, "ErrorString"), #name);
    DRIVER_CALLS(EXPECT_FAILED)
    buffer_free(&failed);
    subject_close(s);
}

Test(failures, each_kernel_faults_in_turn)
{
    struct emulator *e = rig_emulator();
    struct subject *s = smallest_subject();
    cr_assert(live_once(s).finished);
    for (uint64_t launch = 1, launches = e->launches; launch <= launches; launch++) {
        e->failing_launch = launch;
        struct outcome o = live_once(s);
        cr_expect(!o.finished && o.fault == GPU_FAILED);
        cr_expect(strstr(o.err.message, "error 700"), "%s", o.err.message);
    }
    expect_refusal(0, GPU_FAILED, "start Hearth again");
    subject_close(s);
}
