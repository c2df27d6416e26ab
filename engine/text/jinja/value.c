#include "engine/text/jinja/value.h"

#include <string.h>

#include "engine/base/numbers.h"

struct list_block {
    size_t used, capacity;
    struct value items[];
};

void list_append(struct machine *m, struct list *list, struct value item)
{
    struct list_block *block = list->block;
    machine_charge(m, 1);
    if (!block || list->items + list->count != block->items + block->used ||
        block->used == block->capacity) {
        size_t capacity = 2 * list->count + 2;
        machine_charge(m, list->count);
        block = machine_allocate(m, 1, sizeof *block + capacity * sizeof item);
        *block = (struct list_block){list->count, capacity};
        if (list->count)
            memcpy(block->items, list->items, list->count * sizeof item);
        *list = (struct list){block->items, list->count, block};
    }
    block->items[block->used++] = item;
    list->count++;
}

void list_clear(struct list *list)
{
    list->count = 0;
    if (list->block)
        list->block->used = 0;
}

struct value value_dict(struct machine *m)
{
    return (struct value){VALUE_DICT, .entries = machine_allocate(m, 1, sizeof(struct list))};
}

struct value *entries_find(struct machine *m, const struct list *entries, struct value key)
{
    for (size_t i = 0; i < entries->count; i += 2)
        if (value_equals(m, entries->items[i], key))
            return &entries->items[i + 1];
    return NULL;
}

void entries_set(struct machine *m, struct list *entries, struct value key, struct value value)
{
    struct value *existing = entries_find(m, entries, key);
    if (existing) {
        *existing = value;
        return;
    }
    list_append(m, entries, key);
    list_append(m, entries, value);
}

struct list entries_pairs(struct machine *m, const struct list *entries)
{
    struct list pairs = {0};
    for (size_t i = 0; i < entries->count; i += 2)
        list_append(m, &pairs, (struct value){VALUE_TUPLE, .list = {entries->items + i, 2, NULL}});
    return pairs;
}

static struct value from_json(struct machine *m, const json_t *json,
                              const struct jinja_input *input, char mark);

static struct value string_with_mark(struct machine *m, const char *bytes, size_t size, char mark)
{
    if (!mark || !size)
        return value_string((struct text){bytes, size, NULL});
    char *marks;
    struct text text = text_marked(m, bytes, size, &marks);
    memset(marks, mark, size);
    return value_string(text);
}

static struct value dict_from_json(struct machine *m, const json_t *object,
                                   const struct jinja_input *input, char mark)
{
    struct value dict = value_dict(m);
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)object, key, member) {
        char inner = (char)(!mark && input->mark_all ? input->mark_all(key) : mark);
        struct value value = from_json(m, member, input, inner);
        if (!inner && input->mark && json_string_length(member)) {
            char *marks;
            value.text = text_marked(m, value.text.data, value.text.size, &marks);
            input->mark(input->context, object, key, marks);
        }
        list_append(m, dict.entries, string_with_mark(m, key, strlen(key), mark));
        list_append(m, dict.entries, value);
    }
    return dict;
}

struct value value_from_json(struct machine *m, const json_t *json, const struct jinja_input *input)
{
    return from_json(m, json, input, 0);
}

static struct value from_json(struct machine *m, const json_t *json,
                              const struct jinja_input *input, char mark)
{
    struct list list = {0};
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        return dict_from_json(m, json, input, mark);
    case JSON_ARRAY:
        for (size_t i = 0; i < json_array_size(json); i++)
            list_append(m, &list, from_json(m, json_array_get(json, i), input, mark));
        return value_list(list);
    case JSON_STRING:
        return string_with_mark(m, json_string_value(json), json_string_length(json), mark);
    case JSON_INTEGER:
        return value_integer(json_integer_value(json));
    case JSON_REAL:
        return value_real(json_real_value(json));
    default:
        return json_is_null(json) ? NONE : value_boolean(json_is_true(json));
    }
}

void value_reject(struct machine *m, struct value v, const char *wanted)
{
    static const char *const names[] = {
        "an undefined value",
        "none",
        "a boolean",
        "an integer",
        "a float",
        "a string",
        "a list",
        "a tuple",
        "a dict",
        "a namespace",
        "a loop",
        "a macro",
        "a function",
    };
    if (v.kind == VALUE_UNDEFINED && v.text.size)
        machine_fail(m, "'%.*s' is undefined", TEXT_SHOWN(v.text));
    machine_fail(m, "found %s where %s is needed", names[v.kind], wanted);
}

int64_t value_as_integer(struct machine *m, struct value v)
{
    if (!value_is_whole(v))
        value_reject(m, v, "an integer");
    return v.integer;
}

double value_as_real(struct machine *m, struct value v)
{
    if (!value_is_number(v))
        value_reject(m, v, "a number");
    return v.kind == VALUE_REAL ? v.real : (double)v.integer;
}

struct text value_as_text(struct machine *m, struct value v)
{
    if (v.kind != VALUE_STRING)
        value_reject(m, v, "a string");
    return v.text;
}

struct list value_items(struct machine *m, struct value v)
{
    struct list items = {0};
    if (value_is_list(v))
        return v.list;
    if (v.kind == VALUE_DICT) {
        for (size_t i = 0; i < v.entries->count; i += 2)
            list_append(m, &items, v.entries->items[i]);
    } else if (v.kind == VALUE_STRING) {
        for (size_t at = 0; at < v.text.size; at += items.items[items.count - 1].text.size)
            list_append(m, &items, value_string(text_character(v.text, at, NULL)));
    } else if (v.kind != VALUE_UNDEFINED) {
        value_reject(m, v, "a sequence");
    }
    return items;
}

size_t value_length(struct machine *m, struct value v)
{
    if (v.kind == VALUE_LOOP)
        return v.loop.count;
    return v.kind == VALUE_STRING ? text_length(m, v.text) : value_items(m, v).count;
}

bool value_is_true(struct value v)
{
    switch (v.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE:
        return false;
    case VALUE_BOOLEAN:
    case VALUE_INTEGER:
        return v.integer;
    case VALUE_REAL:
        return v.real != 0;
    case VALUE_STRING:
        return v.text.size;
    case VALUE_LIST:
    case VALUE_TUPLE:
        return v.list.count;
    case VALUE_DICT:
        return v.entries->count;
    default:
        return true;
    }
}

/* The number of equal items that both lists start with. */
static size_t common_items(struct machine *m, struct list a, struct list b)
{
    size_t i = 0;
    machine_enter(m);
    while (i < a.count && i < b.count && value_equals(m, a.items[i], b.items[i]))
        i++;
    machine_leave(m);
    return i;
}

static bool entries_equal(struct machine *m, const struct list *a, const struct list *b)
{
    bool equal = a->count == b->count;
    machine_enter(m);
    for (size_t i = 0; equal && i < a->count; i += 2) {
        const struct value *other = entries_find(m, b, a->items[i]);
        equal = other && value_equals(m, a->items[i + 1], *other);
    }
    machine_leave(m);
    return equal;
}

bool value_equals(struct machine *m, struct value a, struct value b)
{
    machine_charge(m, 1);
    if (value_is_number(a) && value_is_number(b))
        return value_is_whole(a) && value_is_whole(b) ? a.integer == b.integer
                                                      : value_as_real(m, a) == value_as_real(m, b);
    if (a.kind != b.kind)
        return false;
    if (a.kind == VALUE_STRING)
        return a.text.size == b.text.size && !value_compare(m, a, b);
    if (value_is_list(a))
        return a.list.count == b.list.count && common_items(m, a.list, b.list) == a.list.count;
    if (a.kind == VALUE_DICT || a.kind == VALUE_NAMESPACE)
        return a.entries == b.entries ||
               (a.kind == VALUE_DICT && entries_equal(m, a.entries, b.entries));
    return a.kind == VALUE_UNDEFINED || a.kind == VALUE_NONE;
}

int value_compare(struct machine *m, struct value a, struct value b)
{
    if (a.kind == VALUE_STRING) {
        struct text other = value_as_text(m, b);
        machine_charge(m, MIN(a.text.size, other.size) / 128);
        return text_compare(a.text, other);
    }
    if (value_is_list(a) && a.kind == b.kind) {
        size_t i = common_items(m, a.list, b.list);
        if (i == a.list.count || i == b.list.count)
            return (a.list.count > b.list.count) - (a.list.count < b.list.count);
        machine_enter(m);
        int order = value_compare(m, a.list.items[i], b.list.items[i]);
        machine_leave(m);
        return order;
    }
    if (value_is_whole(a) && value_is_whole(b))
        return (a.integer > b.integer) - (a.integer < b.integer);
    double x = value_as_real(m, a), y = value_as_real(m, b);
    return (x > y) - (x < y);
}

bool value_contains(struct machine *m, struct value container, struct value item)
{
    if (container.kind == VALUE_STRING)
        return text_find(m, container.text, value_as_text(m, item), 0) != NOT_FOUND;
    if (container.kind == VALUE_DICT)
        return entries_find(m, container.entries, item);
    struct list items = value_items(m, container);
    for (size_t i = 0; i < items.count; i++)
        if (value_equals(m, items.items[i], item))
            return true;
    return false;
}

/* A merge sort, since a comparison may fail, and nothing may jump out of qsort. */
static void sort_indices(struct machine *m, size_t *order, size_t *spare, size_t count,
                         const struct value *keys, int sign)
{
    if (count < 2)
        return;
    size_t half = count / 2;
    sort_indices(m, order, spare, half, keys, sign);
    sort_indices(m, order + half, spare, count - half, keys, sign);
    machine_charge(m, count);
    for (size_t i = 0, left = 0, right = half; i < count; i++) {
        bool from_right =
            left == half ||
            (right < count && sign * value_compare(m, keys[order[right]], keys[order[left]]) < 0);
        spare[i] = order[from_right ? right++ : left++];
    }
    memcpy(order, spare, count * sizeof *order);
}

struct list list_sorted(struct machine *m, struct list items, struct list keys, bool reverse)
{
    size_t *order = machine_allocate(m, 2 * items.count, sizeof *order);
    for (size_t i = 0; i < items.count; i++)
        order[i] = i;
    sort_indices(m, order, order + items.count, items.count, keys.items, reverse ? -1 : 1);
    struct list sorted = {0};
    for (size_t i = 0; i < items.count; i++)
        list_append(m, &sorted, items.items[order[i]]);
    return sorted;
}
