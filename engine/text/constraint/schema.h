/* Reading a JSON Schema: the keywords that Hearth can enforce, and what they ask for. */
#pragma once

#include "engine/base/json.h"
#include "engine/text/constraint/number_grammar.h"

enum schema_type {
    SCHEMA_NULL = 1,
    SCHEMA_BOOLEAN = 2,
    SCHEMA_INTEGER = 4,
    SCHEMA_FRACTION = 8, /* a "number" is either this or an integer */
    SCHEMA_STRING = 16,
    SCHEMA_ARRAY = 32,
    SCHEMA_OBJECT = 64,
    SCHEMA_ANY = 127,
};

/* Checks the schema's own keywords, not those of the schemas inside it. Any that cannot be enforced
 * is refused by name. The functions below are safe on a schema that fails this. */
bool schema_check(const json_t *schema, bool is_root, struct error *err);
/* Whether no keyword but `except` limits anything. */
bool schema_is_open(const json_t *schema, const char *except);
/* The types that it allows. */
unsigned schema_types(const json_t *schema);
/* The types that its keywords say something of. */
unsigned schema_types_described(const json_t *schema);
struct number_bounds schema_bounds(const json_t *schema);
/* The value of a keyword such as maxItems. */
int schema_count(const json_t *schema, const char *keyword, int otherwise);

/* What a $ref points to inside `root`, borrowed; NULL if nothing. */
json_t *schema_resolve(const json_t *root, const char *reference);
/* A new schema that asks for all that `inner` does, and all that `outer` does but for its
 * `keyword`. NULL on failure, as when the two cannot be written as one. */
json_t *schema_join(json_t *outer, const char *keyword, json_t *inner, struct error *err);
/* Whether `value` passes, without looking inside an array or an object. */
bool schema_admits(const json_t *root, const json_t *schema, const json_t *value);
