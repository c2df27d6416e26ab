/* The filters and methods that work on strings. */
#include "engine/base/buffer.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"

static struct text subject_of(struct machine *m, const struct call *call)
{
    return value_to_text(m, call->subject);
}

static struct value stringify(struct machine *m, const struct call *call)
{
    return value_string(subject_of(m, call));
}

static struct value strip(struct machine *m, const struct call *call)
{
    bool given = call_argument(m, call, 0, "chars", NONE).kind != VALUE_NONE;
    struct text characters = given ? call_text(m, call, 0, "chars") : (struct text){0};
    return value_string(
        text_strip(m, subject_of(m, call), given ? &characters : NULL, call->variant));
}

static struct value recase(struct machine *m, const struct call *call)
{
    return value_string(text_recase(m, subject_of(m, call), call->variant));
}

/* A count of times, where none and negative numbers are no limit. */
static int64_t limit_of(struct machine *m, const struct call *call, size_t index, const char *name)
{
    struct value limit = call_argument(m, call, index, name, NONE);
    return limit.kind == VALUE_NONE ? -1 : value_as_integer(m, limit);
}

static struct value replace(struct machine *m, const struct call *call)
{
    struct text old = value_to_text(m, call_argument(m, call, 0, "old", UNDEFINED));
    struct text fresh = value_to_text(m, call_argument(m, call, 1, "new", UNDEFINED));
    return value_string(
        text_replace(m, subject_of(m, call), old, fresh, limit_of(m, call, 2, "count")));
}

static struct value escape(struct machine *m, const struct call *call)
{
    static const char *const entities[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
    struct text text = subject_of(m, call);
    for (size_t i = 0; i < COUNT_OF(entities); i++)
        text = text_replace(m, text, text_of(entities[i][0]), text_of(entities[i][1]), -1);
    return value_string(text);
}

static struct list split_words(struct machine *m, struct text rest, int64_t limit)
{
    struct list words = {0};
    while ((rest = text_strip(m, rest, NULL, SIDE_LEFT)).size) {
        size_t end = limit == (int64_t)words.count ? rest.size : 0;
        for (int32_t code; end < rest.size;) {
            size_t size = text_character(rest, end, &code).size;
            if (text_code_is_space(code))
                break;
            end += size;
        }
        machine_charge(m, end / 4);
        list_append(m, &words, value_string(text_slice(rest, 0, end)));
        rest = text_slice(rest, end, rest.size);
    }
    return words;
}

static struct list split_at(struct machine *m, struct text text, struct text separator,
                            int64_t limit)
{
    if (!separator.size)
        machine_fail(m, "cannot split at an empty separator");
    struct list parts = {0};
    size_t start = 0, end;
    while (limit != (int64_t)parts.count &&
           (end = text_find(m, text, separator, start)) != NOT_FOUND) {
        list_append(m, &parts, value_string(text_slice(text, start, end)));
        start = end + separator.size;
    }
    list_append(m, &parts, value_string(text_slice(text, start, text.size)));
    return parts;
}

static struct value split(struct machine *m, const struct call *call)
{
    int64_t limit = limit_of(m, call, 1, "maxsplit");
    if (call_argument(m, call, 0, "sep", NONE).kind == VALUE_NONE)
        return value_list(split_words(m, call->subject.text, limit));
    return value_list(split_at(m, call->subject.text, call_text(m, call, 0, "sep"), limit));
}

static struct value reversed(struct machine *m, struct value v)
{
    return v.kind == VALUE_NONE
               ? v
               : value_slice(m, v, (struct value[]){NONE, NONE, value_integer(-1)});
}

/* A split, seen in a mirror. */
static struct value split_from_right(struct machine *m, const struct call *call)
{
    struct call mirrored = {.subject = reversed(m, call->subject)};
    list_append(m, &mirrored.positional, reversed(m, call_argument(m, call, 0, "sep", NONE)));
    list_append(m, &mirrored.positional, call_argument(m, call, 1, "maxsplit", NONE));
    struct list parts = split(m, &mirrored).list, result = {0};
    for (size_t i = parts.count; i--;)
        list_append(m, &result, reversed(m, parts.items[i]));
    return value_list(result);
}

static struct list lines_of(struct machine *m, struct text text)
{
    text = text_replace(m, text, text_of("\r\n"), text_of("\n"), -1);
    text = text_replace(m, text, text_of("\r"), text_of("\n"), -1);
    return split_at(m, text, text_of("\n"), -1);
}

static struct value split_lines(struct machine *m, const struct call *call)
{
    struct list lines = lines_of(m, call->subject.text);
    lines.count -= !lines.items[lines.count - 1].text.size;
    return value_list(lines);
}

/* A number of spaces, or the string itself. */
static struct text indentation(struct machine *m, struct value width)
{
    if (width.kind == VALUE_STRING)
        return width.text;
    return value_operate(m, OP_MULTIPLY, value_string(text_of(" ")), width).text;
}

static struct value indent(struct machine *m, const struct call *call)
{
    struct text margin = indentation(m, call_argument(m, call, 0, "width", value_integer(4)));
    bool first = call_flag(m, call, 1, "first"), blank = call_flag(m, call, 2, "blank");
    struct list lines = lines_of(m, value_as_text(m, call->subject));
    struct text out = {0};
    for (size_t i = 0; i < lines.count; i++) {
        text_add(m, &out, i ? "\n" : "");
        if (i ? blank || lines.items[i].text.size : first)
            text_append(m, &out, margin);
        text_append(m, &out, lines.items[i].text);
    }
    return value_string(out);
}

static struct value to_json(struct machine *m, const struct call *call)
{
    struct value width = call_argument(m, call, 1, "indent", NONE);
    struct value separators = call_argument(m, call, 2, "separators", NONE);
    struct text margin = width.kind == VALUE_NONE ? (struct text){0} : indentation(m, width);
    struct json_style style = {
        .indent = width.kind == VALUE_NONE ? NULL : &margin,
        .comma = text_of(width.kind == VALUE_NONE ? ", " : ","),
        .colon = text_of(": "),
        .ascii = call_flag(m, call, 0, "ensure_ascii"),
        .sorted = call_flag(m, call, 3, "sort_keys"),
    };
    if (separators.kind != VALUE_NONE) {
        style.comma = value_as_text(m, value_item(m, separators, value_integer(0)));
        style.colon = value_as_text(m, value_item(m, separators, value_integer(1)));
    }
    return value_string(value_to_json(m, call->subject, &style));
}

static struct value format_with_percent(struct machine *m, const struct call *call)
{
    return value_string(format_percent(m, subject_of(m, call), call->positional));
}

static struct value format_with_braces(struct machine *m, const struct call *call)
{
    return value_string(format_braces(m, call->subject.text, call->positional, &call->named));
}

static bool has_affix(struct machine *m, struct text text, struct text affix, enum side side)
{
    if (affix.size > text.size)
        return false;
    size_t start = side == SIDE_LEFT ? 0 : text.size - affix.size;
    return value_equals(m, value_string(text_slice(text, start, start + affix.size)),
                        value_string(affix));
}

/* The part of the subject between the optional start and end, which follow the first argument. */
static struct text window_of(struct machine *m, const struct call *call)
{
    if (call->positional.count < 2)
        return call->subject.text;
    struct value bounds[] = {call->positional.items[1], call_argument(m, call, 2, "end", NONE),
                             NONE};
    return value_slice(m, call->subject, bounds).text;
}

static struct value has_any_affix(struct machine *m, const struct call *call)
{
    struct value given = call_argument(m, call, 0, "prefix", UNDEFINED);
    struct list affixes = given.kind == VALUE_TUPLE ? given.list : (struct list){&given, 1, NULL};
    struct text window = window_of(m, call);
    bool found = false;
    for (size_t i = 0; i < affixes.count && !found; i++)
        found = has_affix(m, window, value_as_text(m, affixes.items[i]), call->variant);
    return value_boolean(found);
}

static struct value remove_affix(struct machine *m, const struct call *call)
{
    struct text text = call->subject.text, affix = call_text(m, call, 0, "prefix");
    if (!has_affix(m, text, affix, call->variant))
        return call->subject;
    size_t start = call->variant == SIDE_LEFT ? affix.size : 0;
    return value_string(text_slice(text, start, start + text.size - affix.size));
}

static struct value find(struct machine *m, const struct call *call)
{
    struct text window = window_of(m, call), part = call_text(m, call, 0, "sub");
    size_t at = call->variant == SIDE_LEFT ? text_find(m, window, part, 0)
                                           : text_find_last(m, window, part);
    if (at == NOT_FOUND)
        return value_integer(-1);
    at += window.size ? window.data - call->subject.text.data : 0;
    return value_integer((int64_t)text_length(m, text_slice(call->subject.text, 0, at)));
}

static struct value find_surely(struct machine *m, const struct call *call)
{
    struct value index = find(m, call);
    if (index.integer < 0)
        machine_fail(m, "the substring is not found");
    return index;
}

static struct value count_parts(struct machine *m, const struct call *call)
{
    return value_integer(
        (int64_t)split_at(m, window_of(m, call), call_text(m, call, 0, "sub"), -1).count - 1);
}

static struct value join_with(struct machine *m, const struct call *call)
{
    struct call swapped = {.subject = call_argument(m, call, 0, "iterable", UNDEFINED)};
    list_append(m, &swapped.positional, call->subject);
    return call_filter(m, text_of("join"), swapped);
}

/* The variant says whether to look for digits or for white space. */
static struct value is_made_of(struct machine *m, const struct call *call)
{
    struct text text = call->subject.text, digits = text_of("0123456789");
    return value_boolean(text.size &&
                         !text_strip(m, text, call->variant ? &digits : NULL, SIDE_LEFT).size);
}

const struct builtin string_filters[] = {
    {"trim", strip, SIDE_BOTH},
    {"string", stringify, 0},
    {"safe", stringify, 0},
    {"tojson", to_json, 0},
    {"lower", recase, CASE_LOWER},
    {"upper", recase, CASE_UPPER},
    {"capitalize", recase, CASE_CAPITALIZED},
    {"title", recase, CASE_TITLE_WORDS},
    {"replace", replace, 0},
    {"indent", indent, 0},
    {"format", format_with_percent, 0},
    {"escape", escape, 0},
    {"e", escape, 0},
    {0},
};

const struct builtin string_methods[] = {
    {"strip", strip, SIDE_BOTH},
    {"lstrip", strip, SIDE_LEFT},
    {"rstrip", strip, SIDE_RIGHT},
    {"split", split, 0},
    {"rsplit", split_from_right, 0},
    {"splitlines", split_lines, 0},
    {"startswith", has_any_affix, SIDE_LEFT},
    {"endswith", has_any_affix, SIDE_RIGHT},
    {"removeprefix", remove_affix, SIDE_LEFT},
    {"removesuffix", remove_affix, SIDE_RIGHT},
    {"replace", replace, 0},
    {"lower", recase, CASE_LOWER},
    {"upper", recase, CASE_UPPER},
    {"capitalize", recase, CASE_CAPITALIZED},
    {"title", recase, CASE_TITLE},
    {"find", find, SIDE_LEFT},
    {"rfind", find, SIDE_RIGHT},
    {"index", find_surely, SIDE_LEFT},
    {"count", count_parts, 0},
    {"join", join_with, 0},
    {"format", format_with_braces, 0},
    {"isdigit", is_made_of, true},
    {"isspace", is_made_of, false},
    {0},
};
