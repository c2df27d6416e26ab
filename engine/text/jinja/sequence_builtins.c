/* The filters and methods that work on lists and dicts. */
#include "engine/base/numbers.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"

/* Follows an `attribute` argument such as "function.name" or 0. None is the item itself. */
static struct value follow(struct machine *m, struct value item, struct value path)
{
    if (path.kind != VALUE_STRING)
        return path.kind == VALUE_NONE ? item : value_item(m, item, path);
    for (size_t start = 0, end = 0; end < path.text.size; start = end + 1) {
        end = text_find(m, path.text, text_of("."), start);
        end = MIN(end, path.text.size);
        struct text part = text_slice(path.text, start, end);
        bool digit = part.size == 1 && part.data[0] >= '0' && part.data[0] <= '9';
        item = value_item(m, item, digit ? value_integer(part.data[0] - '0') : value_string(part));
    }
    return item;
}

/* What each item is compared by. */
static struct list keys_of(struct machine *m, struct list items, struct value path, bool cased)
{
    struct list keys = {0};
    for (size_t i = 0; i < items.count; i++) {
        struct value key = follow(m, items.items[i], path);
        if (key.kind == VALUE_STRING && !cased)
            key.text = text_recase(m, key.text, CASE_LOWER);
        list_append(m, &keys, key);
    }
    return keys;
}

/* The same, for a filter whose arguments from `index` on are case_sensitive and attribute. */
static struct list keys_for(struct machine *m, const struct call *call, struct list items,
                            size_t index)
{
    return keys_of(m, items, call_argument(m, call, index + 1, "attribute", NONE),
                   call_flag(m, call, index, "case_sensitive"));
}

static struct value length(struct machine *m, const struct call *call)
{
    return value_integer((int64_t)value_length(m, call->subject));
}

static struct value or_default(struct machine *m, const struct call *call)
{
    bool missing = call_flag(m, call, 1, "boolean") ? !value_is_true(call->subject)
                                                    : call->subject.kind == VALUE_UNDEFINED;
    return missing ? call_argument(m, call, 0, "default_value", value_string(text_of("")))
                   : call->subject;
}

static struct value to_list(struct machine *m, const struct call *call)
{
    return value_list(value_items(m, call->subject));
}

/* The variant is the index. */
static struct value end_item(struct machine *m, const struct call *call)
{
    return value_item(m, to_list(m, call), value_integer(call->variant));
}

static struct value reverse(struct machine *m, const struct call *call)
{
    struct value subject = call->subject.kind == VALUE_STRING ? call->subject : to_list(m, call);
    return value_slice(m, subject, (struct value[]){NONE, NONE, value_integer(-1)});
}

static struct value join(struct machine *m, const struct call *call)
{
    struct list parts = keys_of(m, value_items(m, call->subject),
                                call_argument(m, call, 1, "attribute", NONE), true);
    struct text separator = value_to_text(m, call_argument(m, call, 0, "d", UNDEFINED)), out = {0};
    for (size_t i = 0; i < parts.count; i++) {
        if (i)
            text_append(m, &out, separator);
        text_append(m, &out, value_to_text(m, parts.items[i]));
    }
    return value_string(out);
}

static struct value sum(struct machine *m, const struct call *call)
{
    struct list terms = keys_of(m, value_items(m, call->subject),
                                call_argument(m, call, 0, "attribute", NONE), true);
    struct value total = call_argument(m, call, 1, "start", value_integer(0));
    for (size_t i = 0; i < terms.count; i++)
        total = value_operate(m, OP_ADD, total, terms.items[i]);
    return total;
}

static struct value sort(struct machine *m, const struct call *call)
{
    struct list items = value_items(m, call->subject);
    return value_list(
        list_sorted(m, items, keys_for(m, call, items, 1), call_flag(m, call, 0, "reverse")));
}

/* The variant says whether it is the largest. */
static struct value extreme(struct machine *m, const struct call *call)
{
    struct list items = value_items(m, call->subject);
    items = list_sorted(m, items, keys_for(m, call, items, 0), call->variant);
    return items.count ? items.items[0] : UNDEFINED;
}

static struct value unique(struct machine *m, const struct call *call)
{
    struct list items = value_items(m, call->subject), keys = keys_for(m, call, items, 0);
    struct list seen = {0}, result = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (value_contains(m, value_list(seen), keys.items[i]))
            continue;
        list_append(m, &seen, keys.items[i]);
        list_append(m, &result, items.items[i]);
    }
    return value_list(result);
}

/* A call on `item` with the arguments after the first `used`. */
static struct call passed_on(const struct call *call, size_t used, struct value item)
{
    struct list rest = {call->positional.items + used, call->positional.count - used, NULL};
    return (struct call){item, rest, call->named, 0};
}

/* Jinja's map and select take anything false as empty. */
static struct list lenient_items(struct machine *m, struct value v)
{
    return value_is_true(v) ? value_items(m, v) : (struct list){0};
}

static struct value map(struct machine *m, const struct call *call)
{
    struct list items = lenient_items(m, call->subject), result = {0};
    for (size_t i = 0; i < items.count; i++) {
        struct value item = items.items[i];
        if (call->positional.count)
            item = call_filter(m, call_text(m, call, 0, ""), passed_on(call, 1, item));
        else if ((item = follow(m, item, call_argument(m, call, 0, "attribute", NONE))).kind ==
                 VALUE_UNDEFINED)
            item = call_argument(m, call, 0, "default", item);
        list_append(m, &result, item);
    }
    return value_list(result);
}

enum { BY_ATTRIBUTE = 1, REJECTING = 2 };

static struct value select_items(struct machine *m, const struct call *call)
{
    size_t test = call->variant & BY_ATTRIBUTE;
    struct value path = test ? call_argument(m, call, 0, "", UNDEFINED) : NONE;
    struct list items = lenient_items(m, call->subject), result = {0};
    for (size_t i = 0; i < items.count; i++) {
        struct value tested = follow(m, items.items[i], path);
        machine_charge(m, 1);
        bool passes = call->positional.count > test ? call_test(m, call_text(m, call, test, ""),
                                                                passed_on(call, test + 1, tested))
                                                    : value_is_true(tested);
        if (passes == !(call->variant & REJECTING))
            list_append(m, &result, items.items[i]);
    }
    return value_list(result);
}

/* The variant picks the key (0), the value (1) or both (-1). */
static struct value dict_items(struct machine *m, const struct call *call)
{
    if (call->subject.kind == VALUE_UNDEFINED)
        return value_list((struct list){0});
    if (call->subject.kind != VALUE_DICT)
        value_reject(m, call->subject, "a dict");
    struct value part = call->variant < 0 ? NONE : value_integer(call->variant);
    return value_list(keys_of(m, entries_pairs(m, call->subject.entries), part, true));
}

static struct value dict_sort(struct machine *m, const struct call *call)
{
    struct list pairs = dict_items(m, call).list;
    bool by_value = text_is(value_to_text(m, call_argument(m, call, 1, "by", NONE)), "value");
    struct list keys =
        keys_of(m, pairs, value_integer(by_value), call_flag(m, call, 0, "case_sensitive"));
    return value_list(list_sorted(m, pairs, keys, call_flag(m, call, 2, "reverse")));
}

static struct value dict_get(struct machine *m, const struct call *call)
{
    const struct value *found =
        entries_find(m, call->subject.entries, call_argument(m, call, 0, "key", UNDEFINED));
    return found ? *found : call_argument(m, call, 1, "default", NONE);
}

static struct value list_index(struct machine *m, const struct call *call)
{
    for (size_t i = 0; i < call->subject.list.count; i++)
        if (value_equals(m, call->subject.list.items[i], call_argument(m, call, 0, "", UNDEFINED)))
            return value_integer((int64_t)i);
    machine_fail(m, "the item is not in the list");
}

static struct value list_count(struct machine *m, const struct call *call)
{
    int64_t count = 0;
    for (size_t i = 0; i < call->subject.list.count; i++)
        count +=
            value_equals(m, call->subject.list.items[i], call_argument(m, call, 0, "", UNDEFINED));
    return value_integer(count);
}

static struct value loop_cycle(struct machine *m, const struct call *call)
{
    if (!call->positional.count)
        machine_fail(m, "loop.cycle has nothing to cycle through");
    return call->positional.items[call->subject.loop.index % call->positional.count];
}

const struct builtin sequence_filters[] = {
    {"length", length, 0},
    {"count", length, 0},
    {"default", or_default, 0},
    {"d", or_default, 0},
    {"list", to_list, 0},
    {"first", end_item, 0},
    {"last", end_item, -1},
    {"reverse", reverse, 0},
    {"join", join, 0},
    {"sum", sum, 0},
    {"sort", sort, 0},
    {"min", extreme, false},
    {"max", extreme, true},
    {"unique", unique, 0},
    {"map", map, 0},
    {"select", select_items, 0},
    {"reject", select_items, REJECTING},
    {"selectattr", select_items, BY_ATTRIBUTE},
    {"rejectattr", select_items, BY_ATTRIBUTE | REJECTING},
    {"items", dict_items, -1},
    {"dictsort", dict_sort, -1},
    {0},
};

const struct builtin dict_methods[] = {
    {"get", dict_get, 0},
    {"items", dict_items, -1},
    {"keys", dict_items, 0},
    {"values", dict_items, 1},
    {0},
};
const struct builtin list_methods[] = {{"index", list_index, 0}, {"count", list_count, 0}, {0}};
const struct builtin loop_methods[] = {{"cycle", loop_cycle, 0}, {0}};
