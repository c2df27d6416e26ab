#include "app/model/facts.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/cpu/device.h"

#define SET_TEXT(field, text) snprintf(field, sizeof(field), "%s", text)

static struct model_facts describe_model(const struct runtime *r, const struct planning *plan)
{
    const struct loaded_model *m = r->model;
    const struct shape *shape = &m->model->shape;
    const struct sampling *advice = &m->advice;
    struct model_facts facts = {
        .layers = shape->layers,
        .neurons = shape->neurons,
        .experts = shape->experts,
        .context = plan->context,
        .sparsity = r->sparsity,
        .profiled = m->prepared >= PREPARED_PROFILE,
        .has_selectors = m->prepared == PREPARED_SELECTORS,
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

/* `rates` is room for one layer's neurons. */
static void describe_firing(const struct loaded_model *m, int layer, float *rates,
                            struct layer_facts *facts)
{
    const struct profile *profile = preparation_profile(m->preparation);
    int neurons = m->model->shape.neurons, run = neurons / CURVE_POINTS;
    facts->hot_neurons = (int)lroundf(profile->layers[layer].summary.hot_share * (float)neurons);
    profile_firing_rates(profile, m->model, layer, rates);
    for (int n = 0; n < run * CURVE_POINTS; n++)
        facts->firing_curve[n / run] += rates[n] / (float)run;
}

static void describe_layer(const struct runtime *r, const struct planning *plan, int layer,
                           struct layer_facts *facts)
{
    const struct shape *shape = &r->model->model->shape;
    struct layer_placement place = {0};
    if (plan->placement.layers)
        place = plan->placement.layers[layer];
    struct selector selector = r->selectors ? r->selectors[layer] : (struct selector){0};
    *facts = (struct layer_facts){
        .gpu_neurons = place.gpu_neurons,
        .cpu_neurons = shape->neurons - place.gpu_neurons - place.disk_neurons,
        .disk_neurons = place.disk_neurons,
        .gpu_attention = place.gpu_attention,
        .selector = shape->experts ? SELECTOR_ROUTER : selector.kind,
        .exact = selector_is_exact(&selector, shape),
        .predictor_width =
            selector.kind == SELECTOR_PREDICTOR ? selector.predictor.project.matrix.rows : 0,
    };
}

/* Completes `event` with the layers, and tells it. */
static bool tell(const struct runtime *r, const struct planning *plan, struct event event,
                 struct error *err)
{
    struct layer_facts *layers = calloc(event.model->layers, sizeof *layers);
    float *rates = calloc(event.model->neurons, sizeof *rates);
    bool ok = (layers && rates) || fail_memory(err);
    for (int i = 0; ok && i < event.model->layers; i++) {
        describe_layer(r, plan, i, &layers[i]);
        if (r->model->preparation)
            describe_firing(r->model, i, rates, &layers[i]);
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

/* A cell's run of neurons, which is the same in every layer. */
struct run {
    uint32_t first, count;
    uint32_t weight; /* what one neuron adds to a share of 255, in 65,536ths */
};

/* Counts eight marks at a time, since this runs for every neuron of every token. */
static struct heat_cell measure_run(const uint8_t *marks, uint32_t neurons, struct run run)
{
    const uint64_t ones = 0x0101010101010101U;
    uint32_t chosen = 0, fired = 0;
    for (uint32_t at = run.first, end = at + run.count; at < end; at += 8) {
        uint32_t start = MIN(at, neurons - 8);
        uint64_t word, wanted = ones >> 8 * (8 - MIN(end - at, 8)) << 8 * (at - start);
        memcpy(&word, marks + start, sizeof word);
        chosen += (word / MARK_CHOSEN & wanted) * ones >> 56;
        fired += (word / MARK_FIRED & wanted) * ones >> 56;
    }
    return (struct heat_cell){(chosen * run.weight + 0xffff) >> 16,
                              (fired * run.weight + 0xffff) >> 16};
}

void facts_heat(const struct shape *shape, const uint8_t *marks, struct heat_cell *cells)
{
    size_t neurons = shape->neurons;
    struct run runs[HEAT_CELLS];
    for (size_t cell = 0; cell < HEAT_CELLS; cell++) {
        uint32_t first = cell * neurons / HEAT_CELLS, end = (cell + 1) * neurons / HEAT_CELLS;
        uint32_t count = MAX(end - first, 1);
        runs[cell] = (struct run){first, count, (255U << 16) / count};
    }
    for (int layer = 0; layer < shape->layers; layer++, marks += neurons)
        for (size_t cell = 0; cell < HEAT_CELLS; cell++)
            *cells++ = measure_run(marks, neurons, runs[cell]);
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
