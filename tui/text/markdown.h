/* Markdown as rows, laid out again only from the last place that more text cannot change. */
#pragma once

#include "tui/text/highlight.h"

/* The start of a block, of an item in a list or of a line of code, up to which rows are final. */
struct markdown_mark {
    size_t offset, rows;
    int code_blocks; /* begun before here */
    char fence[16];  /* that opened the code which goes on here; else empty */
    struct highlighter highlighter;
};

struct markdown_form {
    int width;
    /* The mark then also moves within a very long paragraph, where the rows may differ a little
     * from those of the whole text. */
    bool growing;
    bool numbers_code; /* each block's label says how to copy it */
};

/* Replaces the rows from `mark` on, and moves it forward. A mark starts with only `rows`, for the
 * rows to leave alone; from one call to the next `text` may only grow. What would cost too
 * much to parse is laid out as plain text. */
void markdown_lay_out(struct rows *out, struct markdown_mark *mark, const char *text, size_t size,
                      struct markdown_form form);

enum { MAIN_CODE = -1 };

/* Appends the code of block `number`, from 1, and returns how many blocks there are. MAIN_CODE
 * takes, and counts, the fenced blocks in the language of the longest that names one, with a blank
 * line between them. So a program comes without the command that runs it, or its output. */
int markdown_find_code(const char *text, size_t size, int number, struct buffer *code);
