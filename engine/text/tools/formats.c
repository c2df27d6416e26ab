/* The table of formats, and writing calls. */
#include <stdlib.h>
#include <string.h>

#include "engine/text/tools.h"

#define GEMMA_QUOTE "<|\"|>"

/* In these two an argument that is a string has no quotes, and any other is JSON. */
static const struct notation parameter_value = {
    "{", ",", "}", .quote = "", .string_end = "</parameter>", .inner = &notation_json};
static const struct notation parameters = {
    "", "", "", "<parameter=", ">\n", "\n</parameter>\n", .inner = &parameter_value};
static const struct notation glm_value = {
    "{", ",", "}", .quote = "", .string_end = "</arg_value>", .inner = &notation_json};
static const struct notation glm_arguments = {
    "", "", "", "<arg_key>", "</arg_key><arg_value>", "</arg_value>", .inner = &glm_value};
/* Its keys have no quotes, and its strings no escapes. */
static const struct notation gemma = {"{", ",", "}", "", ":", "", GEMMA_QUOTE, GEMMA_QUOTE, &gemma};

#define JSON_CALL(key)                                                                             \
    .before_name = "{\"name\": \"",                                                                \
    .before_arguments = "\", \"" key "\": ", .after_arguments = "}", .notation = &notation_json,   \
    .enveloped = true

/* The first that fits is taken. */
/* clang-format off */
static const struct tool_format formats[] = {
    /* gpt-oss's Harmony. Its headers never reach the answer: see tool_reader_address. */
    {.signs = {"<|channel|>", "functions."},
     .start = "<|channel|>commentary to=", .end = "", .before_name = "functions.",
     .before_arguments = " <|constrain|>json<|message|>", .after_arguments = "",
     .notation = &notation_json},
    /* Gemma 4 */
    {.signs = {"<|tool_call>"}, .markers = {"<|tool_call>", "<tool_call|>", GEMMA_QUOTE},
     .start = "<|tool_call>", .separator = "<|tool_call>", .end = "", .before_name = "call:",
     .before_arguments = "", .after_arguments = "<tool_call|>", .notation = &gemma,
     .openings = {"<|tool_call>"}, .closers = {"<tool_call|>"}},
    /* Qwen3.5, Qwen3-Coder, Nemotron 3 */
    {.signs = {"<tool_call>", "<function=", "<parameter="},
     .markers = {"<tool_call>", "</tool_call>"},
     .start = "<tool_call>\n", .separator = "\n<tool_call>\n", .end = "",
     .before_name = "<function=", .before_arguments = ">\n",
     .after_arguments = "</function>\n</tool_call>", .notation = &parameters,
     .openings = {"<tool_call>", "<function="}, .closers = {"</function>", "</tool_call>"}},
    /* GLM 4.5 and later */
    {.signs = {"<tool_call>", "<arg_key>"},
     .markers = {"<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>",
                 "</arg_value>"},
     .start = "<tool_call>", .separator = "<tool_call>", .end = "", .before_name = "",
     .before_arguments = "", .after_arguments = "</tool_call>", .notation = &glm_arguments,
     .openings = {"<tool_call>"}, .closers = {"</tool_call>"}},
    /* Hermes, Qwen2.5, Qwen3, SmolLM3, Granite 4 */
    {.signs = {"<tool_call>"}, .markers = {"<tool_call>", "</tool_call>"}, JSON_CALL("arguments"),
     .start = "<tool_call>\n", .separator = "\n</tool_call>\n<tool_call>\n",
     .end = "\n</tool_call>", .openings = {"<tool_call>"}, .closers = {"</tool_call>"}},
    /* Granite 3, whose small models often spell the marker without its bars, or leave it out */
    {.signs = {"<|tool_call|>"}, .markers = {"<|tool_call|>"}, JSON_CALL("arguments"),
     .start = "<|tool_call|>[", .separator = ", ", .end = "]",
     .openings = {"<|tool_call|>", "<tool_call>"}, .closers = {"</tool_call>"}, .bare = '['},
    /* Mistral since Small 3.2 */
    {.signs = {"[TOOL_CALLS]", "[ARGS]"}, .markers = {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
     .start = "[TOOL_CALLS]", .separator = "[TOOL_CALLS]", .end = "", .before_name = "",
     .before_arguments = "[ARGS]", .after_arguments = "", .notation = &notation_json,
     .openings = {"[TOOL_CALLS]"}},
    /* Mistral before that */
    {.signs = {"[TOOL_CALLS]"}, .markers = {"[TOOL_CALLS]"}, JSON_CALL("arguments"),
     .start = "[TOOL_CALLS][", .separator = ", ", .end = "]", .openings = {"[TOOL_CALLS]"}},
    /* Llama 3.1 and later */
    {.signs = {"<|start_header_id|>", "\"parameters\": "}, .markers = {"<|python_tag|>"},
     JSON_CALL("parameters"), .start = "", .end = "", .openings = {"<|python_tag|>"}, .bare = '{'},
};
/* clang-format on */

const struct tool_format *tool_format_find(const char *template)
{
    for (const struct tool_format *f = formats; f < formats + COUNT_OF(formats); f++) {
        bool fits = strstr(template, "tools");
        for (size_t i = 0; i < COUNT_OF(f->signs) && f->signs[i]; i++)
            fits = fits && strstr(template, f->signs[i]);
        if (fits)
            return f;
    }
    return NULL;
}

bool tool_name_is_valid(const char *name)
{
    return *name && strlen(name) <= TOOL_NAME_BYTES && !name[strspn(name, TOOL_NAME_LETTERS)];
}

json_t *tool_parameters(const json_t *tools, const char *name)
{
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        if (json_member_is(function, "name", name))
            return json_object_get(function, "parameters");
    }
    return NULL;
}

size_t tool_marker_size(const struct tool_format *format, const char *text)
{
    for (const char *const *marker = format->markers; *marker; marker++)
        if (!strncmp(text, *marker, strlen(*marker)))
            return strlen(*marker);
    return 0;
}

/* A marker can only be inside a string there, where an escape hides it. */
static void add_json(const struct tool_format *format, const json_t *value, struct buffer *out)
{
    char *text = json_write(value);
    out->failed |= !text;
    for (const char *at = text; at && *at; at++)
        if (tool_marker_size(format, at))
            buffer_printf(out, "\\u%04x", (unsigned)*at);
        else
            buffer_append(out, at, 1);
    free(text);
}

void tool_calls_write(const struct tool_format *f, const json_t *calls, struct buffer *out)
{
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        const char *name = "";
        json_get_string(call, "name", &name);
        buffer_printf(out, "%s%s%s%s", i && f->separator ? f->separator : f->start, f->before_name,
                      tool_name_is_valid(name) ? name : "unknown", f->before_arguments);
        add_json(f, json_object_get(call, "arguments"), out);
        buffer_add(out, f->after_arguments);
    }
    buffer_add(out, f->end);
}
