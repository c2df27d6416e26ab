/* Finding calls in an answer, and reading their arguments. */
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/text/constraint/schema.h"
#include "engine/text/tools.h"

#define BLANKS " \t\r\n"

/* Moves `*at` past `pattern`, if that comes next. White space counts in neither. */
static bool skip(const char **at, const char *pattern)
{
    const char *text = *at;
    for (; pattern && *(pattern += strspn(pattern, BLANKS)); pattern++, text++)
        if (*(text += strspn(text, BLANKS)) != *pattern)
            return false;
    *at = text;
    return pattern;
}

/* The text up to `end`, as a string, and moves past both. */
static json_t *read_until(const char **at, const char *end)
{
    const char *start = *at, *found = strstr(start, end);
    if (!found)
        return NULL;
    *at = found + strlen(end);
    return json_stringn(start, found - start);
}

static json_t *read_json(const char **at)
{
    json_error_t stop;
    json_t *value = json_loads(*at, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &stop);
    *at += value ? stop.position : 0;
    return value;
}

/* Each of the two takes the references. NULL if either is. */
static json_t *with_member(json_t *object, json_t *key, json_t *value)
{
    if (json_object_set_new(object, json_string_value(key), value)) {
        json_decref(object);
        object = NULL;
    }
    json_decref(key);
    return object;
}

static json_t *with_item(json_t *array, json_t *item)
{
    if (!json_array_append_new(array, item))
        return array;
    json_decref(array);
    return NULL;
}

/* A value in Gemma's notation. */
static json_t *read_quoted(const char **at, const struct notation *n, int depth)
{
    if (skip(at, n->quote))
        return read_until(at, n->quote);
    bool is_object = skip(at, "{");
    if (!is_object && !skip(at, "["))
        return skip(at, "None") ? json_null() : read_json(at);
    json_t *value = depth == JSON_MAX_DEPTH ? NULL : is_object ? json_object() : json_array();
    while (value && !skip(at, is_object ? "}" : "]")) {
        json_t *key = NULL;
        *at += strspn(*at, BLANKS);
        if (is_object) {
            key = read_until(at, skip(at, n->quote) ? n->quote : ":");
            skip(at, ":");
        }
        json_t *inner = read_quoted(at, n, depth + 1);
        value = is_object ? with_member(value, key, inner) : with_item(value, inner);
        skip(at, ",");
    }
    return value;
}

/* Strings have no quotes, so only the schema can tell whether 7 is one. Takes the reference. */
static json_t *typed_value(json_t *text, const json_t *root, const char *key)
{
    const char *reference = "#";
    json_get_string(root, "$ref", &reference);
    const json_t *object = schema_resolve(root, reference);
    const json_t *schema = json_object_get(json_object_get(object, "properties"), key);
    schema = schema ? schema : json_object_get(object, "additionalProperties");
    const char *words = json_string_value(text);
    /* Templates show earlier calls as Python prints them, and models follow. */
    json_t *other = !words                    ? NULL
                    : !strcmp(words, "True")  ? json_true()
                    : !strcmp(words, "False") ? json_false()
                    : !strcmp(words, "None")  ? json_null()
                                              : json_loads(words, JSON_DECODE_ANY, NULL);
    bool is_text = !other || json_is_string(other) ||
                   (!schema_admits(root, schema, other) && schema_admits(root, schema, text));
    json_decref(is_text ? other : text);
    return is_text ? text : other;
}

/* Arguments that each stand between tags. */
static json_t *read_tagged(const char **at, const struct notation *n, const json_t *schema)
{
    json_t *arguments = json_object();
    bool has_lines = n->member_end[0] == '\n';
    while (arguments && skip(at, n->key_open)) {
        size_t size = strcspn(*at, "<>");
        json_t *key = json_stringn(*at, size);
        *at += size;
        bool opens = skip(at, n->key_close);
        *at += has_lines && **at == '\n';
        json_t *text = opens ? read_until(at, n->inner->string_end) : NULL;
        size = json_string_length(text);
        if (has_lines && size && json_string_value(text)[size - 1] == '\n')
            json_string_setn(text, json_string_value(text), size - 1);
        arguments = with_member(arguments, key, typed_value(text, schema, json_string_value(key)));
    }
    return arguments;
}

/* Takes the reference to `arguments`. */
static bool add_call(json_t *calls, const char *name, json_t *arguments)
{
    bool ok =
        tool_name_is_valid(name) && json_is_object(arguments) &&
        !json_array_append_new(calls, json_pack("{s:s,s:O}", "name", name, "arguments", arguments));
    json_decref(arguments);
    return ok;
}

static bool add_envelope(const struct tool_reader *r, const json_t *envelope, json_t *calls)
{
    const char *name = "", *key = json_has(envelope, "arguments") ? "arguments" : "parameters";
    json_get_string(envelope, "name", &name);
    json_t *arguments = json_object_get(envelope, key);
    /* With no opening, an answer that merely is JSON must stay an answer. */
    if (r->is_bare && !(arguments && tool_parameters(r->tools, name)))
        return false;
    return add_call(calls, name,
                    json_is_string(arguments) ? json_loads(json_string_value(arguments), 0, NULL)
                    : json_has(envelope, key) ? json_incref(arguments)
                                              : json_object());
}

static bool read_enveloped(const struct tool_reader *r, const char **at, json_t *calls)
{
    json_t *value = read_json(at);
    bool ok = json_is_array(value) ? json_array_size(value) : add_envelope(r, value, calls);
    for (size_t i = 0; ok && i < json_array_size(value); i++)
        ok = add_envelope(r, json_array_get(value, i), calls);
    json_decref(value);
    return ok;
}

static bool read_named(const struct tool_reader *r, const char **at, json_t *calls)
{
    const struct notation *n = r->format->notation;
    char name[TOOL_NAME_BYTES + 2] = "";
    skip(at, r->format->before_name);
    *at += strspn(*at, BLANKS);
    size_t size = strspn(*at, TOOL_NAME_LETTERS);
    memcpy(name, *at, MIN(size, sizeof name - 1));
    *at += size;
    if (!n->key_open) {
        *at += strcspn(*at, "{");
        return add_call(calls, name, read_json(at));
    }
    skip(at, r->format->before_arguments);
    return add_call(calls, name,
                    n->quote ? read_quoted(at, n, 0)
                             : read_tagged(at, n, tool_parameters(r->tools, name)));
}

/* Reads what follows one opening. On failure neither `*start` nor `calls` changes. */
static bool read_calls(const struct tool_reader *r, const char **start, bool ended, json_t *calls)
{
    const struct tool_format *f = r->format;
    const char *at = *start;
    json_t *found = json_array();
    if (!skip(&at, f->openings[0]))
        skip(&at, f->openings[1]);
    bool ok = (f->enveloped ? read_enveloped : read_named)(r, &at, found);
    bool closed = skip(&at, f->closers[0]);
    closed |= skip(&at, f->closers[1]);
    at += strspn(at, BLANKS);
    /* Arguments between tags have no end of their own, so more might have followed. */
    ok = ok && (closed || *f->notation->close || (ended && !*at)) &&
         !json_array_extend(calls, found);
    *start = ok ? at : *start;
    json_decref(found);
    return ok;
}

/* Where the first opening starts, or else what may become one, or else the end. */
static size_t find_opening(const struct tool_format *f, const char *text, bool *is_whole)
{
    size_t at = 0;
    for (; text[at]; at++) {
        for (size_t i = 0; i < COUNT_OF(f->openings) && f->openings[i]; i++) {
            size_t size = strnlen(text + at, strlen(f->openings[i]));
            *is_whole = !f->openings[i][size];
            if (!strncmp(text + at, f->openings[i], size))
                return at;
        }
    }
    *is_whole = false;
    return at;
}

static size_t before_blanks(const char *text, size_t at)
{
    while (at && strchr(BLANKS, text[at - 1]))
        at--;
    return at;
}

void tool_reader_push(struct tool_reader *r, struct buffer *answer)
{
    buffer_append(&r->held, answer->data, answer->size);
    buffer_truncate(answer, 0);
    const char *text = buffer_text(&r->held);
    if (!r->is_in_call && !r->has_passed_text && r->format->bare)
        r->is_in_call = r->is_bare = text[strspn(text, BLANKS)] == r->format->bare;
    if (r->is_in_call)
        return;
    /* White space before a call is part of the format. */
    size_t safe = before_blanks(text, find_opening(r->format, text, &r->is_in_call));
    buffer_append(answer, text, safe);
    r->has_passed_text |= safe > 0;
    if (safe)
        memmove(r->held.data, text + safe, r->held.size - safe);
    buffer_truncate(&r->held, r->held.size - safe);
}

void tool_reader_address(struct tool_reader *r, const char *recipient, size_t size)
{
    buffer_printf(&r->held, "%.*s ", (int)size, recipient);
    r->is_in_call = true;
}

json_t *tool_reader_finish(struct tool_reader *r, bool ended, struct buffer *answer)
{
    json_t *calls = json_array();
    const char *at = buffer_text(&r->held);
    bool opens = r->is_in_call;
    while (opens && (read_calls(r, &at, ended, calls) || r->is_bare)) {
        r->is_bare = false;
        size_t words = find_opening(r->format, at, &opens);
        buffer_append(answer, at, opens ? before_blanks(at, words) : 0);
        at += opens ? words : 0;
    }
    buffer_add(answer, at);
    buffer_free(&r->held);
    r->is_in_call = false;
    return calls;
}
