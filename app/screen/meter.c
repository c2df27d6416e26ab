#include "app/screen/meter.h"

#include <stdio.h>
#include <stdlib.h>

#include "app/cli/settings.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"

enum { KEPT_BYTES = 24 << 20 };
static const double SAMPLE_S = 0.25;

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

static bool has_experts_in_vram(const struct event *model)
{
    for (int i = 0; i < model->layer_count; i++)
        if (model->layers[i].experts && model->layers[i].gpu_neurons)
            return true;
    return false;
}

static struct layer_view describe_layer(const struct event *model, int layer,
                                        const struct tally *tally)
{
    const struct layer_facts *facts = &model->layers[layer];
    double computed = tally_computed(tally), recall = tally_recall(tally);
    bool watching = facts->watching;
    if (watching)
        recall = tally_watched_recall(tally);
    bool routes_only = facts->experts && facts->selector != SELECTOR_PREDICTOR;
    if (routes_only)
        recall =
            ratio((double)(has_experts_in_vram(model) ? tally->gpu_chosen
                                                      : tally->chosen_units - tally->disk_chosen),
                  (double)tally->chosen_units);
    return (struct layer_view){
        .gpu_neurons = facts->gpu_neurons,
        .cpu_neurons = facts->cpu_neurons,
        .disk_neurons = facts->disk_neurons,
        .hot_neurons = facts->hot_neurons,
        .dense = facts->selector == SELECTOR_DENSE && !(computed < 1),
        .exact = facts->exact && !watching && !facts->experts,
        .watching = watching,
        .experts = facts->experts,
        .watched = tally_watched(tally),
        .computed = computed,
        .firing = tally_firing(tally),
        .seen_firing = ratio((double)(tally->hits + tally->dropped + tally->audited_fired),
                             (double)tally->offered),
        .recall = recall,
        .precision = watching ? ratio((double)tally->watched_hits, (double)tally->watched)
                              : tally_precision(tally),
        .cpu_seconds = ratio(tally->cpu_seconds, (double)tally->tokens),
        .gpu_seconds = ratio(tally->gpu_seconds, (double)tally->tokens),
        .selector = selector_name(facts->selector),
        .predictor_width = facts->predictor_width,
        .firing_curve = facts->firing_curve,
    };
}

/* Sets what the event tells of, and leaves what was measured. */
static void describe_model(struct engine_view *view, const struct event *event,
                           const struct layer_view *layers)
{
    const struct model_facts *facts = event->model;
    view->layer_count = event->layer_count;
    view->layers = layers;
    view->curve_points = CURVE_POINTS;
    view->has_experts = facts->experts > 0;
    view->gpu = facts->gpu;
    view->gpu_note = facts->gpu_note;
    view->guesser = facts->guesser;
    view->threads = facts->threads;
    view->predicted_tokens_per_s = facts->predicted_tokens_per_s;

    view->vram_bytes = facts->vram_bytes;
    view->vram_budget_bytes = facts->vram_budget_bytes;
    view->disk_bytes = facts->disk_bytes;
    const char *name =
        sparsity_name(facts->has_selectors ? facts->sparsity : fmin(facts->sparsity, 0));
    if (name)
        snprintf(view->sparsity.text, sizeof view->sparsity.text, "%s", name);
    else
        snprintf(view->sparsity.text, sizeof view->sparsity.text, "%g", facts->sparsity);
}

static void update_view(struct meter *m)
{
    struct engine_view *view = &m->real;
    struct tally all = {0}, routed = {0};
    for (int i = 0; i < view->layer_count; i++) {
        m->layers[i] = describe_layer(m->model, i, &m->sums[i]);
        tally_add(&all, &m->sums[i]);
        if (m->layers[i].experts)
            tally_add(&routed, &m->sums[i]);
    }
    view->tokens_per_s = m->figures.tokens_per_s;
    view->prompt_tokens_per_s = m->figures.prompt_tokens_per_s;
    view->first_token_s = m->figures.first_token_s;
    view->tokens_per_pass = 1 + ratio(m->figures.accepted_tokens, m->figures.passes);
    view->accepted_share = ratio(m->figures.accepted_tokens, m->figures.guessed_tokens);
    view->gb_per_s = m->figures.gb_per_s;
    view->context_used = m->figures.context_used;
    view->prompt_tokens = m->figures.prompt_tokens;
    view->cached_tokens = m->figures.cached_tokens;
    view->computed = all.tokens ? m->figures.computed : NAN;
    view->recall = all.tokens ? m->figures.recall : NAN;
    const struct tally *shared = view->has_experts ? &routed : &all;
    view->gpu_neuron_share = ratio((double)shared->gpu_chosen, (double)shared->chosen_units);
    view->ram_neuron_share =
        ratio((double)(shared->chosen_units - shared->gpu_chosen - shared->disk_chosen),
              (double)shared->chosen_units);
    view->disk_neuron_share = ratio((double)shared->disk_chosen, (double)shared->chosen_units);
    view->moves_per_s =
        ratio((double)all.moves * view->layer_count, (double)all.tokens) * view->tokens_per_s;
    view->gpu_time_share = ratio(all.gpu_seconds, all.gpu_seconds + all.cpu_seconds);
    view->disk_bytes_per_token =
        ratio((double)all.disk_bytes * view->layer_count, (double)all.tokens);
    view->ram_bytes = m->figures.resident_bytes;
}

static void forget_tokens(struct meter *m)
{
    for (size_t i = m->first_kept; i < m->token_count; i++)
        free(m->tokens[i].event);
    m->token_count = m->first_kept = 0;
    buffer_truncate(&m->text, 0);
}

static void free_model(struct meter *m)
{
    free(m->model);
    free(m->layers);
    free(m->sums);
    free(m->token_layers);
    free(m->heat);
    free(m->tiers);
}

void meter_set_model(struct meter *m, struct event *event)
{
    size_t count = (size_t)event->layer_count;
    if (!m->model || m->model->layer_count != event->layer_count ||
        strcmp(m->model->model->name, event->model->name) != 0) {
        forget_tokens(m);
        meter_set_preview(m, NULL);
        m->figures = reply_figures_empty();
        m->real.speed_count = 0;
    }
    free_model(m);
    m->model = event;
    m->layers = calloc(count, sizeof *m->layers);
    m->sums = calloc(count, sizeof *m->sums);
    m->token_layers = calloc(count, sizeof *m->token_layers);
    m->heat = calloc(count, HEAT_CELLS);
    m->tiers = calloc(count, HEAT_CELLS);
    describe_model(&m->real, event, m->layers);
    if (!m->layers || !m->sums || !m->token_layers || !m->heat || !m->tiers)
        m->real.layer_count = 0;
    update_view(m);
}

void meter_set_preview(struct meter *m, struct event *event)
{
    free(m->preview);
    free(m->predicted_layers);
    m->predicted_layers = event ? calloc((size_t)event->layer_count, sizeof *m->layers) : NULL;
    m->preview = m->predicted_layers ? event : NULL;
    if (!m->preview) {
        free(event);
        return;
    }
    for (int i = 0; i < event->layer_count; i++)
        m->predicted_layers[i] = describe_layer(event, i, &(struct tally){0});
    describe_model(&m->predicted, event, m->predicted_layers);
    m->predicted.ram_bytes = event->model->ram_bytes;
    m->predicted.predicted = true;
}

void meter_begin_reply(struct meter *m)
{
    forget_tokens(m);
    for (int i = 0; i < m->real.layer_count; i++)
        m->sums[i] = (struct tally){0};
    m->sample_s = m->sample_seconds = m->sample_tokens = 0;
}

static void sample_speed(struct meter *m)
{
    struct engine_view *view = &m->real;
    if (m->sample_seconds < SAMPLE_S / 2) /* a guess that came true takes no time at all */
        return;
    if (view->speed_count == SPARKLINE_POINTS)
        memmove(view->speeds, view->speeds + 1, (size_t)--view->speed_count * sizeof *view->speeds);
    view->speeds[view->speed_count++] = (float)(m->sample_tokens / m->sample_seconds);
    m->sample_seconds = m->sample_tokens = 0;
}

void meter_set_figures(struct meter *m, const struct reply_figures *figures)
{
    m->figures = *figures;
    sample_speed(m);
    update_view(m);
}

static bool keep_token(struct meter *m, struct event *event)
{
    size_t start = m->text.size;
    buffer_add(&m->text, event->thinking);
    buffer_add(&m->text, event->text);
    if (!event->layer_count || event->layer_count != m->real.layer_count || m->text.failed ||
        !array_reserve(&m->tokens, &m->token_capacity, m->token_count + 1, sizeof *m->tokens))
        return false;
    m->tokens[m->token_count++] = (struct kept_token){event, start};
    size_t each =
        (size_t)event->layer_count * (sizeof(struct tally) + HEAT_CELLS * sizeof *event->heat);
    if (m->token_count - m->first_kept > MAX(1, KEPT_BYTES / each))
        free(m->tokens[m->first_kept++].event);
    return true;
}

void meter_add_token(struct meter *m, struct event *event)
{
    m->figures = event->figures;
    if (!keep_token(m, event)) {
        free(event);
        return;
    }
    for (int i = 0; i < event->layer_count; i++)
        tally_add(&m->sums[i], &event->tallies[i]);
    m->sample_tokens++;
    m->sample_seconds += event->seconds;
    double now = clock_seconds();
    if (now - m->sample_s >= SAMPLE_S) {
        m->sample_s = now;
        meter_set_figures(m, &event->figures);
    }
}

void meter_add_replayed(struct meter *m, struct event *event)
{
    if (event->count == 1)
        forget_tokens(m);
    if (!keep_token(m, event))
        free(event);
}

void meter_read_token(struct meter *m, size_t index, bool computed)
{
    const struct event *event = m->tokens[index].event;
    for (int i = 0; i < event->layer_count; i++)
        m->token_layers[i] = describe_layer(m->model, i, &event->tallies[i]);
    for (int i = 0; i < event->layer_count * HEAT_CELLS; i++) {
        m->heat[i] = computed ? event->heat[i].computed : event->heat[i].fired;
        m->tiers[i] = event->heat[i].tier == MARK_IN_VRAM   ? HOME_GPU
                      : event->heat[i].tier == MARK_ON_DISK ? HOME_DISK
                                                            : HOME_RAM;
    }
}

const struct model_facts *meter_model(const struct meter *m)
{
    return m->model ? m->model->model : NULL;
}

void meter_free(struct meter *m)
{
    forget_tokens(m);
    meter_set_preview(m, NULL);
    free_model(m);
    free(m->tokens);
    buffer_free(&m->text);
    *m = (struct meter){0};
}
