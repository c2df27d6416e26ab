#include "engine/pack/convert.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/formats/diagnosis.h"
#include "engine/pack/quantize.h"

static const float LARGEST_WEIGHT = 65504; /* that f16 holds */

struct job {
    const struct conversion *conversion;
    int tile_rows, tiles_per_piece;
    _Atomic(const char *) unsound; /* the name of a tensor with a bad weight */
    atomic_bool out_of_memory;
};

/* The row's length, or NAN if a weight is not a number or is too large. */
static float measure(const float *values, int width)
{
    float squares[GROUP_WEIGHTS] = {0}, sum = 0;
    int sound = 1;
    for (const float *end = values + width; values < end; values += GROUP_WEIGHTS) {
        for (int i = 0; i < GROUP_WEIGHTS; i++) {
            squares[i] += values[i] * values[i];
            sound &= fabsf(values[i]) <= LARGEST_WEIGHT;
        }
    }
    for (int i = 0; i < GROUP_WEIGHTS; i++)
        sum += squares[i];
    return sound ? sqrtf(sum) : NAN;
}

/* Where the part's row goes, or -1 if it is not wanted this time. */
static int place_of(const struct conversion *c, int row)
{
    int place = c->place ? c->place[row] : row;
    return place >= c->first && place < c->end ? place : -1;
}

/* `values` is room for a tile if the view is transposed, and otherwise for one row. */
static bool convert_tile(const struct conversion *c, const struct view *v, int piece_start,
                         int first, int count, float *values)
{
    const struct matrix *m = &c->target;
    bool moves = view_exact_type(v) == m->type;
    if (v->transposed)
        view_read(v, first, count, values, m->width);
    for (int row = first; row < first + count; row++) {
        int place = place_of(c, piece_start + row);
        if (place < 0)
            continue;
        uint8_t *out = c->out + (size_t)(place - c->first) * m->stride;
        if (moves && !view_move_row(v, row, out))
            return false;
        if (moves && !c->lengths)
            continue;
        float *line = v->transposed ? values + (size_t)(row - first) * m->width : values;
        if (!v->transposed)
            view_read(v, row, 1, line, m->width);
        float length = measure(line, m->width);
        if (isnan(length))
            return false;
        if (c->lengths)
            c->lengths[place] = length;
        if (!moves)
            row_quantize(m->type, line, c->importance, m->width, out);
    }
    return true;
}

static void convert_item(void *context, int item, int thread)
{
    (void)thread;
    struct job *job = context;
    const struct conversion *c = job->conversion;
    int piece = item / job->tiles_per_piece, first = item % job->tiles_per_piece * job->tile_rows;
    const struct view *v = &c->part->pieces[piece];
    int count = MIN(job->tile_rows, v->rows - first), wanted = 0;
    for (int row = first; row < first + count; row++)
        wanted += place_of(c, piece * v->rows + row) >= 0;
    if (!wanted)
        return;
    float *values = calloc((size_t)(v->transposed ? count : 1) * c->target.width, sizeof *values);
    if (!values)
        job->out_of_memory = true;
    else if (!convert_tile(c, v, piece * v->rows, first, count, values))
        job->unsound = v->name;
    free(values);
}

static bool fail_unsound(const char *tensor, const char *path, struct error *err)
{
    return fail_damaged(path, err, "the tensor %s has weights that are not numbers, or are huge",
                        tensor);
}

bool convert_rows(const struct conversion *c, struct pool *pool, const char *path,
                  struct error *err)
{
    struct job job = {.conversion = c};
    for (int i = 0; i < c->part->piece_count; i++)
        job.tile_rows = MAX(job.tile_rows, view_tile_rows(&c->part->pieces[i]));
    job.tiles_per_piece = (int)divide_up(c->part->pieces->rows, job.tile_rows);
    pool_run(pool, job.tiles_per_piece * c->part->piece_count, convert_item, &job);
    if (job.out_of_memory)
        return fail_memory(err);
    return !job.unsound || fail_unsound(job.unsound, path, err);
}

bool convert_vector(const struct view *v, const int32_t *place, float *values, const char *path,
                    struct error *err)
{
    for (int row = 0; row < v->rows; row++) {
        float *value = &values[place ? place[row] : row];
        view_read(v, row, 1, value, 1);
        if (!isfinite(*value))
            return fail_unsound(v->name, path, err);
    }
    return true;
}
