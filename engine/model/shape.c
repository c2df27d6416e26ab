#include "engine/model/shape.h"

#include <limits.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"

struct limit {
    const char *what;
    int64_t value;
    int step, most;
};

static bool check_limit(struct limit l, const char *path, struct error *err)
{
    if (l.value < 1 || l.value > l.most)
        return fail(err, "%s: its %s is %lld, and Hearth runs %d to %d; choose another model", path,
                    l.what, (long long)l.value, l.step, l.most);
    if (l.value % l.step != 0)
        return fail(err,
                    "%s: its %s is %lld, and Hearth needs a multiple of %d; choose another model",
                    path, l.what, (long long)l.value, l.step);
    return true;
}

static bool check_limits(const struct shape *s, const char *path, struct error *err)
{
    int experts = s->experts ? s->experts : 1;
    const struct limit limits[] = {
        {"number of layers", s->layers, 1, MAX_LAYERS},
        {"width", s->width, GROUP_WEIGHTS, MAX_WIDTH},
        {"vocabulary", s->vocabulary, 1, MAX_VOCABULARY},
        {"head size", s->head_dim, 16, MAX_HEAD_DIM},
        {"number of key and value heads", s->kv_heads, 1, MAX_WIDTH},
        {"number of heads", s->heads, s->kv_heads, MAX_WIDTH},
        {"width of all heads", (int64_t)s->heads * s->head_dim, GROUP_WEIGHTS, MAX_WIDTH},
        {"number of experts", experts, 1, MAX_EXPERTS},
        {"number of experts used", s->experts ? s->experts_used : 1, 1, experts},
        {"number of neurons in a layer", s->neurons, GROUP_WEIGHTS * MIN(experts, MAX_EXPERTS),
         MAX_NEURONS},
        {"longest context", s->max_positions, 1, MAX_POSITIONS},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (!check_limit(limits[i], path, err))
            return false;
    return true;
}

static bool is_size(float value)
{
    return isfinite(value) && value >= 0;
}

bool shape_check(const struct shape *s, const char *path, struct error *err)
{
    if (!check_limits(s, path, err))
        return false;
    if (!is_size(s->norm_epsilon) || !is_size(s->activation_threshold) ||
        !is_size(s->embedding_scale) || !is_size(s->attention_scale))
        return fail(err,
                    "%s: an epsilon, threshold or scale is negative or endless; download it again",
                    path);
    if (s->norm > NORM_LAYER || s->activation > ACTIVATION_DOUBLE_RELU ||
        (!s->gated && (s->activation == ACTIVATION_DOUBLE_RELU || s->experts)))
        return fail(err, "%s: Hearth has no such kind of layer; choose another model", path);
    return true;
}

enum field_kind { FIELD_INTEGER, FIELD_FLAG, FIELD_FLOAT };

/* clang-format off */
#define FIELD(name, kind) {#name, offsetof(struct shape, name), FIELD_##kind}
/* clang-format on */
static const struct field {
    const char *name;
    size_t offset;
    enum field_kind kind;
} fields[] = {
    FIELD(layers, INTEGER),
    FIELD(width, INTEGER),
    FIELD(vocabulary, INTEGER),
    FIELD(heads, INTEGER),
    FIELD(kv_heads, INTEGER),
    FIELD(head_dim, INTEGER),
    FIELD(neurons, INTEGER),
    FIELD(max_positions, INTEGER),
    FIELD(norm, INTEGER),
    FIELD(norm_epsilon, FLOAT),
    FIELD(activation, INTEGER),
    FIELD(activation_threshold, FLOAT),
    FIELD(gated, FLAG),
    FIELD(parallel, FLAG),
    FIELD(experts, INTEGER),
    FIELD(experts_used, INTEGER),
    FIELD(experts_renormalized, FLAG),
    FIELD(embedding_scale, FLOAT),
    FIELD(attention_scale, FLOAT),
};

json_t *shape_to_json(const struct shape *s)
{
    json_t *object = json_object();
    for (const struct field *f = fields; object && f < fields + COUNT_OF(fields); f++) {
        const void *place = (const char *)s + f->offset;
        json_t *value = f->kind == FIELD_INTEGER ? json_integer(*(const int *)place)
                        : f->kind == FIELD_FLAG  ? json_boolean(*(const bool *)place)
                                                 : json_real(*(const float *)place);
        if (json_object_set_new(object, f->name, value) != 0) {
            json_decref(object);
            object = NULL;
        }
    }
    return object;
}

bool shape_from_json(struct shape *s, const json_t *object)
{
    for (const struct field *f = fields; f < fields + COUNT_OF(fields); f++) {
        void *place = (char *)s + f->offset;
        int64_t integer = -1;
        double real;
        if (f->kind == FIELD_INTEGER && json_get_integer(object, f->name, &integer) &&
            integer >= 0 && integer <= INT_MAX)
            *(int *)place = (int)integer;
        else if (f->kind == FIELD_FLOAT && json_get_number(object, f->name, &real))
            *(float *)place = (float)real;
        else if (f->kind != FIELD_FLAG || !json_get_flag(object, f->name, place))
            return false;
    }
    return true;
}

bool shape_allows_order(const struct shape *s, const int32_t *order)
{
    uint8_t seen[MAX_NEURONS / CHAR_BIT];
    memset(seen, 0, s->neurons / CHAR_BIT);
    int run = s->neurons / MAX(s->experts, 1);
    for (int place = 0; place < s->neurons; place++) {
        int32_t n = order[place];
        if (n < 0 || n >= s->neurons || seen[n / CHAR_BIT] >> n % CHAR_BIT & 1 ||
            n / run != order[place - place % run] / run)
            return false;
        seen[n / CHAR_BIT] |= 1 << n % CHAR_BIT;
    }
    return true;
}
