/* Python's pickles, read as inert data. Nothing is imported and nothing is called: a call is only
 * written down, for the caller to recognise or not. */
#pragma once

#include "engine/base/error.h"
#include "engine/base/reader.h"

enum pickle_kind {
    PICKLE_OTHER, /* None, a float, a long number: whatever no tensor needs */
    PICKLE_INTEGER,
    PICKLE_STRING,
    PICKLE_TUPLE,      /* items */
    PICKLE_CONTAINER,  /* a list or a dictionary; see `entries` */
    PICKLE_GLOBAL,     /* items: the module and the name */
    PICKLE_CALL,       /* items: what is called and its arguments; it may have entries too */
    PICKLE_PERSISTENT, /* items: the id */
};

/* Values refer to each other by index. Items always come before their owner, so no walk loops. */
struct pickle_value {
    enum pickle_kind kind;
    uint32_t size; /* bytes of a string, or number of items */
    union {
        int64_t integer;
        const char *text; /* borrowed, and not terminated */
        size_t first_item;
    };
};

struct pickle_entry {
    uint32_t container, key, value; /* the key is 0 in a list */
};

/* Starts as {0}. Value 0 is PICKLE_OTHER. */
struct pickle {
    struct pickle_value *values;
    uint32_t *items;
    struct pickle_entry *entries;
    size_t value_count, item_count, entry_count;
    size_t value_capacity, item_capacity, entry_capacity;
};

/* Reads one more pickle into `p`, leaving `r` just after it. `path` is for messages. */
bool pickle_read(struct pickle *p, struct reader *r, const char *path, uint32_t *root,
                 struct error *err);
void pickle_free(struct pickle *p);

/* Item `index` of a value; 0 if it has none. */
uint32_t pickle_item(const struct pickle *p, uint32_t value, size_t index);
bool pickle_is_text(const struct pickle *p, uint32_t value, const char *text);
bool pickle_is_global(const struct pickle *p, uint32_t value, const char *module, const char *name);
