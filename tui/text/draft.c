#include "tui/text/draft.h"

#include <string.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

enum { STRIDE_BYTES = 16 << 10, MOST_ROWS_BELOW = 400 };

size_t draft_start(const char *text, size_t cursor)
{
    if (cursor / STRIDE_BYTES < 2)
        return 0;
    size_t start = utf8_whole_size(text, (cursor / STRIDE_BYTES - 1) * STRIDE_BYTES);
    const char *line_end = memchr(text + start, '\n', STRIDE_BYTES / 2);
    return line_end ? (size_t)(line_end - text) + 1 : start;
}

struct draft_place draft_locate(const char *text, size_t offset, int width)
{
    struct draft_place place = {0};
    for (size_t at = 0, size = strlen(text);;) {
        struct row_break row = text_break(text + at, size - at, width, BREAK_WORDS);
        if (offset >= at) {
            int column = text_width(text + at, MIN(offset - at, row.next));
            place.row = place.rows;
            place.column = MIN(column, width);
        }
        place.rows++;
        at += row.next;
        bool ended = at == size && row.next == row.shown && !row.wrapped;
        if (ended || place.rows > place.row + MOST_ROWS_BELOW)
            return place;
    }
}

size_t draft_offset(const char *text, int row, int column, int width)
{
    size_t at = 0, size = strlen(text);
    for (; row > 0; row--)
        at += text_break(text + at, size - at, width, BREAK_WORDS).next;
    size_t shown = text_break(text + at, size - at, width, BREAK_WORDS).shown;
    return column ? at + text_break(text + at, shown, column, BREAK_ANYWHERE).shown : at;
}
