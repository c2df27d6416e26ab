/* One open chat format, for the tests of prompts and of replies. */
#pragma once

#include "engine/text/chat_format.h"
#include "tests/unit/text/support.h"

/* Turns are written as {role, content}, with the rest left out. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define TURNS(...)                                                                                 \
    .turns = (struct chat_turn[]){__VA_ARGS__},                                                    \
    .count = sizeof((struct chat_turn[]){__VA_ARGS__}) / sizeof(struct chat_turn)

extern struct open_chat {
    struct tokenizer *tokenizer;
    struct chat_format *format;
    struct chat_prompt prompt;
    struct error err;
} chat;

void open_chat(const char *model, const char *template_path);
void open_chat_with(const char *model, const char *template);
/* The same for the gpt-2 fixture, with more control tokens: these, between spaces. */
void open_chat_with_tokens(const char *tokens, const char *template);
void close_chat(void);

/* Each sets `chat.prompt`, and returns its text. */
const char *render(struct chat_request request);
const char *render_hello(void);
