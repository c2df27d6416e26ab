#include <criterion/criterion.h>
#include <math.h>

#include "engine/base/random.h"
#include "planner/cost.h"

Test(cost, a_split_layer_by_hand)
{
    static const double rates[] = {1, 0.5, 0.25, 0.25};
    struct layer_load load = {.attention_read_bytes = 1000,
                              .steps = 4,
                              .step_bytes = 50,
                              .always_bytes = 10,
                              .chosen_bytes = 40,
                              .disk_bytes = 40,
                              .disk_reads = 2,
                              .chosen = curve_fit(rates, 4),
                              .fetched = curve_fit(rates, 4)};
    struct machine m = {.ram_bytes_per_s = 10,
                        .vram_bytes_per_s = 20,
                        .disk_bytes_per_s = 1,
                        .disk_reads_per_s = 0.01,
                        .handoff_seconds = 0.5,
                        .launch_seconds = 2};
    /* The steps read 50, 30, 20 and 20 bytes. Attention takes 100 s, or 52 on the GPU. */
    static const struct {
        struct layer_split split;
        double seconds;
    } cases[] = {
        {{false, 0, 0}, 100 + 12},     {{true, 0, 0}, 52 + 12 + 0.5}, {{true, 1, 0}, 52 + 7 + 0.5},
        {{true, 3, 0}, 52 + 5},        {{true, 4, 0}, 52 + 6},        {{false, 0, 2}, 100 + 100},
        {{true, 1, 1}, 52 + 50 + 0.5},
    };
    for (int i = 0; i < 7; i++)
        cr_assert_float_eq(cost_layer_seconds(&load, cases[i].split, &m), cases[i].seconds, 1e-9,
                           "case %d", i);
}

/* llama.cpp with Qwen2.5-Coder-14B Q4_K_M on an RTX 5060 Ti, as published by inventivehq.com. Only
 * the first point is used to set anything: the rate of RAM. */
Test(cost, reproduces_a_published_offload_series)
{
    enum { LAYERS = 48, WIDTH = 5120, KV_WIDTH = 1024, NEURONS = 13824, VOCABULARY = 152064 };
    static const double published[] = {2.89, 3.58, 4.24, 5.61, 7.26, 12.5, 43.2};
    /* The 9 GB file holds a 4.5-bit embedding, which is not read, and a 6.56-bit head. */
    double head = 6.5625 / 8 * VOCABULARY * WIDTH, embedding = 4.5 / 8 * VOCABULARY * WIDTH;
    double layer = (9e9 - head - embedding) / LAYERS;
    double attention_share = (WIDTH + KV_WIDTH) / (WIDTH + KV_WIDTH + 1.5 * NEURONS);
    struct layer_load loads[LAYERS];
    for (int i = 0; i < LAYERS; i++)
        loads[i] = (struct layer_load){.attention_read_bytes = layer * attention_share,
                                       .steps = 1,
                                       .chosen_bytes = layer * (1 - attention_share),
                                       .chosen = curve_level(1, 1),
                                       .firing = curve_level(1, 1),
                                       .fetched = curve_level(1, 1)};
    struct workload w = {.layer_count = LAYERS, .layers = loads, .head_bytes = (uint64_t)head};
    struct rating rating = rating_default();
    rating.vram_gb_per_s = 448;
    struct machine m = machine_from_rating(&rating);
    m.ram_bytes_per_s = (layer * LAYERS + head) * published[0];

    struct plan p;
    cr_assert(plan_open(&p, &w));
    for (int point = 0; point < 7; point++) {
        for (int i = LAYERS - 8 * point; i < LAYERS; i++)
            p.layers[i] = (struct layer_split){.gpu_attention = true, .gpu_steps = 1};
        p.gpu_head = point > 0;
        plan_evaluate(&p, &w, &m);
        cr_log_info("%d layers: %.3g predicted, %.3g published", 8 * point, 1 / p.seconds,
                    published[point]);
        cr_expect(fabs(1 / p.seconds / published[point] - 1) <= 0.15, "%d layers", 8 * point);
    }
    plan_close(&p);
}

Test(cost, a_mixture_pays_for_the_slower_device_on_each_token)
{
    enum { EXPERTS = 64, ROUTED = 8, ON_GPU = 40, ON_DISK = 4, TOKENS = 200000 };
    struct layer_load load = {.steps = EXPERTS,
                              .routed = ROUTED,
                              .step_bytes = 1e6,
                              .chosen_bytes = 1e6,
                              .disk_bytes = 1e6};
    load.chosen = load.fetched = curve_level((double)ROUTED / EXPERTS, EXPERTS);
    struct machine m = {.ram_bytes_per_s = 40e9,
                        .vram_bytes_per_s = 80e9,
                        .disk_bytes_per_s = 8e9,
                        .disk_reads_per_s = 1,
                        .handoff_seconds = 5e-6};
    uint64_t random = 1;
    double drawn = 0;
    for (int token = 0; token < TOKENS; token++) {
        double gpu = 0, cpu = 0, disk = 0;
        for (int i = 0; i < ROUTED; i++) {
            uint64_t expert = random_next(&random) % EXPERTS;
            gpu += expert < ON_GPU ? 1e6 / 80e9 : 0;
            cpu += expert < ON_GPU ? 0 : 1e6 / 40e9;
            disk += expert >= EXPERTS - ON_DISK ? 1e6 / 8e9 : 0;
        }
        drawn += fmax(gpu, fmax(cpu, disk) + 5e-6) / TOKENS;
    }
    struct layer_split split = {true, ON_GPU, ON_DISK};
    cr_assert_float_eq(cost_ffn_seconds(&load, split, &m) / drawn, 1, 0.01);
    load.routed = 0;
    cr_assert_lt(cost_ffn_seconds(&load, split, &m), 0.8 * drawn, "the average token is cheaper");
}
