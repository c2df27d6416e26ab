/* Messages to the prompt that a model was trained on, through its chat template. */
#pragma once

#include <jansson.h>

#include "engine/run/sampler.h"
#include "engine/text/tokenizer.h"

struct chat_turn {
    const char *role; /* "system", "user", "assistant" or "tool" */
    const char *content;
    /* Of a reply, or NULL. Without it, a `content` that starts with <think> is taken apart. */
    const char *thinking;
    const char *calls;   /* that a reply made, as JSON: [{"id", "name", "arguments"}]; or NULL */
    const char *call_id; /* the one that a tool's turn answers */
};

enum thinking { THINKING_DEFAULT, THINKING_ON, THINKING_OFF };

/* From "on", "off" or NULL. */
enum thinking thinking_from_word(const char *word);

struct chat_request {
    const struct chat_turn *turns;
    int count;
    enum thinking thinking;
    /* The last turn is an unfinished reply, for the model to go on with. If it has no content, the
     * model goes on thinking. */
    bool continue_last;
    /* What the model may call, as JSON: [{"type": "function", "function": {...}}]; or NULL. */
    const char *tools;
};

/* Where a prompt leaves the model. */
enum reply_start { START_FREE, START_IN_THINKING, START_AFTER_THINKING };

/* Starts as {0}. */
struct chat_prompt {
    char *text;
    struct token_list tokens; /* with one BOS, if the model wants one */
    /* What a reply stream needs to know. */
    const struct markers *markers; /* the format's; NULL for a raw prompt */
    const char *tools;             /* the request's, borrowed */
    enum reply_start start;
    bool resumes;     /* the prompt ends in the reply's own words */
    bool drops_space; /* a space that starts the reply belongs to the format */
    bool quotes_ends; /* the chat spells out an end token, so the reply may too */
};

struct chat_format;

/* `model_path` is as for tokenizer_open. The template is the file `template_path` unless that is
 * NULL, else the model's own, else a plain dialogue. Borrows `tokenizer`. NULL on failure. */
struct chat_format *chat_format_open(const char *model_path, struct tokenizer *tokenizer,
                                     const char *template_path, struct error *err);
/* The same for one of Ollama's models, whose `modelfile` (see modelfile.h) it borrows too. */
struct chat_format *chat_format_open_with(const char *model_path, struct tokenizer *tokenizer,
                                          const char *template_path, const json_t *modelfile,
                                          struct error *err);
void chat_format_close(struct chat_format *f);
/* False for the plain dialogue. */
bool chat_format_has_template(const struct chat_format *f);

/* Replaces `prompt` with one that asks for the assistant's next turn. No control token ever comes
 * from a turn's content. If the template refuses or ignores a system message, or refuses two turns
 * of one role in a row, they are merged. */
bool chat_format_render(const struct chat_format *f, const struct chat_request *request,
                        struct chat_prompt *prompt, struct error *err);
/* Replaces `prompt` with `text` itself, control tokens and all, for the model to go on with. */
bool chat_format_raw(const struct chat_format *f, const char *text, struct chat_prompt *prompt,
                     struct error *err);
void chat_prompt_free(struct chat_prompt *prompt);

/* Overwrites the fields of `sampling` on which the model's publisher gives sensible advice. */
void chat_format_advise(const struct chat_format *f, struct sampling *sampling);
