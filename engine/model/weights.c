#include "engine/model/weights.h"

#include "engine/base/numbers.h"

#define WEIGHT_FORMAT(type, name, bits, scaling) [type] = {#name, bits, scaling},
const struct weight_format weight_formats[WEIGHT_TYPE_COUNT] = {
    [WEIGHT_F16] = {"f16", 16, SCALING_PLAIN}, INTEGER_WEIGHT_TYPES(WEIGHT_FORMAT)};

enum { QUADS = GROUP_WEIGHTS / 4 };

/* Where one block's parts lie in a row, in bytes. */
struct block_place {
    int groups;
    size_t words, line_bytes;
    size_t head;          /* its f16 values */
    size_t first, second; /* its two runs of bytes, one for each group */
};

static size_t head_bytes(enum weight_scaling scaling, size_t groups)
{
    if (scaling == SCALING_PLAIN)
        return groups * 2;
    return divide_up(groups, BLOCK_GROUPS) * (scaling == SCALING_OFFSET ? 4 : 2);
}

size_t row_bytes(enum weight_type type, int width)
{
    if (type == WEIGHT_F16)
        return (size_t)width * 2;
    const struct weight_format *f = &weight_formats[type];
    size_t groups = (size_t)width / GROUP_WEIGHTS;
    size_t runs = f->scaling == SCALING_PLAIN ? 0 : groups * 2;
    return round_up(groups * 4 * f->bits + head_bytes(f->scaling, groups) + runs, 4);
}

static struct block_place place_block(const struct weight_format *f, int width, int index)
{
    size_t groups = (size_t)width / GROUP_WEIGHTS, before = (size_t)index * BLOCK_GROUPS;
    size_t scales = groups * 4 * f->bits, runs = scales + head_bytes(f->scaling, groups);
    return (struct block_place){
        .groups = (int)MIN(groups - before, BLOCK_GROUPS),
        .words = before * 4,
        .line_bytes = groups * 4,
        .head = scales + head_bytes(f->scaling, before),
        .first = runs + before,
        .second = runs + groups + before,
    };
}

static void put_group(int bits, const uint8_t *codes, uint8_t *word, size_t line_bytes)
{
    uint32_t quads[QUADS], lines[QUADS] = {0};
    memcpy(quads, codes, sizeof quads);
    for (int k = 0; k < QUADS; k++) {
        if (bits == 8)
            lines[k] = quads[k];
        else
            lines[k % 4] |= (quads[k] & 0x0f0f0f0fU) << (k / 4 * 4);
        if (bits == 5)
            lines[4] |= (quads[k] >> 4 & 0x01010101U) << k;
        if (bits == 6)
            lines[4 + k / 4] |= (quads[k] >> 4 & 0x03030303U) << (k % 4 * 2);
    }
    for (int line = 0; line < bits; line++)
        memcpy(word + line * line_bytes, &lines[line], 4);
}

static void get_group(int bits, const uint8_t *word, size_t line_bytes, uint8_t *codes)
{
    uint32_t quads[QUADS], lines[QUADS] = {0};
    for (int line = 0; line < bits; line++)
        memcpy(&lines[line], word + line * line_bytes, 4);
    for (int k = 0; k < QUADS; k++) {
        quads[k] = bits == 8 ? lines[k] : lines[k % 4] >> (k / 4 * 4) & 0x0f0f0f0fU;
        if (bits == 5)
            quads[k] |= (lines[4] >> k & 0x01010101U) << 4;
        if (bits == 6)
            quads[k] |= (lines[4 + k / 4] >> (k % 4 * 2) & 0x03030303U) << 4;
    }
    memcpy(codes, quads, sizeof quads);
}

void row_put_block(enum weight_type type, uint8_t *row, int width, int index,
                   const struct weight_block *block)
{
    const struct weight_format *f = &weight_formats[type];
    struct block_place at = place_block(f, width, index);
    for (int g = 0; g < at.groups; g++)
        put_group(f->bits, block->codes + g * GROUP_WEIGHTS, row + at.words + g * 4, at.line_bytes);

    size_t count = (size_t)at.groups, end = at.second + count;
    if (f->scaling == SCALING_PLAIN) {
        memcpy(row + at.head, block->plain, count * 2);
        end = at.head + count * 2;
    } else if (f->scaling == SCALING_OFFSET) {
        memcpy(row + at.head, (uint16_t[]){block->d, block->m}, 4);
        memcpy(row + at.first, block->scale, count);
        memcpy(row + at.second, block->minimum, count);
    } else {
        memcpy(row + at.head, &block->d, 2);
        memcpy(row + at.first, block->first, count);
        memcpy(row + at.second, block->second, count);
    }
    if (at.words + count * 4 == at.line_bytes)
        memset(row + end, 0, round_up(end, 4) - end);
}

void row_get_block(enum weight_type type, const uint8_t *row, int width, int index,
                   struct weight_block *block)
{
    const struct weight_format *f = &weight_formats[type];
    struct block_place at = place_block(f, width, index);
    for (int g = 0; g < at.groups; g++)
        get_group(f->bits, row + at.words + g * 4, at.line_bytes, block->codes + g * GROUP_WEIGHTS);

    size_t count = (size_t)at.groups;
    if (f->scaling == SCALING_PLAIN) {
        memcpy(block->plain, row + at.head, count * 2);
        return;
    }
    memcpy(&block->d, row + at.head, 2);
    if (f->scaling == SCALING_OFFSET) {
        memcpy(&block->m, row + at.head + 2, 2);
        memcpy(block->scale, row + at.first, count);
        memcpy(block->minimum, row + at.second, count);
    } else {
        memcpy(block->first, row + at.first, count);
        memcpy(block->second, row + at.second, count);
    }
}

/* Adds the first or second 16 weights of group `g`. */
static void add_half(const struct weight_format *f, const struct weight_block *block, int g,
                     int half, float *restrict values)
{
    int zero = 1 << (f->bits - 1);
    float scale, minimum = 0;
    if (f->scaling == SCALING_PLAIN) {
        scale = half_to_float(block->plain[g]);
    } else if (f->scaling == SCALING_SPLIT) {
        scale = half_to_float(block->d) * (float)(half ? block->second[g] : block->first[g]);
    } else {
        zero = 0;
        scale = half_to_float(block->d) * (float)block->scale[g];
        minimum = half_to_float(block->m) * (float)block->minimum[g];
    }
    const uint8_t *codes = block->codes + g * GROUP_WEIGHTS + half * 16;
    for (int i = 0; i < 16; i++)
        values[i] += scale * (float)(codes[i] - zero) - minimum;
}

void row_add(enum weight_type type, const uint8_t *row, int width, float *values)
{
    if (type == WEIGHT_F16) {
        for (int i = 0; i < width; i++)
            values[i] += half_to_float((uint16_t)(row[2 * i] | row[2 * i + 1] << 8));
        return;
    }
    struct weight_block block;
    for (int g = 0; g < width / GROUP_WEIGHTS; g++) {
        if (g % BLOCK_GROUPS == 0)
            row_get_block(type, row, width, g / BLOCK_GROUPS, &block);
        for (int half = 0; half < 2; half++)
            add_half(&weight_formats[type], &block, g % BLOCK_GROUPS, half,
                     values + g * GROUP_WEIGHTS + half * 16);
    }
}

void row_decode(enum weight_type type, const uint8_t *row, int width, float *values)
{
    row_add(type, row, width, memset(values, 0, (size_t)width * sizeof *values));
}
