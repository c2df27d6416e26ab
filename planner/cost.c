#include "planner/cost.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

double cost_read_bytes(const struct layer_load *load, int steps)
{
    return load->always_bytes * steps + load->chosen_bytes * curve_at(&load->chosen, steps);
}

double cost_attention_seconds(const struct layer_load *load, bool on_gpu, const struct machine *m)
{
    return on_gpu ? load->attention_read_bytes / m->vram_bytes_per_s + m->launch_seconds
                  : load->attention_read_bytes / m->ram_bytes_per_s;
}

double cost_fetch_seconds(const struct layer_load *load, const struct machine *m)
{
    return fmax(load->disk_bytes / m->disk_bytes_per_s, load->disk_reads / m->disk_reads_per_s);
}

double cost_head_seconds(const struct workload *w, bool on_gpu, const struct machine *m)
{
    return (double)w->head_bytes / (on_gpu ? m->vram_bytes_per_s : m->ram_bytes_per_s);
}

double cost_handoff_seconds(const struct layer_load *load, const struct machine *m)
{
    return load->step_bytes ? m->handoff_seconds : 0;
}

/* What a token fetches from disk, in whole steps' worth of neurons. */
static double fetched_steps(const struct layer_load *load, struct layer_split split)
{
    return curve_total(&load->fetched) - curve_at(&load->fetched, load->steps - split.disk_steps);
}

/* The next term of a binomial expansion of (a + b)^count: from that with `power` bs, less the as.
 */
static double next_term(double term, double b, int power, int count)
{
    return term * b * (count - power) / (power + 1);
}

/* Each of a token's experts is taken to fall in a tier by that tier's share of all routings. */
static double routed_seconds(const struct layer_load *load, struct layer_split split,
                             const struct machine *m)
{
    double all = curve_total(&load->chosen), seconds = 0;
    double on_gpu = curve_at(&load->chosen, split.gpu_steps) / all;
    double on_disk = fetched_steps(load, split) / all, in_ram = fmax(1 - on_gpu - on_disk, 0);
    bool shared = split.gpu_attention && split.gpu_steps < load->steps;
    double handoff = shared ? m->handoff_seconds : 0;
    double gpu_each = split.gpu_steps ? load->chosen_bytes / m->vram_bytes_per_s : 0;
    double cpu_each = load->chosen_bytes / m->ram_bytes_per_s;
    double disk_each = split.disk_steps ? cost_fetch_seconds(load, m) : 0;
    double disk_term = 1;
    for (int disk = 0; disk <= load->routed && disk_term > 0; disk++) {
        int rest = load->routed - disk;
        double term = disk_term;
        for (int gpu = 0; gpu <= rest && term > 0; gpu++) {
            double cpu = fmax((load->routed - gpu) * cpu_each, disk * disk_each) + handoff;
            seconds += term * pow(in_ram, rest - gpu) * fmax(gpu * gpu_each, cpu);
            term = next_term(term, on_gpu, gpu, rest);
        }
        disk_term = next_term(disk_term, on_disk, disk, load->routed);
    }
    return seconds;
}

double cost_ffn_seconds(const struct layer_load *load, struct layer_split split,
                        const struct machine *m)
{
    if (load->routed && (split.disk_steps || split.gpu_steps % load->steps))
        return routed_seconds(load, split, m);
    double gpu_bytes = cost_read_bytes(load, split.gpu_steps);
    double gpu = split.gpu_steps ? gpu_bytes / m->vram_bytes_per_s : 0;
    double cpu = (cost_read_bytes(load, load->steps) - gpu_bytes) / m->ram_bytes_per_s;
    if (split.disk_steps)
        cpu = fmax(cpu, fetched_steps(load, split) * cost_fetch_seconds(load, m));
    if (split.gpu_attention && split.gpu_steps < load->steps)
        cpu += cost_handoff_seconds(load, m);
    return fmax(gpu, cpu);
}

double cost_layer_seconds(const struct layer_load *load, struct layer_split split,
                          const struct machine *m)
{
    return cost_attention_seconds(load, split.gpu_attention, m) + cost_ffn_seconds(load, split, m);
}

uint64_t cost_attention_bytes(const struct layer_load *load)
{
    return load->attention_bytes + load->predictor_bytes + load->kv_bytes;
}

static uint64_t ram_neuron_bytes(const struct layer_load *load, struct layer_split split)
{
    int resident = load->steps - split.gpu_steps - split.disk_steps;
    return load->step_bytes * (uint64_t)resident + load->pinned_bytes * (uint64_t)split.disk_steps -
           (resident && !split.disk_steps ? load->short_bytes : 0);
}

uint64_t cost_layer_vram(const struct layer_load *load, struct layer_split split)
{
    uint64_t attention = split.gpu_attention ? cost_attention_bytes(load) : 0;
    return attention + load->step_bytes * (uint64_t)split.gpu_steps;
}

uint64_t cost_layer_ram(const struct layer_load *load, struct layer_split split)
{
    return (split.gpu_attention ? 0 : cost_attention_bytes(load)) + ram_neuron_bytes(load, split);
}

int cost_least_paying_steps(const struct layer_load *load, const struct machine *m)
{
    double saved_per_byte = 1 / m->ram_bytes_per_s - 1 / m->vram_bytes_per_s;
    int steps = 1;
    while (steps < load->steps &&
           cost_read_bytes(load, steps) * saved_per_byte < m->handoff_seconds)
        steps++;
    return steps;
}

uint64_t account_total(const struct account *a)
{
    return a->attention + a->kv + a->predictors + a->neurons + a->head + a->scratch;
}

static void count_layer(struct plan *p, const struct layer_load *load, struct layer_split split)
{
    struct account *home = split.gpu_attention ? &p->vram : &p->ram;
    home->attention += load->attention_bytes;
    home->predictors += load->predictor_bytes;
    home->kv += load->kv_bytes;
    p->vram.neurons += load->step_bytes * (uint64_t)split.gpu_steps;
    p->ram.neurons += ram_neuron_bytes(load, split);
    p->disk.neurons += (load->step_bytes - load->pinned_bytes) * (uint64_t)split.disk_steps -
                       (split.disk_steps ? load->short_bytes : 0);
    p->disk_read_bytes += load->disk_bytes * fetched_steps(load, split);
}

void plan_evaluate(struct plan *p, const struct workload *w, const struct machine *m)
{
    *p = (struct plan){.layers = p->layers, .gpu_head = p->gpu_head};
    p->seconds = cost_head_seconds(w, p->gpu_head, m);
    double firings = 0, gpu_firings = 0;
    bool uses_gpu = false, uses_disk = false;
    for (int i = 0; i < w->layer_count; i++) {
        const struct layer_load *load = &w->layers[i];
        struct layer_split split = p->layers[i];
        count_layer(p, load, split);
        p->seconds += cost_layer_seconds(load, split, m);
        firings += curve_total(&load->firing);
        gpu_firings += curve_at(&load->firing, split.gpu_steps);
        uses_gpu |= split.gpu_attention;
        uses_disk |= split.disk_steps > 0 && load->step_bytes > 0;
    }
    (p->gpu_head ? &p->vram : &p->ram)->head = w->head_bytes;
    p->vram.scratch = uses_gpu ? w->vram_scratch_bytes : 0;
    p->ram.scratch = w->ram_scratch_bytes + (uses_disk ? w->disk_scratch_bytes : 0);
    p->ram.predictors += w->ram_predictor_bytes;
    p->gpu_firings = firings > 0 ? gpu_firings / firings : 0;
}

bool plan_fits(const struct plan *p, const struct machine *m)
{
    return account_total(&p->vram) <= m->vram_bytes && account_total(&p->ram) <= m->ram_bytes;
}

bool plan_open(struct plan *p, const struct workload *w)
{
    *p = (struct plan){.layers = calloc((size_t)w->layer_count, sizeof *p->layers)};
    return p->layers != NULL;
}

void plan_clear(struct plan *p, const struct workload *w)
{
    memset(p->layers, 0, (size_t)w->layer_count * sizeof *p->layers);
    *p = (struct plan){.layers = p->layers};
}

void plan_copy(struct plan *to, const struct plan *from, const struct workload *w)
{
    struct layer_split *layers = to->layers;
    memcpy(layers, from->layers, (size_t)w->layer_count * sizeof *layers);
    *to = *from;
    to->layers = layers;
}

void plan_close(struct plan *p)
{
    free(p->layers);
    *p = (struct plan){0};
}
