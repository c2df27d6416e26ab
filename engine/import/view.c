#include "engine/import/view.h"

#include "engine/base/numbers.h"
#include "engine/formats/blocks.h"
#include "engine/formats/repack.h"

enum { TILE_ROWS = 64, LINES_AT_ONCE = 16 };

static size_t stored_index(const struct view *v, int row)
{
    int within = v->paired ? row % v->head_dim : 0, half = v->paired / 2;
    if (within < v->paired)
        row += (within < half ? 2 * within : 2 * (within - half) + 1) - within;
    const struct stretch *s = v->stretches;
    while (s->rows && row >= s->rows)
        row -= s++->rows;
    return s->first + (s->run ? (size_t)row / s->run * s->step + row % s->run : (size_t)row);
}

static const uint8_t *value_at(const struct view *v, size_t line, size_t index)
{
    return v->data + tensor_type_bytes(v->type, line * v->line_values + index);
}

static const uint8_t *exponent_at(const struct view *v, size_t line, size_t index)
{
    return v->exponents ? v->exponents + (line * v->line_values + index) / GROUP_WEIGHTS : NULL;
}

static void decode(const struct view *v, size_t line, size_t index, size_t count, float *values)
{
    tensor_decode(v->type, value_at(v, line, index), count, values);
    const uint8_t *exponents = exponent_at(v, line, index);
    for (size_t i = 0; exponents && i < count; i++)
        values[i] *= float_from_bits((uint32_t)exponents[i / GROUP_WEIGHTS] << 23);
}

bool view_move_row(const struct view *v, int row, uint8_t *out)
{
    size_t line = stored_index(v, row);
    return repack_row(v->type, value_at(v, line, 0), v->width, out) &&
           (!v->exponents || repack_exponents(exponent_at(v, line, 0), v->width, out));
}

int view_tile_rows(const struct view *v)
{
    return v->transposed ? MAX(TILE_ROWS, tensor_formats[v->type].block_values) : TILE_ROWS;
}

/* Reads as many of the rows as lie near the first, and returns how many that is. Several lines go
 * at once, so that each visit to a row fills a whole cache line of it. */
static int read_across(const struct view *v, int first, int count, float *values, size_t stride)
{
    int block = tensor_formats[v->type].block_values, near = 0;
    size_t start = stored_index(v, first) / block * block, span = 0, places[BLOCK_MAX_VALUES];
    for (; near < count; near++) {
        places[near] = stored_index(v, first + near) - start;
        if (places[near] >= BLOCK_MAX_VALUES)
            break;
        span = MAX(span, round_up(places[near] + 1, block));
    }
    float lines[LINES_AT_ONCE][BLOCK_MAX_VALUES];
    for (int column = 0; column < v->width; column += LINES_AT_ONCE) {
        int taken = MIN(LINES_AT_ONCE, v->width - column);
        for (int i = 0; i < taken; i++)
            decode(v, column + i, start, span, lines[i]);
        for (int row = 0; row < near; row++)
            for (int i = 0; i < taken; i++)
                values[row * stride + column + i] = lines[i][places[row]];
    }
    return near;
}

void view_read(const struct view *v, int first, int count, float *values, size_t stride)
{
    for (int done = 0, step = 1; done < count; done += step) {
        float *row = values + done * stride;
        if (!v->data)
            memset(row, 0, v->width * sizeof *row);
        else if (v->transposed)
            step = read_across(v, first + done, count - done, row, stride);
        else
            decode(v, stored_index(v, first + done), 0, v->width, row);
    }
}

struct view view_transposed(struct view v)
{
    int rows = v.rows;
    v.rows = v.width;
    v.width = rows;
    v.transposed = !v.transposed;
    return v;
}

struct view view_of_columns(struct view v, int first, int count)
{
    v.data = v.transposed ? value_at(&v, first, 0) : value_at(&v, 0, first);
    v.exponents = v.transposed ? exponent_at(&v, first, 0) : exponent_at(&v, 0, first);
    v.width = count;
    return v;
}
