#include "engine/text/constraint/schema.h"

#include <ctype.h>
#include <stdlib.h>

#include "engine/base/buffer.h"
#include "engine/base/numbers.h"

enum { SCHEMA_NUMBER = SCHEMA_INTEGER | SCHEMA_FRACTION, MOST_ADMISSION_STEPS = 1000 };

static const struct keyword {
    const char *name;
    unsigned form;       /* the types that its own value may have */
    unsigned describes;  /* the types of the values that it limits, or 0 for all */
    const char *partner; /* a keyword that changes its meaning */
} keywords[] = {
    {"type", SCHEMA_STRING | SCHEMA_ARRAY, 0, ""},
    {"enum", SCHEMA_ARRAY, 0, ""},
    {"const", SCHEMA_ANY, 0, ""},
    {"anyOf", SCHEMA_ARRAY, 0, ""},
    {"allOf", SCHEMA_ARRAY, 0, ""},
    {"$ref", SCHEMA_STRING, 0, ""},
    {"minimum", SCHEMA_NUMBER, SCHEMA_NUMBER, ""},
    {"maximum", SCHEMA_NUMBER, SCHEMA_NUMBER, ""},
    {"exclusiveMinimum", SCHEMA_NUMBER, SCHEMA_NUMBER, ""},
    {"exclusiveMaximum", SCHEMA_NUMBER, SCHEMA_NUMBER, ""},
    {"minLength", SCHEMA_INTEGER, SCHEMA_STRING, ""},
    {"maxLength", SCHEMA_INTEGER, SCHEMA_STRING, ""},
    {"minItems", SCHEMA_INTEGER, SCHEMA_ARRAY, ""},
    {"maxItems", SCHEMA_INTEGER, SCHEMA_ARRAY, ""},
    {"items", SCHEMA_OBJECT | SCHEMA_BOOLEAN, SCHEMA_ARRAY, "prefixItems"},
    {"prefixItems", SCHEMA_ARRAY, SCHEMA_ARRAY, "items"},
    {"properties", SCHEMA_OBJECT, SCHEMA_OBJECT, "additionalProperties"},
    {"additionalProperties", SCHEMA_OBJECT | SCHEMA_BOOLEAN, SCHEMA_OBJECT, "properties"},
    {"required", SCHEMA_ARRAY, SCHEMA_OBJECT, ""},
};

/* These limit nothing; nor does any that starts with "x-". */
static const char *const notes[] = {
    "$schema", "$comment", "$defs",      "definitions", "title",     "description",
    "default", "examples", "deprecated", "readOnly",    "writeOnly", "discriminator",
};

static const struct {
    const char *name;
    unsigned types;
} type_names[] = {
    {"null", SCHEMA_NULL},     {"boolean", SCHEMA_BOOLEAN}, {"integer", SCHEMA_INTEGER},
    {"number", SCHEMA_NUMBER}, {"string", SCHEMA_STRING},   {"array", SCHEMA_ARRAY},
    {"object", SCHEMA_OBJECT},
};

static const struct keyword *find_keyword(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (!strcmp(name, keywords[i].name))
            return &keywords[i];
    return NULL;
}

static unsigned type_of(const json_t *value)
{
    if (json_is_number(value))
        return json_number_value(value) == floor(json_number_value(value)) ? SCHEMA_INTEGER
                                                                           : SCHEMA_FRACTION;
    return json_is_object(value)    ? SCHEMA_OBJECT
           : json_is_array(value)   ? SCHEMA_ARRAY
           : json_is_string(value)  ? SCHEMA_STRING
           : json_is_boolean(value) ? SCHEMA_BOOLEAN
                                    : SCHEMA_NULL;
}

/* From a name or a list of names; 0 if any is unknown. */
static unsigned types_named(const json_t *names)
{
    unsigned types = 0;
    for (size_t i = 0; json_is_string(names) && i < COUNT_OF(type_names); i++)
        if (!strcmp(json_string_value(names), type_names[i].name))
            return type_names[i].types;
    for (size_t i = 0; i < json_array_size(names); i++) {
        unsigned more = types_named(json_array_get(names, i));
        if (!more)
            return 0;
        types |= more;
    }
    return types;
}

static bool is_note(const char *name, const json_t *value, bool is_root)
{
    for (size_t i = 0; i < COUNT_OF(notes); i++)
        if (!strcmp(name, notes[i]))
            return true;
    /* Below the root, $id would change what a $ref points to. */
    return !strncmp(name, "x-", 2) || (is_root && !strcmp(name, "$id")) ||
           (!strcmp(name, "uniqueItems") && json_is_false(value));
}

bool schema_check(const json_t *schema, bool is_root, struct error *err)
{
    if (!json_is_object(schema) && !json_is_boolean(schema))
        return fail(err, "a schema should be an object, such as {\"type\": \"string\"}");
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)schema, name, value) {
        const struct keyword *keyword = find_keyword(name);
        if (!keyword && !is_note(name, value, is_root))
            return fail(err, "the keyword \"%.80s\" cannot be enforced; %s", name,
                        strcmp(name, "oneOf") ? "remove it" : "use \"anyOf\"");
        if (keyword && (!(keyword->form & type_of(value)) ||
                        (keyword->form == SCHEMA_INTEGER && json_number_value(value) < 0)))
            return fail(err, "the keyword \"%s\" has a value of the wrong kind", name);
    }
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(required); i++)
        if (!json_is_string(json_array_get(required, i)))
            return fail(err, "the keyword \"required\" should list names");
    return !json_has(schema, "type") || schema_types(schema) ||
           fail(err, "the keyword \"type\" takes object, array, string, number, integer, "
                     "boolean or null");
}

bool schema_is_open(const json_t *schema, const char *except)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (json_object_get(schema, keywords[i].name) && strcmp(keywords[i].name, except) != 0)
            return false;
    return !json_is_false(schema);
}

unsigned schema_types(const json_t *schema)
{
    if (json_has(schema, "type"))
        return types_named(json_object_get(schema, "type"));
    return json_is_false(schema) ? 0 : SCHEMA_ANY;
}

unsigned schema_types_described(const json_t *schema)
{
    unsigned types = 0;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        types |= json_has(schema, keywords[i].name) ? keywords[i].describes : 0;
    return types;
}

struct number_bounds schema_bounds(const json_t *schema)
{
    struct number_bounds bounds = {-INFINITY, INFINITY, -INFINITY, INFINITY};
    json_get_number(schema, "minimum", &bounds.least);
    json_get_number(schema, "maximum", &bounds.most);
    json_get_number(schema, "exclusiveMinimum", &bounds.above);
    json_get_number(schema, "exclusiveMaximum", &bounds.below);
    return bounds;
}

int schema_count(const json_t *schema, const char *keyword, int otherwise)
{
    double count = otherwise;
    json_get_number(schema, keyword, &count);
    return (int)fmax(0, fmin(count, GRAMMAR_UNLIMITED));
}

/* Reads one step of a JSON Pointer in a URL's fragment, and returns what follows it. */
static const char *read_step(const char *at, struct buffer *step)
{
    for (; *at && *at != '/'; at++) {
        char byte = *at;
        if (byte == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            byte = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16);
            at += 2;
        } else if (byte == '~' && (at[1] == '0' || at[1] == '1')) {
            byte = *++at == '0' ? '~' : '/';
        }
        buffer_append(step, &byte, 1);
    }
    return at;
}

json_t *schema_resolve(const json_t *root, const char *reference)
{
    json_t *found = *reference == '#' ? (json_t *)root : NULL;
    for (const char *at = reference + 1; found && *at;) {
        if (*at != '/')
            return NULL;
        struct buffer step = {0};
        at = read_step(at + 1, &step);
        char *end;
        size_t index = strtoul(buffer_text(&step), &end, 10);
        found = json_is_array(found) && step.size && !*end
                    ? json_array_get(found, index)
                    : json_object_get(found, buffer_text(&step));
        buffer_free(&step);
    }
    return found;
}

/* Adds to `joined` a keyword of `outer`, which `inner` may have a say on too. */
static bool join_keyword(json_t *joined, const struct keyword *keyword, json_t *outer,
                         json_t *inner, struct error *err)
{
    const char *name = keyword->name, *partner = keyword->partner;
    json_t *value = json_object_get(outer, name), *other = json_object_get(inner, name);
    if (other && !strcmp(name, "type")) {
        value = json_array();
        for (size_t i = 0; i < COUNT_OF(type_names); i++)
            if (!(type_names[i].types & ~(schema_types(outer) & schema_types(inner))))
                json_array_append_new(value, json_string(type_names[i].name));
    } else if (other && !strcmp(name, "required")) {
        value = json_copy(value);
        json_array_extend(value, other);
    } else if (other && keyword->form <= SCHEMA_NUMBER) { /* a bound: the tighter one holds */
        bool is_lower = strcasestr(name, "min");
        value = json_incref(
            (json_number_value(value) > json_number_value(other)) == is_lower ? value : other);
    } else if (json_has(inner, partner) || (other && !json_equal(value, other))) {
        return fail(err, "the keyword \"%s\" cannot be enforced both outside and inside", name);
    } else {
        json_incref(value);
    }
    return !json_object_set_new(joined, name, value) || fail_memory(err);
}

json_t *schema_join(json_t *outer, const char *keyword, json_t *inner, struct error *err)
{
    if (!(schema_types(outer) & schema_types(inner)))
        return json_false();
    json_t *joined = json_object();
    bool ok = joined || fail_memory(err);
    for (size_t i = 0; ok && i < COUNT_OF(keywords); i++) {
        const char *name = keywords[i].name;
        if (json_object_get(outer, name) && strcmp(name, keyword) != 0)
            ok = join_keyword(joined, &keywords[i], outer, inner, err) ||
                 fail(err, "%s \"%s\"; move it inside", err->message, keyword);
        else if (json_object_get(inner, name))
            ok = !json_object_set(joined, name, json_object_get(inner, name)) || fail_memory(err);
    }
    if (!ok)
        json_decref(joined);
    return ok ? joined : NULL;
}

static bool has_size(const json_t *schema, const char *least, const char *most, size_t size)
{
    return size >= (size_t)schema_count(schema, least, 0) &&
           size <= (size_t)schema_count(schema, most, GRAMMAR_UNLIMITED);
}

static bool admits_alone(const json_t *schema, const json_t *value)
{
    const json_t *only = json_object_get(schema, "const"), *list = json_object_get(schema, "enum");
    bool listed = !list;
    for (size_t i = 0; !listed && i < json_array_size(list); i++)
        listed = json_equal(json_array_get(list, i), value);
    size_t length = 0;
    for (size_t i = 0; i < json_string_length(value); i++)
        length += (json_string_value(value)[i] & 0xc0) != 0x80;
    struct number_bounds bounds = schema_bounds(schema);
    return listed && (!only || json_equal(only, value)) && schema_types(schema) & type_of(value) &&
           (!json_is_number(value) || number_is_within(&bounds, json_number_value(value))) &&
           (!json_is_string(value) || has_size(schema, "minLength", "maxLength", length)) &&
           (!json_is_array(value) ||
            has_size(schema, "minItems", "maxItems", json_array_size(value)));
}

static bool admits(const json_t *root, const json_t *schema, const json_t *value, int *steps)
{
    const char *reference;
    if (++*steps > MOST_ADMISSION_STEPS || !admits_alone(schema, value) ||
        (json_get_string(schema, "$ref", &reference) &&
         !admits(root, schema_resolve(root, reference), value, steps)))
        return false;
    const json_t *all = json_object_get(schema, "allOf");
    for (size_t i = 0; i < json_array_size(all); i++)
        if (!admits(root, json_array_get(all, i), value, steps))
            return false;
    const json_t *any = json_object_get(schema, json_has(schema, "anyOf") ? "anyOf" : "oneOf");
    for (size_t i = 0; i < json_array_size(any); i++)
        if (admits(root, json_array_get(any, i), value, steps))
            return true;
    return !any;
}

bool schema_admits(const json_t *root, const json_t *schema, const json_t *value)
{
    return admits(root, schema, value, &(int){0});
}
