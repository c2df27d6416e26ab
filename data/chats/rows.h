/* Whole chats to and from their rows, inside a transaction. */
#pragma once

#include "data/chats/database.h"

/* Reads a chat with all its messages, oldest first. The caller frees it, whatever happens. */
void rows_read_chat(struct chats *db, int64_t id, struct chat *chat);
/* Drops the messages that are off the current branch. */
void rows_keep_branch(struct chat *chat);

/* Writes a chat with its messages, which keep their ids. Gives it a new id if it has none, and
 * returns it. */
int64_t rows_write_chat(struct chats *db, const struct chat *chat);
/* Sets the end of its current branch, and the message that was added last. */
void rows_write_ends(struct chats *db, int64_t chat, int64_t leaf, int64_t newest);
void rows_write_settings(struct chats *db, int64_t chat, const struct chat_settings *settings);
/* Gives the message a new id if it has none, and returns it. */
int64_t rows_write_message(struct chats *db, int64_t chat, const struct chat_message *message);
/* Replaces the content and thinking of a message that is already there. */
void rows_write_content(struct chats *db, const struct chat_message *message);
/* Replaces its model, stop and figures. */
void rows_write_ending(struct chats *db, const struct chat_message *message);
/* Gives a chat without a title one that is made from `text`. */
void rows_offer_title(struct chats *db, int64_t chat, const char *text);
/* Fails the transaction unless the chat exists. */
void rows_require_chat(struct chats *db, int64_t chat);

/* Frees its strings. */
void chat_message_free(struct chat_message *message);
