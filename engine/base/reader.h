/* A checked cursor over bytes that came from a stranger. Numbers are little-endian. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A read past the end sets `failed`, which stays set; that read and all later ones give zeros or
 * NULL. So a parser checks once per record, not once per field. */
struct reader {
    const uint8_t *next, *end;
    bool failed;
};

struct reader reader_over(const void *bytes, size_t size);
size_t reader_left(const struct reader *r);
/* The next `size` bytes, borrowed and at any alignment. */
const uint8_t *reader_take(struct reader *r, uint64_t size);
/* The same for `count` items, safe against overflow. */
const uint8_t *reader_take_items(struct reader *r, uint64_t count, size_t item_bytes);
/* An unsigned number of 1 to 8 bytes. */
uint64_t reader_unsigned(struct reader *r, int bytes);
/* A two's complement number of 1 to 8 bytes. */
int64_t reader_signed(struct reader *r, int bytes);
float reader_float(struct reader *r);
double reader_double(struct reader *r);
