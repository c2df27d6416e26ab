#include "tui/keys/input.h"

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "tui/keys/sequences.h"

#define PASTE_START "\033[200~"
#define PASTE_END "\033[201~"
enum { MARKER_BYTES = sizeof PASTE_START - 1 };

/* How long the rest of something may take to come. */
static const double ESCAPE_WAIT_S = 0.03, SEQUENCE_WAIT_S = 2, PASTE_WAIT_S = 10;

static const char *unread(const struct input *in)
{
    return buffer_text(&in->pending) + in->used;
}

static size_t unread_size(const struct input *in)
{
    return in->pending.size - in->used;
}

void input_feed(struct input *in, const void *bytes, size_t size, double now)
{
    size_t left = unread_size(in);
    if (in->used) {
        memmove(in->pending.data, unread(in), left);
        buffer_truncate(&in->pending, left);
        in->used = 0;
    }
    if (now - in->last_byte_s > SEQUENCE_WAIT_S && !left)
        in->after_escape = false;
    buffer_append(&in->pending, bytes, size);
    in->last_byte_s = now;
}

double input_deadline(const struct input *in)
{
    size_t left = unread_size(in);
    if (in->pasting)
        return in->last_byte_s + PASTE_WAIT_S;
    if (!left)
        return INFINITY;
    bool escapes = left <= 2 && strspn(unread(in), "\033") == left;
    return in->last_byte_s + (escapes ? ESCAPE_WAIT_S : SEQUENCE_WAIT_S);
}

static void collect_paste(struct input *in, size_t size)
{
    in->paste_too_long |= in->paste.size + size > PASTE_LIMIT_BYTES;
    if (!in->paste_too_long)
        buffer_append(&in->paste, unread(in), size);
    in->used += size;
}

/* Terminals paste a newline as CR. */
static void clean_paste(struct buffer *paste)
{
    struct buffer clean = {0};
    size_t size = 0;
    for (size_t i = 0; i < paste->size; i++) {
        char byte = paste->data[i];
        if (byte && !(byte == '\r' && paste->data[i + 1] == '\n'))
            paste->data[size++] = (char)(byte == '\r' ? '\n' : byte);
    }
    utf8_mend(&clean, buffer_text(paste), size);
    buffer_free(paste);
    *paste = clean;
}

static bool read_paste(struct input *in, bool late, struct stroke *stroke)
{
    size_t left = unread_size(in);
    const char *end = memmem(unread(in), left, PASTE_END, MARKER_BYTES);
    if (!end && !late) {
        collect_paste(in, left - MIN(left, MARKER_BYTES - 1));
        return false;
    }
    collect_paste(in, end ? (size_t)(end - unread(in)) : left);
    in->used += end ? MARKER_BYTES : 0;
    in->pasting = false;
    clean_paste(&in->paste);
    *stroke = (struct stroke){.kind = in->paste_too_long ? STROKE_LONG_PASTE : STROKE_PASTE,
                              .text = buffer_text(&in->paste)};
    return true;
}

enum match { MATCH_NO, MATCH_SO_FAR, MATCH_WHOLE };

static enum match start_paste(struct input *in)
{
    const char *marker = &PASTE_START[in->after_escape && *unread(in) == '['];
    size_t size = strlen(marker), left = unread_size(in);
    if (memcmp(unread(in), marker, MIN(size, left)) != 0)
        return MATCH_NO;
    if (left < size)
        return MATCH_SO_FAR;
    in->used += size;
    in->pasting = true;
    in->paste_too_long = in->after_escape = false;
    buffer_free(&in->paste);
    return MATCH_WHOLE;
}

bool input_next(struct input *in, double now, struct stroke *stroke)
{
    while (!in->pasting && unread_size(in)) {
        bool late = now >= input_deadline(in);
        enum match paste = start_paste(in);
        if (paste == MATCH_WHOLE)
            break;
        if (paste == MATCH_SO_FAR && !late)
            return false;
        size_t size = sequence_read(unread(in), unread_size(in), late, stroke);
        if (!size)
            return false;
        in->used += size;
        in->after_escape = strcmp(stroke->name, "Esc") == 0;
        if (*stroke->name)
            return true;
    }
    return in->pasting && read_paste(in, now >= input_deadline(in), stroke);
}

void input_free(struct input *in)
{
    buffer_free(&in->pending);
    buffer_free(&in->paste);
    *in = (struct input){0};
}
