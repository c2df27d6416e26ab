#include "engine/text/markers.h"

#include <stdio.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/text/messages.h"
#include "engine/text/tools.h"

#define BLANKS " \t\r\n"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_:|"

/* The words of a chat that is rendered to see what the template puts around them. */
#define PROBE_THINKING "ProbeThinking"
#define PROBE_ANSWER "ProbeAnswer"
#define PROBE_QUESTION "ProbeQuestion"

struct learner {
    struct markers *markers;
    struct tokenizer *tokenizer;
    const struct jinja *template;
    struct jinja_output output;
};

/* What the template makes of the turns, until the next call; empty if it fails. */
static const char *probe(struct learner *l, const struct chat_turn *turns, int count, bool asks)
{
    struct chat_request request = {.turns = turns, .count = count, .thinking = THINKING_ON};
    json_t *variables = messages_variables(&request, l->markers, l->tokenizer, FIT_AS_IT_IS);
    jinja_output_free(&l->output);
    bool ok = variables && l->template &&
              !json_object_set_new(variables, "add_generation_prompt", json_boolean(asks)) &&
              jinja_render(l->template, &(struct jinja_input){.variables = variables}, &l->output,
                           &(struct error){0});
    json_decref(variables);
    return ok ? l->output.text : "";
}

static const char *probe_thinking(struct learner *l, enum thinking_place place)
{
    static const struct chat_turn turns[] = {
        {.role = "user", .content = PROBE_QUESTION},
        {.role = "assistant", .content = PROBE_ANSWER, .thinking = PROBE_THINKING}};
    l->markers->place = place;
    return probe(l, turns, COUNT_OF(turns), false);
}

static void copy(char to[MARKER_MAX_BYTES], const char *from, size_t size)
{
    snprintf(to, MARKER_MAX_BYTES, "%.*s", (int)MIN(size, MARKER_MAX_BYTES), from);
}

/* The length of the <tag> or [TAG] that `text` starts with, or 0. */
static size_t tag_size(const char *text)
{
    if (*text != '<' && *text != '[')
        return 0;
    size_t size = 1 + strcspn(text + 1, "<>[]" BLANKS);
    return size > 1 && size < MARKER_MAX_BYTES / 2 && text[size] == (*text == '<' ? '>' : ']')
               ? size + 1
               : 0;
}

static bool set_pair(struct markers *m, const char *open, const char *close, const char *opening,
                     const char *closing)
{
    copy(m->open.text, open, strlen(open));
    copy(m->close.text, close, strlen(close));
    snprintf(m->opening, sizeof m->opening, "%s%s", open, opening);
    copy(m->closing, closing, strlen(closing));
    return true;
}

/* Tags in angle brackets have lines of their own. */
static bool set_usual_pair(struct markers *m, const char *open, const char *close)
{
    char closing[MARKER_MAX_BYTES];
    snprintf(closing, sizeof closing, *open == '<' ? "\n%s\n\n" : "%s", close);
    return set_pair(m, open, close, *open == '<' ? "\n" : "", closing);
}

static bool has_token(const struct learner *l, const char *text)
{
    return tokenizer_marker(l->tokenizer, text) != NO_TOKEN;
}

/* Pairs whose spelling does not say what they are for. */
static bool find_known_pair(struct learner *l)
{
    struct markers *m = l->markers;
    if (tokenizer_has_channels(l->tokenizer)) {
        m->body = tokenizer_marker(l->tokenizer, "<|message|>");
        return set_pair(m, "<|channel|>", "<|end|>", "analysis<|message|>",
                        HARMONY_NEXT HARMONY_ANSWER);
    }
    if (has_token(l, "<|channel>") && has_token(l, "<channel|>"))
        return set_pair(m, "<|channel>", "<channel|>", "thought\n", "<channel|>");
    return has_token(l, "◁think▷") && set_usual_pair(m, "◁think▷", "◁/think▷");
}

/* The tags on both sides of the thinking in a rendered chat. */
static bool find_pair_around(struct markers *m, const char *text)
{
    const char *thinking = strstr(text, PROBE_THINKING), *answer = strstr(text, PROBE_ANSWER);
    if (!thinking || !answer || answer < thinking)
        return false;
    const char *open = thinking, *closing = thinking + strlen(PROBE_THINKING);
    while (open > text && *open != '<' && *open != '[')
        open--;
    const char *close = closing + strspn(closing, BLANKS), *after_open = open + tag_size(open);
    if (!tag_size(open) || !tag_size(close) || after_open + strspn(after_open, BLANKS) != thinking)
        return false;
    copy(m->open.text, open, tag_size(open));
    copy(m->close.text, close, tag_size(close));
    copy(m->opening, open, thinking - open);
    copy(m->closing, closing, answer - closing);
    return true;
}

/* What would close the tag: <|START_X|> has <|END_X|>, <x> has </x>, and <|x|> has <|/x|>. */
static void closer_of(const char *open, char close[MARKER_MAX_BYTES])
{
    static const char *const words[][2] = {
        {"START", "END"}, {"BEGIN", "END"}, {"start", "end"}, {"begin", "end"}};
    const char *at = open + 1 + (open[1] == '|'), *old = "", *fresh = "/";
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strstr(open, words[i][0])) {
            at = strstr(open, old = words[i][0]);
            fresh = words[i][1];
        }
    }
    snprintf(close, MARKER_MAX_BYTES, "%.*s%s%s", (int)(at - open), open, fresh, at + strlen(old));
}

/* A tag in `text` that is named for thinking, and whose closer is a token or is in `others`. With
 * no `others`, one that ends the text. */
static bool find_named_pair(struct learner *l, const char *text, const char *others)
{
    for (const char *at = text; (at = strpbrk(at, "<[")); at++) {
        char open[MARKER_MAX_BYTES], close[MARKER_MAX_BYTES];
        size_t size = tag_size(at);
        if (!size || strspn(at + 1, NAME_LETTERS) != size - 2)
            continue;
        copy(open, at, size);
        if (!strcasestr(open, "think") && !strcasestr(open, "thought") &&
            !strcasestr(open, "reason"))
            continue;
        closer_of(open, close);
        if (others ? has_token(l, close) || strstr(others, close)
                   : !at[size + strspn(at + size, BLANKS)])
            return set_usual_pair(l->markers, open, close);
    }
    return false;
}

static bool find_pair_in_vocabulary(struct learner *l)
{
    char text[MARKER_MAX_BYTES];
    size_t size;
    for (int32_t token = 0; token < tokenizer_size(l->tokenizer); token++) {
        const char *spelt = tokenizer_marker_text(l->tokenizer, token, &size);
        if (!spelt)
            continue;
        copy(text, spelt, size);
        if (find_named_pair(l, text, ""))
            return true;
    }
    return false;
}

/* Returns the probe that shows the thinking, or an empty text. */
static const char *find_place(struct learner *l, const char *source)
{
    const char *text = probe_thinking(l, THINKING_IN_FIELD);
    if (strstr(text, PROBE_THINKING) || strstr(source, "reasoning_content"))
        return text;
    text = probe_thinking(l, THINKING_IN_CHUNK);
    if (strstr(text, PROBE_THINKING) && !strstr(text, PROBE_THINKING "'") &&
        !strstr(text, PROBE_THINKING "\"")) /* quoted, it is the list itself that was printed */
        return text;
    l->markers->place = THINKING_IN_CONTENT;
    return "";
}

static void learn_thinking(struct learner *l, const char *source)
{
    static const struct chat_turn question = {.role = "user", .content = PROBE_QUESTION};
    struct markers *m = l->markers;
    set_usual_pair(m, THINK_OPEN, THINK_CLOSE);
    const char *shown = find_place(l, source);
    m->thinks = find_known_pair(l) || find_pair_around(m, shown) ||
                find_named_pair(l, probe(l, &question, 1, true), NULL) ||
                find_named_pair(l, source, source) || find_pair_in_vocabulary(l) ||
                strstr(source, THINK_CLOSE);
    m->open.token = tokenizer_adopt_marker(l->tokenizer, m->open.text);
    m->close.token = tokenizer_adopt_marker(l->tokenizer, m->close.text);
    if (m->body == NO_TOKEN) {
        tokenizer_show_marker(l->tokenizer, m->open.token);
        tokenizer_show_marker(l->tokenizer, m->close.token);
    }
}

bool markers_add_end(struct markers *m, struct tokenizer *t, const char *text)
{
    int32_t token = tokenizer_marker(t, text);
    if (m->body != NO_TOKEN && token == m->close.token)
        return true;
    tokenizer_mark_end(t, token);
    for (int i = 0; i < m->end_count; i++)
        if (!strcmp(m->ends[i].text, text))
            return true;
    if (m->end_count == MARKERS_MAX_ENDS || strlen(text) >= MARKER_MAX_BYTES)
        return token != NO_TOKEN;
    copy(m->ends[m->end_count].text, text, strlen(text));
    m->ends[m->end_count++].token = token;
    return true;
}

/* What follows an answer: a tag, or else the line that brings in the next question. */
static void learn_end_of_turn(struct learner *l)
{
    static const struct chat_turn turns[] = {{.role = "user", .content = "Hello"},
                                             {.role = "assistant", .content = PROBE_ANSWER},
                                             {.role = "user", .content = PROBE_QUESTION}};
    const char *after = strstr(probe(l, turns, COUNT_OF(turns), true), PROBE_ANSWER);
    const char *next = after ? strstr(after, PROBE_QUESTION) : NULL;
    if (!next)
        return;
    after += strlen(PROBE_ANSWER);
    const char *start = after + strspn(after, BLANKS);
    char end[MARKER_MAX_BYTES];
    copy(end, start, tag_size(start));
    bool is_token = tokenizer_adopt_marker(l->tokenizer, end) != NO_TOKEN;
    if (!is_token && start > after && start[-1] == '\n') {
        size_t size = *end ? strlen(end) : MIN(strcspn(start, "\n"), (size_t)(next - start));
        while (size && start[size - 1] == ' ')
            size--;
        /* A line with no word in it, such as a rule, may well be part of an answer. */
        copy(end, start - 1, strcspn(start, NAME_LETTERS) < size ? size + 1 : 0);
    }
    if (*end && strcmp(end, l->markers->close.text) != 0)
        markers_add_end(l->markers, l->tokenizer, end);
}

static void learn_tools(struct learner *l, const char *source)
{
    const struct tool_format *format = l->markers->tool_format = tool_format_find(source);
    l->markers->shows_calls = strstr(source, "tool_calls");
    for (size_t i = 0; format && format->markers[i]; i++)
        tokenizer_show_marker(l->tokenizer, tokenizer_marker(l->tokenizer, format->markers[i]));
}

void markers_learn(struct markers *m, struct tokenizer *t, const struct jinja *template,
                   const char *source)
{
    struct learner l = {m, t, template, {0}};
    *m = (struct markers){.body = NO_TOKEN};
    learn_thinking(&l, source);
    learn_end_of_turn(&l);
    learn_tools(&l, source);
    jinja_output_free(&l.output);
    for (int32_t token = 0; token < tokenizer_size(t); token++) {
        char end[MARKER_MAX_BYTES];
        size_t size;
        const char *text = tokenizer_marker_text(t, token, &size);
        if (text && size < sizeof end && m->end_count < MARKERS_MAX_OWN_ENDS &&
            tokenizer_is_end(t, token)) {
            copy(end, text, size);
            markers_add_end(m, t, end);
        }
    }
}
