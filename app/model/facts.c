#include "app/model/facts.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "app/planning/typical.h"
#include "engine/base/numbers.h"
#include "engine/cpu/device.h"

#define SET_TEXT(field, text) snprintf(field, sizeof(field), "%s", text)

static struct model_facts describe_model(const struct runtime *r, const struct planning *plan)
{
    const struct loaded_model *m = r->model;
    const struct shape *shape = &m->model->shape;
    const struct layer *typical = typical_of(m->model);
    const struct sampling *advice = &m->advice;
    struct model_facts facts = {
        .layers = shape->layers,
        .neurons = layer_divisible(typical)->neurons,
        .experts = typical->experts.count,
        .context = plan->context,
        .sparsity = r->sparsity,
        .budget = r->budget,
        .profiled = m->prepared >= PREPARED_PROFILE,
        .has_selectors = m->prepared == PREPARED_SELECTORS || m->kind == MODEL_MIXTURE,
        .has_template = chat_format_has_template(m->format),
        .advice = {advice->temperature, advice->top_p, advice->min_p, advice->repeat_penalty,
                   advice->top_k},
        .threads = pool_threads(m->pool),
        .vram_bytes = plan->vram_bytes,
        .vram_budget_bytes = plan->vram_budget,
        .ram_bytes = plan->ram_bytes,
        .disk_bytes = plan->disk_bytes,
        .predicted_tokens_per_s = plan->predicted_tokens_per_s,
    };
    SET_TEXT(facts.name, m->name);
    SET_TEXT(facts.title, m->title);
    SET_TEXT(facts.weights, m->weights);
    const char *level = cpu_level(&(struct error){0});
    SET_TEXT(facts.cpu, level ? level : "");
    return facts;
}

/* `rates` is room for one layer's units. */
static void describe_firing(const struct runtime *r, int layer, float *rates,
                            struct layer_facts *facts)
{
    const struct loaded_model *m = r->model;
    const struct profile *profile = preparation_profile(m->preparation);
    const struct layer *l = &m->model->layers[layer];
    int units = layer_units(l);
    facts->hot_neurons =
        (int)lroundf(profile->layers[layer].summary.hot_share * (float)layer_divisible(l)->neurons);
    size_t first_unit = (size_t)layer * model_extremes(m->model).units;
    profile_firing_rates(profile, layer,
                         r->heat_order ? r->heat_order + first_unit : l->ffn.source_index, rates);
    for (int point = 0; units && point < CURVE_POINTS; point++) {
        int first = point * units / CURVE_POINTS;
        int count = MAX((point + 1) * units / CURVE_POINTS - first, 1);
        for (int n = first; n < first + count; n++)
            facts->firing_curve[point] += rates[n] / (float)count;
    }
}

static void describe_layer(const struct runtime *r, const struct planning *plan, int layer,
                           struct layer_facts *facts)
{
    const struct layer *l = &r->model->model->layers[layer];
    struct layer_placement place = {0};
    if (plan->placement.layers)
        place = plan->placement.layers[layer];
    struct selector selector = selector_for_layer(r->rules ? &r->rules[layer] : NULL, l);
    *facts = (struct layer_facts){
        .gpu_neurons = place.gpu_neurons,
        .cpu_neurons = layer_divisible(l)->neurons - place.gpu_neurons - place.disk_neurons,
        .disk_neurons = place.disk_neurons,
        .experts = l->experts.count,
        .watching = selector.watching,
        .gpu_attention = place.gpu_attention,
        .selector = selector.kind,
        .exact = selector_is_exact(&selector, l),
        .predictor_width =
            selector.kind == SELECTOR_PREDICTOR ? selector.predictor.project.matrix.rows : 0,
    };
}

/* Completes `event` with the layers, and tells it. */
static bool tell(const struct runtime *r, const struct planning *plan, struct event event,
                 struct error *err)
{
    struct layer_facts *layers = calloc(event.model->layers, sizeof *layers);
    float *rates = calloc(model_extremes(r->model->model).units + 1, sizeof *rates);
    bool ok = (layers && rates) || fail_memory(err);
    for (int i = 0; ok && i < event.model->layers; i++) {
        describe_layer(r, plan, i, &layers[i]);
        if (r->model->preparation)
            describe_firing(r, i, rates, &layers[i]);
    }
    event.layer_count = event.model->layers;
    event.layers = layers;
    if (ok)
        listener_tell(r->listener, &event);
    free(layers);
    free(rates);
    return ok;
}

bool facts_tell_model(const struct runtime *r, struct error *err)
{
    struct model_facts facts = describe_model(r, &r->planning);
    SET_TEXT(facts.gpu, r->gpu_name);
    SET_TEXT(facts.gpu_note, r->gpu_note);
    SET_TEXT(facts.guesser, r->guessing.name);
    facts.ram_bytes += r->guessing.ram_bytes;
    return tell(r, &r->planning, (struct event){.kind = EVENT_MODEL, .text = "", .model = &facts},
                err);
}

bool facts_tell_preview(const struct runtime *r, const char *machine, struct error *err)
{
    struct planning plan;
    if (!runtime_preview(r, machine, &plan, err))
        return false;
    struct model_facts facts = describe_model(r, &plan);
    if (plan.vram_bytes > 0)
        SET_TEXT(facts.gpu, plan.machine_name);
    else
        SET_TEXT(facts.gpu_note, "no GPU");
    bool ok = tell(r, &plan,
                   (struct event){.kind = EVENT_PREVIEW, .text = machine, .model = &facts}, err);
    planning_close(&plan);
    return ok;
}

/* A cell's run of units, which is the same in every layer of that size. */
struct run {
    uint32_t first, count;
    uint32_t weight; /* what one unit adds to a share of 255, in 65,536ths */
};

/* Counts eight marks at a time, since this runs for every unit of every token. */
static struct heat_cell measure_run(const uint8_t *marks, uint32_t units, struct run run)
{
    const uint64_t ones = 0x0101010101010101U;
    uint32_t chosen = 0, fired = 0;
    for (uint32_t at = run.first, end = at + run.count; at < end; at += 8) {
        uint64_t word = 0, wanted = ones >> 8 * (8 - MIN(end - at, 8));
        if (at + 8 <= units)
            memcpy(&word, marks + at, sizeof word);
        else
            memcpy(&word, marks + at, units - at);
        chosen += (word / MARK_CHOSEN & wanted) * ones >> 56;
        fired += (word / MARK_FIRED & wanted) * ones >> 56;
    }
    return (struct heat_cell){(chosen * run.weight + 0xffff) >> 16,
                              (fired * run.weight + 0xffff) >> 16, 0};
}

static void cut_into_runs(size_t units, struct run *runs)
{
    for (size_t cell = 0; cell < HEAT_CELLS; cell++) {
        uint32_t first = cell * units / HEAT_CELLS, end = (cell + 1) * units / HEAT_CELLS;
        uint32_t count = MAX(end - first, 1);
        runs[cell] = (struct run){first, count, (255U << 16) / count};
    }
}

/* Matrices compute every neuron. */
static struct heat_cell measure_ordered_run(const uint8_t *marks, const int32_t *order,
                                            struct run run)
{
    uint32_t fired = 0;
    for (const int32_t *n = order + run.first; n < order + run.first + run.count; n++)
        fired += marks[*n] / MARK_FIRED & 1;
    return (struct heat_cell){255, (fired * run.weight + 0xffff) >> 16, 0};
}

/* Where a run has several experts, one that was routed speaks for it. */
static uint8_t tier_of_run(const uint8_t *marks, struct run run)
{
    uint8_t mark = marks[run.first];
    for (uint32_t at = run.first; at < run.first + run.count; at++)
        mark = marks[at] & MARK_CHOSEN ? marks[at] : mark;
    return mark & (MARK_IN_VRAM | MARK_ON_DISK);
}

void facts_heat(const struct model *model, const int32_t *order, const uint8_t *marks,
                struct heat_cell *cells)
{
    size_t stride = model_extremes(model).units;
    struct run runs[HEAT_CELLS];
    for (int layer = 0, cut_for = -1; layer < model->shape.layers; layer++, marks += stride) {
        int units = layer_units(&model->layers[layer]);
        if (units != cut_for)
            cut_into_runs(cut_for = units, runs);
        for (size_t cell = 0; cell < HEAT_CELLS; cell++, cells++) {
            *cells = order && units ? measure_ordered_run(marks, order + layer * stride, runs[cell])
                                    : measure_run(marks, units, runs[cell]);
            if (model->layers[layer].experts.count)
                cells->tier = tier_of_run(marks, runs[cell]);
        }
    }
}

double facts_expert_hit_rate(const struct runtime *r, const struct tally *tallies)
{
    const struct model *model = r->model->model;
    struct tally all = {0};
    bool in_vram = false;
    for (int l = 0; l < model->shape.layers; l++)
        if (model->layers[l].experts.count) {
            tally_add(&all, &tallies[l]);
            in_vram |= r->placement && r->placement->layers[l].gpu_neurons > 0;
        }
    uint64_t hits = in_vram ? all.gpu_chosen : all.chosen_units - all.disk_chosen;
    return all.chosen_units ? (double)hits / (double)all.chosen_units : NAN;
}

uint64_t facts_resident_bytes(void)
{
    char line[128] = "";
    int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    const char *second = read(descriptor, line, sizeof line - 1) > 0 ? strchr(line, ' ') : NULL;
    close(descriptor);
    return second ? strtoull(second, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}
