#include "engine/import/address.h"

static bool is_qkv(enum part part)
{
    return part == PART_Q || part == PART_K || part == PART_V;
}

void address_within_qkv(struct address *a, int groups)
{
    const struct attention *heads = &a->layer->mixer.attention;
    if (!is_qkv(a->part))
        return;
    int queries = heads->heads * heads->head_dim / groups;
    int keys = heads->kv_heads * heads->head_dim / groups;
    a->role = ROLE_QKV;
    a->stored_rows = groups * (queries + 2 * keys);
    a->view.stretches[0] = (struct stretch){
        .first = a->part == PART_Q ? 0 : queries + (a->part == PART_V ? keys : 0),
        .run = a->part == PART_Q ? queries : keys,
        .step = queries + 2 * keys,
    };
}

void address_within_gate_and_up(struct address *a, enum role role)
{
    a->role = role;
    a->stored_rows = 2 * a->view.rows;
    a->view.stretches[0].first = a->part == PART_UP || a->part == PART_EXPERT_UP ? a->view.rows : 0;
}

void address_paired(struct address *a)
{
    if (a->blueprint->is_gguf && (a->part == PART_Q || a->part == PART_K)) {
        a->view.head_dim = a->layer->mixer.attention.head_dim;
        a->view.paired = a->layer->mixer.attention.rotary.dims;
    }
}

void address_norms_plus_one(struct address *a)
{
    const uint64_t norms = HAS(FINAL_NORM) | HAS(MIXER_NORM) | HAS(Q_NORM) | HAS(K_NORM) |
                           HAS(MIXER_POST_NORM) | HAS(FFN_NORM) | HAS(EXPERTS_NORM) |
                           HAS(FFN_POST_NORM);
    if (!a->blueprint->is_gguf &&
        (PART_BIT(a->part) & norms || (part_is_multi_token(a->part) && part_is_floats(a->part))))
        a->adjustment.addend = 1;
}

/* A predictor is as wide as its first tensor says. */
static int predictor_rank(const struct search *search)
{
    const struct tensor *t = search_find(search, PART_PROJECT, 0, ENDING_WEIGHT);
    return t && t->sizes[0] > 0 && t->sizes[0] <= MAX_WIDTH ? (int)t->sizes[0] : GROUP_WEIGHTS;
}

static struct view view_of_size(const struct address *a)
{
    struct part_size size = part_size(&a->blueprint->shape, a->layer, a->part);
    int rows = a->part >= PART_EXPERT_GATE ? a->layer->experts.ffn.slice_neurons : size.rows;
    if (a->part == PART_DOWN || a->part == PART_EXPERT_DOWN)
        return (struct view){.rows = size.width, .width = rows};
    if (a->part == PART_CONVOLUTION)
        return (struct view){.rows = rows / CONVOLUTION_TAPS, .width = CONVOLUTION_TAPS};
    return (struct view){.rows = rows ? rows : predictor_rank(&a->search),
                         .width = size.width ? size.width : predictor_rank(&a->search)};
}

static void locate_experts(struct address *a)
{
    int stacked = ROLE_STACKED_GATE + (int)a->part - PART_EXPERT_GATE;
    if (a->part != PART_EXPERT_DOWN && search_has(&a->search, ROLE_STACKED_GATE_AND_UP))
        address_within_gate_and_up(a, ROLE_STACKED_GATE_AND_UP);
    else if (!search_has(&a->search, a->part) && search_has(&a->search, stacked))
        a->role = stacked;
}

struct address address_of(const struct blueprint *b, int layer, const struct search *search,
                          enum part part)
{
    struct address a = {b, &b->layers[layer], *search, part, .role = part};
    a.view = view_of_size(&a);
    a.stored_rows = a.view.rows;
    a.adjustment = (struct adjustment){part == PART_DECAY && !b->is_gguf, .factor = 1};
    if (is_qkv(part) && search_has(search, ROLE_QKV)) {
        address_within_qkv(&a, 1);
    } else if (part == PART_EXPERTS_NORM && !a.layer->ffn.neurons) {
        a.role = PART_FFN_NORM;
    } else if (part == PART_DOWN && search_has(search, ROLE_DOWN_BY_NEURON)) {
        a.role = ROLE_DOWN_BY_NEURON;
        a.view.transposed = true;
    } else if (part >= PART_EXPERT_GATE) {
        locate_experts(&a);
    }
    if (b->family->locate)
        b->family->locate(&a);
    return a;
}
