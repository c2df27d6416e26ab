#include "engine/base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/unicode.h"

static bool starts_with(const char *text, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && !memcmp(text, prefix, strlen(prefix));
}

/* The length of a number at `text` that Python writes but JSON lacks, or 0. */
static size_t unbounded_number_size(const char *text, size_t size)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text[0] == words[i][0] && starts_with(text, size, words[i]))
            return strlen(words[i]);
    return 0;
}

/* Checks the limits before jansson allocates anything. `mended` stays empty unless the text has
 * numbers that must become null. */
static bool survey(const char *text, size_t size, const char *name, struct buffer *mended,
                   struct error *err)
{
    size_t values = 0, copied = 0, word;
    long depth = 0;
    for (size_t at = 0; at < size; at++) {
        char c = text[at];
        if (c == '"') {
            for (at++; at < size && text[at] != '"'; at++)
                at += text[at] == '\\';
        } else if ((word = unbounded_number_size(text + at, size - at))) {
            buffer_append(mended, text + copied, at - copied);
            buffer_add(mended, "null");
            copied = at + word;
            at = copied - 1;
        }
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        values += c == ',' || c == '[' || c == '{';
        if (depth > JSON_MAX_DEPTH)
            return fail(err, "%s is nested too deeply: the limit is %d levels", name,
                        JSON_MAX_DEPTH);
        if (values > JSON_MAX_VALUES)
            return fail(err, "%s holds too many values: the limit is %d", name, JSON_MAX_VALUES);
    }
    if (copied)
        buffer_append(mended, text + copied, size - copied);
    return !mended->failed || fail_memory(err);
}

static void explain(const char *text, size_t size, const char *name, const json_error_t *problem,
                    struct error *err)
{
    if (!file_refuse_lfs_pointer(name, text, size, err))
        return;
    if (!size)
        fail(err, "%s is empty, but should hold JSON", name);
    else if (text[0] == '<')
        fail(err, "%s is a web page, not JSON; download it again", name);
    else if (json_error_code(problem) == json_error_out_of_memory || !problem->text[0])
        fail_memory(err);
    else if (json_error_code(problem) == json_error_invalid_utf8)
        fail(err, "%s is not in UTF-8, at line %d; convert it with `iconv -f ENCODING -t UTF-8`",
             name, problem->line);
    else if (json_error_code(problem) == json_error_premature_end_of_input)
        fail(err, "%s is cut short: its JSON does not end", name);
    else if (json_error_code(problem) == json_error_null_character)
        fail(err, "%s has a NUL character (\\u0000) in a string; remove it", name);
    else if (memchr(text, '\n', size))
        fail(err, "%s is not valid JSON: line %d: %s", name, problem->line, problem->text);
    else
        fail(err, "%s is not valid JSON: column %d: %s", name, problem->column, problem->text);
}

static json_t *parse_utf8(const char *text, size_t size, const char *name, struct error *err)
{
    struct buffer mended = {0};
    json_t *root = NULL;
    if (survey(text, size, name, &mended, err)) {
        if (mended.size) {
            text = mended.data;
            size = mended.size;
        }
        json_error_t problem;
        root = json_loadb(text, size, JSON_DECODE_ANY, &problem);
        if (!root && json_error_code(&problem) == json_error_numeric_overflow)
            root = json_loadb(text, size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &problem);
        if (!root)
            explain(text, size, name, &problem, err);
    }
    buffer_free(&mended);
    return root;
}

json_t *json_parse(const void *bytes, size_t size, const char *name, struct error *err)
{
    const char *text = size ? bytes : "";
    if (starts_with(text, size, "\xef\xbb\xbf"))
        return parse_utf8(text + 3, size - 3, name, err);
    if (size < 2 || (text[0] && text[1] && (uint8_t)text[0] < 0xfe))
        return parse_utf8(text, size, name, err);
    struct buffer decoded = {0};
    json_t *root = NULL;
    if (text_decode(bytes, size, name, &decoded, err))
        root = parse_utf8(decoded.data, decoded.size, name, err);
    buffer_free(&decoded);
    return root;
}

json_t *json_read(const char *path, size_t limit_bytes, struct error *err)
{
    struct buffer bytes = {0};
    json_t *root = NULL;
    if (file_read(path, limit_bytes, &bytes, err))
        root = json_parse(bytes.data, bytes.size, path ? path : "standard input", err);
    buffer_free(&bytes);
    return root;
}

json_t *json_read_optional(const char *folder, const char *file, size_t limit_bytes,
                           struct error *err)
{
    char *path = string_format("%s/%s", folder, file);
    json_t *root = NULL;
    if (path && file_exists(path))
        root = json_read(path, limit_bytes, err);
    else if (!path || !(root = json_object()))
        fail_memory(err);
    if (root && !json_is_object(root)) {
        fail(err, "%s should hold a JSON object; download it again", path);
        json_decref(root);
        root = NULL;
    }
    free(path);
    return root;
}

char *json_write(const json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_t *read = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    bool exact = json_equal(read, value);
    json_decref(read);
    if (!exact)
        free(text);
    return exact ? text : json_dumps(value, JSON_ENCODE_ANY);
}

bool json_as_integer(const json_t *value, int64_t *number)
{
    double real = json_real_value(value);
    if (json_is_integer(value))
        *number = json_integer_value(value);
    else if (json_is_real(value) && fabs(real) <= 0x1p53 && real == floor(real))
        *number = (int64_t)real;
    else
        return false;
    return true;
}

bool json_get_integer(const json_t *object, const char *key, int64_t *value)
{
    return json_as_integer(json_object_get(object, key), value);
}

bool json_get_number(const json_t *object, const char *key, double *value)
{
    const json_t *member = json_object_get(object, key);
    if (json_is_number(member))
        *value = json_number_value(member);
    return json_is_number(member);
}

bool json_get_flag(const json_t *object, const char *key, bool *value)
{
    const json_t *member = json_object_get(object, key);
    if (json_is_boolean(member))
        *value = json_is_true(member);
    return json_is_boolean(member);
}

bool json_get_string(const json_t *object, const char *key, const char **value)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (text)
        *value = text;
    return text != NULL;
}

bool json_has(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return member && !json_is_null(member);
}

bool json_member_is(const json_t *object, const char *key, const char *text)
{
    const char *value;
    return json_get_string(object, key, &value) && !strcmp(value, text);
}
