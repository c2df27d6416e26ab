/* Whole passes, decoded and in batches, against the reference pass. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/cpu/kernels.h"
#include "tests/unit/run/reference.h"
#include "tests/unit/run/rig.h"

/* With f16 weights only the cache is rounded, to 11 bits. Integer weights round each product's
 * input to 8 bits, about 0.6% of it, and a pass has a dozen such products. */
#define FLOAT_ERROR 0.002
#define INTEGER_ERROR 0.04

static void check(const char *name, struct synthetic spec, enum kv_type kv, int count)
{
    bool floats = spec.type == WEIGHT_F16 && !spec.mixed_types && kv == KV_F16;
    double bound = floats ? FLOAT_ERROR : INTEGER_ERROR;
    float *want = NULL;
    for (int level = 0; kernels_available(level); level++) {
        const char *cpu = kernels_available(level)->name;
        setenv("HEARTH_CPU", cpu, 1);
        struct rig r = rig_open(spec, 2, (struct session_options){.kv = kv, .batch = 27});
        want = want ? want : reference_logits(r.model, NULL, r.tokens, count);
        float *ways[] = {rig_decode(&r, count), rig_score(&r, count)};
        for (int way = 0; way < 2; way++) {
            double error = relative_error(ways[way], want, count * r.vocabulary);
            cr_expect(error <= bound, "%s, %s, %s, %s: off by %g", name,
                      weight_formats[spec.type].name, cpu, way ? "batch" : "decode", error);
            free(ways[way]);
        }
        rig_close(&r);
    }
    free(want);
}

Test(forward, every_weight_type_matches_the_reference)
{
    struct synthetic spec = synthetic_swiglu();
    for (spec.type = 0; spec.type < WEIGHT_TYPE_COUNT; spec.type++)
        for (spec.slice_neurons = weight_type_is_imported(spec.type) ? 256 : 0;
             spec.slice_neurons <= 256; spec.slice_neurons += 256)
            check(spec.slice_neurons ? "slices" : "records", spec, KV_F16, 8);
    spec.type = WEIGHT_Q4;
    spec.slice_neurons = 96;
    spec.mixed_types = true;
    check("mixed", spec, KV_Q8, 20);
}

Test(forward, every_activation_matches_the_reference)
{
    for (enum activation a = 0; a <= ACTIVATION_DOUBLE_RELU; a++) {
        struct synthetic spec = a == ACTIVATION_GELU_TANH || a == ACTIVATION_RELU_SQUARED
                                    ? synthetic_relu()
                                    : synthetic_swiglu();
        spec.type = WEIGHT_F16;
        spec.activation = a;
        spec.activation_threshold = a == ACTIVATION_CLAMPED_SWIGLU;
        for (spec.slice_neurons = weight_type_is_imported(spec.type) ? 256 : 0;
             spec.slice_neurons <= 256; spec.slice_neurons += 256)
            check("activation", spec, KV_F16, 3);
    }
}

Test(forward, every_feature_of_a_layer_matches_the_reference)
{
    struct synthetic spec = synthetic_swiglu();
    spec.type = WEIGHT_F16;
    spec.biases = spec.head_norms = spec.post_norms = spec.parallel = true;
    spec.rotary_dims = 16;
    spec.window = 19;
    spec.attention_extras = true;
    spec.branch_scale = 0.7F;
    spec.output_scale = 1.2F;
    spec.shape.logit_scale = 1.5F;
    spec.shape.logit_cap = 4;
    check("features", spec, KV_F16, 90); /* the ring goes round */
}

Test(forward, experts_match_the_reference)
{
    struct synthetic spec = synthetic_experts();
    spec.type = WEIGHT_F16;
    for (int renormalized = 0; renormalized < 2; renormalized++) {
        spec.experts_renormalized = renormalized;
        check("experts", spec, KV_F16, 20);
    }
    spec.routing = ROUTING_SIGMOID;
    spec.biases = spec.post_norms = true;
    spec.shared_neurons = 160;
    spec.dense_layers = 1;
    check("shared", spec, KV_F16, 20);
}

Test(forward, experts_that_skip_their_zeros_match_the_reference)
{
    struct synthetic spec = synthetic_relu_experts();
    spec.type = WEIGHT_F16;
    spec.biases = true;
    check("ReLU experts", spec, KV_F16, 20);
}

Test(forward, recurrences_match_the_reference)
{
    struct synthetic spec = synthetic_hybrid();
    spec.type = WEIGHT_F16;
    check("DeltaNet", spec, KV_F16, 30);
    spec.recurrence = MIXER_MAMBA;
    spec.one_block = true;
    spec.gated = false;
    spec.activation = ACTIVATION_RELU_SQUARED;
    check("Mamba-2", spec, KV_F16, 30);
}

Test(forward, a_past_in_several_spans_matches_the_reference)
{
    struct synthetic spec = synthetic_swiglu();
    spec.type = WEIGHT_F16;
    spec.shape.layers = 2;
    spec.shape.width = spec.neurons = spec.shape.vocabulary = 96;
    spec.head_dim = 16;
    spec.heads = 6;
    spec.kv_heads = 1;
    spec.window = 290;
    check("long", spec, KV_F16, RIG_CONTEXT);
    check("long", spec, KV_Q8, RIG_CONTEXT);
}
