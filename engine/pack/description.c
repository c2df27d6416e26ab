#include "engine/pack/description.h"

#include <limits.h>
#include <stddef.h>

#include "engine/base/json.h"
#include "engine/pack/pack_model.h"

enum kind { KIND_INTEGER, KIND_FLAG, KIND_FLOAT };

struct field {
    const char *name;
    size_t offset;
    enum kind kind;
};

/* clang-format off */
#define FIELD(type, name) {#name, offsetof(struct type, name), \
    _Generic(((struct type *)0)->name, float: KIND_FLOAT, bool: KIND_FLAG, default: KIND_INTEGER)}
/* NOLINTBEGIN(bugprone-macro-parentheses): `f` names a member */
#define FFN_FIELDS(f) \
    FIELD(layer, f.neurons), FIELD(layer, f.slice_neurons), FIELD(layer, f.activation), \
    FIELD(layer, f.activation_threshold), FIELD(layer, f.gated)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct field shape_fields[] = {
    FIELD(shape, layers),
    FIELD(shape, width),
    FIELD(shape, vocabulary),
    FIELD(shape, max_positions),
    FIELD(shape, per_layer_width),
    FIELD(shape, norm),
    FIELD(shape, norm_epsilon),
    FIELD(shape, embedding_scale),
    FIELD(shape, logit_scale),
    FIELD(shape, logit_cap),
    {0},
};
/* clang-format on */

static const struct field layer_fields[] = {
    FIELD(layer, mixer.kind),
    FIELD(layer, mixer.attention.heads),
    FIELD(layer, mixer.attention.kv_heads),
    FIELD(layer, mixer.attention.head_dim),
    FIELD(layer, mixer.attention.window),
    FIELD(layer, mixer.attention.scale),
    FIELD(layer, mixer.attention.cache_back),
    FIELD(layer, mixer.attention.rotary.dims),
    FIELD(layer, mixer.attention.rotary.long_context),
    FIELD(layer, mixer.attention.rotary.magnitude),
    FIELD(layer, mixer.recurrence.heads),
    FIELD(layer, mixer.recurrence.groups),
    FIELD(layer, mixer.recurrence.key_dim),
    FIELD(layer, mixer.recurrence.value_dim),
    FIELD(layer, mixer.recurrence.interleaved),
    FFN_FIELDS(ffn),
    FIELD(layer, experts.count),
    FIELD(layer, experts.used),
    FIELD(layer, experts.routing),
    FIELD(layer, experts.renormalized),
    FIELD(layer, experts.scale),
    FFN_FIELDS(experts.ffn),
    FIELD(layer, experts.ffn.down_transposed),
    FIELD(layer, parallel),
    FIELD(layer, branch_scale),
    FIELD(layer, output_scale),
    {0},
};

/* A field that is zero is left out. */
static json_t *write_fields(const struct field *fields, const void *owner)
{
    json_t *object = json_object();
    for (const struct field *f = fields; object && f->name; f++) {
        const void *place = (const char *)owner + f->offset;
        double value = f->kind == KIND_INTEGER ? (double)*(const int *)place
                       : f->kind == KIND_FLAG  ? (double)*(const bool *)place
                                               : (double)*(const float *)place;
        if (value != 0 && json_object_set_new(object, f->name, json_real(value)) != 0) {
            json_decref(object);
            object = NULL;
        }
    }
    return object;
}

static bool read_fields(const struct field *fields, const json_t *object, void *owner)
{
    for (const struct field *f = fields; f->name; f++) {
        void *place = (char *)owner + f->offset;
        double value = 0;
        if (json_has(object, f->name) && !json_get_number(object, f->name, &value))
            return false;
        if (f->kind == KIND_FLOAT)
            *(float *)place = (float)value;
        else if (f->kind == KIND_FLAG)
            *(bool *)place = value != 0;
        else if (value >= 0 && value <= INT_MAX)
            *(int *)place = (int)value;
        else
            return false;
    }
    return true;
}

json_t *description_of(const struct model *m)
{
    json_t *layers = json_array();
    for (int i = 0; layers && i < model_stored_layers(m); i++) {
        if (json_array_append_new(layers, write_fields(layer_fields, &m->layers[i])) != 0) {
            json_decref(layers);
            return NULL;
        }
    }
    return json_pack("{s:o, s:o, s:f}", "shape", write_fields(shape_fields, &m->shape), "layers",
                     layers, "predictor_threshold", m->predictor_threshold);
}

bool description_read_shape(const json_t *description, struct shape *s)
{
    return read_fields(shape_fields, json_object_get(description, "shape"), s);
}

bool description_read_layer(const json_t *description, int layer, struct layer *l)
{
    const json_t *layers = json_object_get(description, "layers");
    return read_fields(layer_fields, json_array_get(layers, layer), l);
}
