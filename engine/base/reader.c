#include "engine/base/reader.h"

#include "engine/base/numbers.h"

struct reader reader_over(const void *bytes, size_t size)
{
    const uint8_t *start = bytes ? bytes : "";
    return (struct reader){.next = start, .end = start + size};
}

size_t reader_left(const struct reader *r)
{
    return r->failed ? 0 : (size_t)(r->end - r->next);
}

const uint8_t *reader_take(struct reader *r, uint64_t size)
{
    if (r->failed || size > reader_left(r)) {
        r->failed = true;
        return NULL;
    }
    r->next += size;
    return r->next - size;
}

const uint8_t *reader_take_items(struct reader *r, uint64_t count, size_t item_bytes)
{
    uint64_t size;
    return reader_take(r, __builtin_mul_overflow(count, item_bytes, &size) ? UINT64_MAX : size);
}

uint64_t reader_unsigned(struct reader *r, int bytes)
{
    const uint8_t *start = reader_take(r, bytes);
    uint64_t value = 0;
    for (int i = 0; start && i < bytes; i++)
        value |= (uint64_t)start[i] << 8 * i;
    return value;
}

int64_t reader_signed(struct reader *r, int bytes)
{
    uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
    return (int64_t)((reader_unsigned(r, bytes) ^ sign) - sign);
}

float reader_float(struct reader *r)
{
    return float_from_bits((uint32_t)reader_unsigned(r, sizeof(float)));
}

double reader_double(struct reader *r)
{
    uint64_t bits = reader_unsigned(r, sizeof bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
