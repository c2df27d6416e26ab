#include "tui/text/glyph.h"

#include <string.h>

#include "engine/base/unicode.h"

/* -1 for what cannot be shown. Curses measures with wcwidth, so nothing else will do. */
static int character_width(int32_t code)
{
    return code <= 0 || unicode_is_control(code) ? -1 : wcwidth(code);
}

/* Terminals disagree on the width of joined and restyled emoji, and some reorder cells at a
 * direction mark. Either would shift the rest of the row, so these are not drawn. */
static bool shifts_row(int32_t code)
{
    return (code >= 0x200d && code <= 0x200f) || code == 0x61c || code == 0xfe0f;
}

static void add_marks(struct glyph *glyph, int count, const char *text, size_t size)
{
    while (glyph->size < size && text[glyph->size] & 0x80) {
        int32_t code;
        size_t length = utf8_next(text + glyph->size, size - glyph->size, &code);
        if (character_width(code) != 0)
            return;
        if (count < GLYPH_CHARACTERS && !shifts_row(code))
            glyph->characters[count++] = code;
        glyph->size += length;
    }
}

struct glyph glyph_read(const char *text, size_t size)
{
    struct glyph glyph = {.size = 1, .width = 1, .characters = {L' '}};
    if (*text == '\t' || *text == '\n') {
        glyph.width = *text == '\t' ? TAB_CELLS : 1;
        return glyph;
    }
    if (*text >= ' ' && *text <= '~') {
        glyph.characters[0] = (unsigned char)*text;
    } else {
        int32_t code;
        glyph.size = utf8_next(text, size, &code);
        int width = character_width(code);
        if (width == 0)
            glyph.size = 0; /* a mark with nothing before it sits on a space */
        else
            glyph.characters[0] = width < 0 ? UTF8_REPLACEMENT : code;
        glyph.width = width > 1 ? 2 : 1;
    }
    add_marks(&glyph, 1, text, size);
    return glyph;
}

int text_width(const char *text, size_t size)
{
    int width = 0;
    for (size_t at = 0; at < size;) {
        struct glyph glyph = glyph_read(text + at, size - at);
        width += glyph.width;
        at += glyph.size;
    }
    return width;
}

int string_width(const char *text)
{
    return text_width(text, strlen(text));
}

/* Chinese and Japanese break between any two characters, except before these. */
static bool clings(wchar_t character)
{
    return wcschr(L"、。，．！？：；）」』】》", character) != NULL;
}

static struct row_break break_at(const char *text, size_t size, size_t at)
{
    struct row_break row = {at, at, true};
    while (row.shown > 0 && text[row.shown - 1] == ' ')
        row.shown--;
    while (row.next < size && text[row.next] == ' ' &&
           glyph_read(text + row.next, size - row.next).size == 1)
        row.next++;
    if (row.next < size && text[row.next] == '\n')
        return (struct row_break){row.shown, row.next + 1, false};
    return row;
}

struct row_break text_break(const char *text, size_t size, int width, enum breaking breaking)
{
    size_t at = 0, chance = 0;
    bool in_words = false, after_gap = false;
    for (int used = 0; at < size;) {
        if (text[at] == '\n')
            return (struct row_break){at, at + 1, false};
        struct glyph glyph = glyph_read(text + at, size - at);
        bool blank = text[at] == ' ' || text[at] == '\t', wide = glyph.width == 2;
        if (in_words && (blank || after_gap || wide) && !clings(glyph.characters[0]))
            chance = at;
        if (at > 0 && used + glyph.width > width) {
            if (breaking == BREAK_WORDS && chance)
                return break_at(text, size, chance);
            return (struct row_break){at, at, true};
        }
        in_words |= !blank;
        after_gap = blank || wide;
        used += glyph.width;
        at += glyph.size;
    }
    return (struct row_break){size, size, false};
}
