/* Calling builtins; and the tests and global functions. */
#include "engine/text/jinja/builtins.h"

#include <locale.h>

#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"

enum { MAX_RANGE = 100000 }; /* as in Jinja's sandbox */

struct value call_argument(struct machine *m, const struct call *call, size_t index,
                           const char *name, struct value otherwise)
{
    if (index < call->positional.count)
        return call->positional.items[index];
    const struct value *found = entries_find(m, &call->named, value_string(text_of(name)));
    return found ? *found : otherwise;
}

bool call_flag(struct machine *m, const struct call *call, size_t index, const char *name)
{
    return value_is_true(call_argument(m, call, index, name, NONE));
}

struct text call_text(struct machine *m, const struct call *call, size_t index, const char *name)
{
    return value_as_text(m, call_argument(m, call, index, name, UNDEFINED));
}

const struct builtin *find_builtin(const struct builtin *table, struct text name)
{
    while (table->name && !text_is(name, table->name))
        table++;
    return table->name ? table : NULL;
}

struct value call_builtin(struct machine *m, const struct builtin *builtin, struct call call)
{
    call.variant = builtin->variant;
    machine_enter(m);
    machine_charge(m, 4);
    struct value result = builtin->function(m, &call);
    machine_leave(m);
    return result;
}

struct value call_filter(struct machine *m, struct text name, struct call call)
{
    const struct builtin *filter;
    if (!(filter = find_builtin(string_filters, name)) &&
        !(filter = find_builtin(sequence_filters, name)) &&
        !(filter = find_builtin(number_filters, name)))
        machine_fail(m, "the filter '%.*s' is not supported", TEXT_SHOWN(name));
    return call_builtin(m, filter, call);
}

bool call_test(struct machine *m, struct text name, struct call call)
{
    const struct builtin *test = find_builtin(tests, name);
    if (!test)
        machine_fail(m, "the test '%.*s' is not supported", TEXT_SHOWN(name));
    return value_is_true(call_builtin(m, test, call));
}

const struct builtin *find_method(struct value subject, struct text name)
{
    const struct builtin *table = subject.kind == VALUE_STRING ? string_methods
                                  : subject.kind == VALUE_DICT ? dict_methods
                                  : subject.kind == VALUE_LOOP ? loop_methods
                                  : value_is_list(subject)     ? list_methods
                                                               : NULL;
    return table ? find_builtin(table, name) : NULL;
}

#define KIND(name) (1 << VALUE_##name)
#define ITERABLE (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT))

static struct value is_of_kind(struct machine *m, const struct call *call)
{
    (void)m;
    return value_boolean(call->variant & 1 << call->subject.kind);
}

static struct value is_boolean(struct machine *m, const struct call *call)
{
    return value_boolean(call->subject.kind == VALUE_BOOLEAN &&
                         value_as_integer(m, call->subject) == call->variant);
}

static struct value is_in_relation(struct machine *m, const struct call *call)
{
    return value_operate(m, call->variant, call->subject,
                         call_argument(m, call, 0, "other", UNDEFINED));
}

static struct value is_same(struct machine *m, const struct call *call)
{
    struct value other = call_argument(m, call, 0, "other", UNDEFINED);
    return value_boolean(other.kind == call->subject.kind && value_equals(m, call->subject, other));
}

/* The variant is the remainder wanted. */
static struct value has_remainder(struct machine *m, const struct call *call)
{
    struct value divisor = call_argument(m, call, 0, "num", value_integer(2));
    struct value remainder = value_operate(m, OP_REMAINDER, call->subject, divisor);
    return value_boolean(value_equals(m, remainder, value_integer(call->variant)));
}

static struct value is_cased(struct machine *m, const struct call *call)
{
    struct text text = value_to_text(m, call->subject);
    enum casing other = call->variant == CASE_LOWER ? CASE_UPPER : CASE_LOWER;
    return value_boolean(!text_compare(text, text_recase(m, text, call->variant)) &&
                         text_compare(text, text_recase(m, text, other)));
}

const struct builtin tests[] = {
    {"defined", is_of_kind, ~KIND(UNDEFINED)},
    {"undefined", is_of_kind, KIND(UNDEFINED)},
    {"none", is_of_kind, KIND(NONE)},
    {"string", is_of_kind, KIND(STRING)},
    {"mapping", is_of_kind, KIND(DICT)},
    {"iterable", is_of_kind, ITERABLE | KIND(LOOP)},
    {"sequence", is_of_kind, ITERABLE},
    {"boolean", is_of_kind, KIND(BOOLEAN)},
    {"integer", is_of_kind, KIND(INTEGER)},
    {"float", is_of_kind, KIND(REAL)},
    {"number", is_of_kind, KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL)},
    {"callable", is_of_kind, KIND(UNDEFINED) | KIND(MACRO) | KIND(FUNCTION)},
    {"true", is_boolean, true},
    {"false", is_boolean, false},
    {"equalto", is_in_relation, OP_EQUAL},
    {"eq", is_in_relation, OP_EQUAL},
    {"==", is_in_relation, OP_EQUAL},
    {"ne", is_in_relation, OP_UNEQUAL},
    {"!=", is_in_relation, OP_UNEQUAL},
    {"lessthan", is_in_relation, OP_LESS},
    {"lt", is_in_relation, OP_LESS},
    {"<", is_in_relation, OP_LESS},
    {"le", is_in_relation, OP_AT_MOST},
    {"<=", is_in_relation, OP_AT_MOST},
    {"greaterthan", is_in_relation, OP_GREATER},
    {"gt", is_in_relation, OP_GREATER},
    {">", is_in_relation, OP_GREATER},
    {"ge", is_in_relation, OP_AT_LEAST},
    {">=", is_in_relation, OP_AT_LEAST},
    {"in", is_in_relation, OP_IN},
    {"sameas", is_same, 0},
    {"divisibleby", has_remainder, 0},
    {"even", has_remainder, 0},
    {"odd", has_remainder, 1},
    {"lower", is_cased, CASE_LOWER},
    {"upper", is_cased, CASE_UPPER},
    {0},
};

static struct value make_range(struct machine *m, const struct call *call)
{
    bool has_start = call->positional.count > 1;
    int64_t at = has_start ? value_as_integer(m, call->positional.items[0]) : 0;
    int64_t stop = value_as_integer(m, call_argument(m, call, has_start, "stop", UNDEFINED));
    int64_t step = value_as_integer(m, call_argument(m, call, 2, "step", value_integer(1)));
    if (!step)
        machine_fail(m, "a range's step cannot be zero");
    struct list numbers = {0};
    for (bool overflows = false; !overflows && (step > 0 ? at < stop : at > stop);) {
        if (numbers.count == MAX_RANGE)
            machine_fail(m, "a range is longer than the limit of %d", MAX_RANGE);
        list_append(m, &numbers, value_integer(at));
        overflows = __builtin_add_overflow(at, step, &at);
    }
    return value_list(numbers);
}

static struct value make_dict(struct machine *m, const struct call *call)
{
    struct value dict = value_dict(m), base = call_argument(m, call, 0, "", value_dict(m));
    struct list pairs =
        base.kind == VALUE_DICT ? entries_pairs(m, base.entries) : value_items(m, base);
    for (size_t i = 0; i < pairs.count; i++)
        entries_set(m, dict.entries, value_item(m, pairs.items[i], value_integer(0)),
                    value_item(m, pairs.items[i], value_integer(1)));
    for (size_t i = 0; i < call->named.count; i += 2)
        entries_set(m, dict.entries, call->named.items[i], call->named.items[i + 1]);
    return dict;
}

static struct value make_namespace(struct machine *m, const struct call *call)
{
    return (struct value){VALUE_NAMESPACE, .entries = make_dict(m, call).entries};
}

static struct value raise_exception(struct machine *m, const struct call *call)
{
    struct text message = value_to_text(m, call_argument(m, call, 0, "message", UNDEFINED));
    m->refused = true;
    machine_fail(m, "%.*s", TEXT_SHOWN(message));
}

/* In English whatever the user's locale, as the model saw dates in training. */
static struct value strftime_now(struct machine *m, const struct call *call)
{
    const char *format = text_terminated(m, call_text(m, call, 0, "format"));
    char date[256];
    struct tm now;
    locale_t english = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    size_t size = english && localtime_r(&m->now, &now)
                      ? strftime_l(date, sizeof date, format, &now, english)
                      : 0;
    if (english)
        freelocale(english);
    struct text text = {0};
    machine_charge(m, 100);
    text_append(m, &text, (struct text){date, size, NULL});
    return value_string(text);
}

const struct builtin global_functions[] = {
    {"range", make_range, 0},          {"dict", make_dict, 0},
    {"namespace", make_namespace, 0},  {"raise_exception", raise_exception, 0},
    {"strftime_now", strftime_now, 0}, {0},
};
