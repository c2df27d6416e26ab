#include "tui/views/readings.h"

#include <math.h>
#include <stdio.h>

#include "engine/base/buffer.h"
#include "tui/views/figures.h"

#define ABSENT ((struct figure){""})

struct layer_view readings_overall(const struct engine_view *e)
{
    struct layer_view all = layers_merge(e->layers, e->layer_count);
    all.computed = e->computed;
    if (!all.watching && !all.experts)
        all.recall = e->recall;
    return all;
}

static struct figure rate(double value, const char *unit)
{
    struct figure result;
    snprintf(result.text, sizeof result.text, "%.12s %.8s", figure_rate(value).text, unit);
    return result;
}

static struct figure speed(const struct engine_view *e)
{
    return rate(e->predicted ? e->predicted_tokens_per_s : e->tokens_per_s, "tok/s");
}

static bool guesses(const struct engine_view *e)
{
    return e->guesser && *e->guesser;
}

static struct figure tokens_per_pass(const struct engine_view *e)
{
    return guesses(e) ? figure_rate(e->tokens_per_pass) : ABSENT;
}

static struct figure accepted(const struct engine_view *e)
{
    return guesses(e) ? figure_share(e->accepted_share) : ABSENT;
}

static struct figure sparsity(const struct engine_view *e)
{
    return e->sparsity;
}

static struct figure computed(const struct engine_view *e)
{
    struct layer_view all = readings_overall(e);
    return figure_computed(&all);
}

static struct figure hit_rate(const struct engine_view *e)
{
    struct layer_view all = readings_overall(e);
    return figure_hit(&all);
}

static struct figure selector(const struct engine_view *e)
{
    return readings_overall(e).watching ? (struct figure){"watching"} : ABSENT;
}

static struct figure firing(const struct engine_view *e)
{
    struct layer_view all = readings_overall(e);
    return all.watching ? figure_share(all.seen_firing) : ABSENT;
}

static bool has_tiers(const struct engine_view *e)
{
    return e->has_experts && (*e->gpu || e->disk_bytes);
}

static struct figure ram_experts(const struct engine_view *e)
{
    return has_tiers(e) ? figure_share(e->ram_neuron_share) : ABSENT;
}

static struct figure disk_experts(const struct engine_view *e)
{
    return e->has_experts && e->disk_bytes ? figure_share(e->disk_neuron_share) : ABSENT;
}

static struct figure moves(const struct engine_view *e)
{
    return has_tiers(e) ? figure_rate(e->moves_per_s) : ABSENT;
}

static struct figure gpu_neurons(const struct engine_view *e)
{
    return *e->gpu && !e->has_experts ? figure_share(e->gpu_neuron_share) : ABSENT;
}

static struct figure gpu_experts(const struct engine_view *e)
{
    return *e->gpu && e->has_experts ? figure_share(e->gpu_neuron_share) : ABSENT;
}

static struct figure gpu_time(const struct engine_view *e)
{
    return *e->gpu ? figure_share(e->gpu_time_share) : ABSENT;
}

static struct figure ram(const struct engine_view *e)
{
    return figure_bytes(e->ram_bytes ? (double)e->ram_bytes : NAN);
}

static struct figure vram(const struct engine_view *e)
{
    return *e->gpu ? figure_bytes((double)e->vram_bytes) : ABSENT;
}

static struct figure vram_budget(const struct engine_view *e)
{
    return *e->gpu ? figure_bytes((double)e->vram_budget_bytes) : ABSENT;
}

static struct figure disk(const struct engine_view *e)
{
    return e->disk_bytes ? figure_bytes((double)e->disk_bytes) : ABSENT;
}

static struct figure disk_per_token(const struct engine_view *e)
{
    return e->disk_bytes ? figure_bytes(e->disk_bytes_per_token) : ABSENT;
}

static struct figure prompt(const struct engine_view *e)
{
    return rate(e->prompt_tokens_per_s, "tok/s");
}

static struct figure first_token(const struct engine_view *e)
{
    return figure_seconds(e->first_token_s);
}

static struct figure tokens_read(const struct engine_view *e)
{
    return figure_count(e->prompt_tokens ? (double)(e->prompt_tokens - e->cached_tokens) : NAN);
}

static struct figure traffic(const struct engine_view *e)
{
    return rate(e->gb_per_s, "GB/s");
}

const struct reading readings[] = {
    {"speed", speed, true,
     "Tokens written a second; a token is a word or a part of one. The graph is its recent "
     "past."},
    {"sparsity", sparsity, true,
     "How freely neurons that seem idle are skipped; /sparsity changes it."},
    {"selector", selector, false,
     "What chooses the neurons to compute. One that is \"watching\" only shows what it would "
     "choose."},
    {"computed", computed, false,
     "The share of neurons that were not skipped; \"dense\" is all of them."},
    {"firing", firing, false, "The share of neurons that had something to add."},
    {"hit rate", hit_rate, false,
     "The share of firing neurons that were chosen, found by checking about 1% of the others; "
     "\"exact\" cannot miss. Of experts with no predictor, the share found in the fastest memory."
     "\nIt is not a measure of quality; see hearth eval."},
    {"tokens/pass", tokens_per_pass, false,
     "Tokens made by one read of the weights, which also checks guesses; /speculate changes how."},
    {"accepted", accepted, false, "The share of guesses that were right. None changes the reply."},
    {"GPU neurons", gpu_neurons, false, "The GPU's share of the neurons computed."},
    {"GPU experts", gpu_experts, false, "The GPU's share of the experts that tokens were sent to."},
    {"RAM experts", ram_experts, false, "The share that was found in RAM."},
    {"disk experts", disk_experts, false, "The share that was read from disk."},
    {"moves/s", moves, false, "Busy experts moved to a faster memory, a second."},
    {"GPU time", gpu_time, false, "The GPU's share of the time spent in layers."},
    {"VRAM", vram, true, "The GPU's memory that is in use."},
    {"VRAM limit", vram_budget, true, "The most VRAM that may be used; /vram changes it."},
    {"RAM", ram, true, "The main memory that the engine's process holds."},
    {"disk", disk, true, "Weights that are left on disk, and read when needed."},
    {"disk/token", disk_per_token, false, "What is read from disk for each token."},
    {"prompt", prompt, false, "Tokens of the chat read a second, before the reply starts."},
    {"first token", first_token, false, "The wait until the reply's first token."},
    {"tokens read", tokens_read, false, "The part of the prompt that had not been read before."},
    {"traffic", traffic, false, "Weights and context read from memory a second."},

    {"layer",
     .sentence = "A token passes through the layers in order; 4-7 is four taken together."},
    {"split",
     .sentence =
         "Where a layer's neurons are kept, whatever is computed: ■ on the GPU, □ on the CPU, · on "
         "disk. With no GPU, ■ is the hot ones: the fewest that give 80% of the firings."},
    {"on GPU", .sentence = "Under /plan, the share of a layer's neurons that the GPU would hold."},
    {"precision", .sentence = "The share of chosen neurons that did fire."},
};

const size_t reading_count = COUNT_OF(readings);

struct figure reading_value(const struct reading *r, const struct engine_view *e)
{
    return r->read && e->layer_count && (r->predictable || !e->predicted) ? r->read(e) : ABSENT;
}
