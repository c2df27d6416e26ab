#include "engine/import/binding.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/base/numbers.h"

enum { NAME_BYTES = 192, TIE_SAMPLE_BYTES = 4096 };

struct binder {
    struct binding *binding;
    const struct blueprint *blueprint;
    const struct shape *shape;
    const struct naming *naming;
    const struct tensor_set *tensors;
    bool *used; /* [tensors] */
    bool is_gguf;
    int layer;
    const char *path;
    struct error *err;
};

/* Where one piece of a part should be. */
struct address {
    int role, expert;
    int planes;     /* of a stack of experts; 0 for a plain matrix */
    int total_rows; /* of the tensor, which may hold other parts too */
    struct view view;
};

static void spell(const struct binder *b, const char *prefix, const char *name, int role,
                  int expert, const char *ending, char out[NAME_BYTES])
{
    char own[NAME_BYTES / 3];
    snprintf(own, sizeof own, name, expert);
    if (role < PART_ATTENTION_NORM)
        snprintf(out, NAME_BYTES, "%s%s.%s", prefix, own, ending);
    else if (role >= ROLE_STACKED_GATE && b->naming->bare_stacks)
        snprintf(out, NAME_BYTES, "%s%s%d.%s", prefix, b->naming->layer, b->layer, own);
    else
        snprintf(out, NAME_BYTES, "%s%s%d.%s.%s", prefix, b->naming->layer, b->layer, own, ending);
}

static const struct tensor *find_spelling(const struct binder *b, const char *name, int role,
                                          int expert, const char *ending)
{
    const struct tensor *found = NULL;
    for (int i = 0; !found && name && b->tensors && i <= NAMING_MAX_PREFIXES; i++) {
        const char *prefix = i < NAMING_MAX_PREFIXES ? b->naming->prefixes[i] : "";
        char full[NAME_BYTES];
        if (!prefix)
            continue;
        spell(b, prefix, name, role, expert, ending, full);
        found = tensor_set_find(b->tensors, full);
    }
    return found;
}

static const struct tensor *find(const struct binder *b, int role, int expert, const char *ending)
{
    const struct tensor *found = NULL;
    for (int i = 0; !found && i < NAMING_MAX_SPELLINGS; i++)
        found = find_spelling(b, b->naming->names[role][i], role, expert, ending);
    if (!found && role == PART_FFN_NORM && b->shape->parallel)
        found = find_spelling(b, b->naming->names[PART_ATTENTION_NORM][1], role, expert, ending);
    return found;
}

static bool has(const struct binder *b, int role)
{
    return find(b, role, 0, "weight") != NULL;
}

static bool fail_missing(const struct binder *b, const struct address *a, const char *ending)
{
    const char *const *names = b->naming->names[a->role], *prefix = b->naming->prefixes[0];
    char name[NAME_BYTES];
    spell(b, prefix && a->role != PART_HEAD ? prefix : "", names[1] ? names[1] : names[0], a->role,
          a->expert, ending, name);
    return fail(b->err, "%s lacks the tensor %s; download the model again", b->path, name);
}

static void print_sizes(struct buffer *text, const uint64_t *sizes, int rank)
{
    for (int i = 0; i < rank; i++)
        buffer_printf(text, "%s%llu", i ? " x " : "", (unsigned long long)sizes[i]);
}

/* Checks the tensor, and marks it as used. */
static bool accept(struct binder *b, const struct tensor *t, const uint64_t *sizes, int rank)
{
    if (t->type == TENSOR_UNKNOWN || t->type == TENSOR_I32 || t->type == TENSOR_I64 ||
        (rank == 1 && tensor_type_is_quantized(t->type)))
        return fail(b->err,
                    "%s: the tensor %s has the type %s, which Hearth does not read; get the "
                    "model as 16-bit floats, or as Q4_K_M, Q8_0 or the like",
                    b->path, t->name,
                    t->type == TENSOR_UNKNOWN ? t->unknown_type : tensor_formats[t->type].name);
    b->used[t - b->tensors->tensors] = true;
    if (t->rank == rank && memcmp(t->sizes, sizes, rank * sizeof *sizes) == 0)
        return true;
    struct buffer text = {0};
    print_sizes(&text, t->sizes, t->rank);
    buffer_add(&text, ", but its config calls for ");
    print_sizes(&text, sizes, rank);
    fail(b->err, "%s: the tensor %s is %s; download the model again", b->path, t->name,
         buffer_text(&text));
    buffer_free(&text);
    return false;
}

/* `v` arrives with its size and its order of rows, and leaves pointing at the tensor too. */
static bool bind_view(struct binder *b, const struct address *a, const char *ending, struct view *v)
{
    if (!b->tensors) {
        v->name = "";
        v->type = TENSOR_BF16;
        return true;
    }
    const struct tensor *t = find(b, a->role, a->expert, ending);
    if (!t)
        return fail_missing(b, a, ending);
    uint64_t sizes[] = {a->planes, v->transposed ? v->width : a->total_rows,
                        v->transposed ? a->total_rows : v->width};
    bool vector = strcmp(ending, "bias") == 0 || (a->role < PART_COUNT && part_is_norm(a->role));
    if (!accept(b, t, sizes + !a->planes, vector ? 1 : a->planes ? 3 : 2))
        return false;
    v->name = t->name;
    v->type = t->type;
    v->data = t->data + (a->planes ? t->bytes / a->planes * a->expert : 0);
    v->transposed ^= t->column_major;
    v->line_values = v->transposed ? a->total_rows : v->width;
    return true;
}

static void address_within_qkv(const struct binder *b, enum part part, struct address *a)
{
    const struct shape *s = b->shape;
    int groups = b->naming->interleaved_qkv ? s->kv_heads : 1;
    int queries = s->heads * s->head_dim / groups, keys = s->kv_heads * s->head_dim / groups;
    a->role = ROLE_QKV;
    a->total_rows = groups * (queries + 2 * keys);
    a->view.first = part == PART_Q ? 0 : part == PART_K ? queries : queries + keys;
    if (groups > 1) {
        a->view.run = part == PART_Q ? queries : keys;
        a->view.step = queries + 2 * keys;
    }
}

static void address_attention(const struct binder *b, enum part part, struct address *a)
{
    if (has(b, ROLE_QKV) || !b->naming->names[part][0])
        address_within_qkv(b, part, a);
    if (part != PART_V && b->is_gguf && b->blueprint->family->traits & GGUF_PAIRS) {
        a->view.head_dim = b->shape->head_dim;
        a->view.paired = blueprint_rope(b->blueprint, b->layer)->dims;
    }
}

static int ffn_role(const struct binder *b, enum part part)
{
    int which = (int)part - PART_GATE;
    if (b->shape->experts && has(b, ROLE_STACKED_GATE_AND_UP))
        return part == PART_DOWN ? ROLE_STACKED_DOWN : ROLE_STACKED_GATE_AND_UP;
    if (b->shape->experts)
        return (has(b, ROLE_STACKED_GATE + which) ? ROLE_STACKED_GATE : ROLE_EXPERT_GATE) + which;
    if (part == PART_DOWN)
        return has(b, ROLE_DOWN_BY_NEURON) ? ROLE_DOWN_BY_NEURON : PART_DOWN;
    return b->blueprint->family->traits & FUSED_GATE ? ROLE_GATE_AND_UP : (int)part;
}

static void address_ffn(const struct binder *b, enum part part, struct address *a)
{
    a->role = ffn_role(b, part);
    a->planes = a->role >= ROLE_STACKED_GATE ? b->shape->experts : 0;
    a->total_rows = a->view.rows /= MAX(b->shape->experts, 1);
    if (a->role == ROLE_GATE_AND_UP || a->role == ROLE_STACKED_GATE_AND_UP) {
        a->view.first = part == PART_UP ? a->total_rows : 0;
        a->total_rows *= 2;
    }
    if (part == PART_DOWN && a->role != ROLE_DOWN_BY_NEURON)
        a->view.transposed = !a->view.transposed; /* a neuron is a column of it */
}

/* A predictor is as wide as its first tensor says. */
static int predictor_rank(const struct binder *b)
{
    const struct tensor *t = find(b, PART_PROJECT, 0, "weight");
    return t && t->sizes[0] > 0 && t->sizes[0] <= MAX_WIDTH ? (int)t->sizes[0] : GROUP_WEIGHTS;
}

static struct address address_of(const struct binder *b, enum part part)
{
    struct part_size size = part_size(b->shape, part);
    struct address a = {.role = part};
    a.total_rows = a.view.rows = size.rows ? size.rows : predictor_rank(b);
    a.view.width = size.width ? size.width : predictor_rank(b);
    a.view.transposed = b->naming->transposed && part >= PART_ATTENTION_NORM && !part_is_norm(part);
    if (part == PART_POSITIONS)
        a.total_rows += a.view.first = b->blueprint->family->position_offset;
    else if (part == PART_Q || part == PART_K || part == PART_V)
        address_attention(b, part, &a);
    else if (part >= PART_GATE)
        address_ffn(b, part, &a);
    return a;
}

static bool needs_bias(const struct binder *b, enum part part)
{
    if (part_is_norm(part))
        return true;
    if (part == PART_OUTPUT)
        return b->blueprint->output_bias;
    return part >= PART_GATE ? b->blueprint->ffn_biases
                             : part != PART_HEAD && b->blueprint->qkv_biases;
}

static bool bind_bias(struct binder *b, enum part part, struct address a, struct view *bias)
{
    if (!part_may_have_bias(b->shape, part) || !(needs_bias(b, part) || find(b, a.role, 0, "bias")))
        return true;
    *bias = a.view;
    bias->width = 1;
    bias->transposed = false;
    if (part == PART_DOWN)
        a.total_rows = bias->rows = b->shape->width;
    return bind_view(b, &a, "bias", bias);
}

static bool is_present(const struct binder *b, enum part part)
{
    unsigned traits = b->blueprint->family->traits;
    switch (part) {
    case PART_POSITIONS:
        return traits & LEARNED_POSITIONS;
    case PART_HEAD:
        return !b->binding->tied_head;
    case PART_Q_NORM:
    case PART_K_NORM:
        return traits & HEAD_NORMS;
    case PART_ATTENTION_POST_NORM:
    case PART_FFN_POST_NORM:
        return traits & POST_NORMS;
    case PART_PROJECT:
    case PART_SCORE:
        return b->binding->has_predictors;
    default:
        return part_is_required(b->shape, part);
    }
}

static bool bind_part(struct binder *b, enum part part)
{
    struct bound_part *bound = &b->binding->layers[b->layer][part];
    struct address a = address_of(b, part);
    bound->piece_count = part >= PART_GATE ? MAX(b->shape->experts, 1) : 1;
    bound->pieces = calloc(bound->piece_count, sizeof *bound->pieces);
    if (!bound->pieces)
        return fail_memory(b->err);
    if (part == PART_EMBEDDING && b->binding->tied_head && !has(b, part) && has(b, PART_HEAD))
        a.role = PART_HEAD; /* of two tied tensors, a file may keep either */
    for (a.expert = 0; a.expert < bound->piece_count; a.expert++) {
        bound->pieces[a.expert] = a.view;
        if (!bind_view(b, &a, "weight", &bound->pieces[a.expert]))
            return false;
    }
    return bind_bias(b, part, a, &bound->bias);
}

/* A file with a tied head may hold a copy of it, or, whatever its config says, another head. */
static bool ties_head(struct binder *b)
{
    const struct tensor *head = find(b, PART_HEAD, 0, "weight");
    const struct tensor *embedding = find(b, PART_EMBEDDING, 0, "weight");
    if (!b->blueprint->tied_head || !head || !embedding)
        return b->blueprint->tied_head;
    if (!head->data || head->type != embedding->type || head->bytes != embedding->bytes)
        return false;
    size_t size = MIN(head->bytes, (size_t)TIE_SAMPLE_BYTES), last = head->bytes - size;
    bool same = memcmp(head->data, embedding->data, size) == 0 &&
                memcmp(head->data + last, embedding->data + last, size) == 0;
    b->used[head - b->tensors->tensors] = same;
    return same;
}

static bool bind_all(struct binder *b)
{
    b->binding->tied_head = ties_head(b);
    b->binding->has_predictors = !b->shape->experts && has(b, PART_PROJECT);
    for (b->layer = 0; b->layer < b->shape->layers; b->layer++)
        for (enum part part = part_first(b->layer); part < PART_COUNT; part++)
            if (is_present(b, part) && !bind_part(b, part))
                return false;
    for (size_t i = 0; b->tensors && i < b->tensors->count; i++)
        if (!b->used[i] && !naming_is_stray(b->tensors->tensors[i].name))
            return fail(b->err,
                        "%s has the tensor %s, which is no part of a %s model as Hearth "
                        "knows it; choose another model",
                        b->path, b->tensors->tensors[i].name, b->blueprint->family->name);
    return true;
}

bool binding_open(struct binding *b, const struct blueprint *blueprint,
                  const struct tensor_set *tensors, bool is_gguf, const char *path,
                  struct error *err)
{
    const struct family *family = blueprint->family;
    *b = (struct binding){
        .layers = calloc(blueprint->shape.layers, sizeof *b->layers),
        .layer_count = blueprint->shape.layers,
        .norm_addend = family->traits & NORMS_PLUS_ONE && !is_gguf ? 1 : 0,
    };
    struct binder binder = {
        .binding = b,
        .blueprint = blueprint,
        .shape = &blueprint->shape,
        .naming = is_gguf ? &gguf_naming : family->naming,
        .tensors = tensors,
        .used = calloc(tensors ? tensors->count + 1 : 1, sizeof *binder.used),
        .is_gguf = is_gguf,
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
            free(b->layers[layer][part].pieces);
    free(b->layers);
    *b = (struct binding){0};
}
