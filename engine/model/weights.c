#include "engine/model/weights.h"

#include "engine/base/numbers.h"

#define GROUP_STEP static inline
#define GROUP_UNROLLED _Pragma("GCC unroll 8")
typedef uint32_t group_word;
typedef float group_real;

GROUP_STEP float real_of_number(uint32_t number)
{
    return (float)(int32_t)number;
}

GROUP_STEP float real_of_bits(uint32_t bits)
{
    return float_from_bits(bits);
}

GROUP_STEP uint32_t look_up_entries(const uint16_t *book, int size, uint32_t indices)
{
    (void)size;
    return book[indices & 0xffff] | (uint32_t)book[indices >> 16] << 16;
}

#include "engine/model/groups.h"

#define WEIGHT_FORMAT(type, name, ...) [type] = {#name, __VA_ARGS__},
const struct coding weight_formats[WEIGHT_TYPE_COUNT] = {[WEIGHT_F16] = {.name = "f16", .bits = 16},
                                                         INTEGER_WEIGHT_TYPES(WEIGHT_FORMAT)};

enum { QUADS = GROUP_WEIGHTS / 4 };

size_t row_bytes(enum weight_type type, int width)
{
    if (type == WEIGHT_F16)
        return (size_t)width * 2;
    const struct coding *c = &weight_formats[type];
    size_t groups = (size_t)width / GROUP_WEIGHTS;
    return round_up(groups * (4 * c->lines + c->runs) + head_bytes(c->scaling, groups), 4);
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

void row_put_block(enum weight_type type, uint8_t *row, int width, int index,
                   const struct weight_block *block)
{
    const struct coding *c = &weight_formats[type];
    size_t groups = (size_t)width / GROUP_WEIGHTS, before = (size_t)index * BLOCK_GROUPS;
    size_t count = MIN(groups - before, BLOCK_GROUPS);
    for (size_t g = 0; g < count; g++)
        put_group(c->bits, block->codes + g * GROUP_WEIGHTS, row + (before + g) * 4, groups * 4);

    uint8_t *head = row + groups * 4 * c->lines, *runs = head + head_bytes(c->scaling, groups);
    head += head_bytes(c->scaling, before);
    if (c->scaling == SCALING_PLAIN) {
        memcpy(head, block->plain, count * 2);
    } else if (c->scaling == SCALING_OFFSET) {
        memcpy(head, (uint16_t[]){block->d, block->m}, 4);
        memcpy(runs + before, block->scale, count);
        memcpy(runs + groups + before, block->minimum, count);
    } else {
        memcpy(head, &block->d, 2);
        memcpy(runs + before, block->first, count);
        memcpy(runs + groups + before, block->second, count);
    }
    uint8_t *padding = runs + groups * c->runs;
    memset(padding, 0, (size_t)(row + row_bytes(type, width) - padding));
}

static float half_at(const uint8_t *bytes)
{
    return half_to_float((uint16_t)(bytes[0] | bytes[1] << 8));
}

static struct stored_scales get_scales(const uint8_t *row, size_t groups, size_t group,
                                       struct coding c)
{
    const uint8_t *head = row + groups * 4 * c.lines, *runs = head + head_bytes(c.scaling, groups);
    struct stored_scales s = {0};
    for (int run = 0; run < c.runs; run++) {
        uint8_t byte = runs[run * groups + group];
        s.runs[run] = run_is_signed(run, c) ? (uint32_t)(int8_t)byte : byte;
    }
    memcpy(&s.last_line, head - (groups - group) * 4, 4);
    const uint8_t *end = head + head_bytes(c.scaling, group + 1); /* of this group's factors */
    if (c.scaling == SCALING_AFFINE) {
        s.d = half_at(head + group * 2);
        s.m = half_at(head + (groups + group) * 2);
    } else if (has_minimums(c)) {
        s.d = half_at(end - 4);
        s.m = half_at(end - 2);
    } else if (c.scaling != SCALING_EXPONENT) {
        s.d = half_at(end - 2);
    }
    return s;
}

/* Less their zero. */
static void get_codes(const uint8_t *word, size_t line_bytes, const uint32_t *runs, struct coding c,
                      int8_t *codes)
{
    uint32_t lines[QUADS] = {0};
    for (int line = 0; line < c.lines; line++)
        memcpy(&lines[line], word + line * line_bytes, 4);
    look_up_lines(lines, runs, c);
    if (c.codes == CODES_PLAIN) {
        uint32_t shift = (128U - code_zero(c)) * 0x01010101U; /* no byte carries */
        GROUP_UNROLLED
        for (int k = 0; k < QUADS; k++)
            memcpy(codes + 4 * k, &(uint32_t){(quad_codes(lines, k, c.bits) + shift) ^ 0x80808080U},
                   4);
        return;
    }
    const int8_t *levels = levels_of(c);
    for (int k = 0; k < QUADS; k++) {
        uint32_t nibbles = lines[nibble_line(k, c)] >> 4 * nibble_is_high(k, c);
        for (int i = 0; i < 4; i++)
            codes[4 * k + i] = levels[nibbles >> 8 * i & 15];
    }
}

void row_add(enum weight_type type, const uint8_t *row, int width, float *values)
{
    if (type == WEIGHT_F16) {
        for (int i = 0; i < width; i++)
            values[i] += half_at(row + 2 * i);
        return;
    }
    struct coding c = weight_formats[type];
    size_t groups = (size_t)width / GROUP_WEIGHTS;
    for (size_t group = 0; group < groups; group++) {
        struct stored_scales s = get_scales(row, groups, group, c);
        int8_t codes[2][GROUP_WEIGHTS / 2];
        get_codes(row + group * 4, groups * 4, s.runs, c, (int8_t *)codes);
        for (int half = 0; half < 2; half++, values += GROUP_WEIGHTS / 2) {
            float scale = half_scale(&s, half, c);
            float minimum = has_minimums(c) ? half_minimum(&s, half, c) : 0;
            for (int i = 0; i < GROUP_WEIGHTS / 2; i++)
                values[i] += scale * (float)codes[half][i] - minimum;
        }
    }
}

void row_decode(enum weight_type type, const uint8_t *row, int width, float *values)
{
    row_add(type, row, width, memset(values, 0, (size_t)width * sizeof *values));
}
