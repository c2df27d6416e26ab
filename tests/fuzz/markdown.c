/* Any text as a message, streamed in pieces: no row may hold what a terminal would obey. */
#include <assert.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "tui/text/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_row(struct row row, int width)
{
    for (size_t at = 0; at < row.size;) {
        int32_t code;
        at += utf8_next(row.text + at, row.size - at, &code);
        assert(code != UTF8_BROKEN && code != '\n' && !unicode_is_control(code));
    }
    assert(memchr(row.text, '\t', row.size) || text_width(row.text, row.size) <= width);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || !setlocale(LC_CTYPE, "C.UTF-8"))
        return 0;
    struct message_form form = {2 + data[0] % 100,     data[1] % 8 == 0, data[1] & 8,
                                data[1] & 16,          data[1] & 32,     "Hm",
                                data[0] >= 200 ? 2 : 0};
    /* A long paragraph is cut as it grows, which inputs of the usual size would never reach. */
    struct buffer whole = {0};
    for (int copies = data[1] >> 6 == 3 && size < 64 ? 200 : 1; copies > 0; copies--)
        buffer_append(&whole, data + 2, strnlen((const char *)data + 2, size - 2));
    size = whole.size;
    struct message_layout layout = {0};
    struct buffer text = {0};
    while (text.size < size) {
        buffer_append(&text, whole.data + text.size, MIN(size - text.size, 1 + size / 4));
        message_lay_out(&layout, text.data, text.size, form);
    }
    for (size_t i = 0; i < layout.rows.count; i++)
        check_row(rows_get(&layout.rows, i), form.width);
    markdown_find_code(buffer_text(&whole), size, 1, &text);
    message_layout_free(&layout);
    buffer_free(&whole);
    buffer_free(&text);
    return 0;
}
