/* The files that go with a message: finding and reading them, and their form in its text. */
#pragma once

#include <sys/types.h>

#include "engine/base/buffer.h"
#include "engine/base/error.h"

enum {
    ATTACHMENT_LIMIT_BYTES = 4 << 20,
    ATTACHMENTS_LIMIT_BYTES = 16 << 20,
    ATTACHMENTS_LIMIT = 5000,
};

struct attachment {
    char *name; /* its path from the current or the home folder, then any lines, as in a.c:3-9 */
    char *text;
    ino_t inode; /* or 0 */
};

/* Starts as {0}. No file is there twice. */
struct attachments {
    struct attachment *items;
    size_t count, capacity;
    size_t bytes; /* of their texts */
};

/* Attaches all that `paths` name, or nothing. Each is a file, perhaps with lines (a.c:3-9, a.c:3-
 * or a.c:3), a folder or a glob; a file that was attached before is read afresh. `notes` gets a
 * sentence on whatever a folder or a glob leaves out. Unless `may_wait`, a pipe is refused. */
bool attachments_add(struct attachments *a, char *const *paths, size_t count, bool may_wait,
                     struct buffer *notes, struct error *err);
/* Drops those that have this name or last part of it, match it as a glob, or are in that folder. */
bool attachments_drop(struct attachments *a, const char *name, struct error *err);
void attachments_free(struct attachments *a);
/* Whether `path`, less any lines, is there. */
bool attachments_can_find(const char *path);
/* Whether its file now holds something else. One that cannot be read here has not changed. */
bool attachment_has_changed(const struct attachment *file);

/* Appends them as a message starts with them. */
void attachments_write(const struct attachments *a, struct buffer *message);
struct attachments_title {
    char text[61];
};

/* For a chat that starts with `message`: its first words after any files, or else the first one's
 * name. Empty if it has no files. */
struct attachments_title attachments_title(const char *message);
/* Attaches the files with which `message` starts, and returns the rest of it. */
const char *attachments_take(struct attachments *a, const char *message);
