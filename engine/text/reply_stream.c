#include "engine/text/reply_stream.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "engine/text/markers.h"
#include "engine/text/tools.h"

#define BLANKS " \t\r\n"

enum part {
    PART_UNKNOWN, /* only white space so far, or what may become a marker */
    PART_HEADER,  /* of a Harmony message */
    PART_LABEL,   /* words that belong to the opening marker: Gemma's "thought" */
    PART_THINKING,
    PART_ANSWER,
};

/* For a raw prompt. */
static const struct markers no_markers = {
    .open.token = NO_TOKEN, .close.token = NO_TOKEN, .body = NO_TOKEN};

struct reply_stream {
    const struct tokenizer *tokenizer;
    const struct markers *markers;
    const char *const *stops;
    int stop_count, stop_index;
    bool quotes_ends, trusted;
    bool drops_space;    /* until the first text */
    const char *trimmed; /* the characters that the part may not start with */
    bool has_thought, answer_was_thinking;
    enum reply_state state;
    enum part part;
    /* Text goes through these in order. */
    struct buffer bytes; /* the start of a character */
    struct buffer text;  /* the part so far */
    size_t released;     /* the rest of it is held back */
    struct buffer thinking, answer;
    struct tool_reader reader; /* its `tools` are ours, or NULL if there are none */
    int32_t call_token;        /* that opens a call, or NO_TOKEN */
    char *calls;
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
    bool thinks = prompt->start == START_IN_THINKING;
    bool answers = !prompt->markers || (prompt->resumes && !thinks);
    *s = (struct reply_stream){
        .tokenizer = tokenizer,
        .markers = prompt->markers ? prompt->markers : &no_markers,
        .stops = stops,
        .stop_count = stop_count,
        .quotes_ends = prompt->quotes_ends,
        .drops_space = prompt->drops_space,
        .trimmed = thinks && !prompt->resumes ? BLANKS : "",
        .has_thought = prompt->start != START_FREE || answers,
        .part = thinks    ? PART_THINKING
                : answers ? PART_ANSWER
                          : PART_UNKNOWN,
        .call_token = NO_TOKEN,
    };
    if (!prompt->tools)
        return s;
    const struct tool_format *format = s->markers->tool_format;
    s->reader = (struct tool_reader){format, .tools = json_loads(prompt->tools, 0, NULL)};
    if (format->openings[0])
        s->call_token = tokenizer_marker(tokenizer, format->openings[0]);
    if (s->reader.tools)
        return s;
    fail_memory(err);
    free(s);
    return NULL;
}

void reply_stream_trust(struct reply_stream *s)
{
    s->trusted = true;
}

int reply_stream_stop_index(const struct reply_stream *s)
{
    return s->stop_index;
}

void reply_stream_close(struct reply_stream *s)
{
    if (!s)
        return;
    buffer_free(&s->bytes);
    buffer_free(&s->text);
    buffer_free(&s->thinking);
    buffer_free(&s->answer);
    buffer_free(&s->reader.held);
    json_decref(s->reader.tools);
    free(s->calls);
    free(s);
}

static void drop_front(struct buffer *b, size_t size)
{
    if (size)
        memmove(b->data, b->data + size, b->size - size);
    buffer_truncate(b, b->size - size);
}

static void take_bytes(struct reply_stream *s, int32_t token)
{
    size_t size;
    const char *bytes = tokenizer_bytes(s->tokenizer, token, &size);
    size_t skip = s->drops_space && size && bytes[0] == ' ';
    s->drops_space &= !size;
    for (size_t i = skip; i < size; i++) /* a NUL cannot be in text, so it counts as broken */
        buffer_append(&s->bytes, bytes[i] ? &bytes[i] : "\xff", 1);
    size_t whole = utf8_whole_size(buffer_text(&s->bytes), s->bytes.size);
    utf8_mend(&s->text, buffer_text(&s->bytes), whole);
    drop_front(&s->bytes, whole);
}

/* Passes on the text up to `end`. */
static void release(struct reply_stream *s, size_t end)
{
    if (end <= s->released || s->part == PART_HEADER || s->part == PART_LABEL)
        return;
    buffer_append(s->part == PART_THINKING ? &s->thinking : &s->answer, s->text.data + s->released,
                  end - s->released);
    s->released = end;
}

static size_t before_blanks(const struct reply_stream *s, size_t at)
{
    while (at > s->released && strchr(BLANKS, s->text.data[at - 1]))
        at--;
    return at;
}

/* Ends the part at a marker, which is `size` bytes of the text at `at`. */
static void begin(struct reply_stream *s, enum part part, size_t at, size_t size)
{
    release(s, s->part == PART_ANSWER ? at : before_blanks(s, at));
    drop_front(&s->text, at + size);
    s->released = 0;
    s->part = part;
    s->trimmed = part == PART_ANSWER ? "\r\n" : BLANKS;
    s->has_thought = true;
}

static void close_thinking(struct reply_stream *s, size_t at, size_t size)
{
    if (s->part == PART_ANSWER) {
        s->answer_was_thinking = true;
        s->part = PART_THINKING;
    }
    begin(s, PART_ANSWER, at, size);
}

/* Whether a marker at `at` follows a quotation mark that opens. */
static bool is_in_quotes(const struct reply_stream *s, size_t at)
{
    const char *text = buffer_text(&s->text);
    return at && strchr("`\"'", text[at - 1]) && (at == 1 || strchr(BLANKS "([", text[at - 2]));
}

/* Whether it is talked about: in quotes, as a word of a sentence, or in a block of code. */
static bool is_mentioned(const struct reply_stream *s, size_t at)
{
    const char *text = buffer_text(&s->text);
    if (is_in_quotes(s, at) || (at && strchr(" (*", text[at - 1])))
        return true;
    bool in_code = false;
    for (const char *fence = text; (fence = strstr(fence, "```")) && fence < text + at; fence += 3)
        in_code = !in_code;
    return in_code;
}

static bool closes_thinking(const struct reply_stream *s, size_t at)
{
    if (s->trusted)
        return s->part == PART_THINKING || s->part == PART_LABEL;
    if (s->part == PART_ANSWER)
        return !s->has_thought && s->markers->thinks && !is_mentioned(s, at);
    return !is_in_quotes(s, at);
}

/* A model that has a token for an end may spell the end out by mistake, or to show it. */
static bool ends_reply(const struct reply_stream *s, const struct marker *end, size_t at)
{
    if (s->trusted || end->token == NO_TOKEN)
        return !s->trusted;
    bool is_html = !strcmp(end->text, "</s>") && strstr(buffer_text(&s->text), "<s>");
    return !s->quotes_ends && !is_html && !is_mentioned(s, at);
}

enum found { FOUND_NOTHING, FOUND_START, FOUND_WHOLE };

static enum found find_at(const struct reply_stream *s, size_t at, const char *wanted)
{
    const char *text = buffer_text(&s->text) + at;
    size_t size = 0;
    while (text[size] && text[size] == wanted[size])
        size++;
    return !*wanted || (text[size] && wanted[size]) ? FOUND_NOTHING
           : wanted[size]                           ? FOUND_START
                                                    : FOUND_WHOLE;
}

/* Looks for an end or a stop string, and notes one that is whole. */
static enum found find_end_at(struct reply_stream *s, size_t at)
{
    enum found best = FOUND_NOTHING;
    for (int i = 0; best != FOUND_WHOLE && s->part == PART_ANSWER && i < s->stop_count; i++) {
        enum found found = find_at(s, at, s->stops[i]);
        if (found > best && utf8_is_valid(s->stops[i], strlen(s->stops[i])))
            s->state = (best = found) == FOUND_WHOLE ? REPLY_STOPPED : REPLY_GOING;
        s->stop_index = i;
    }
    for (int i = 0; best != FOUND_WHOLE && i < s->markers->end_count; i++) {
        const struct marker *end = &s->markers->ends[i];
        enum found found = find_at(s, at, end->text);
        if (found > best && ends_reply(s, end, at))
            s->state = (best = found) == FOUND_WHOLE ? REPLY_ENDED : REPLY_GOING;
    }
    return best;
}

/* Decides what the reply starts with, once that can be told. */
static void find_first_part(struct reply_stream *s)
{
    const struct markers *m = s->markers;
    size_t at = strspn(buffer_text(&s->text), BLANKS);
    const char *open = m->body != NO_TOKEN ? "to=" : m->open.token == NO_TOKEN ? m->open.text : "";
    enum found found = at == s->text.size ? FOUND_START : find_at(s, at, open);
    if (found == FOUND_NOTHING)
        s->part = PART_ANSWER;
    else if (found == FOUND_WHOLE && m->body != NO_TOKEN)
        s->part = PART_HEADER;
    else if (found == FOUND_WHOLE)
        begin(s, PART_THINKING, at, strlen(open));
}

static void skip_label(struct reply_stream *s)
{
    const char *label = s->markers->opening + strlen(s->markers->open.text);
    enum found found = find_at(s, 0, label);
    if (found != FOUND_START)
        begin(s, PART_THINKING, 0, found == FOUND_WHOLE ? strlen(label) : 0);
}

/* Releases the text that is surely no marker, and acts on any that is spelt out. */
static void scan(struct reply_stream *s)
{
    const struct marker *close = &s->markers->close;
    if (s->part == PART_UNKNOWN)
        find_first_part(s);
    if (s->part == PART_LABEL)
        skip_label(s);
    if (s->part != PART_THINKING && s->part != PART_ANSWER)
        return;
    drop_front(&s->text, s->released ? 0 : strspn(buffer_text(&s->text), s->trimmed));
    size_t safe = s->text.size;
    for (size_t at = s->released; at < s->text.size && s->state == REPLY_GOING; at++) {
        enum found found = close->token == NO_TOKEN ? find_at(s, at, close->text) : FOUND_NOTHING;
        if (!found || !closes_thinking(s, at)) {
            found = find_end_at(s, at);
        } else if (found == FOUND_WHOLE) {
            close_thinking(s, at, strlen(close->text));
            scan(s);
            return;
        }
        if (found)
            safe = found == FOUND_WHOLE ? at : MIN(safe, at);
    }
    release(s, s->part == PART_THINKING ? before_blanks(s, safe) : safe);
}

/* A header is such as "assistant commentary to=functions.add json". */
static void begin_message(struct reply_stream *s)
{
    const char *header = buffer_text(&s->text), *to = strstr(header, "to=");
    if (to && s->reader.tools)
        tool_reader_address(&s->reader, to + 3, strcspn(to + 3, BLANKS));
    begin(s, !to && strstr(header, "analysis") ? PART_THINKING : PART_ANSWER, s->text.size, 0);
}

/* Each of these is false for a token that is only text. */
static bool take_harmony_marker(struct reply_stream *s, int32_t token)
{
    const struct markers *m = s->markers;
    size_t size;
    tokenizer_bytes(s->tokenizer, token, &size);
    if (s->part == PART_HEADER && token == m->body)
        begin_message(s);
    else if (s->part == PART_HEADER && !size)
        buffer_add(&s->text, " ");
    else if (token == m->open.token || token == m->close.token)
        begin(s, PART_HEADER, s->text.size, 0);
    return !size;
}

static bool take_marker(struct reply_stream *s, int32_t token)
{
    const struct markers *m = s->markers;
    size_t at = s->text.size;
    if (token == m->close.token && closes_thinking(s, at)) {
        close_thinking(s, at, 0);
        return true;
    }
    /* Qwen3.5 may go from its thinking straight into a call. */
    if (token == s->call_token && s->part == PART_THINKING && !is_mentioned(s, at))
        begin(s, PART_ANSWER, at, 0);
    bool opens = s->part == PART_ANSWER ? !s->has_thought && !s->trusted && !is_mentioned(s, at)
                                        : s->part == PART_UNKNOWN || !at;
    if (token == m->open.token && opens)
        begin(s, PART_LABEL, at, 0);
    return token == m->open.token && opens;
}

static void clear_piece(struct reply_stream *s)
{
    buffer_truncate(&s->thinking, 0);
    buffer_truncate(&s->answer, 0);
    s->answer_was_thinking = false;
}

/* Takes calls out of the answer. Returns them once the reply `is_over`. */
static const char *read_calls(struct reply_stream *s, bool is_over)
{
    if (!s->reader.tools)
        return NULL;
    tool_reader_push(&s->reader, &s->answer);
    s->trusted |= s->reader.is_in_call && !s->reader.is_bare; /* arguments may spell anything */
    if (!is_over || s->calls)
        return NULL;
    json_t *calls = tool_reader_finish(&s->reader, s->state == REPLY_ENDED, &s->answer);
    s->calls = json_array_size(calls) ? json_write(calls) : NULL;
    json_decref(calls);
    return s->calls;
}

static struct reply_piece piece_of(struct reply_stream *s, bool is_over)
{
    const char *calls = read_calls(s, is_over);
    return (struct reply_piece){buffer_text(&s->thinking), buffer_text(&s->answer),
                                s->answer_was_thinking, calls};
}

enum reply_state reply_stream_push(struct reply_stream *s, int32_t token, struct reply_piece *piece)
{
    clear_piece(s);
    if (s->state == REPLY_GOING && tokenizer_is_end(s->tokenizer, token)) {
        release(s, s->text.size);
        s->state = REPLY_ENDED;
    } else if (s->state == REPLY_GOING) {
        enum part before = s->part;
        bool is_marker =
            (s->markers->body == NO_TOKEN ? take_marker : take_harmony_marker)(s, token);
        if (s->part != before) /* a character that was cut short belongs to no part */
            buffer_truncate(&s->bytes, 0);
        if (!is_marker) {
            take_bytes(s, token);
            scan(s);
        }
    }
    *piece = piece_of(s, s->state != REPLY_GOING);
    return s->state;
}

struct reply_piece reply_stream_finish(struct reply_stream *s)
{
    clear_piece(s);
    if (s->state == REPLY_GOING)
        release(s, s->text.size);
    return piece_of(s, true);
}
