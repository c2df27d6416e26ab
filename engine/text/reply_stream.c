#include "engine/text/reply_stream.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

static const char thinking_opening[] = THINK_OPEN "\n";

struct reply_stream {
    const struct tokenizer *tokenizer;
    const char *const *stops;
    int stop_count;
    const char *format_stop;
    bool opens_thinking, drops_space; /* until the first text */
    enum reply_state state;
    /* Text goes through these in order. */
    struct buffer bytes; /* the start of a character */
    struct buffer held;  /* whole characters that may be the start of a stop string */
    struct buffer ready;
};

struct reply_stream *reply_stream_open(const struct tokenizer *tokenizer,
                                       const struct chat_prompt *prompt, const char *const *stops,
                                       int stop_count, struct error *err)
{
    struct reply_stream *s = malloc(sizeof *s);
    if (!s) {
        fail_memory(err);
        return NULL;
    }
    *s = (struct reply_stream){tokenizer,
                               stops,
                               stop_count,
                               prompt->stop,
                               prompt->opens_thinking,
                               .drops_space = prompt->drops_space};
    return s;
}

void reply_stream_close(struct reply_stream *s)
{
    if (!s)
        return;
    buffer_free(&s->bytes);
    buffer_free(&s->held);
    buffer_free(&s->ready);
    free(s);
}

static void drop_front(struct buffer *b, size_t size)
{
    if (size)
        memmove(b->data, b->data + size, b->size - size);
    buffer_truncate(b, b->size - size);
}

static void take_token(struct reply_stream *s, int32_t token)
{
    size_t size;
    const char *bytes = tokenizer_bytes(s->tokenizer, token, &size);
    size_t skip = s->drops_space && size && bytes[0] == ' ';
    s->drops_space &= !size;
    for (size_t i = skip; i < size; i++) /* a NUL cannot be in text, so it counts as broken */
        buffer_append(&s->bytes, bytes[i] ? &bytes[i] : "\xff", 1);
    size_t whole = utf8_whole_size(buffer_text(&s->bytes), s->bytes.size);
    utf8_mend(&s->held, buffer_text(&s->bytes), whole);
    drop_front(&s->bytes, whole);
}

/* Passes on the first `size` held bytes. */
static const char *release(struct reply_stream *s, size_t size)
{
    buffer_truncate(&s->ready, 0);
    if (s->opens_thinking && size) {
        buffer_add(&s->ready, thinking_opening);
        s->opens_thinking = false;
    }
    buffer_append(&s->ready, s->held.data, size);
    drop_front(&s->held, size);
    return buffer_text(&s->ready);
}

/* Returns how much of the held text is surely before any stop string, and notes one that is whole.
 */
static size_t find_stops(struct reply_stream *s)
{
    const char *text = buffer_text(&s->held);
    size_t size = s->held.size, first_whole = size, first_partial = size;
    for (int i = 0; i <= s->stop_count; i++) {
        const char *stop = i < s->stop_count ? s->stops[i] : s->format_stop;
        if (!stop || !*stop || !utf8_is_valid(stop, strlen(stop)))
            continue;
        const char *found = strstr(text, stop);
        if (found && (size_t)(found - text) < first_whole) {
            first_whole = found - text;
            s->state = i < s->stop_count ? REPLY_STOPPED : REPLY_ENDED;
        }
        for (size_t at = size - MIN(size, strlen(stop)); at < first_partial; at++)
            if (!memcmp(text + at, stop, size - at))
                first_partial = at;
    }
    return s->state == REPLY_GOING ? first_partial : first_whole;
}

enum reply_state reply_stream_push(struct reply_stream *s, int32_t token, const char **text)
{
    if (s->state != REPLY_GOING) {
        *text = "";
    } else if (tokenizer_is_end(s->tokenizer, token)) {
        *text = reply_stream_finish(s);
        s->state = REPLY_ENDED;
    } else {
        take_token(s, token);
        *text = release(s, find_stops(s));
    }
    return s->state;
}

const char *reply_stream_finish(struct reply_stream *s)
{
    return s->state == REPLY_GOING ? release(s, s->held.size) : "";
}
