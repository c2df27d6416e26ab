#include "engine/import/view.h"

#include "engine/base/numbers.h"
#include "engine/formats/blocks.h"

enum { TILE_ROWS = 64, LINES_AT_ONCE = 16, HALF_EXPONENT = 0x7c00 };

static size_t stored_index(const struct view *v, int row)
{
    int within = v->paired ? row % v->head_dim : 0, half = v->paired / 2;
    if (within < v->paired)
        row += (within < half ? 2 * within : 2 * (within - half) + 1) - within;
    return v->first + (v->run ? (size_t)row / v->run * v->step + row % v->run : (size_t)row);
}

static const uint8_t *value_at(const struct view *v, size_t line, size_t index)
{
    return v->data + tensor_type_bytes(v->type, line * v->line_values + index);
}

int view_tile_rows(const struct view *v)
{
    return v->transposed ? MAX(TILE_ROWS, tensor_formats[v->type].block_values) : TILE_ROWS;
}

/* Several lines go at once, so that each visit to a row fills a whole cache line of it. */
static void read_across(const struct view *v, size_t index, int count, float *values, size_t stride)
{
    float lines[LINES_AT_ONCE][BLOCK_MAX_VALUES];
    for (int column = 0; column < v->width; column += LINES_AT_ONCE) {
        int taken = MIN(LINES_AT_ONCE, v->width - column);
        for (int i = 0; i < taken; i++)
            tensor_decode(v->type, value_at(v, column + i, index), count, lines[i]);
        for (int row = 0; row < count; row++)
            for (int i = 0; i < taken; i++)
                values[row * stride + column + i] = lines[i][row];
    }
}

void view_read(const struct view *v, int first, int count, float *values, size_t stride)
{
    if (v->transposed && !v->run && !v->paired) {
        read_across(v, stored_index(v, first), count, values, stride);
        return;
    }
    for (int row = first; row < first + count; row++, values += stride) {
        if (v->transposed)
            read_across(v, stored_index(v, row), 1, values, stride);
        else
            tensor_decode(v->type, value_at(v, stored_index(v, row), 0), v->width, values);
    }
}

enum weight_type view_exact_type(const struct view *v)
{
    switch (v->transposed ? TENSOR_UNKNOWN : v->type) {
    case TENSOR_Q4_0:
        return WEIGHT_Q4;
    case TENSOR_Q5_0:
        return WEIGHT_Q5;
    case TENSOR_Q8_0:
        return WEIGHT_Q8;
    case TENSOR_Q3_K:
        return WEIGHT_Q4S;
    case TENSOR_Q4_K:
        return WEIGHT_Q4M;
    case TENSOR_Q5_K:
        return WEIGHT_Q5M;
    case TENSOR_Q6_K:
        return WEIGHT_Q6S;
    default:
        return WEIGHT_TYPE_COUNT;
    }
}

/* Copies the source's block into ours, from group `first` on. */
static void move_block(const struct block *from, int groups, const struct weight_format *format,
                       int first, struct weight_block *to)
{
    uint8_t shift = format->scaling == SCALING_OFFSET ? 0 : (1 << (format->bits - 1)) - from->zero;
    to->d = from->d;
    to->m = from->m;
    for (int g = 0; g < groups; g++) {
        uint8_t codes[GROUP_WEIGHTS];
        for (int i = 0; i < GROUP_WEIGHTS; i++)
            codes[i] = from->codes[g * GROUP_WEIGHTS + i] + shift;
        memcpy(to->codes + (first + g) * GROUP_WEIGHTS, codes, sizeof codes);
        to->plain[first + g] = from->d;
        to->first[first + g] = from->scales[2 * g];
        to->second[first + g] = from->scales[2 * g + 1];
        to->scale[first + g] = (uint8_t)from->scales[2 * g];
        to->minimum[first + g] = (uint8_t)from->minimums[2 * g];
    }
}

bool view_move_row(const struct view *v, int row, uint8_t *out)
{
    enum weight_type type = view_exact_type(v);
    const struct tensor_format *source = &tensor_formats[v->type];
    const uint8_t *bytes = value_at(v, stored_index(v, row), 0);
    int groups = v->width / GROUP_WEIGHTS, step = source->block_values / GROUP_WEIGHTS;
    struct weight_block ours;
    for (int g = 0; g < groups; g += step, bytes += source->block_bytes) {
        struct block theirs;
        block_unpack(v->type, bytes, &theirs);
        if ((theirs.d & HALF_EXPONENT) == HALF_EXPONENT ||
            (theirs.m & HALF_EXPONENT) == HALF_EXPONENT)
            return false;
        move_block(&theirs, step, &weight_formats[type], g % BLOCK_GROUPS, &ours);
        if ((g + step) % BLOCK_GROUPS == 0 || g + step == groups)
            row_put_block(type, out, v->width, g / BLOCK_GROUPS, &ours);
    }
    return true;
}
