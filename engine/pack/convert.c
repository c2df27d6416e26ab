#include "engine/pack/convert.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/formats/diagnosis.h"
#include "engine/formats/repack.h"
#include "engine/pack/quantize.h"

static const float LARGEST_WEIGHT = 65504; /* that f16 holds */

struct job {
    const struct conversion *list;
    int starts[CONVERT_MAX_AT_ONCE + 1]; /* each conversion's first item */
    _Atomic(const char *) unsound;       /* the name of a tensor with a bad weight */
    atomic_bool out_of_memory;
};

enum weight_type convert_exact_type(const struct view *v)
{
    return v->transposed || !tensor_type_is_quantized(v->type) ? WEIGHT_TYPE_COUNT
                                                               : repack_type(v->type);
}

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
static bool convert_tile(const struct conversion *c, int first, int count, float *values)
{
    const struct view *v = &c->source;
    const struct matrix *m = &c->target;
    bool moves = convert_exact_type(v) == m->type;
    if (v->transposed)
        view_read(v, first, count, values, m->width);
    for (int row = first; row < first + count; row++) {
        int place = place_of(c, row);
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

/* An item is a tile. Shuffled rows come from all over the source, and others from one stretch. */
static int first_tile(const struct conversion *c)
{
    return c->place ? 0 : c->first / view_tile_rows(&c->source);
}

static int count_tiles(const struct conversion *c)
{
    int end = c->place ? c->source.rows : MIN(c->end, c->source.rows);
    return MAX((int)divide_up(end, view_tile_rows(&c->source)) - first_tile(c), 0);
}

static void convert_item(void *context, int item, int thread)
{
    (void)thread;
    struct job *job = context;
    int index = 0;
    while (job->starts[index + 1] <= item)
        index++;
    const struct conversion *c = &job->list[index];
    const struct view *v = &c->source;
    int first = (first_tile(c) + item - job->starts[index]) * view_tile_rows(v);
    int count = MIN(view_tile_rows(v), v->rows - first), wanted = 0;
    for (int row = first; row < first + count; row++)
        wanted += place_of(c, row) >= 0;
    if (!wanted)
        return;
    float *values = calloc((size_t)(v->transposed ? count : 1) * c->target.width, sizeof *values);
    if (!values)
        job->out_of_memory = true;
    else if (!convert_tile(c, first, count, values))
        job->unsound = v->name;
    free(values);
}

static bool fail_unsound(const char *tensor, const char *path, struct error *err)
{
    return fail_damaged(path, err, "the tensor %s has weights that are not numbers, or are huge",
                        tensor);
}

bool convert_rows(const struct conversion *list, int count, struct pool *pool, const char *path,
                  struct error *err)
{
    struct job job = {.list = list};
    for (int i = 0; i < count; i++)
        job.starts[i + 1] = job.starts[i] + count_tiles(&list[i]);
    pool_run(pool, job.starts[count], convert_item, &job);
    if (job.out_of_memory)
        return fail_memory(err);
    return !job.unsound || fail_unsound(job.unsound, path, err);
}

bool convert_vector(const struct view *v, struct adjustment adjustment, const int32_t *place,
                    float *values, const char *path, struct error *err)
{
    for (int row = 0; row < v->rows; row++) {
        float line[CONVOLUTION_TAPS];
        view_read(v, row, 1, line, v->width);
        for (int i = 0; i < v->width; i++) {
            float value = adjustment.is_logarithm ? -expf(line[i]) : line[i];
            value = (value + adjustment.addend) * adjustment.factor;
            if (!isfinite(value))
                return fail_unsound(v->name, path, err);
            values[(size_t)i * v->rows + (place ? place[row] : row)] = value;
        }
    }
    return true;
}
