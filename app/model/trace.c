#include "app/model/trace.h"

#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "app/output/json.h"
#include "app/planning/typical.h"
#include "engine/base/unicode.h"

struct trace {
    FILE *file;
    char *path;
    struct buffer line;
    bool *chosen; /* [units], by the source's numbers */
    float *sizes; /* likewise; 0 for what did not fire */
    size_t chosen_capacity, sizes_capacity;
};

/* A trace holds the text of the replies. It is written in place, so that it can be a pipe. */
static FILE *create_private(const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return descriptor < 0 ? NULL : fdopen(descriptor, "w");
}

struct trace *trace_open(const char *path, struct error *err)
{
    struct trace *t = calloc(1, sizeof *t);
    if (!t || !(t->path = strdup(path)))
        fail_memory(err);
    else if (!(t->file = create_private(path)))
        fail_errno(err, "cannot create the trace %s", path);
    else
        return t;
    trace_close(t);
    return NULL;
}

void trace_close(struct trace *t)
{
    if (!t)
        return;
    if (t->file)
        fclose(t->file);
    buffer_free(&t->line);
    free(t->chosen);
    free(t->sizes);
    free(t->path);
    free(t);
}

/* Takes `value`. */
static void add_json(struct buffer *line, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    line->failed |= !text;
    buffer_add(line, text ? text : "");
    free(text);
    json_decref(value);
}

static bool write_line(struct trace *t, struct error *err)
{
    buffer_add(&t->line, "\n");
    if (t->line.failed)
        return fail_memory(err);
    bool ok = fwrite(t->line.data, t->line.size, 1, t->file) == 1 && fflush(t->file) == 0;
    buffer_truncate(&t->line, 0);
    return ok || fail_errno(err, "cannot write the trace %s", t->path);
}

bool trace_write_heading(struct trace *t, const struct runtime *r, struct error *err)
{
    const struct loaded_model *m = r->model;
    const struct shape *shape = &m->model->shape;
    const char *corpus = m->preparation ? preparation_profile(m->preparation)->corpus_name : NULL;
    add_json(&t->line, json_pack("{so ss so sf si si}", "model", output_string(m->name), "weights",
                                 m->weights, "corpus", output_string(corpus), "sparsity",
                                 r->selectors ? r->budget : 0.0, "layer_count", shape->layers,
                                 "neuron_count", layer_divisible(typical_of(m->model))->neurons));
    return write_line(t, err);
}

/* This runs for every neuron of every token, where printf would cost more than the model. */
static void add_number(struct buffer *line, int number, bool first)
{
    char digits[12], *start = digits + sizeof digits;
    do
        *--start = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    if (!first)
        *--start = ',';
    buffer_append(line, start, digits + sizeof digits - start);
}

/* An expert is listed as its neurons: all of them, unless it skips some. */
static void add_layer(struct trace *t, const struct layer *layer, const uint8_t *marks)
{
    int units = layer_units(layer),
        size = layer->experts.count ? layer->experts.ffn.slice_neurons : 1;
    for (int n = 0; n < units; n++)
        t->chosen[ffn_source_neuron(layer_divisible(layer), n)] = marks[n] & MARK_CHOSEN;
    buffer_add(&t->line, "[");
    const uint8_t *inner = layer_skips_in_experts(layer) ? marks + units : NULL;
    for (int unit = 0, listed = 0; unit < units; unit++)
        for (int n = 0; t->chosen[unit] && n < size; n++)
            if (!inner || *inner++ & MARK_CHOSEN)
                add_number(&t->line, unit * size + n, listed++ == 0);
    buffer_add(&t->line, "]");
}

/* A token may be part of a letter, which only its bytes can tell. */
static void add_token_text(struct buffer *line, const char *bytes, size_t size)
{
    struct buffer text = {0};
    utf8_mend(&text, bytes, size);
    buffer_add(line, "\"text\":");
    add_json(line, json_stringn(buffer_text(&text), text.size));
    line->failed |= text.failed;
    buffer_free(&text);
    buffer_add(line, ",\"bytes\":[");
    for (size_t i = 0; i < size; i++)
        add_number(line, (unsigned char)bytes[i], i == 0);
    buffer_add(line, "]");
}

bool trace_write_token(struct trace *t, const struct runtime *r, struct error *err)
{
    const struct model *model = r->model->model;
    int units = model_extremes(model).units, count;
    const int32_t *tokens = session_tokens(r->session, &count);
    size_t size;
    const char *bytes = tokenizer_bytes(r->model->tokenizer, tokens[count - 1], &size);
    if (!array_reserve(&t->chosen, &t->chosen_capacity, units, sizeof *t->chosen))
        return fail_memory(err);
    buffer_printf(&t->line, "{\"position\":%d,\"id\":%d,", count - 1, tokens[count - 1]);
    add_token_text(&t->line, bytes, size);
    for (int i = 0; i < model->shape.layers; i++) {
        buffer_add(&t->line, i == 0 ? ",\"layers\":[" : ",");
        add_layer(t, &model->layers[i], session_marks(r->session) + (size_t)i * units);
    }
    buffer_add(&t->line, "]}");
    return write_line(t, err);
}

bool trace_write_text(struct trace *t, const char *name, struct error *err)
{
    add_json(&t->line, json_pack("{so}", "file", output_string(name)));
    return write_line(t, err);
}

static void add_firings(struct trace *t, const struct layer *layer, const uint8_t *marks,
                        const float *sizes)
{
    int units = layer_units(layer);
    for (int n = 0; n < units; n++)
        t->sizes[ffn_source_neuron(layer_divisible(layer), n)] =
            marks[n] & MARK_FIRED ? sizes[n] : 0;
    buffer_add(&t->line, layer->experts.count ? "{\"experts\":[" : "{\"fired\":[");
    for (int n = 0, listed = 0; n < units; n++)
        if (t->sizes[n] > 0)
            add_number(&t->line, n, listed++ == 0);
    buffer_add(&t->line, layer->experts.count ? "],\"weights\":[" : "],\"sizes\":[");
    for (int n = 0, listed = 0; n < units; n++)
        if (t->sizes[n] > 0)
            buffer_printf(&t->line, "%s%.4g", listed++ ? "," : "", fminf(t->sizes[n], FLT_MAX));
    buffer_add(&t->line, "]}");
}

bool trace_write_firings(struct trace *t, const struct runtime *r, int chunk, int32_t id,
                         const struct probed_token *token, struct error *err)
{
    const struct model *model = r->model->model;
    size_t units = model_extremes(model).units, size;
    const char *bytes = tokenizer_bytes(r->model->tokenizer, id, &size);
    if (!array_reserve(&t->sizes, &t->sizes_capacity, units, sizeof *t->sizes))
        return fail_memory(err);
    buffer_printf(&t->line, "{\"chunk\":%d,\"position\":%d,\"id\":%d,", chunk, token->index, id);
    add_token_text(&t->line, bytes, size);
    for (int i = 0; i < model->shape.layers; i++) {
        buffer_add(&t->line, i == 0 ? ",\"layers\":[" : ",");
        add_firings(t, &model->layers[i], token->marks + i * units, token->sizes + i * units);
    }
    buffer_add(&t->line, "]}");
    return write_line(t, err);
}
