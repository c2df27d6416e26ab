#include "tui/keys/sequences.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/unicode.h"

enum { ESCAPE = 033, DELETE = 0177, LONGEST_SEQUENCE = 256 };
enum { SHIFT = 1, ALT = 2, CONTROL = 4 };

/* A key is ESC [ letter, ESC O letter or ESC [ number ~, by any of the terminal's traditions. */
static const struct special_key {
    const char *name;
    char letter;
    int numbers[2];
} special_keys[] = {
    {"Up", 'A', {0}},      {"Down", 'B', {0}},   {"Right", 'C', {0}},     {"Left", 'D', {0}},
    {"Home", 'H', {1, 7}}, {"End", 'F', {4, 8}}, {"Insert", 0, {2}},      {"Delete", 0, {3}},
    {"PgUp", 0, {5}},      {"PgDn", 0, {6}},     {"F1", 'P', {11}},       {"F2", 'Q', {12}},
    {"F3", 'R', {13}},     {"F4", 'S', {14}},    {"F5", 0, {15}},         {"F6", 0, {17}},
    {"F7", 0, {18}},       {"F8", 0, {19}},      {"F9", 0, {20}},         {"F10", 0, {21}},
    {"F11", 0, {23}},      {"F12", 0, {24}},     {"Shift-Tab", 'Z', {0}},
};

static void set_name(struct stroke *stroke, unsigned modifiers, const char *name)
{
    snprintf(stroke->name, sizeof stroke->name, "%s%s%s%.12s", modifiers & CONTROL ? "Ctrl-" : "",
             modifiers & ALT ? "Alt-" : "", modifiers & SHIFT ? "Shift-" : "", name);
}

static void name_special(struct stroke *stroke, char final, long number, unsigned modifiers)
{
    for (size_t i = 0; i < COUNT_OF(special_keys); i++) {
        const struct special_key *key = &special_keys[i];
        bool numbered = number && (key->numbers[0] == number || key->numbers[1] == number);
        if (final == '~' ? !numbered : !final || key->letter != final)
            continue;
        set_name(stroke, modifiers, key->name);
        int first = key->letter ? 1 : key->numbers[0], last = key->letter ? key->letter : '~';
        if (modifiers)
            snprintf(stroke->bytes, sizeof stroke->bytes, "\033[%d;%u%c", first % 100,
                     (modifiers & 7) + 1, last);
        else if (key->letter)
            snprintf(stroke->bytes, sizeof stroke->bytes, "\033[%c", last);
        else
            snprintf(stroke->bytes, sizeof stroke->bytes, "\033[%d~", first);
    }
}

static void name_wheel(struct stroke *stroke, long button)
{
    if ((button & 0xc2) == 0x40)
        set_name(stroke, 0, button & 1 ? "Wheel-Down" : "Wheel-Up");
}

static size_t read_character(const char *text, size_t size, bool late, unsigned modifiers,
                             struct stroke *stroke)
{
    if (!late && !utf8_whole_size(text, size))
        return 0;
    int32_t code;
    size_t length = utf8_next(text, size, &code);
    if (code <= 0 || (code >= 0x80 && code < 0xa0))
        return length;
    char name[8] = {0};
    memcpy(name, text, length);
    snprintf(stroke->bytes, sizeof stroke->bytes, "%s%s", modifiers ? "\033" : "", name);
    const char *word = code == '\r'                     ? "Enter"
                       : code == '\t'                   ? "Tab"
                       : code == ESCAPE                 ? "Esc"
                       : code == ' '                    ? "Space"
                       : code == DELETE || code == '\b' ? "Backspace"
                                                        : NULL;
    if (!word && code < ' ') {
        modifiers |= CONTROL;
        name[0] = (char)(code + '@');
    }
    set_name(stroke, modifiers, word ? word : name);
    if (!modifiers && code >= ' ' && code != DELETE)
        stroke->kind = STROKE_CHARACTER;
    return length;
}

static void name_control_sequence(struct stroke *stroke, const char *parameters, char final,
                                  unsigned modifiers)
{
    long numbers[3] = {0};
    char *at = (char *)parameters + (*parameters == '<');
    for (size_t i = 0; i < COUNT_OF(numbers) && *at >= '0' && *at <= ';'; i++) {
        numbers[i] = strtol(at, &at, 10);
        at += *at == ';';
    }
    if (*parameters == '<') {
        if (final == 'M')
            name_wheel(stroke, numbers[0]);
        return;
    }
    modifiers |= numbers[1] > 1 ? (unsigned)((numbers[1] - 1) & 7) : 0;
    if (final == 'u' ? numbers[0] == '\r' : numbers[0] == 27 && numbers[2] == '\r')
        set_name(stroke, modifiers, "Enter");
    else
        name_special(stroke, final, numbers[0], modifiers);
}

/* After ESC [, which `text` starts with. */
static size_t read_control_sequence(const char *text, size_t size, unsigned modifiers,
                                    struct stroke *stroke)
{
    if (text[2] == 'M') { /* the oldest mouse report: three raw bytes follow */
        if (size >= 6)
            name_wheel(stroke, (unsigned char)text[3] - ' ');
        return size >= 6 ? 6 : 0;
    }
    if (text[2] == '[') { /* F1 to F5 on the Linux console */
        if (text[3] >= 'A' && text[3] <= 'E')
            name_special(stroke, '~', 11 + text[3] - 'A', 0);
        return size >= 4 ? 4 : 0;
    }
    size_t end = 2;
    while (end < LONGEST_SEQUENCE && text[end] >= '0' && text[end] <= '?')
        end++;
    if (end == size)
        return 0;
    if (text[end] < ' ' || text[end] > '~')
        return end; /* cut short by another key */
    name_control_sequence(stroke, text + 2, text[end], modifiers);
    return end + 1;
}

/* "rgb:RRRR/GGGG/BBBB", with any number of digits to a part. */
static void name_background(struct stroke *stroke, const char *text)
{
    static const int weights[] = {3, 6, 1};
    int brightness = 0;
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        text += strcspn(text, ":/\a\033");
        if (*text != ':' && *text != '/')
            return;
        char digit[] = {*++text, '\0'};
        brightness += weights[i] * (int)strtol(digit, NULL, 16);
    }
    stroke->kind = STROKE_BACKGROUND;
    set_name(stroke, 0, brightness >= 80 ? "light" : "dark");
}

/* After ESC ], a terminal's answer, which a bell or ESC \ ends. */
static size_t read_answer(const char *text, size_t size, struct stroke *stroke)
{
    size_t end = 2;
    while (end < LONGEST_SEQUENCE && text[end] >= ' ' && text[end] <= '~')
        end++;
    if (end + (text[end] == ESCAPE) == size)
        return 0;
    if (strncmp(text + 2, "11;", 3) == 0)
        name_background(stroke, text + 2);
    return end + (text[end] == '\a' ? 1 : text[end] == ESCAPE && text[end + 1] == '\\' ? 2 : 0);
}

static size_t read_escaped(const char *text, size_t size, unsigned modifiers, struct stroke *stroke)
{
    if (text[1] == '[')
        return read_control_sequence(text, size, modifiers, stroke);
    if (size == 2)
        return 0;
    if (text[1] == ']' && text[2] >= '0' && text[2] <= '9')
        return read_answer(text, size, stroke);
    if (text[1] == 'O' && strchr("ABCDFHPQRS", text[2])) {
        name_special(stroke, text[2], 0, modifiers);
        return 3;
    }
    return 1 + read_character(text + 1, size - 1, true, ALT, stroke);
}

size_t sequence_read(const char *text, size_t size, bool late, struct stroke *stroke)
{
    *stroke = (struct stroke){.kind = STROKE_NAMED};
    if (*text != ESCAPE)
        return read_character(text, size, late, 0, stroke);
    if (strspn(text, "\033") == size && size <= 2 && !late)
        return 0;
    /* Some terminals send Alt and an arrow as one more ESC before the arrow. */
    if (text[1] == ESCAPE && text[2] == '[' && text[3] >= 'A' && text[3] <= 'D')
        return 1 + read_escaped(text + 1, size - 1, ALT, stroke);
    if (size == 1 || text[1] == ESCAPE)
        return read_character(text, 1, true, 0, stroke);
    if (text[1] == '[' || text[1] == 'O' || text[1] == ']') {
        size_t length = read_escaped(text, size, 0, stroke);
        return length || !late ? length : size;
    }
    size_t length = read_character(text + 1, size - 1, late, ALT, stroke);
    return length ? length + 1 : 0;
}
