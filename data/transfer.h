/* Chats to and from files: Markdown to read, JSON to keep. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "data/chats.h"
#include "engine/base/buffer.h"

enum { IMPORT_LIMIT_BYTES = 512 << 20 };

enum export_format {
    EXPORT_JSON,     /* every branch and figure; chats_import reads it back */
    EXPORT_MARKDOWN, /* the current branch */
};

/* A chat as an export holds it. NULL if memory ran out. */
json_t *chat_json(const struct chat *chat);

/* Writes one chat, or all of them if `chat` is 0. */
bool chats_export(struct chats *db, int64_t chat, enum export_format format, FILE *out,
                  struct error *err);
/* The same into a file, atomically and for its owner only. */
bool chats_export_file(struct chats *db, int64_t chat, enum export_format format, const char *path,
                       struct error *err);

struct imported {
    size_t chats, messages;
    int64_t last_chat;
    struct omission {
        char what[32]; /* such as "images" */
        size_t count;
    } left_out[12]; /* up to the first whose count is 0 */
};

/* Appends a sentence on what was left out, if anything was. */
void imported_describe_omissions(const struct imported *done, struct buffer *text);

/* Adds, as new chats, all or nothing of our own JSON, ChatGPT's or ShareGPT's, or of messages that
 * have a "role" and a "content": in lists, or as JSON Lines. Others may write meanwhile.
 * `name` is for error messages, and `progress` may be NULL. */
bool chats_import(struct chats *db, const char *bytes, size_t size, const char *name,
                  const struct progress *progress, struct imported *result, struct error *err);
/* A NULL `path` is standard input. */
bool chats_import_file(struct chats *db, const char *path, const struct progress *progress,
                       struct imported *result, struct error *err);
