/* The bytes of an archive, which its reader and its writer share: a header, the contents, and last
 * a JSON table {"metadata", "sum", "entries"}. The file is a whole number of pages. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ARCHIVE_MAGIC "HEARTH\r\n"

enum { ARCHIVE_HASH_BYTES = 32 };

struct archive_header {
    char magic[8];
    char kind[16];
    uint64_t table_offset, table_bytes;
    uint8_t table_hash[ARCHIVE_HASH_BYTES]; /* SHA-256 */
};

/* What `size` bytes at `offset`, a multiple of 4, add to the sum of the contents. Zeros add
 * nothing, so gaps need not be written, and pieces may be summed in any order. */
uint64_t archive_sum(uint64_t offset, const void *bytes, size_t size);

/* A sealed file's modification time has this many nanoseconds, which its hash decides. Any later
 * write changes them. */
long archive_seal(const struct archive_header *header);
