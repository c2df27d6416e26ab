#include "engine/text/jinja/operators.h"

#include "engine/base/buffer.h"
#include "engine/base/numbers.h"
#include "engine/text/jinja/print.h"

static struct value joined(struct machine *m, struct value a, struct value b)
{
    if (a.kind == VALUE_STRING) {
        text_append(m, &a.text, value_as_text(m, b));
        return a;
    }
    if (b.kind != a.kind)
        value_reject(m, b, a.kind == VALUE_LIST ? "a list" : "a tuple");
    for (size_t i = 0; i < b.list.count; i++)
        list_append(m, &a.list, b.list.items[i]);
    return a;
}

static struct value repeated(struct machine *m, struct value part, int64_t times)
{
    struct value result = part.kind == VALUE_STRING ? value_string((struct text){0})
                                                    : (struct value){part.kind, .list = {0}};
    machine_charge(m, MAX(times, 0));
    for (int64_t i = 0; i < times; i++)
        result = joined(m, result, part);
    return result;
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result)
{
    for (*result = 1; exponent; exponent /= 2)
        if ((exponent % 2 && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return true;
    return false;
}

static int64_t integer_arithmetic(struct machine *m, enum operation operation, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool overflows;
    if (operation == OP_ADD) {
        overflows = __builtin_add_overflow(a, b, &result);
    } else if (operation == OP_SUBTRACT) {
        overflows = __builtin_sub_overflow(a, b, &result);
    } else if (operation == OP_MULTIPLY) {
        overflows = __builtin_mul_overflow(a, b, &result);
    } else if (operation == OP_POWER) {
        overflows = power_overflows(a, b, &result);
    } else if (!(overflows = a == INT64_MIN && b == -1)) {
        bool rounded_up = a % b && (a < 0) != (b < 0);
        result = operation == OP_FLOOR_DIVIDE ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
    }
    if (overflows)
        machine_fail(m, "a number is too large for 64 bits");
    return result;
}

static struct value arithmetic(struct machine *m, enum operation operation, struct value a,
                               struct value b)
{
    double x = value_as_real(m, a), y = value_as_real(m, b);
    if (y == 0 && operation >= OP_DIVIDE && operation <= OP_REMAINDER)
        machine_fail(m, "division by zero");
    if (value_is_whole(a) && value_is_whole(b) && operation != OP_DIVIDE &&
        (operation != OP_POWER || y >= 0))
        return value_integer(integer_arithmetic(m, operation, a.integer, b.integer));
    switch (operation) {
    case OP_ADD:
        return value_real(x + y);
    case OP_SUBTRACT:
        return value_real(x - y);
    case OP_MULTIPLY:
        return value_real(x * y);
    case OP_DIVIDE:
        return value_real(x / y);
    case OP_FLOOR_DIVIDE:
        return value_real(floor(x / y));
    case OP_REMAINDER:
        return value_real(x - y * floor(x / y));
    default:
        return value_real(pow(x, y));
    }
}

static bool holds(struct machine *m, enum operation operation, struct value a, struct value b)
{
    switch (operation) {
    case OP_EQUAL:
    case OP_UNEQUAL:
        return value_equals(m, a, b) == (operation == OP_EQUAL);
    case OP_IN:
    case OP_NOT_IN:
        return value_contains(m, b, a) == (operation == OP_IN);
    case OP_LESS:
    case OP_AT_LEAST:
        return (value_compare(m, a, b) < 0) == (operation == OP_LESS);
    default:
        return (value_compare(m, a, b) > 0) == (operation == OP_GREATER);
    }
}

static bool is_sequence(struct value v)
{
    return v.kind == VALUE_STRING || value_is_list(v);
}

struct value value_operate(struct machine *m, enum operation operation, struct value a,
                           struct value b)
{
    if (operation >= OP_EQUAL)
        return value_boolean(holds(m, operation, a, b));
    if (operation == OP_CONCATENATE)
        return joined(m, value_string(value_to_text(m, a)), value_string(value_to_text(m, b)));
    if (operation == OP_ADD && is_sequence(a))
        return joined(m, a, b);
    if (operation == OP_MULTIPLY && (is_sequence(a) || is_sequence(b)))
        return is_sequence(a) ? repeated(m, a, value_as_integer(m, b))
                              : repeated(m, b, value_as_integer(m, a));
    if (operation == OP_REMAINDER && a.kind == VALUE_STRING)
        return value_string(
            format_percent(m, a.text, b.kind == VALUE_TUPLE ? b.list : (struct list){&b, 1, NULL}));
    return arithmetic(m, operation, a, b);
}

static struct value loop_attribute(struct value v, struct text name)
{
    int64_t index = (int64_t)v.loop.index, count = (int64_t)v.loop.count;
    const struct {
        const char *name;
        struct value value;
    } attributes[] = {
        {"index", value_integer(index + 1)},
        {"index0", value_integer(index)},
        {"first", value_boolean(index == 0)},
        {"last", value_boolean(index == count - 1)},
        {"revindex", value_integer(count - index)},
        {"revindex0", value_integer(count - index - 1)},
        {"length", value_integer(count)},
        {"previtem", index > 0 ? v.loop.items[index - 1] : UNDEFINED},
        {"nextitem", index < count - 1 ? v.loop.items[index + 1] : UNDEFINED},
        {"depth", value_integer(1)},
        {"depth0", value_integer(0)},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (text_is(name, attributes[i].name))
            return attributes[i].value;
    return UNDEFINED;
}

/* The byte at which character `index` starts. */
static size_t character_offset(struct text t, int64_t index)
{
    size_t at = 0;
    for (; index > 0; index--)
        at += text_character(t, at, NULL).size;
    return at;
}

struct value value_item(struct machine *m, struct value subject, struct value key)
{
    if (subject.kind == VALUE_UNDEFINED)
        value_reject(m, subject, "something with items");
    if (subject.kind == VALUE_DICT || subject.kind == VALUE_NAMESPACE) {
        const struct value *found = entries_find(m, subject.entries, key);
        if (found)
            return *found;
    } else if (subject.kind == VALUE_LOOP && key.kind == VALUE_STRING) {
        return loop_attribute(subject, key.text);
    } else if (is_sequence(subject) && value_is_whole(key)) {
        int64_t count = (int64_t)value_length(m, subject);
        int64_t index = key.integer < 0 ? key.integer + count : key.integer;
        if (index >= 0 && index < count && value_is_list(subject))
            return subject.list.items[index];
        if (index >= 0 && index < count)
            return value_string(
                text_character(subject.text, character_offset(subject.text, index), NULL));
    }
    return key.kind == VALUE_STRING ? (struct value){VALUE_UNDEFINED, .text = key.text} : UNDEFINED;
}

/* A bound counts from the end if negative, and stops one past the edge that the step runs to. */
static int64_t slice_bound(struct machine *m, struct value bound, int64_t count, int64_t step,
                           bool start)
{
    int64_t low = step < 0 ? -1 : 0, high = low + count;
    if (bound.kind == VALUE_NONE)
        return start == (step > 0) ? low : high;
    int64_t index = value_as_integer(m, bound);
    index += index < 0 ? count : 0;
    return MIN(MAX(index, low), high);
}

struct value value_slice(struct machine *m, struct value subject, const struct value bounds[3])
{
    if (!is_sequence(subject))
        value_reject(m, subject, "something to slice");
    int64_t count = (int64_t)value_length(m, subject);
    int64_t step = bounds[2].kind == VALUE_NONE ? 1 : value_as_integer(m, bounds[2]);
    if (!step)
        machine_fail(m, "a slice's step cannot be zero");
    step = MIN(MAX(step, INT32_MIN), INT32_MAX);
    int64_t start = slice_bound(m, bounds[0], count, step, true);
    int64_t stop = slice_bound(m, bounds[1], count, step, false);
    if (step == 1 && subject.kind == VALUE_STRING)
        return value_string(text_slice(subject.text, character_offset(subject.text, start),
                                       character_offset(subject.text, stop)));
    if (step == 1 && start < stop) {
        subject.list.items += start;
        subject.list.count = stop - start;
        return subject;
    }
    struct list items = value_items(m, subject);
    struct value result = repeated(m, subject, 0);
    for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) {
        if (subject.kind == VALUE_STRING)
            text_append(m, &result.text, items.items[i].text);
        else
            list_append(m, &result.list, items.items[i]);
    }
    return result;
}
