/* What the readers of each format share: an import under way, and the chat that it is storing.
 *
 * As in database.h, the first failure is kept, and makes every later call do nothing. */
#pragma once

#include "data/chats/outline.h"
#include "data/chats/staging.h"
#include "data/transfer.h"

struct import {
    struct chats *db;
    struct staging staging;
    const char *name;
    struct excerpt text;
    const char *document; /* the start of the JSON value at hand; JSON Lines has many */
    const struct progress *progress;
    size_t chats_passed;   /* for messages, as is the next */
    size_t message_number; /* from 1; 0 outside one */
    struct imported done;

    /* The chat that is being read. It gets its id with its first message. */
    json_t *heading; /* what stands round the list that is being read, or NULL */
    struct chat chat;
    bool in_chat;
    struct buffer system;
    int64_t last_message;
};

void import_refuse(struct import *in, const char *subject, const char *problem);
/* Counts something that Hearth cannot keep, such as "images". */
void import_leave_out(struct import *in, const char *what, size_t count);
/* All of `text` but the items of `list`, which may be {0}. NULL once the import has failed. */
json_t *import_parse(struct import *in, struct excerpt text, struct excerpt list);
/* Tells that the import has got to `at` in its text, and lets other programs write. */
bool import_go_on(struct import *in, const char *at);
/* As outline_take_item, and then import_go_on. */
bool import_take_item(struct import *in, struct excerpt *list, struct excerpt *item);

/* A copy of the member `key`, or of `absent` if that is missing or null. */
char *import_copy_text(struct import *in, const json_t *object, const char *key,
                       const char *absent);
/* Appends the words of `content`, which is text or a list of parts, as further paragraphs. */
void import_add_words(struct import *in, const json_t *content, struct buffer *text,
                      struct buffer *thinking);

/* Ends any chat before it. The caller may then fill in more of `chat`. */
void import_start_chat(struct import *in, const json_t *heading);
void import_add_system(struct import *in, const json_t *content);
/* Returns its id. Thinking that stands between tags is cut out of its content, in place. */
int64_t import_store(struct import *in, struct chat_message message);
/* A `leaf` of 0 is the last message. */
void import_end_chat(struct import *in, int64_t leaf);

/* import_own.c: `top` is an export of ours, less its list of `chats`. */
void import_own(struct import *in, const json_t *top, struct excerpt chats);
/* import_chatgpt.c: a chat with a "mapping". */
void import_chatgpt(struct import *in, const json_t *chat);
/* import_turns.c: a message that follows the one before, as in OpenAI's form and ShareGPT's. */
bool import_is_turn(const json_t *value);
void import_turn(struct import *in, json_t *message);
/* Starts a chat of such messages. `heading` may be NULL. */
void import_start_turns(struct import *in, json_t *heading);
