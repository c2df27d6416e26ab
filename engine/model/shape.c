#include "engine/model/shape.h"

#include <limits.h>

#include "engine/base/numbers.h"

struct limit {
    const char *what;
    int64_t value;
    int step, most;
};

static bool check_limits(const struct limit *limits, size_t count, const char *path,
                         struct error *err)
{
    for (const struct limit *l = limits; l < limits + count; l++) {
        if (l->value < 1 || l->value > l->most)
            return fail(err, "%s: its %s is %lld, and Hearth runs %d to %d; choose another model",
                        path, l->what, (long long)l->value, l->step, l->most);
        if (l->value % l->step != 0)
            return fail(
                err, "%s: its %s is %lld, and Hearth needs a multiple of %d; choose another model",
                path, l->what, (long long)l->value, l->step);
    }
    return true;
}

static bool check_scales(const float *scales, size_t count, const char *path, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!isfinite(scales[i]) || scales[i] < 0)
            return fail(
                err, "%s: an epsilon, threshold or scale is negative or endless; download it again",
                path);
    return true;
}

static bool check_kind(bool is_known, const char *path, struct error *err)
{
    return is_known ||
           fail(err, "%s: Hearth has no such kind of layer; choose another model", path);
}

bool shape_check(const struct shape *s, const char *path, struct error *err)
{
    const struct limit limits[] = {
        {"number of layers", s->layers, 1, MAX_LAYERS},
        {"width", s->width, GROUP_WEIGHTS, MAX_WIDTH},
        {"vocabulary", s->vocabulary, 1, MAX_VOCABULARY},
        {"longest context", s->max_positions, 1, MAX_POSITIONS},
    };
    const struct limit per_layer = {"width of a layer's own input", s->per_layer_width,
                                    GROUP_WEIGHTS, MIN(s->width, MAX_WIDTH / MAX(s->layers, 1))};
    const float scales[] = {s->norm_epsilon, s->embedding_scale, s->logit_scale, s->logit_cap};
    return check_limits(limits, COUNT_OF(limits), path, err) &&
           check_limits(&per_layer, s->per_layer_width != 0, path, err) &&
           check_scales(scales, COUNT_OF(scales), path, err) &&
           check_kind(s->norm <= NORM_LAYER, path, err);
}

static bool check_attention(const struct attention *a, const char *path, struct error *err)
{
    const struct limit limits[] = {
        {"head size", a->head_dim, 16, MAX_HEAD_DIM},
        {"number of key and value heads", a->kv_heads, 1, MAX_WIDTH},
        {"number of heads", a->heads, a->kv_heads, MAX_WIDTH},
        {"width of all heads", (int64_t)a->heads * a->head_dim, GROUP_WEIGHTS, MAX_WIDTH},
        {"window", a->window ? a->window : 1, 1, MAX_POSITIONS},
    };
    const struct rotary *r = &a->rotary;
    const float scales[] = {a->scale, r->magnitude};
    return check_limits(limits, COUNT_OF(limits), path, err) &&
           check_scales(scales, COUNT_OF(scales), path, err) &&
           check_kind(r->dims <= a->head_dim && r->dims % 2 == 0, path, err);
}

static bool check_recurrence(const struct recurrence *r, const char *path, struct error *err)
{
    const struct limit limits[] = {
        {"recurrent key size", r->key_dim, 16, MAX_HEAD_DIM},
        {"recurrent value size", r->value_dim, 16, MAX_HEAD_DIM},
        {"number of recurrent key heads", r->groups, 1, MAX_WIDTH},
        {"number of recurrent heads", r->heads, r->groups, MAX_WIDTH},
        {"width of all recurrent keys", (int64_t)r->groups * r->key_dim, 1, MAX_WIDTH},
        {"width of all recurrent heads", (int64_t)r->heads * r->value_dim, GROUP_WEIGHTS,
         MAX_WIDTH},
    };
    return check_limits(limits, COUNT_OF(limits), path, err);
}

static bool check_mixer(const struct mixer *m, const char *path, struct error *err)
{
    const struct attention *a = &m->attention;
    const struct recurrence *r = &m->recurrence;
    bool attends =
        a->heads || a->kv_heads || a->head_dim || a->window || a->rotary.dims || a->cache_back;
    bool recurs = r->heads || r->groups || r->key_dim || r->value_dim;
    if (m->kind == MIXER_ATTENTION)
        return check_kind(!recurs, path, err) && check_attention(a, path, err);
    if (m->kind == MIXER_DELTA_NET || m->kind == MIXER_MAMBA)
        return check_kind(!attends, path, err) && check_recurrence(r, path, err);
    return check_kind(m->kind == MIXER_NONE && !attends && !recurs, path, err);
}

static bool check_ffn(const struct ffn *f, const char *path, struct error *err)
{
    const struct limit limits[] = {
        {"number of neurons in a layer", f->neurons, GROUP_WEIGHTS, MAX_NEURONS},
        {"number of neurons in an expert", f->slice_neurons ? f->slice_neurons : f->neurons,
         GROUP_WEIGHTS, f->neurons},
    };
    bool needs_gate =
        f->activation == ACTIVATION_DOUBLE_RELU || f->activation == ACTIVATION_CLAMPED_SWIGLU;
    return check_limits(limits, COUNT_OF(limits), path, err) &&
           check_scales(&f->activation_threshold, 1, path, err) &&
           check_kind(f->activation <= ACTIVATION_DOUBLE_RELU && (f->gated || !needs_gate), path,
                      err);
}

static bool check_experts(const struct experts *e, const char *path, struct error *err)
{
    const struct limit limits[] = {
        {"number of experts", e->count, 1, MAX_EXPERTS},
        {"number of experts used", e->used, 1, e->count},
    };
    return check_limits(limits, COUNT_OF(limits), path, err) && check_ffn(&e->ffn, path, err) &&
           check_scales(&e->scale, 1, path, err) &&
           check_kind(e->routing <= ROUTING_SIGMOID &&
                          e->ffn.neurons == e->count * e->ffn.slice_neurons &&
                          (!e->ffn.down_transposed || activation_is_sparse(e->ffn.activation)),
                      path, err);
}

bool layer_check(const struct layer *l, const char *path, struct error *err)
{
    const struct experts *e = &l->experts;
    bool has_experts =
        e->count || e->used || e->ffn.neurons || e->ffn.slice_neurons || e->ffn.down_transposed;
    bool has_ffn = l->ffn.neurons || l->ffn.slice_neurons, mixes = l->mixer.kind != MIXER_NONE;
    const float scales[] = {l->branch_scale, fabsf(l->output_scale)};
    return check_mixer(&l->mixer, path, err) && (!has_ffn || check_ffn(&l->ffn, path, err)) &&
           (!has_experts || check_experts(e, path, err)) &&
           check_scales(scales, COUNT_OF(scales), path, err) &&
           check_kind(l->parallel ? mixes && has_ffn : mixes || has_ffn || has_experts, path, err);
}

bool layer_fits_among(const struct shape *s, const struct layer *layers, int layer)
{
    const struct attention *a = &layers[layer].mixer.attention;
    if (a->cache_back > layer || (s->per_layer_width && !layers[layer].ffn.neurons))
        return false;
    const struct attention *cached = &layers[layer - a->cache_back].mixer.attention;
    return attention_cached_heads(cached) == a->kv_heads && cached->head_dim == a->head_dim &&
           cached->window == a->window;
}

bool part_is_required(const struct layer *l, enum part part)
{
    switch (part) {
    case PART_EMBEDDING:
    case PART_FINAL_NORM:
    case PART_MIXER_NORM:
    case PART_Q:
    case PART_K:
    case PART_OUTPUT:
    case PART_FFN_NORM:
    case PART_ROUTER:
    case PART_PER_LAYER_TABLE:
    case PART_PER_LAYER_PROJECTION:
    case PART_PER_LAYER_NORM:
    case PART_PER_LAYER_GATE:
    case PART_PER_LAYER_OUTPUT:
    case PART_PER_LAYER_POST_NORM:
        return true;
    case PART_CONVOLUTION_BIAS:
        return false;
    case PART_EXPERTS_NORM: /* they may share the FFN's */
        return !l->ffn.neurons;
    default:
        return part >= PART_FIRST_OF_NEURONS ||
               (part >= PART_RECURRENT_INPUT && part <= PART_RECURRENT_NORM);
    }
}

bool part_may_have_bias(const struct shape *s, enum part part)
{
    if (part == PART_FINAL_NORM || part == PART_MIXER_NORM || part == PART_FFN_NORM)
        return s->norm == NORM_LAYER;
    return part == PART_HEAD || part == PART_ROUTER || part >= PART_FIRST_OF_NEURONS ||
           (part >= PART_Q && part <= PART_OUTPUT);
}

bool order_is_sound(const int32_t *order, int neurons)
{
    uint8_t seen[MAX_NEURONS / CHAR_BIT];
    memset(seen, 0, neurons / CHAR_BIT);
    for (int place = 0; place < neurons; place++) {
        int32_t n = order[place];
        if (n < 0 || n >= neurons || seen[n / CHAR_BIT] >> n % CHAR_BIT & 1)
            return false;
        seen[n / CHAR_BIT] |= 1 << n % CHAR_BIT;
    }
    return true;
}
