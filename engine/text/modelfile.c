#include "engine/text/modelfile.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/json.h"
#include "engine/text/chat_format.h"

#define BLANKS " \t\r\n"

/* Ollama runs such a template once for each question, and cuts the last run at its .Response. */
static const char each_question[] =
    "{% set ns = namespace(system='', done=false) %}{% for m in messages %}"
    "{% if m.role == 'system' %}{% set ns.system = m.content %}{% elif m.role != 'assistant' %}"
    "{% set System = ns.system %}{% set ns.system = '' %}{% set First = true %}"
    "{% set Prompt = m.content %}{% set Response = loop.nextitem.content "
    "if not loop.last and loop.nextitem.role == 'assistant' else '' %}";
static const char response[] = "{{ Response }}{% set ns.done = loop.last %}";

static void add_literal(struct buffer *out, const char *text, size_t size)
{
    json_t *string = json_stringn(text, size);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    out->failed |= !quoted;
    buffer_printf(out, "{{ '' if ns.done else %s }}", quoted ? quoted : "");
    free(quoted);
    json_decref(string);
}

/* One of Go's actions, without its braces. False if it is not of the few that are known. */
static bool add_action(struct buffer *out, const char *text, size_t size)
{
    static const char *const actions[][2] = {
        {".System", "{{ System }}"},
        {".Prompt", "{{ Prompt }}"},
        {".Response", response},
        {"if .System", "{% if System %}"},
        {"if .Prompt", "{% if Prompt %}"},
        {"if .First", "{% if First %}"},
        {"if and .First .System", "{% if System %}"},
        {"else", "{% else %}"},
        {"end", "{% endif %}"},
    };
    size_t start = strspn(text, "-" BLANKS);
    while (size > start && strchr("-" BLANKS, text[size - 1]))
        size--;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (start + strlen(actions[i][0]) == size &&
            !memcmp(text + start, actions[i][0], size - start)) {
            buffer_add(out, actions[i][1]);
            return true;
        }
    }
    return false;
}

static bool translate_template(struct buffer *out, const char *go)
{
    buffer_add(out, each_question);
    const char *at = go;
    for (const char *open, *close; (open = strstr(at, "{{"));) {
        size_t size = open - at;
        while (open[2] == '-' && size && strchr(BLANKS, at[size - 1]))
            size--;
        add_literal(out, at, size);
        if (!(close = strstr(open, "}}")) || !add_action(out, open + 2, close - open - 2))
            return false;
        at = close + 2 + (close[-1] == '-' ? strspn(close + 2, BLANKS) : 0);
    }
    add_literal(out, at, strlen(at));
    buffer_add(out, strstr(go, ".Response") ? "" : response);
    buffer_add(out, "{% endif %}{% endfor %}");
    return true;
}

void modelfile_amend_notes(const json_t *modelfile, struct model_notes *notes)
{
    json_get_number(modelfile, "temperature", &notes->temperature);
    json_get_number(modelfile, "top_k", &notes->top_k);
    json_get_number(modelfile, "top_p", &notes->top_p);
    json_get_number(modelfile, "min_p", &notes->min_p);
    json_get_number(modelfile, "repeat_penalty", &notes->repeat_penalty);
    const char *go = "";
    json_get_string(modelfile, "template", &go);
    bool says_anything = strstr(go, ".Prompt") && strcmp(go, "{{ .Prompt }}") != 0;
    if (!notes->template.size && says_anything && !translate_template(&notes->template, go))
        buffer_truncate(&notes->template, 0);
}

bool modelfile_add_stops(const json_t *modelfile, struct markers *m, struct tokenizer *t,
                         struct error *err)
{
    const json_t *stop;
    size_t index;
    json_array_foreach (json_object_get(modelfile, "stop"), index, stop) {
        if (json_string_length(stop) && !markers_add_end(m, t, json_string_value(stop)))
            return fail(err, "its Modelfile's stop strings are over the limit of %d, of %d bytes",
                        MARKERS_MAX_ENDS - MARKERS_MAX_OWN_ENDS, MARKER_MAX_BYTES - 1);
    }
    return true;
}

struct chat_turn *modelfile_preface(const json_t *modelfile, const struct chat_turn *turns,
                                    int *count)
{
    const json_t *messages = json_object_get(modelfile, "messages"), *message;
    struct chat_turn *all = calloc(*count + json_array_size(messages) + 1, sizeof *all);
    if (!all)
        return NULL;
    int taken = *count && !strcmp(turns[0].role, "system"), made = 0;
    if (taken)
        all[made++] = turns[0];
    else if (json_get_string(modelfile, "system", &all[0].content) && *all[0].content)
        all[made++].role = "system";
    size_t index;
    json_array_foreach (messages, index, message) {
        made += json_get_string(message, "role", &all[made].role) &&
                json_get_string(message, "content", &all[made].content);
    }
    while (taken < *count)
        all[made++] = turns[taken++];
    *count = made;
    return all;
}

void modelfile_list_unapplied(const json_t *modelfile, struct buffer *names)
{
    static const struct {
        const char *name;
        double harmless;
    } parameters[] = {{"frequency_penalty", 0}, {"mirostat", 0}, {"num_predict", -1},
                      {"presence_penalty", 0},  {"seed", 0},     {"tfs_z", 1},
                      {"typical_p", 1}};
    for (size_t i = 0; i < COUNT_OF(parameters); i++) {
        double value = parameters[i].harmless;
        json_get_number(modelfile, parameters[i].name, &value);
        if (value != parameters[i].harmless)
            buffer_printf(names, "%s%s", names->size ? ", " : "", parameters[i].name);
    }
}
