/* The key that HTTP clients must show. Only its digest is held. */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"

struct api_key {
    uint8_t digest[32];
    char source[4096]; /* for the user: the variable's name, or the file's */
};

/* From $HEARTH_API_KEY, or else from a private file, which is made if there is none. */
bool api_key_load(struct api_key *key, struct error *err);
/* Its time tells nothing of the key. `shown` may be NULL. */
bool api_key_matches(const struct api_key *key, const char *shown);
