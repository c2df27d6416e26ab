#include "engine/text/jinja/print.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* The fewest digits that read back as the same number, laid out as Python lays them out. */
static void print_real(struct machine *m, struct text *out, double real)
{
    char digits[40];
    int places = 0;
    for (;; places++) {
        snprintf(digits, sizeof digits, "%.*e", places, real);
        machine_charge(m, 16);
        if (!isfinite(real) || strtod(digits, NULL) == real)
            break;
    }
    int exponent = isfinite(real) ? (int)strtol(strchr(digits, 'e') + 1, NULL, 10) : 99;
    if (exponent < -4 || exponent >= 16)
        text_add(m, out, isnan(real) ? "nan" : digits);
    else
        text_printf(m, out, "%.*f", places > exponent ? places - exponent : 1, real);
}

static bool is_printable(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* `style` is NULL for Python's notation. False if the character needs no escape. */
static bool print_escape(struct machine *m, struct text *out, int32_t code, char quote,
                         const struct json_style *style)
{
    const char *controls = style ? "\n\r\t\b\f" : "\n\r\t";
    const char *control = code > 0 && code < ' ' ? strchr(controls, code) : NULL;
    if (control || code == quote || code == '\\')
        text_printf(m, out, "\\%c", control ? "nrtbf"[control - controls] : code);
    else if (code < 0 ||
             (style ? code >= ' ' && (code < 0x7f || !style->ascii) : is_printable(code)))
        return false;
    else if (!style)
        text_printf(m, out,
                    code < 0x100     ? "\\x%02x"
                    : code < 0x10000 ? "\\u%04x"
                                     : "\\U%08x",
                    code);
    else if (code < 0x10000)
        text_printf(m, out, "\\u%04x", code);
    else
        text_printf(m, out, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    return true;
}

static void print_quoted(struct machine *m, struct text *out, struct text t,
                         const struct json_style *style)
{
    bool doubled = style || (text_find(m, t, text_of("'"), 0) != NOT_FOUND &&
                             text_find(m, t, text_of("\""), 0) == NOT_FOUND);
    const char *quote = doubled ? "\"" : "'";
    machine_charge(m, t.size);
    text_add(m, out, quote);
    struct text character;
    for (size_t at = 0; at < t.size; at += character.size) {
        int32_t code;
        character = text_character(t, at, &code);
        if (!print_escape(m, out, code, quote[0], style))
            text_append(m, out, character);
    }
    text_add(m, out, quote);
}

static void print_repr(struct machine *m, struct text *out, struct value v);

static void print_items(struct machine *m, struct text *out, struct list items, bool paired,
                        const char *open, const char *close)
{
    text_add(m, out, open);
    for (size_t i = 0; i < items.count; i++) {
        text_add(m, out, !i ? "" : paired && i % 2 ? ": " : ", ");
        print_repr(m, out, items.items[i]);
    }
    text_add(m, out, close);
}

static void print_repr(struct machine *m, struct text *out, struct value v)
{
    machine_enter(m);
    switch (v.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE:
        text_add(m, out, v.kind == VALUE_NONE ? "None" : "Undefined");
        break;
    case VALUE_BOOLEAN:
        text_add(m, out, v.integer ? "True" : "False");
        break;
    case VALUE_INTEGER:
        text_printf(m, out, "%lld", (long long)v.integer);
        break;
    case VALUE_REAL:
        print_real(m, out, v.real);
        break;
    case VALUE_STRING:
        print_quoted(m, out, v.text, NULL);
        break;
    case VALUE_LIST:
        print_items(m, out, v.list, false, "[", "]");
        break;
    case VALUE_TUPLE:
        print_items(m, out, v.list, false, "(", v.list.count == 1 ? ",)" : ")");
        break;
    case VALUE_DICT:
        print_items(m, out, *v.entries, true, "{", "}");
        break;
    case VALUE_NAMESPACE:
        print_items(m, out, *v.entries, true, "<Namespace {", "}>");
        break;
    default:
        value_reject(m, v, "something to print");
    }
    machine_leave(m);
}

struct text value_to_text(struct machine *m, struct value v)
{
    struct text out = {0};
    if (v.kind == VALUE_STRING)
        return v.text;
    if (v.kind != VALUE_UNDEFINED)
        print_repr(m, &out, v);
    return out;
}

static void print_json(struct machine *m, struct text *out, struct value v,
                       const struct json_style *style, int level);

static void start_json_line(struct machine *m, struct text *out, const struct json_style *style,
                            int level)
{
    if (!style->indent)
        return;
    machine_charge(m, level);
    text_add(m, out, "\n");
    for (int i = 0; i < level; i++)
        text_append(m, out, *style->indent);
}

static void print_json_container(struct machine *m, struct text *out, struct value v,
                                 const struct json_style *style, int level)
{
    bool dict = v.kind == VALUE_DICT;
    struct list items = dict ? entries_pairs(m, v.entries) : v.list;
    if (dict && style->sorted)
        items = list_sorted(m, items, value_items(m, v), false);
    text_add(m, out, dict ? "{" : "[");
    for (size_t i = 0; i < items.count; i++) {
        struct value item = items.items[i];
        if (i)
            text_append(m, out, style->comma);
        start_json_line(m, out, style, level + 1);
        if (dict) {
            struct value key = item.list.items[0];
            print_quoted(m, out, key.kind == VALUE_STRING ? key.text : value_to_json(m, key, style),
                         style);
            text_append(m, out, style->colon);
            item = item.list.items[1];
        }
        print_json(m, out, item, style, level + 1);
    }
    if (items.count)
        start_json_line(m, out, style, level);
    text_add(m, out, dict ? "}" : "]");
}

static void print_json(struct machine *m, struct text *out, struct value v,
                       const struct json_style *style, int level)
{
    machine_enter(m);
    if (v.kind == VALUE_NONE || v.kind == VALUE_BOOLEAN)
        text_add(m, out, v.kind == VALUE_NONE ? "null" : v.integer ? "true" : "false");
    else if (value_is_number(v))
        print_repr(m, out, v);
    else if (v.kind == VALUE_STRING)
        print_quoted(m, out, v.text, style);
    else if (value_is_list(v) || v.kind == VALUE_DICT)
        print_json_container(m, out, v, style, level);
    else
        value_reject(m, v, "something that JSON can hold");
    machine_leave(m);
}

struct text value_to_json(struct machine *m, struct value v, const struct json_style *style)
{
    struct text out = {0};
    print_json(m, &out, v, style, 0);
    return out;
}

static struct value format_argument(struct machine *m, struct list arguments, size_t index)
{
    if (index >= arguments.count)
        machine_fail(m, "a format string has too few arguments");
    return arguments.items[index];
}

struct text format_percent(struct machine *m, struct text format, struct list arguments)
{
    struct text out = {0};
    size_t copied = 0, next = 0;
    for (size_t at; (at = text_find(m, format, text_of("%"), copied)) != NOT_FOUND;
         copied = at + 2) {
        text_append(m, &out, text_slice(format, copied, at));
        int kind = at + 1 < format.size ? format.data[at + 1] : ' ';
        if (kind == '%')
            text_add(m, &out, "%");
        else if (kind == 's')
            text_append(m, &out, value_to_text(m, format_argument(m, arguments, next++)));
        else if (kind == 'r')
            print_repr(m, &out, format_argument(m, arguments, next++));
        else if (kind == 'd')
            print_repr(m, &out,
                       value_integer(value_as_integer(m, format_argument(m, arguments, next++))));
        else
            machine_fail(m, "only %%s, %%r and %%d are supported in a format string");
    }
    text_append(m, &out, text_slice(format, copied, format.size));
    return out;
}

struct text format_braces(struct machine *m, struct text format, struct list positional,
                          const struct list *named)
{
    struct text out = {0};
    machine_charge(m, format.size);
    for (size_t at = 0, next = 0; at < format.size; at++) {
        char c = format.data[at];
        bool doubled = (c == '{' || c == '}') && at + 1 < format.size && format.data[at + 1] == c;
        size_t close = c == '{' && !doubled ? text_find(m, format, text_of("}"), at) : NOT_FOUND;
        if (close == NOT_FOUND) {
            text_append(m, &out, text_slice(format, at, at + 1));
            at += doubled;
            continue;
        }
        struct text field = text_slice(format, at + 1, close);
        const struct value *found = entries_find(m, named, value_string(field));
        bool numbered = field.size == 1 && field.data[0] >= '0' && field.data[0] <= '9';
        if (!found && field.size && !numbered)
            machine_fail(m, "cannot fill in the field {%.*s}", TEXT_SHOWN(field));
        size_t index = numbered ? (size_t)(field.data[0] - '0') : next;
        text_append(m, &out,
                    value_to_text(m, found ? *found : format_argument(m, positional, index)));
        next += !field.size;
        at = close;
    }
    return out;
}
