/* A template's values, which behave as Python's do. All but namespaces are immutable. */
#pragma once

#include "engine/text/jinja/text.h"

enum value_kind {
    VALUE_UNDEFINED, /* `text` is the name that was not found */
    VALUE_NONE,
    VALUE_BOOLEAN, /* in `integer` */
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
};

/* Like a text, a view that can grow without changing other views. {0} is empty. */
struct list {
    struct value *items;
    size_t count;
    struct list_block *block;
};

struct call;
typedef struct value builtin_function(struct machine *m, const struct call *call);

struct value {
    enum value_kind kind;
    union {
        int64_t integer;
        double real;
        struct text text;
        struct list list;     /* a list or a tuple */
        struct list *entries; /* a dict or a namespace: key, value, key, value */
        struct {
            const struct value *items;
            size_t count, index;
        } loop;
        struct {
            const struct node *definition;
            struct scope *scope;
        } macro;
        builtin_function *function;
    };
};

#define UNDEFINED ((struct value){.kind = VALUE_UNDEFINED})
#define NONE ((struct value){.kind = VALUE_NONE})

static inline struct value value_boolean(bool truth)
{
    return (struct value){VALUE_BOOLEAN, .integer = truth};
}

static inline struct value value_integer(int64_t integer)
{
    return (struct value){VALUE_INTEGER, .integer = integer};
}

static inline struct value value_real(double real)
{
    return (struct value){VALUE_REAL, .real = real};
}

static inline struct value value_string(struct text text)
{
    return (struct value){VALUE_STRING, .text = text};
}

static inline struct value value_list(struct list list)
{
    return (struct value){VALUE_LIST, .list = list};
}

static inline bool value_is_whole(struct value v)
{
    return v.kind == VALUE_BOOLEAN || v.kind == VALUE_INTEGER;
}

static inline bool value_is_number(struct value v)
{
    return value_is_whole(v) || v.kind == VALUE_REAL;
}

static inline bool value_is_list(struct value v)
{
    return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE;
}

void list_append(struct machine *m, struct list *list, struct value item);
/* Reuses the memory, so only for a list of which there is no other view. */
void list_clear(struct list *list);
struct value value_dict(struct machine *m);
/* NULL if there is no such key. */
struct value *entries_find(struct machine *m, const struct list *entries, struct value key);
void entries_set(struct machine *m, struct list *entries, struct value key, struct value value);
/* A dict's (key, value) tuples. */
struct list entries_pairs(struct machine *m, const struct list *entries);
struct value value_from_json(struct machine *m, const json_t *json,
                             const struct jinja_input *input);

/* Fails: `v` is not what was `wanted`, such as "a string". */
_Noreturn void value_reject(struct machine *m, struct value v, const char *wanted);
/* Each of these fails for a value of another kind. */
int64_t value_as_integer(struct machine *m, struct value v);
double value_as_real(struct machine *m, struct value v);
struct text value_as_text(struct machine *m, struct value v);
/* What a loop over it goes through: items, keys or characters. */
struct list value_items(struct machine *m, struct value v);
size_t value_length(struct machine *m, struct value v);

bool value_is_true(struct value v);
bool value_equals(struct machine *m, struct value a, struct value b);
/* Below, at or above zero. */
int value_compare(struct machine *m, struct value a, struct value b);
bool value_contains(struct machine *m, struct value container, struct value item);
/* A stable sort of `items` by `keys` [items.count]. */
struct list list_sorted(struct machine *m, struct list items, struct list keys, bool reverse);
