#include "tui/text/document.h"

#include <cmark-gfm-core-extensions.h>
#include <setjmp.h>
#include <stdlib.h>

#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "tui/text/shield.h"

enum { TEXT_LIMIT_BYTES = 512 << 10, MEMORY_LIMIT_BYTES = 64 << 20 };
enum { FEED_BYTES = 256, STEPS_PER_LOOK = 64 };
static const double TIME_LIMIT_S = 0.5; /* of the processor, so that load does not count */

struct block {
    struct block *older;
    size_t size;
    max_align_t bytes[];
};

/* All that cmark has allocated, so that a parse can be left at any point. Its hooks take no
 * context. */
static struct {
    struct block *newest;
    size_t bytes, steps;
    double deadline_s;
    jmp_buf *give_up; /* NULL unless it is parsing */
} ration;

static void spend(size_t bytes)
{
    ration.bytes += bytes;
    if (!ration.give_up)
        return;
    bool late = ++ration.steps % STEPS_PER_LOOK == 0 && clock_thread_seconds() > ration.deadline_s;
    if (late || ration.bytes > MEMORY_LIMIT_BYTES)
        longjmp(*ration.give_up, 1);
}

static void *allocate(size_t count, size_t each)
{
    size_t size = count * each;
    spend(sizeof(struct block) + size);
    struct block *block = calloc(1, sizeof *block + size);
    if (!block && ration.give_up)
        longjmp(*ration.give_up, 1);
    if (!block)
        abort(); /* as cmark's own allocator does */
    block->older = ration.newest;
    block->size = size;
    ration.newest = block;
    return block->bytes;
}

static void *reallocate(void *old, size_t size)
{
    void *bytes = allocate(1, size);
    if (old) {
        const struct block *block = (void *)((char *)old - offsetof(struct block, bytes));
        memcpy(bytes, old, MIN(block->size, size));
    }
    return bytes;
}

static void keep_until_close(void *bytes)
{
    (void)bytes;
}

static cmark_node *parse(const struct buffer *text)
{
    static const cmark_mem hooks = {allocate, reallocate, keep_until_close};
    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser *parser = cmark_parser_new_with_mem(CMARK_OPT_DEFAULT, (cmark_mem *)&hooks);
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("table"));
    for (size_t at = 0; at < text->size; at += FEED_BYTES) {
        cmark_parser_feed(parser, text->data + at, MIN(text->size - at, FEED_BYTES));
        ration.steps = STEPS_PER_LOOK - 1; /* lines can be slow and yet allocate nothing */
        spend(0);
    }
    return cmark_parser_finish(parser);
}

static cmark_node *parse_within_ration(const struct buffer *text)
{
    jmp_buf give_up;
    if (setjmp(give_up)) {
        document_close();
        return NULL;
    }
    ration.give_up = &give_up;
    ration.deadline_s = clock_thread_seconds() + TIME_LIMIT_S;
    cmark_node *document = parse(text);
    ration.give_up = NULL;
    return document;
}

cmark_node *document_open(const char *fence, const char *text, size_t size)
{
    if (size > TEXT_LIMIT_BYTES)
        return NULL;
    struct buffer inert = {0}, shielded = {0};
    if (*fence)
        buffer_printf(&inert, "%s\n", fence);
    unicode_make_inert(&inert, text, size);
    shield_add(&shielded, inert.data, inert.size);
    cmark_node *document = shielded.failed ? NULL : parse_within_ration(&shielded);
    buffer_free(&inert);
    buffer_free(&shielded);
    return document;
}

void document_close(void)
{
    for (struct block *block; (block = ration.newest); free(block))
        ration.newest = block->older;
    ration.bytes = 0;
    ration.give_up = NULL;
}

const char *document_text(const char *shielded)
{
    char *text = allocate(1, strlen(shielded) + 1);
    shield_remove(text, shielded);
    return text;
}
