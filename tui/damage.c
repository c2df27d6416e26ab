#include "tui/damage.h"

#include <string.h>

enum { JUMP_BYTES = 6, STYLE_BYTES = 14, SCROLL_BYTES = 120 };

static bool cell_equals(const struct cell *a, const struct cell *b)
{
    return memcmp(a->characters, b->characters, sizeof a->characters) == 0 &&
           style_equals(a->style, b->style);
}

/* `old` is NULL for a blank row. */
static size_t row_bytes(const struct cell *old, const struct cell *fresh, int width)
{
    size_t bytes = 0;
    struct style style = PLAIN;
    for (int x = 0, next = -1; x < width; x++) {
        if (cell_equals(old ? &old[x] : &blank_cell, &fresh[x]))
            continue;
        bytes += (fresh[x].characters[0] < 128 ? 1 : 3) +
                 (x == next       ? 0
                  : x == next + 1 ? 1
                                  : JUMP_BYTES) +
                 (style_equals(style, fresh[x].style) ? 0 : STYLE_BYTES);
        style = fresh[x].style;
        next = x + 1;
    }
    return bytes;
}

/* Gives up once it has passed `enough`. */
static size_t frame_bytes(const struct canvas *old, const struct canvas *fresh, int scroll,
                          size_t enough)
{
    int top = fresh->scroll_top, bottom = top + fresh->scroll_rows;
    size_t bytes = scroll ? SCROLL_BYTES : 0;
    for (int y = 0; y < fresh->height && bytes < enough; y++) {
        bool moves = y >= top && y < bottom;
        int from = moves ? y + scroll : y;
        bool blank = moves && (from < top || from >= bottom);
        bytes += row_bytes(blank ? NULL : canvas_cell(old, 0, from), canvas_cell(fresh, 0, y),
                           fresh->width);
    }
    return bytes;
}

struct damage damage_between(const struct canvas *old, const struct canvas *fresh)
{
    struct damage best = {0, frame_bytes(old, fresh, 0, SIZE_MAX)};
    for (int rows = 1; rows < fresh->scroll_rows * 2 / 3; rows++)
        for (int scroll = rows; scroll >= -rows; scroll -= 2 * rows) {
            size_t bytes = frame_bytes(old, fresh, scroll, best.bytes);
            if (bytes < best.bytes)
                best = (struct damage){scroll, bytes};
        }
    return best;
}

bool damage_spares_row(const struct canvas *old, const struct canvas *fresh, int y)
{
    return row_bytes(canvas_cell(old, 0, y), canvas_cell(fresh, 0, y), fresh->width) == 0;
}
