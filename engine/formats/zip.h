/* The directory of a zip file in memory, so that its stored members can be used where they lie. */
#pragma once

#include "engine/base/reader.h"

struct zip_cursor {
    struct reader file, directory;
    uint64_t members_left;
};

struct zip_member {
    const char *name; /* borrowed, and not terminated */
    size_t name_bytes;
    bool compressed;
    const uint8_t *data;
    size_t size;
};

/* False if the file has no directory, as when it is cut short. */
bool zip_start(struct zip_cursor *zip, const void *bytes, size_t size);
/* Call it while `members_left` is not 0. False if the member is damaged. */
bool zip_next(struct zip_cursor *zip, struct zip_member *member);
