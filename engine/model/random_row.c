#include "engine/model/random_row.h"

#include "engine/base/numbers.h"
#include "engine/base/random.h"

enum { SAMPLE_WIDTH = 4 * BLOCK_GROUPS * GROUP_WEIGHTS };

static void put_half(uint8_t *head, size_t index, float value)
{
    memcpy(head + 2 * index, &(uint16_t){half_from_float(value)}, 2);
}

/* The factors are near `size`, of either sign. Minimums are such as to centre the weights. */
static void fill(enum weight_type type, int width, float size, uint64_t *random, uint8_t *row)
{
    const struct coding *c = &weight_formats[type];
    size_t groups = (size_t)width / GROUP_WEIGHTS, halves = head_bytes(c->scaling, groups) / 2;
    for (size_t at = 0, end = row_bytes(type, width); at < end; at += 4)
        memcpy(row + at, &(uint32_t){(uint32_t)random_next(random)}, 4);
    uint8_t *head = row + groups * 4 * c->lines;
    for (size_t g = 0; c->scaling == SCALING_EXPONENT && g < groups; g++)
        head[g] = (uint8_t)(128 + floor(log2f(size) + 2 * random_unit(random) - 0.5));

    bool apart = c->scaling == SCALING_AFFINE;
    bool together = c->scaling == SCALING_OFFSET || c->scaling == SCALING_SPLIT_OFFSET;
    float middle = (float)((1 << c->bits) - 1) / 2;
    for (size_t i = 0; i < (apart ? groups : halves); i += 1 + together) {
        float d = size * (float)(0.75 + random_unit(random) / 2);
        d = random_next(random) & 1 ? d : -d;
        put_half(head, i, d);
        if (apart)
            put_half(head, groups + i, -d * middle);
        if (together)
            put_half(head, i + 1, d * middle);
    }
}

void row_make_random(enum weight_type type, int width, float deviation, uint64_t *random,
                     uint8_t *row)
{
    uint8_t sample[2 * SAMPLE_WIDTH];
    float values[SAMPLE_WIDTH], squares = 0;
    fill(type, SAMPLE_WIDTH, 1, random, sample);
    row_decode(type, sample, SAMPLE_WIDTH, values);
    for (int i = 0; i < SAMPLE_WIDTH; i++)
        squares += values[i] * values[i];
    fill(type, width, deviation / sqrtf(squares / SAMPLE_WIDTH), random, row);
}
