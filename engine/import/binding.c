#include "engine/import/binding.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/formats/diagnosis.h"

enum { TIE_SAMPLE_BYTES = 4096 };

struct binder {
    struct binding *binding;
    struct blueprint *blueprint;
    int layer;
    struct search search;
    bool *used; /* [tensors] */
    const char *path;
    struct error *err;
};

struct sizes {
    int rank;
    uint64_t of[TENSOR_MAX_RANK];
};

/* Files differ in whether they keep dimensions of 1. */
static struct sizes squeeze(const uint64_t *sizes, int rank)
{
    struct sizes s = {0};
    for (int i = 0; i < rank; i++)
        if (sizes[i] != 1)
            s.of[s.rank++] = sizes[i];
    s.of[0] += !s.rank;
    s.rank += !s.rank;
    return s;
}

static void print_sizes(struct buffer *text, struct sizes s)
{
    for (int i = 0; i < s.rank; i++)
        buffer_printf(text, "%s%llu", i ? " x " : "", (unsigned long long)s.of[i]);
}

static bool check_type(const struct binder *b, const struct tensor *t, bool is_floats)
{
    if (t->type != TENSOR_UNKNOWN && t->type != TENSOR_U8 && t->type != TENSOR_I32 &&
        t->type != TENSOR_I64 && !(is_floats && tensor_type_is_quantized(t->type)))
        return true;
    return fail(b->err,
                "%s: the tensor %s has the type %s, which Hearth does not read; get the model as "
                "16-bit floats, or as Q4_K_M, Q8_0 or the like",
                b->path, t->name,
                t->type == TENSOR_UNKNOWN ? t->unknown_type : tensor_formats[t->type].name);
}

static bool check_sizes(const struct binder *b, const struct tensor *t, struct sizes wanted,
                        bool may_be_folded)
{
    struct sizes found = squeeze(t->sizes, t->rank);
    if (may_be_folded && !t->column_major)
        found = (struct sizes){1, {tensor_values(t)}};
    if (found.rank == wanted.rank && memcmp(found.of, wanted.of, sizeof found.of) == 0)
        return true;
    struct buffer text = {0};
    print_sizes(&text, found);
    buffer_add(&text, ", but its config calls for ");
    print_sizes(&text, wanted);
    fail(b->err, "%s: the tensor %s is %s; download the model again", b->path, t->name,
         buffer_text(&text));
    buffer_free(&text);
    return false;
}

/* Finds a tensor, and marks it as used. NULL on failure. */
static const struct tensor *take(struct binder *b, const struct address *a, int expert,
                                 enum ending ending)
{
    const struct tensor *t = search_find(&b->search, a->role, expert, ending);
    if (t)
        b->used[t - b->search.tensors->tensors] = true;
    else
        fail(b->err, "%s lacks the tensor %s; download the model again", b->path,
             search_usual_name(&b->search, a->role, expert, ending).text);
    return t;
}

static bool bind_mxfp4(struct binder *b, const struct address *a, int expert, struct view *v)
{
    const struct tensor *blocks = take(b, a, 0, ENDING_BLOCKS);
    const struct tensor *scales = blocks ? take(b, a, 0, ENDING_SCALES) : NULL;
    if (!scales)
        return false;
    if (blocks->type != TENSOR_U8 || scales->type != TENSOR_U8 || blocks->column_major ||
        scales->column_major)
        return fail_damaged(b->path, b->err, "%s and its scales are not bytes", blocks->name);
    uint64_t sizes[] = {a->layer->experts.count, a->stored_rows, v->width / GROUP_WEIGHTS,
                        GROUP_WEIGHTS / 2};
    if (!check_sizes(b, blocks, squeeze(sizes, 4), false) ||
        !check_sizes(b, scales, squeeze(sizes, 3), false))
        return false;
    v->name = blocks->name;
    v->type = TENSOR_MXFP4_APART;
    v->data = blocks->data + blocks->bytes / sizes[0] * expert;
    v->exponents = scales->data + scales->bytes / sizes[0] * expert;
    v->line_values = v->width;
    return true;
}

/* `v` arrives with its size and its order of rows, and leaves pointing at the tensor too. */
static bool bind_view(struct binder *b, const struct address *a, int expert, bool is_bias,
                      struct view *v)
{
    if (!b->search.tensors || a->role == ROLE_NONE) {
        v->name = a->role == ROLE_NONE ? NULL : "";
        v->type = TENSOR_BF16;
        return true;
    }
    if (a->is_mxfp4 && !is_bias)
        return bind_mxfp4(b, a, expert, v);
    const struct tensor *t = take(b, a, expert, is_bias ? ENDING_BIAS : ENDING_WEIGHT);
    if (!t)
        return false;
    int planes = a->role >= ROLE_STACKED_GATE ? a->layer->experts.count : 1;
    uint64_t sizes[] = {planes, v->transposed ? v->width : a->stored_rows,
                        v->transposed ? a->stored_rows : v->width};
    if (!check_type(b, t, sizes[2] == 1 || part_is_floats(a->part)) ||
        !check_sizes(b, t, squeeze(sizes, COUNT_OF(sizes)), a->part == PART_RECURRENT_NORM))
        return false;
    v->name = t->name;
    v->type = t->type;
    v->data = t->data + t->bytes / planes * (expert % planes);
    v->transposed ^= t->column_major && !is_bias;
    v->line_values = v->transposed ? a->stored_rows : v->width;
    return true;
}

static bool bind_views(struct binder *b, const struct address *a, bool is_bias, int count,
                       struct view **views)
{
    *views = calloc(count, sizeof **views);
    if (!*views)
        return fail_memory(b->err);
    for (int expert = 0; expert < count; expert++) {
        struct view *v = &(*views)[expert];
        *v = a->view;
        v->width = is_bias ? 1 : v->width;
        v->transposed &= !is_bias;
        if (!bind_view(b, a, expert, is_bias, v))
            return false;
    }
    return true;
}

static bool bind_part(struct binder *b, enum part part)
{
    const struct blueprint *plan = b->blueprint;
    int owner = part < PART_FIRST_OF_LAYER ? 0 : b->layer;
    struct bound_part *bound = &b->binding->layers[owner][part];
    struct address a = address_of(plan, b->layer, &b->search, part);
    if (part == PART_EMBEDDING && plan->tied_head && !search_has(&b->search, part) &&
        search_has(&b->search, PART_HEAD))
        a.role = PART_HEAD; /* of two tied tensors, a file may keep either */
    bound->piece_count = part >= PART_EXPERT_GATE ? a.layer->experts.count : 1;
    bound->adjustment = a.adjustment;
    bool biased =
        part_may_have_bias(&plan->shape, part) &&
        (plan->biases & PART_BIT(part) || search_find(&b->search, a.role, 0, ENDING_BIAS));
    return bind_views(b, &a, false, bound->piece_count, &bound->pieces) &&
           (!biased || bind_views(b, &a, true, bound->piece_count, &bound->biases));
}

static bool is_present(const struct binder *b, enum part part)
{
    const struct blueprint *plan = b->blueprint;
    const struct layer *l = &plan->layers[b->layer];
    if (part == PART_HEAD)
        return !plan->tied_head;
    if (part == PART_PROJECT || part == PART_SCORE)
        return b->binding->has_predictors && b->layer < plan->shape.layers;
    if (part_is_multi_token(part))
        return b->layer == plan->shape.layers;
    struct part_size size = part_size(&plan->shape, l, part);
    return size.rows && size.width &&
           (part_is_required(l, part) || plan->parts[b->layer] & PART_BIT(part));
}

/* A file with a tied head may hold a copy of it, or, whatever its config says, another head. */
static bool ties_head(struct binder *b)
{
    const struct tensor *head = search_find(&b->search, PART_HEAD, 0, ENDING_WEIGHT);
    const struct tensor *embedding = search_find(&b->search, PART_EMBEDDING, 0, ENDING_WEIGHT);
    if (!b->blueprint->tied_head || !head || !embedding)
        return b->blueprint->tied_head;
    if (!head->data || head->type != embedding->type || head->bytes != embedding->bytes)
        return false;
    size_t size = MIN(head->bytes, (size_t)TIE_SAMPLE_BYTES), last = head->bytes - size;
    bool same = memcmp(head->data, embedding->data, size) == 0 &&
                memcmp(head->data + last, embedding->data + last, size) == 0;
    b->used[head - b->search.tensors->tensors] = same;
    return same;
}

static bool read_output_scale(struct binder *b)
{
    struct layer *l = &b->blueprint->layers[b->layer];
    struct address a = {.part = PART_FFN_NORM, .role = ROLE_OUTPUT_SCALE, .stored_rows = 1};
    struct view v = {.rows = 1, .width = 1};
    if (!search_has(&b->search, ROLE_OUTPUT_SCALE))
        return true;
    if (!bind_view(b, &a, 0, false, &v))
        return false;
    view_read(&v, 0, 1, &l->output_scale, 1);
    return layer_check(l, b->path, b->err);
}

static void unbind(struct bound_part *bound)
{
    free(bound->pieces);
    free(bound->biases);
    *bound = (struct bound_part){0};
}

/* The model is right without it, so one that is absent or unlike ours is only left out. */
static void bind_multi_token(struct binder *b)
{
    const struct blueprint *plan = b->blueprint;
    b->layer = plan->shape.layers;
    b->search.layer = plan->is_gguf ? b->layer : 0;
    b->search.naming = plan->is_gguf ? b->search.naming : plan->family->multi_token_naming;
    bool ok = plan->layers[b->layer].mixer.kind != MIXER_NONE && !b->binding->has_predictors &&
              (b->search.tensors || plan->extra_layers);
    for (enum part part = PART_JOIN; ok && part < PART_COUNT; part++)
        ok = !is_present(b, part) || bind_part(b, part);
    b->binding->layer_count += ok;
    for (enum part part = PART_JOIN; !ok && part < PART_COUNT; part++)
        unbind(&b->binding->layers[part_is_multi_token(part) ? 0 : b->layer][part]);
}

static bool is_stray(const struct blueprint *b, const char *name)
{
    long layer = b->is_gguf && strncmp(name, "blk.", 4) == 0 ? strtol(name + 4, NULL, 10) : -1;
    return naming_is_stray(name) ||
           (layer >= b->shape.layers && layer - b->shape.layers < b->extra_layers);
}

/* Published files keep these for layers that read another's cache. */
static void pass_over_keys(struct binder *b)
{
    static const enum part parts[] = {PART_K, PART_V, PART_K_NORM};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const struct tensor *t = search_find(&b->search, parts[i], 0, ENDING_WEIGHT);
        if (t)
            b->used[t - b->search.tensors->tensors] = true;
    }
}

static bool bind_all(struct binder *b)
{
    const struct tensor_set *tensors = b->search.tensors;
    b->blueprint->tied_head = ties_head(b);
    b->binding->has_predictors =
        blueprint_common_neurons(b->blueprint) && search_has(&b->search, PART_PROJECT);
    for (int layer = 0; layer < b->binding->layer_count; layer++) {
        b->search.layer = b->layer = layer;
        for (enum part part = part_first(layer); part < PART_COUNT; part++)
            if (is_present(b, part) && !bind_part(b, part))
                return false;
        if (!read_output_scale(b))
            return false;
        if (b->blueprint->layers[layer].mixer.attention.cache_back)
            pass_over_keys(b);
    }
    bind_multi_token(b);
    for (size_t i = 0; tensors && i < tensors->count; i++)
        if (!b->used[i] && !is_stray(b->blueprint, tensors->tensors[i].name))
            return fail(b->err,
                        "%s has the tensor %s, which is no part of a %s model as Hearth "
                        "knows it; choose another model",
                        b->path, tensors->tensors[i].name, b->blueprint->family->name);
    return true;
}

static const struct naming *naming_of(const struct blueprint *b)
{
    if (b->is_gguf)
        return b->family->gguf_naming ? b->family->gguf_naming : &gguf_naming;
    return b->family->naming ? b->family->naming : &llama_naming;
}

bool binding_open(struct binding *b, struct blueprint *blueprint, const struct tensor_set *tensors,
                  const char *path, struct error *err)
{
    *b = (struct binding){
        .layers = calloc(blueprint->shape.layers + 1, sizeof *b->layers),
        .layer_count = blueprint->shape.layers,
    };
    struct binder binder = {
        .binding = b,
        .blueprint = blueprint,
        .search = {.naming = naming_of(blueprint), .tensors = tensors},
        .used = calloc(tensors ? tensors->count + 1 : 1, sizeof *binder.used),
        .path = path,
        .err = err,
    };
    bool ok = b->layers && binder.used ? bind_all(&binder) : fail_memory(err);
    free(binder.used);
    return ok;
}

void binding_close(struct binding *b)
{
    for (int layer = 0; b->layers && layer < b->layer_count; layer++)
        for (int part = 0; part < PART_COUNT; part++)
            unbind(&b->layers[layer][part]);
    free(b->layers);
    *b = (struct binding){0};
}
