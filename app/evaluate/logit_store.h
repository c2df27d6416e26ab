/* Holds a reference run's logits until the tested run reaches the same tokens. A long context times
 * a large vocabulary is gigabytes, so rows past a fixed amount of memory wait in a nameless file.
 */
#pragma once

#include "engine/base/file.h"

enum { STORE_MEMORY_BYTES = 160 << 20 };

/* The first three fields are given, and the rest start as zero. */
struct logit_store {
    size_t row_bytes, memory_bytes;
    const char *folder; /* for the file */
    char *memory;       /* the rows that fit, and one more to read the others into */
    struct new_file file;
};

bool logit_store_put(struct logit_store *s, size_t row, const float *logits, struct error *err);
/* Good until the next call. NULL on failure. */
const float *logit_store_get(struct logit_store *s, size_t row, struct error *err);
void logit_store_close(struct logit_store *s);
