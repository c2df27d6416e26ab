#include "engine/import/config.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct config config_within(struct config *outer, const json_t *object)
{
    return (struct config){object, outer, outer->presets, outer->path, outer->err, outer->failed};
}

/* Whether this is the first failure, whose message is the one to keep. */
static bool first_failure(struct config *c)
{
    bool first = true;
    for (; c; c = c->outer) {
        first &= !c->failed;
        c->failed = true;
    }
    return first;
}

void config_reject(struct config *c, const char *key, const char *expected)
{
    if (first_failure(c))
        fail(c->err, "%s: %s should be %s; download the model again, or correct it", c->path, key,
             expected);
}

void config_refuse(struct config *c, const char *key, const json_t *value)
{
    if (!first_failure(c))
        return;
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    fail(c->err,
         "%s: Hearth does not implement %.80s = %.80s, and the model would be wrong without "
         "it; choose another model",
         c->path, key, text ? text : "?");
    free(text);
}

static const json_t *find(const struct config *c, const char *const *keys, const char **key)
{
    for (; c; c = c->outer)
        for (const char *const *spelling = keys; *spelling; spelling++)
            if (json_has(c->object, *spelling))
                return json_object_get(c->object, *key = *spelling);
    *key = keys[0];
    return NULL;
}

const struct preset *preset_find(const struct preset *presets, const char *const *keys)
{
    for (; presets->key; presets++)
        for (const char *const *spelling = keys; *spelling; spelling++)
            if (strcmp(presets->key, *spelling) == 0)
                return presets;
    return NULL;
}

static double preset_or(const struct config *c, const char *const *keys, double fallback)
{
    const struct preset *preset = preset_find(c->presets, keys);
    return preset ? preset->value : fallback;
}

const json_t *config_find(const struct config *c, const char *const *keys)
{
    const char *key;
    return find(c, keys, &key);
}

int config_count(struct config *c, const char *const *keys, int fallback)
{
    const char *key;
    const json_t *value = find(c, keys, &key);
    int64_t count;
    if (json_as_integer(value, &count) && count >= 0 && count <= INT_MAX)
        return (int)count;
    if (value)
        config_reject(c, key, "a whole number from 0 to 2147483647");
    return (int)preset_or(c, keys, fallback);
}

int config_required(struct config *c, const char *const *keys, int fallback)
{
    int count = config_count(c, keys, fallback);
    if (!count)
        config_reject(c, keys[0], "given, and above 0");
    return count ? count : 1;
}

double config_number(struct config *c, const char *const *keys, double fallback)
{
    const char *key;
    const json_t *value = find(c, keys, &key);
    if (value && !json_is_number(value))
        config_reject(c, key, "a number");
    return json_is_number(value) ? json_number_value(value) : preset_or(c, keys, fallback);
}

bool config_flag(struct config *c, const char *const *keys, bool fallback)
{
    const char *key;
    const json_t *value = find(c, keys, &key);
    if (value && !json_is_boolean(value))
        config_reject(c, key, "true or false");
    return json_is_boolean(value) ? json_is_true(value) : preset_or(c, keys, fallback) != 0;
}

const char *config_text(struct config *c, const char *const *keys, const char *fallback)
{
    const char *key;
    const json_t *value = find(c, keys, &key);
    if (value && !json_is_string(value))
        config_reject(c, key, "a string");
    return json_is_string(value) ? json_string_value(value) : fallback;
}

void config_insist(struct config *c, const char *const *keys, int expected)
{
    const char *key;
    const json_t *value = find(c, keys, &key);
    if (value && config_count(c, keys, expected) != expected)
        config_refuse(c, key, value);
}

void config_insist_on_silu(struct config *c, const char *key)
{
    const char *name = config_text(c, KEYS(key), "silu");
    if (strcmp(name, "silu") != 0 && strcmp(name, "swish") != 0)
        config_refuse(c, key, config_find(c, KEYS(key)));
}
