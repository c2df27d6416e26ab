/* JSON from strangers: loading it within limits, and reading its members by type. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "engine/base/error.h"

enum { JSON_MAX_DEPTH = 64, JSON_MAX_VALUES = 4000000 };

/* A new reference, or NULL with a message that gives `name` and the line. A BOM and UTF-16 are
 * fine, and so are Python's NaN and Infinity, which become null. If any integer is too large for
 * 64 bits, all numbers are read as reals: the getters below hide that. */
json_t *json_parse(const void *bytes, size_t size, const char *name, struct error *err);
json_t *json_read(const char *path, size_t limit_bytes, struct error *err);
/* The object in `folder`/`file`; an empty one if there is no such file. */
json_t *json_read_optional(const char *folder, const char *file, size_t limit_bytes,
                           struct error *err);

/* Any value as one line, with 0.1 written 0.1, for the caller to free. NULL if memory ran out. */
char *json_write(const json_t *value);

/* False, leaving `number` alone, unless `value` is a whole number. */
bool json_as_integer(const json_t *value, int64_t *number);

/* Each is false, and leaves `value` alone, if `object` (which may be NULL) has no such key, or
 * the key holds another kind of value. Strings are borrowed. */
bool json_get_integer(const json_t *object, const char *key, int64_t *value);
bool json_get_number(const json_t *object, const char *key, double *value);
bool json_get_flag(const json_t *object, const char *key, bool *value);
bool json_get_string(const json_t *object, const char *key, const char **value);

/* Whether the key is there and is not null. */
bool json_has(const json_t *object, const char *key);
/* Whether the key holds exactly this string. */
bool json_member_is(const json_t *object, const char *key, const char *text);
