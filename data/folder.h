/* Folders: listing, measuring and removing what they hold. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "engine/base/error.h"

struct listed_file {
    char *name; /* relative, with slashes */
    uint64_t bytes;
    struct timespec modified;
    char hash[65]; /* in hex, where a server gave one */
};

/* Starts as {0}. As with a buffer, `failed` stays set once memory has run out. */
struct listing {
    struct listed_file *items;
    size_t count, capacity;
    bool failed;
};

/* Adds an item with a copy of `name`. NULL if memory ran out. */
struct listed_file *listing_add(struct listing *l, const char *name, uint64_t bytes);
const struct listed_file *listing_find(const struct listing *l, const char *name);
uint64_t listing_bytes(const struct listing *l);
void listing_sort(struct listing *l);
void listing_free(struct listing *l);

/* Lists by name the regular files in `folder` and up to `depth` folders below it, following links.
 * What cannot be read is left out, and so is everything if `folder` is NULL. */
struct listing folder_files(const char *folder, int depth);
/* Lists by name the folders directly in `folder`. */
struct listing folder_subfolders(const char *folder);
uint64_t folder_bytes(const char *folder);
/* Removes a folder with all that it holds, following no link. It need not exist. */
bool folder_remove(const char *folder, struct error *err);
bool is_folder(const char *path);
