/* The chat database: each chat is a tree of messages, of which one branch is current.
 *
 * A handle serves one thread at a time; any number of handles and processes may share the file.
 * Every change is one transaction. Ids are rising integers that are never reused, and 0 is none.
 * Times are seconds since 1970. Stored text is always valid UTF-8: other bytes become U+FFFD. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/progress.h"

enum { CHAT_MESSAGE_LIMIT_BYTES = 64 << 20 };

struct chats;

/* Opens, creates or migrates the database at `path`. NULL is the user's own; ":memory:" is one
 * that stores nothing. Returns NULL on failure. */
struct chats *chats_open(const char *path, struct error *err);
void chats_close(struct chats *db);
/* Whether the user has a database yet: opening it would make one. */
bool chats_exist(void);

/* While another program holds the database, a call waits for a minute and then fails. With a
 * `watcher` it waits for as long as that lets it, asking every few milliseconds with the seconds so
 * far, and fails as cancelled. The watcher is borrowed and must not use `db`; NULL removes it. */
void chats_watch_waits(struct chats *db, const struct progress *watcher);
/* As chats_open, watched from the start: a migration has to wait like any other change. */
struct chats *chats_open_watched(const char *path, const struct progress *watcher,
                                 struct error *err);

/* For a handle whose thread must not wait for the disk. Every change then
 * outlives a kill, and calls `unflushed`, which is to have another handle call chats_flush soon, so
 * that it outlives the power too. Where the file has no write-ahead log, this does nothing. */
void chats_defer_flushes(struct chats *db, void (*unflushed)(void *context), void *context);
bool chats_flush(struct chats *db, struct error *err);
/* Moves all changes from the write-ahead log into the file itself, so that a copy of that is whole.
 * Closing a handle that made some does so too. False if a reader is in the way for now. */
bool chats_settle(struct chats *db);

/* NAN leaves a choice to the user's settings. */
struct chat_sampling {
    double temperature, top_k, top_p, min_p, repeat_penalty, max_tokens;
    double think; /* 0 or 1 */
};
#define CHAT_SAMPLING_UNSET ((struct chat_sampling){NAN, NAN, NAN, NAN, NAN, NAN, NAN})

struct chat_settings {
    const char *model;  /* as the model store names it; may be NULL */
    const char *system; /* NULL for the template's own */
    struct chat_sampling sampling;
    bool scripted; /* made by a script, and so listed after the user's own */
};

/* NAN is "not measured". Shares run from 0 to 1. */
struct stored_figures {
    double tokens, tokens_per_s, prompt_tokens, prompt_tokens_per_s, first_token_s;
    double computed, recall; /* the share of neurons computed, and the hit rate */
};
#define STORED_FIGURES_UNSET ((struct stored_figures){NAN, NAN, NAN, NAN, NAN, NAN, NAN})

enum chat_role { CHAT_USER, CHAT_ASSISTANT };

/* "user" or "assistant". */
const char *chat_role_name(enum chat_role role);

struct chat_message {
    int64_t id, parent; /* a first message has parent 0 */
    enum chat_role role;
    const char *content;  /* never NULL; of a reply, the answer alone */
    const char *thinking; /* without its markers, or NULL; unfinished if `content` is empty */
    int64_t created;
    int branch, branches; /* it is number `branch`, from 1, of `branches` siblings */
    const char *model;    /* which wrote this reply, or NULL */
    const char *stop;     /* why this reply ended; NULL if it was cut off by a crash */
    struct stored_figures figures;
};

/* Owns its strings. */
struct chat {
    int64_t id;
    const char *title; /* never NULL */
    int64_t created, updated;
    struct chat_settings settings;
    int64_t leaf;         /* the last message of the current branch */
    int64_t newest_aside; /* of a branch: the newest message that is off it, or 0 */
    struct chat_message *messages;
    size_t count;
};

/* Reads a chat with the messages of its current branch, first to last. */
bool chats_load(struct chats *db, int64_t id, struct chat *chat, struct error *err);
/* The same for the branch that ends at `leaf`, whichever is current. If that message is gone, the
 * current branch stands in. */
bool chats_load_branch(struct chats *db, int64_t id, int64_t leaf, struct chat *chat,
                       struct error *err);
/* Reads a chat with the messages of all its branches, oldest first. */
bool chats_load_tree(struct chats *db, int64_t id, struct chat *chat, struct error *err);
/* Accepts {0}, and leaves it. */
void chat_free(struct chat *chat);

/* Sets `id` to the chat that `name` means: an id, a title, or the start of just one title. NULL
 * means the chat most recently written to. Fails if there is none. */
bool chats_find(struct chats *db, const char *name, int64_t *id, struct error *err);

/* A new chat takes its title from its first message, and is not listed until it has one. */
bool chats_create(struct chats *db, const struct chat_settings *settings, int64_t *id,
                  struct error *err);
bool chats_set_settings(struct chats *db, int64_t chat, const struct chat_settings *settings,
                        struct error *err);
bool chats_rename(struct chats *db, int64_t chat, const char *title, struct error *err);

/* Adds a message below `parent` and makes it the current leaf. To edit or regenerate a message,
 * add another below the same parent. A reply is added empty, and then saved as it grows. */
bool chats_add(struct chats *db, int64_t chat, int64_t parent, enum chat_role role,
               const char *content, int64_t *id, struct error *err);
/* Stores the `thinking` and `content` so far of the reply `reply->id`. Call it about twice a
 * second: it does not wait for the disk. */
bool chats_save_partial(struct chats *db, const struct chat_message *reply, struct error *err);
/* Stores its `model`, `stop` and `figures` too. */
bool chats_save_reply(struct chats *db, const struct chat_message *reply, struct error *err);
/* True only if it is known not to be there, as when its chat has been deleted. */
bool chats_lack_message(struct chats *db, int64_t message);
/* Removes a message that has nothing below it, such as a reply that failed before its first word.
 * If it was the leaf, its newest sibling's branch becomes current, or else its parent. */
bool chats_remove_message(struct chats *db, int64_t message, struct error *err);

/* Makes a branch through `message` current: the present one if it passes there, else the one
 * with the newest message below it. */
bool chats_select(struct chats *db, int64_t message, struct error *err);
/* Selects the sibling `step` places after `message` (before, if negative), wrapping round. */
bool chats_step_branch(struct chats *db, int64_t message, int step, struct error *err);

/* Erases a chat, its words in the search index and its saved context. Unless NULL, `undo` gets
 * the only copy left: give it to chats_restore, or not, and then to chat_free. */
bool chats_delete(struct chats *db, int64_t chat, struct chat *undo, struct error *err);
/* Puts a deleted chat back under its old ids. */
bool chats_restore(struct chats *db, const struct chat *undo, struct error *err);

struct chat_summary {
    int64_t id, updated;
    const char *title, *model; /* never NULL */
    /* One line: the start of the last message, or in a search the words around the hit. */
    const char *preview;
    bool scripted;
    /* In a search only. */
    int64_t message;       /* the hit, for chats_select; 0 if it is in the title */
    size_t message_offset; /* in bytes, where in its content, or past that in its thinking */
    size_t match_start, match_end; /* in bytes, where in `preview` */
};

struct chat_list {
    struct chat_summary *items;
    size_t count, capacity;
};

/* Up to `limit` chats (0 for all), the most recently written first. */
bool chats_list(struct chats *db, size_t limit, struct chat_list *list, struct error *err);
/* Up to `limit` chats with a title or a message that holds the start of every word of `text`,
 * whatever its case or accents: titles first, then by the newest hit. Punctuation is searched for
 * like any other character. Blank text lists all chats, those of scripts last. */
bool chats_search(struct chats *db, const char *text, size_t limit, struct chat_list *list,
                  struct error *err);
/* Accepts {0}, and leaves it. */
void chat_list_free(struct chat_list *list);
