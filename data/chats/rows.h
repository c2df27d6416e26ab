/* Whole chats to and from their rows, inside a transaction. */
#pragma once

#include "data/chats/database.h"

/* Reads a chat with all its messages, oldest first. The caller frees it, whatever happens. */
void rows_read_chat(struct chats *db, int64_t id, struct chat *chat);
/* Drops the messages that are off the current branch. */
void rows_keep_branch(struct chat *chat);

enum row_ids { IDS_KEEP, IDS_NEW };
/* Writes a chat whose messages have rising ids, and returns its id. */
int64_t rows_write_chat(struct chats *db, const struct chat *chat, enum row_ids ids);
void rows_write_settings(struct chats *db, int64_t chat, const struct chat_settings *settings);
/* Gives the message a new id if it has none, and returns it. */
int64_t rows_write_message(struct chats *db, int64_t chat, const struct chat_message *message);
/* Replaces the text of a message that is already there. */
void rows_write_content(struct chats *db, int64_t message, const char *content);
/* Replaces its model, stop and figures. */
void rows_write_ending(struct chats *db, const struct chat_message *message);
/* Gives a chat without a title one that is made from `text`. */
void rows_offer_title(struct chats *db, int64_t chat, const char *text);
/* Fails the transaction unless the chat exists. */
void rows_require_chat(struct chats *db, int64_t chat);

/* The message with this id among the first `count`, whose ids rise. NULL if there is none. */
struct chat_message *messages_find(struct chat_message *messages, size_t count, int64_t id);
