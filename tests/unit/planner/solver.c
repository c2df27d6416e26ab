#include <criterion/criterion.h>
#include <math.h>

#include "planner/skew.h"
#include "tests/unit/planner/cases.h"

/* Tries every placement. `rule`, if there is one, fixes attention and the head, and has each layer
 * obey the paper's constraint. */
struct exhaustion {
    const struct planning_case *c;
    const struct plan *rule;
    struct plan plan;
    double least_seconds, most_firings;
    uint64_t least_ram;
};

static bool pays(const struct layer_load *load, const struct machine *m, int steps)
{
    double bytes = load->always_bytes * steps + load->chosen_bytes * curve_at(&load->chosen, steps);
    return steps == 0 || steps == load->steps ||
           bytes / m->vram_bytes_per_s + m->handoff_seconds <= bytes / m->ram_bytes_per_s;
}

static void judge(struct exhaustion *e, bool gpu_head)
{
    e->plan.gpu_head = gpu_head;
    plan_evaluate(&e->plan, &e->c->workload, &e->c->machine);
    if (account_total(&e->plan.vram) > e->c->machine.vram_bytes ||
        (e->rule && e->rule->gpu_head != gpu_head))
        return;
    e->most_firings = fmax(e->most_firings, e->plan.gpu_firings);
    if (account_total(&e->plan.ram) < e->least_ram)
        e->least_ram = account_total(&e->plan.ram);
    if (account_total(&e->plan.ram) <= e->c->machine.ram_bytes)
        e->least_seconds = fmin(e->least_seconds, e->plan.seconds);
}

static void exhaust_from(struct exhaustion *e, int layer, int first_on_gpu)
{
    if (layer == e->c->workload.layer_count) {
        judge(e, false);
        if (first_on_gpu < layer)
            judge(e, true);
        return;
    }
    const struct layer_load *load = &e->c->layers[layer];
    bool attention = layer >= first_on_gpu;
    if ((e->rule && e->rule->layers[layer].gpu_attention != attention) ||
        (load->tied && layer == first_on_gpu))
        return;
    for (int gpu = 0; gpu <= (attention ? load->steps : 0); gpu++) {
        if (e->rule && !pays(load, &e->c->machine, gpu))
            continue;
        for (int disk = 0; disk <= (e->rule ? 0 : load->steps - gpu); disk++) {
            e->plan.layers[layer] = (struct layer_split){attention, gpu, disk};
            exhaust_from(e, layer + 1, first_on_gpu);
        }
    }
}

static struct exhaustion exhaust(const struct planning_case *c, const struct plan *rule)
{
    struct exhaustion e = {c, rule, .least_seconds = INFINITY, .least_ram = UINT64_MAX};
    cr_assert(plan_open(&e.plan, &c->workload));
    for (int first = 0; first <= c->workload.layer_count; first++)
        exhaust_from(&e, 0, first);
    plan_close(&e.plan);
    return e;
}

static bool solve(struct plan *p, const struct planning_case *c, enum plan_method method)
{
    cr_assert(plan_open(p, &c->workload));
    return plan_solve(p, &c->workload, &c->machine, method, &(struct error){0});
}

Test(solver, best_equals_brute_force)
{
    int on_disk = 0, split = 0, refused = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct planning_case c;
        case_random(&c, seed, 1 + (int)(seed % 3), 7);
        struct exhaustion all = exhaust(&c, NULL);
        struct plan p;
        bool solved = solve(&p, &c, PLAN_BEST);
        cr_assert_eq(solved, isfinite(all.least_seconds) != 0, "seed %lu", seed);
        cr_assert_eq(plan_least_ram(&c.workload, &c.machine, PLAN_BEST), all.least_ram, "seed %lu",
                     seed);
        cr_assert(!solved || fabs(p.seconds / all.least_seconds - 1) <= 1e-6, "seed %lu: %g for %g",
                  seed, p.seconds, all.least_seconds);
        on_disk += solved && p.disk.neurons;
        split += solved && p.vram.neurons && p.ram.neurons;
        refused += !solved;
        plan_close(&p);
    }
    cr_assert(on_disk >= 15 && split >= 50 && refused >= 5, "%d %d %d", on_disk, split, refused);
}

Test(solver, impact_equals_brute_force)
{
    for (uint64_t seed = 1000; seed < 1150; seed++) {
        struct planning_case c;
        case_random(&c, seed, 4, 9);
        c.machine.ram_bytes = UINT64_MAX;
        struct plan p;
        cr_assert(solve(&p, &c, PLAN_IMPACT));
        for (int i = 0; i < 4; i++)
            cr_assert(pays(&c.layers[i], &c.machine, p.layers[i].gpu_steps), "seed %lu", seed);
        cr_assert_float_eq(p.gpu_firings, exhaust(&c, &p).most_firings, 1e-6, "seed %lu", seed);
        plan_close(&p);
    }
}

/* Adds up the bytes afresh, without the planner's accounts. */
static void check_budgets(const struct plan *p, const struct planning_case *c, uint64_t seed)
{
    const struct workload *w = &c->workload;
    uint64_t held[2] = {w->ram_scratch_bytes + w->ram_predictor_bytes, 0};
    bool on_gpu = false, on_disk = false;
    for (int i = 0; i < w->layer_count; i++) {
        const struct layer_load *l = &w->layers[i];
        struct layer_split s = p->layers[i];
        cr_assert(s.gpu_steps >= 0 && s.disk_steps >= 0 && s.gpu_steps + s.disk_steps <= l->steps);
        cr_assert(s.gpu_attention || (!s.gpu_steps && !on_gpu), "seed %lu", seed);
        cr_assert(!l->tied || s.gpu_attention == on_gpu, "seed %lu", seed);
        on_gpu = s.gpu_attention;
        on_disk |= s.disk_steps > 0 && l->step_bytes > 0;
        held[on_gpu] += l->attention_bytes + l->predictor_bytes + l->kv_bytes;
        for (int step = 0; step < l->steps; step++)
            held[step < s.gpu_steps] +=
                step < l->steps - s.disk_steps ? l->step_bytes : l->pinned_bytes;
    }
    cr_assert(on_gpu || !p->gpu_head, "seed %lu", seed);
    held[p->gpu_head] += w->head_bytes;
    held[0] += on_disk ? w->disk_scratch_bytes : 0;
    held[1] += on_gpu ? w->vram_scratch_bytes : 0;
    cr_assert(held[0] <= c->machine.ram_bytes && held[1] <= c->machine.vram_bytes, "seed %lu",
              seed);
    cr_assert(held[0] == account_total(&p->ram) && held[1] == account_total(&p->vram));
}

static void check_nothing_is_left_out(struct plan *p, const struct planning_case *c, uint64_t seed)
{
    double seconds = p->seconds;
    for (int i = 0; i < c->workload.layer_count; i++) {
        struct layer_split kept = p->layers[i];
        int steps = c->layers[i].steps;
        for (int gpu = kept.gpu_steps; gpu <= (kept.gpu_attention ? steps : 0); gpu++) {
            for (int back = 0; back <= (kept.disk_steps > 0); back++) {
                int disk = kept.disk_steps - back;
                p->layers[i].gpu_steps = gpu;
                p->layers[i].disk_steps = disk < steps - gpu ? disk : steps - gpu;
                plan_evaluate(p, &c->workload, &c->machine);
                cr_assert(!plan_fits(p, &c->machine) || p->seconds >= seconds * (1 - 1e-12),
                          "seed %lu, layer %d", seed, i);
            }
        }
        p->layers[i] = kept;
    }
}

Test(solver, best_gives_mixtures_the_slots_that_brute_force_does)
{
    for (uint64_t seed = 5000; seed < 5100; seed++) {
        struct planning_case c;
        case_random(&c, seed, 2, 12);
        c.machine.ram_bytes = UINT64_MAX;
        for (struct layer_load *l = c.layers; l < c.layers + 2; l++) {
            if (l->steps < 4)
                continue;
            double rates[12];
            l->routed = l->steps / 4;
            skew_rates((struct skew){(double)l->routed / l->steps, 0.59}, rates, l->steps);
            l->chosen = l->fetched = curve_fit(rates, l->steps);
            l->always_bytes = 0;
        }
        struct plan p;
        cr_assert(solve(&p, &c, PLAN_BEST));
        cr_assert_float_eq(p.seconds / exhaust(&c, NULL).least_seconds, 1, 1e-5, "seed %lu", seed);
        plan_close(&p);
    }
}

Test(solver, every_plan_respects_its_budgets_and_best_is_never_slower)
{
    for (uint64_t seed = 2000; seed < 2060; seed++) {
        struct planning_case c;
        case_random(&c, seed, 2 + (int)(seed % 9), 60);
        struct plan best;
        bool any = solve(&best, &c, PLAN_BEST);
        for (enum plan_method method = PLAN_IMPACT; method < PLAN_METHOD_COUNT; method++) {
            struct plan p;
            if (solve(&p, &c, method)) {
                check_budgets(&p, &c, seed);
                cr_assert(any && best.seconds <= p.seconds, "seed %lu, method %d", seed, method);
            }
            plan_close(&p);
        }
        if (any) {
            check_budgets(&best, &c, seed);
            check_nothing_is_left_out(&best, &c, seed);
        }
        plan_close(&best);
    }
}

Test(solver, the_least_ram_is_enough_and_a_byte_less_is_not)
{
    for (uint64_t seed = 3000; seed < 3040; seed++) {
        struct planning_case c;
        case_random(&c, seed, 4, 20);
        enum plan_method method = (enum plan_method)(seed % PLAN_METHOD_COUNT);
        c.machine.ram_bytes = plan_least_ram(&c.workload, &c.machine, method);
        struct plan p;
        cr_assert(solve(&p, &c, method), "seed %lu", seed);
        check_budgets(&p, &c, seed);
        plan_close(&p);
        c.machine.ram_bytes--;
        cr_assert_not(solve(&p, &c, method), "seed %lu", seed);
        plan_close(&p);
    }
}

Test(solver, the_baselines_move_only_whole_parts)
{
    for (uint64_t seed = 4000; seed < 4050; seed++) {
        struct planning_case c;
        case_random(&c, seed, 8, 20);
        c.machine.ram_bytes = UINT64_MAX;
        struct plan layers, tensors;
        cr_assert(solve(&layers, &c, PLAN_LAYERS) && solve(&tensors, &c, PLAN_TENSORS));
        for (int i = 0; i < 8; i++) {
            int steps = c.layers[i].steps;
            cr_assert_eq(layers.layers[i].gpu_steps, layers.layers[i].gpu_attention ? steps : 0);
            cr_assert_eq(tensors.layers[i].gpu_steps % steps, 0);
        }
        cr_assert_geq(tensors.vram.attention, layers.vram.attention);
        plan_close(&layers);
        plan_close(&tensors);
    }
}

Test(solver, an_opt_175b_shape_gets_the_same_full_plan_twice)
{
    struct planning_case c;
    struct rating a100;
    cr_assert(rating_preset("a100", &a100));
    c.machine = machine_from_rating(&a100);
    c.machine.vram_bytes = 50e9;
    case_opt_175b(&c, true);
    struct plan first, second, tensors;
    cr_assert(solve(&first, &c, PLAN_BEST) && solve(&second, &c, PLAN_BEST));
    cr_assert(solve(&tensors, &c, PLAN_TENSORS));
    check_budgets(&first, &c, 0);
    cr_assert_lt(c.machine.vram_bytes - account_total(&first.vram), c.layers[0].step_bytes);
    cr_assert_lt(first.seconds, tensors.seconds);
    for (int i = 0; i < CASE_MAX_LAYERS; i++)
        cr_assert_eq(first.layers[i].gpu_steps, second.layers[i].gpu_steps);
    plan_close(&first);
    plan_close(&second);
    plan_close(&tensors);
}
