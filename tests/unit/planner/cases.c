#include "tests/unit/planner/cases.h"

#include <math.h>

#include "engine/base/random.h"
#include "planner/skew.h"

enum { MOST_STEPS = 1536 };

static double between(uint64_t *random, double low, double high)
{
    return low + (high - low) * random_unit(random);
}

static struct curve random_curve(uint64_t *random, int steps)
{
    double rates[MOST_STEPS], rate = between(random, 0.3, 1), fall = between(random, 0, 4);
    for (int i = 0; i < steps; i++) {
        rates[i] = rate;
        rate *= exp(-between(random, 0, 2) * fall / steps);
    }
    return curve_fit(rates, steps);
}

static struct layer_load random_layer(uint64_t *random, int most_steps)
{
    struct layer_load l = {.steps = 1 + (int)(random_next(random) % (uint64_t)most_steps)};
    l.step_bytes = (uint64_t)between(random, 1e5, 3e5);
    double ffn = (double)l.step_bytes * l.steps;
    l.attention_bytes = (uint64_t)(ffn * between(random, 0.1, 0.6));
    l.predictor_bytes = (uint64_t)(ffn * between(random, 0, 0.1));
    l.kv_bytes = (uint64_t)(ffn * between(random, 0, 0.3));
    l.attention_read_bytes = (double)(l.attention_bytes + l.predictor_bytes);
    l.pinned_bytes = random_next(random) % 2 * l.step_bytes / 3;
    l.always_bytes = (double)l.pinned_bytes;
    l.chosen_bytes = l.disk_bytes = (double)(l.step_bytes - l.pinned_bytes);
    l.disk_reads = between(random, 1, 32);
    l.firing = random_curve(random, l.steps);
    l.chosen = random_curve(random, l.steps);
    l.fetched = random_next(random) % 4 ? l.chosen : curve_level(1, l.steps);
    if (random_next(random) % 8 == 0) { /* a mixer alone */
        l.steps = 1;
        l.step_bytes = l.pinned_bytes = 0;
        l.always_bytes = l.chosen_bytes = l.disk_bytes = l.disk_reads = 0;
        l.firing = l.chosen = l.fetched = curve_level(0, 1);
    }
    return l;
}

void case_random(struct planning_case *c, uint64_t seed, int layers, int most_steps)
{
    uint64_t *random = &seed;
    double bytes = 0;
    for (int i = 0; i < layers; i++) {
        struct layer_load l = c->layers[i] = random_layer(random, most_steps);
        bytes += (double)(l.attention_bytes + l.predictor_bytes + l.kv_bytes) +
                 (double)l.step_bytes * l.steps;
    }
    struct workload *w = &c->workload;
    *w = (struct workload){.layer_count = layers, .layers = c->layers};
    w->head_bytes = (uint64_t)(bytes * between(random, 0.02, 0.2));
    w->ram_scratch_bytes = (uint64_t)(bytes * between(random, 0, 0.05));
    w->vram_scratch_bytes = (uint64_t)(bytes * between(random, 0, 0.05));
    w->disk_scratch_bytes = (uint64_t)(bytes * between(random, 0, 0.05));
    w->ram_predictor_bytes = w->ram_scratch_bytes / 2;
    for (int i = (layers + 1) / 2; w->head_bytes % 3 == 0 && i < layers; i++)
        c->layers[i].tied = true;

    struct machine *m = &c->machine;
    m->vram_bytes = (uint64_t)(bytes * fmax(0, between(random, -0.5, 1.3)));
    m->ram_bytes = (uint64_t)(bytes * (random_next(random) % 2 ? 2 : between(random, 0.1, 1.1)));
    m->ram_bytes_per_s = between(random, 10e9, 60e9);
    m->vram_bytes_per_s = m->ram_bytes_per_s * between(random, 0.8, 15);
    m->disk_bytes_per_s = between(random, 0.5e9, 20e9);
    m->disk_reads_per_s = between(random, 50e3, 2e6);
    m->handoff_seconds = bytes / layers / m->ram_bytes_per_s * between(random, 0, 0.2);
    m->launch_seconds = m->handoff_seconds * between(random, 0, 1);
}

void case_opt_175b(struct planning_case *c, bool varied)
{
    const uint64_t width = 12288, row = width * 9 / 16;
    struct layer_load l = {.attention_bytes = 4 * width * row,
                           .predictor_bytes = 5 * width * 816,
                           .kv_bytes = 2048 * width * 2 * 17 / 16,
                           .steps = MOST_STEPS,
                           .step_bytes = row * 2 * 32,
                           .disk_reads = 30};
    l.attention_read_bytes = (double)(l.attention_bytes + l.predictor_bytes);
    l.chosen_bytes = l.disk_bytes = (double)l.step_bytes;
    double rates[MOST_STEPS];
    for (int i = 0; i < CASE_MAX_LAYERS; i++) {
        if (i == 0 || (varied && i % 4 == 0)) {
            double depth = (double)i / CASE_MAX_LAYERS;
            skew_rates((struct skew){0.03 + 0.05 * depth, 0.17 + 0.1 * depth}, rates, MOST_STEPS);
            l.firing = l.chosen = l.fetched = curve_fit(rates, MOST_STEPS);
        }
        c->layers[i] = l;
    }
    c->workload = (struct workload){.layer_count = CASE_MAX_LAYERS,
                                    .layers = c->layers,
                                    .head_bytes = 50272 * row,
                                    .ram_scratch_bytes = 200e6,
                                    .vram_scratch_bytes = 300e6,
                                    .disk_scratch_bytes = 100e6};
}
