/* Adding many chats as if in one transaction, without keeping other writers waiting.
 *
 * They are written in short transactions with no leaf, which hides them, and a last one shows them
 * all. One process stages at a time, so whatever else is found staged was abandoned. */
#pragma once

#include "data/chats/database.h"

struct staging {
    struct chats *db;
    int lock;
    double since_s; /* when the transaction began */
    bool committed; /* some part */
};

/* Begins a writing transaction, as database_begin does. */
void staging_begin(struct staging *s, struct chats *db);
/* Lets others write, if their turn has come. No rows may be in the middle of being read. */
void staging_pause(struct staging *s);
/* Notes a chat that was just made, or, once it is known, the leaf that it is to get. */
void staging_note(struct staging *s, int64_t chat, int64_t leaf);
/* Shows the `count` chats that were noted; or, after a failure, erases them and sets `err`. */
bool staging_end(struct staging *s, size_t count, struct error *err);

/* Erases what a process that was killed had staged, if that needs no long wait for others. */
void staging_sweep(struct chats *db);
