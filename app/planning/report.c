#include "app/planning/report.h"

#include <math.h>
#include <string.h>

#include "app/cli/settings.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "app/planning/typical.h"
#include "engine/base/buffer.h"
#include "planner/cost.h"

enum { BAR_CELLS = 20 };

static const struct part {
    const char *label, *key;
    size_t offset;
} parts[] = {
    {"attention", "attention", offsetof(struct account, attention)},
    {"context", "kv", offsetof(struct account, kv)},
    {"predictors", "predictors", offsetof(struct account, predictors)},
    {"neurons", "neurons", offsetof(struct account, neurons)},
    {"output head", "head", offsetof(struct account, head)},
    {"working memory", "scratch", offsetof(struct account, scratch)},
};

static uint64_t part_bytes(const struct account *a, const struct part *part)
{
    return *(const uint64_t *)((const char *)a + part->offset);
}

/* The plan's speed as a multiple of the better of `layers` and `tensors`, run densely. */
static double dense_gain(const struct report *r)
{
    const double *dense = r->dense_tokens_per_s;
    return 1 / r->plan.seconds / fmax(dense[PLAN_LAYERS], dense[PLAN_TENSORS]);
}

static uint64_t weight_bytes(const struct account *a)
{
    return account_total(a) - a->kv - a->scratch;
}

double report_share(const struct plan *p, const struct account *tier)
{
    return (double)weight_bytes(tier) /
           (double)(weight_bytes(&p->vram) + weight_bytes(&p->ram) + weight_bytes(&p->disk));
}

static void print_verdict(const struct report *r)
{
    const struct plan *p = &r->plan;
    const struct planning_request *request = &r->problem.request;
    double on_gpu = report_share(p, &p->vram), on_disk = report_share(p, &p->disk);
    if (on_disk > 0)
        printf("It runs, but does not fit in memory: %s of its weights stay on disk.\n",
               format_share(on_disk).text);
    else if (on_gpu == 1)
        puts("It fits, whole on the GPU.");
    else
        puts(on_gpu > 0 ? "It fits, between the GPU and RAM."
                        : "It fits in RAM, with no GPU in use.");
    if (on_gpu > 0 && on_gpu < 1)
        printf("%s of its weights are on the GPU.\n", format_share(on_gpu).text);
    printf("Predicted, not measured: %.3g tokens/s", 1 / p->seconds);
    if (dense_gain(r) >= 1.005)
        printf(", %.2f times the better dense baseline", dense_gain(r));
    printf(".\nThe context is %d tokens", request->context);
    if (r->longest_context > request->context)
        printf("; up to %d would fit too", r->longest_context);
    puts(r->longest_context == request->model->shape.max_positions ? ", all that the model has."
                                                                   : ".");
}

static void print_machine(const struct report *r)
{
    const struct machine *m = &r->problem.machine;
    printf("\n%s\n",
           r->problem.request.machine ? "Rates, from rated figures" : "Rates, as measured");
    printf("  RAM   %7.1f GB/s%s\n", m->ram_bytes_per_s / 1e9,
           r->problem.request.machine || r->problem.ram_is_measured
               ? ""
               : " (assumed: the budget is too small to measure in)");
    if (m->vram_bytes)
        printf("  VRAM  %7.1f GB/s, %.0f us for each layer, %.0f us for a hand-off\n",
               m->vram_bytes_per_s / 1e9, m->launch_seconds * 1e6, m->handoff_seconds * 1e6);
    if (m->vram_bytes && r->problem.request.supposes_gpu)
        puts("        (assumed, as for the slowest common card of that size)");
    if (!m->vram_bytes)
        printf("  VRAM  none%s%s\n", r->gpu_note ? ": " : "", r->gpu_note ? r->gpu_note : "");
    if (account_total(&r->plan.disk))
        printf("  disk  %7.1f GB/s, %.0f small reads a second%s\n", m->disk_bytes_per_s / 1e9,
               m->disk_reads_per_s,
               r->from_shape && !r->problem.request.machine ? " (assumed)" : "");
}

static void print_assumptions(const struct report *r)
{
    const struct planning_request *request = &r->problem.request;
    const struct layer *layer = typical_of(request->model);
    if (!activity_is_assumed(request))
        return;
    struct typical t = typical_layer(layer, request->sparsity);
    printf("\nAssumed, not measured, as typical of %s layers:\n", t.kind);
    if (layer_skips_in_experts(layer))
        printf("  %s of the routed neurons fire\n", format_share(TYPICAL_EXPERT_FIRING).text);
    if (layer->experts.count && !request->preparation)
        printf("  %s of the routings go to %s of the experts\n",
               format_share(SKEW_HOT_ACTIVITY).text, format_share(t.chosen.hot_share).text);
    if (layer->experts.count)
        return;
    if (request->preparation)
        printf("  %s of the neurons are computed; `hearth prepare` finds the real share\n",
               format_share(t.chosen.mean).text);
    else
        printf("  %s of the neurons fire, %s give %s of the firings, and %s are computed\n",
               format_share(t.firing.mean).text, format_share(t.firing.hot_share).text,
               format_share(SKEW_HOT_ACTIVITY).text, format_share(t.chosen.mean).text);
}

/* Sums over a run of layers. */
struct row {
    int first, count, with_ffn;
    bool gpu_attention;
    double gpu, ram, disk; /* neurons or experts */
    double gpu_work, seconds;
};

static struct row row_of(const struct report *r, int index)
{
    const struct layer_load *load = &r->problem.workload.layers[index];
    const struct layer *layer = &r->problem.request.model->layers[index];
    struct layer_placement place = r->placement.layers[index];
    struct layer_split split = r->plan.layers[index];
    struct row row = {index, 1, .gpu_attention = place.gpu_attention,
                      .seconds = cost_layer_seconds(load, split, &r->problem.machine)};
    if (layer_units(layer)) {
        double per_neuron = (double)layer_units(layer) / layer_divisible(layer)->neurons;
        row.with_ffn = 1;
        row.gpu = place.gpu_neurons * per_neuron;
        row.disk = place.disk_neurons * per_neuron;
        row.ram = layer_units(layer) - row.gpu - row.disk;
        row.gpu_work = curve_at(&load->chosen, split.gpu_steps) / curve_total(&load->chosen);
    }
    return row;
}

/* Whether their bars would differ by less than two cells. */
static bool are_alike(const struct row *run, const struct row *next)
{
    if (run->gpu_attention != next->gpu_attention || !run->with_ffn || !next->with_ffn)
        return run->gpu_attention == next->gpu_attention;
    double apart = fabs(run->gpu / run->with_ffn - next->gpu) +
                   fabs(run->ram / run->with_ffn - next->ram) +
                   fabs(run->disk / run->with_ffn - next->disk);
    return apart / 2 < 2 * (next->gpu + next->ram + next->disk) / BAR_CELLS;
}

static void print_row(const struct row *row)
{
    char bar[BAR_CELLS + 1] = "", layers[24];
    for (int cell = 0; cell < BAR_CELLS && row->with_ffn; cell++) {
        double unit = (cell + 0.5) / BAR_CELLS * (row->gpu + row->ram + row->disk);
        bar[cell] = "#=."[(unit >= row->gpu) + (unit >= row->gpu + row->ram)];
    }
    snprintf(layers, sizeof layers, row->count > 1 ? "%d-%d" : "%d", row->first,
             row->first + row->count - 1);
    double count = fmax(row->with_ffn, 1);
    printf("%7s  %-9s %-*s %7.0f %7.0f %7.0f %8s %7.3f\n", layers,
           row->gpu_attention ? "GPU" : "CPU", BAR_CELLS, bar, row->gpu / count, row->ram / count,
           row->disk / count, format_share(row->gpu_work / count).text,
           row->seconds / row->count * 1e3);
}

static void print_layers(const struct report *r)
{
    printf("\nThe %s of an average layer, and its time for a token\n",
           typical_of(r->problem.request.model)->experts.count ? "experts" : "neurons");
    printf(" layers  attention %-*s %7s %7s %7s %8s %7s\n", BAR_CELLS, "# GPU  = RAM  . disk",
           "GPU", "RAM", "disk", "GPU work", "ms");
    struct row run = row_of(r, 0);
    for (int i = 1; i < r->problem.workload.layer_count; i++) {
        struct row next = row_of(r, i);
        if (!are_alike(&run, &next)) {
            print_row(&run);
            run = (struct row){i, .gpu_attention = next.gpu_attention};
        }
        run.count++;
        run.with_ffn += next.with_ffn;
        run.gpu += next.gpu;
        run.ram += next.ram;
        run.disk += next.disk;
        run.gpu_work += next.gpu_work;
        run.seconds += next.seconds;
    }
    print_row(&run);
    const struct plan *p = &r->plan;
    double seconds = cost_head_seconds(&r->problem.workload, p->gpu_head, &r->problem.machine);
    printf("   head  %-*s %7.3f\n", BAR_CELLS + 43, p->gpu_head ? "GPU" : "CPU", seconds * 1e3);
}

static void print_sizes(const char *label, uint64_t vram, uint64_t ram, uint64_t disk)
{
    printf("%-16s %10s %10s %10s\n", label, vram ? format_bytes(vram).text : "-",
           ram ? format_bytes(ram).text : "-", disk ? format_bytes(disk).text : "-");
}

static void print_bytes(const struct report *r)
{
    const struct plan *p = &r->plan;
    printf("\n%-16s %10s %10s %10s\n", "bytes", "VRAM", "RAM", "disk");
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++)
        print_sizes(part->label, part_bytes(&p->vram, part), part_bytes(&p->ram, part),
                    part_bytes(&p->disk, part));
    print_sizes("total", account_total(&p->vram), account_total(&p->ram), account_total(&p->disk));
    print_sizes("budget", r->problem.machine.vram_bytes, r->problem.machine.ram_bytes, 0);
}

static void print_speed(double tokens_per_s)
{
    if (isnan(tokens_per_s))
        printf(" %10s", "no fit");
    else
        printf(" %10.*f", tokens_per_s < 10 ? 2 : 1, tokens_per_s);
}

static void print_speeds(const struct report *r)
{
    enum plan_method chosen = r->problem.request.method;
    bool sparse = activity_skips_neurons(&r->problem.request) ||
                  layer_skips_in_experts(typical_of(r->problem.request.model));
    printf("\n%-18s%s\n", "predicted tokens/s", sparse ? "   sparse      dense" : "");
    for (enum plan_method method = 0; method < PLAN_METHOD_COUNT; method++) {
        printf("%-16s", plan_method_names[method]);
        print_speed(r->tokens_per_s[method]);
        if (sparse)
            print_speed(r->dense_tokens_per_s[method]);
        puts(method == chosen ? "   <- this plan" : "");
    }
    if (account_total(&r->plan.disk))
        printf("\nEach token is predicted to read %s from disk.\n",
               format_bytes((uint64_t)r->plan.disk_read_bytes).text);
}

static void print_quantisations(const struct report *r)
{
    if (r->quantisation_count < 2)
        return;
    printf("\nIts repository's files, predicted from their sizes; :TAG chooses one\n"
           "%10s %8s %8s %10s  tag\n",
           "download", "on GPU", "on disk", "tokens/s");
    for (const struct quantisation *q = r->quantisations;
         q < r->quantisations + r->quantisation_count; q++) {
        printf("%10s %8s %8s", format_bytes(q->bytes).text, format_share(q->gpu_share).text,
               format_share(q->disk_share).text);
        print_speed(q->tokens_per_s);
        printf("  ");
        console_write(stdout, q->tag);
        putchar('\n');
    }
}

void report_print(const struct report *r)
{
    const struct planning_request *request = &r->problem.request;
    console_progress_end();
    console_write(stdout, r->title);
    printf(" (%s) on ", r->weights);
    console_write(stdout, r->problem.machine_name);
    const char *level = sparsity_name(r->sparsity);
    printf("\n\n");
    print_verdict(r);
    print_quantisations(r);
    printf("\nSparsity is ");
    if (level)
        printf("%s.\n", level);
    else
        printf("%g.\n", request->sparsity);
    if (r->from_shape)
        printf("Planned from the model's shape alone. Its pack will take %s of disk.\n",
               format_bytes(request->model->file.size).text);
    print_assumptions(r);
    print_machine(r);
    print_layers(r);
    print_bytes(r);
    print_speeds(r);
}

static json_t *account_object(const struct account *a)
{
    json_t *object = json_object();
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++)
        json_object_set_new(object, part->key, json_integer((json_int_t)part_bytes(a, part)));
    return object;
}

static json_t *placements_object(const struct report *r)
{
    json_t *object = json_object();
    for (enum plan_method method = 0; method < PLAN_METHOD_COUNT; method++)
        json_object_set_new(object, plan_method_names[method],
                            json_pack("{so so}", "predicted_tokens_per_s",
                                      output_number(r->tokens_per_s[method]),
                                      "predicted_dense_tokens_per_s",
                                      output_number(r->dense_tokens_per_s[method])));
    return object;
}

static json_t *layers_array(const struct report *r)
{
    const struct planning_request *request = &r->problem.request;
    json_t *layers = output_layers(
        request->model, &r->placement,
        activity_skips_neurons(&r->problem.request) ? request->selectors : NULL, NULL);
    for (int i = 0; layers && i < r->problem.workload.layer_count; i++) {
        double seconds = cost_layer_seconds(&r->problem.workload.layers[i], r->plan.layers[i],
                                            &r->problem.machine);
        json_object_set_new(json_array_get(layers, (size_t)i), "predicted_s",
                            output_number(seconds));
    }
    return layers;
}

static json_t *quantisations_array(const struct report *r)
{
    json_t *array = json_array();
    for (size_t i = 0; i < r->quantisation_count; i++) {
        const struct quantisation *q = &r->quantisations[i];
        json_array_append_new(
            array, json_pack("{so sI so so so}", "tag", output_string(q->tag), "bytes",
                             (json_int_t)q->bytes, "gpu_share", output_number(q->gpu_share),
                             "disk_share", output_number(q->disk_share), "predicted_tokens_per_s",
                             output_number(q->tokens_per_s)));
    }
    return array;
}

bool report_print_json(const struct report *r, struct error *err)
{
    const struct planning_request *request = &r->problem.request;
    const struct plan *p = &r->plan;
    /* clang-format off */
    return output_print(json_pack("{so so ss si si si sf sb sI sI sI sI sI s{sososo} sb so so so so so so}",
        "machine", output_string(r->problem.machine_name),
        "weights", output_string(r->weights),
        "placement", plan_method_names[request->method],
        "context", request->context,
        "batch", request->batch,
        "longest_context", r->longest_context,
        "gpu_share", report_share(p, &p->vram),
        "assumed_activity", activity_is_assumed(request),
        "vram_bytes", (json_int_t)account_total(&p->vram),
        "ram_bytes", (json_int_t)account_total(&p->ram),
        "disk_bytes", (json_int_t)account_total(&p->disk),
        "vram_budget_bytes", (json_int_t)r->problem.machine.vram_bytes,
        "ram_budget_bytes", (json_int_t)r->problem.machine.ram_bytes,
        "bytes", "vram", account_object(&p->vram), "ram", account_object(&p->ram),
                 "disk", account_object(&p->disk),
        "gpu_head", p->gpu_head,
        "predicted_tokens_per_s", output_number(1 / p->seconds),
        "predicted_disk_bytes_per_token", output_number(p->disk_read_bytes),
        "predicted_gain", output_number(dense_gain(r)),
        "placements", placements_object(r),
        "quantisations", quantisations_array(r),
        "layers", layers_array(r)), err);
    /* clang-format on */
}
