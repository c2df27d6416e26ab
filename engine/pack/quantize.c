/* Each run of weights that shares a scale tries several grids. For each it rounds the weights,
 * refits the grid to those codes by weighted least squares, and keeps the one that errs least. */
#include "engine/pack/quantize.h"

#include <assert.h>

#include "engine/base/numbers.h"

typedef float floats __attribute__((vector_size(16)));
typedef int32_t integers __attribute__((vector_size(16)));

enum { BLOCK_WEIGHTS = BLOCK_GROUPS * GROUP_WEIGHTS, HALF_GROUP = GROUP_WEIGHTS / 2 };

struct run {
    const floats *values, *weights; /* `weights` says how much each squared error matters */
    int vectors;
    float least, most;
    float weight_sum, value_sum; /* the latter weighted */
};

/* A code stands for scale * code - minimum. */
struct grid {
    float scale, minimum;
    float gain; /* the weighted sum of squares that it explains */
};

/* Weighted sums over a run's codes. */
struct moments {
    float code, square, product;
};

static float total(floats v)
{
    return (v[0] + v[1]) + (v[2] + v[3]);
}

/* The nearest of the codes `low` to `high`; `low` for what is not a number. */
static inline floats nearest(floats position, float low, float high)
{
    floats above = position - low + 0.5F, top = (floats){0} + (high - low);
    integers over = above > top, kept = (integers)above & (above > 0) & ~over;
    floats clamped = (floats)(kept | ((integers)top & over));
    return __builtin_convertvector(__builtin_convertvector(clamped, integers), floats) + low;
}

static float inverse(float value)
{
    return fabsf(value) > 1e-30F ? 1 / value : 0;
}

static struct run run_open(const floats *values, const floats *weights, int count)
{
    struct run r = {.values = values, .weights = weights, .vectors = count / 4};
    floats weight_sum = {0}, value_sum = {0};
    for (int i = 0; i < r.vectors; i++) {
        weight_sum += weights[i];
        value_sum += weights[i] * values[i];
        for (int lane = 0; lane < 4; lane++) {
            r.least = MIN(r.least, values[i][lane]);
            r.most = MAX(r.most, values[i][lane]);
        }
    }
    r.weight_sum = total(weight_sum);
    r.value_sum = total(value_sum);
    return r;
}

static inline struct moments try_grid(const struct run *r, float per_scale, float shift, float low,
                                      float high)
{
    floats code = {0}, square = {0}, product = {0};
    for (int i = 0; i < r->vectors; i++) {
        floats codes = nearest(r->values[i] * per_scale + shift, low, high);
        floats weighted = codes * r->weights[i];
        code += weighted;
        square += weighted * codes;
        product += weighted * r->values[i];
    }
    return (struct moments){total(code), total(square), total(product)};
}

/* The best scale for codes from -zero to zero - 1. The largest weight takes the longer side. */
static float fit_centred(const struct run *r, int zero, int tries)
{
    float extreme = -r->least > r->most ? r->least : r->most;
    struct grid best = {0};
    for (int i = 0; i < tries; i++) {
        float reach = (float)zero + 2 * ((float)i + 0.5F) / (float)tries - 1;
        struct moments m = try_grid(r, -reach * inverse(extreme), 0, (float)-zero, (float)zero - 1);
        float scale = m.product * inverse(m.square);
        if (scale * m.product > best.gain)
            best = (struct grid){.scale = scale, .gain = scale * m.product};
    }
    return best.scale;
}

static struct grid refit(const struct run *r, struct moments m)
{
    float determinant = r->weight_sum * m.square - m.code * m.code;
    struct grid g = {0};
    if (determinant > 1e-4F * r->weight_sum * m.square) {
        g.scale = (r->weight_sum * m.product - r->value_sum * m.code) / determinant;
        g.minimum = (m.code * m.product - m.square * r->value_sum) / determinant;
    } else {
        g.minimum = -r->value_sum * inverse(r->weight_sum);
    }
    if (g.minimum < 0) /* the format cannot hold one */
        g = (struct grid){.scale = m.product * inverse(m.square)};
    g.gain = g.scale * m.product - g.minimum * r->value_sum;
    return g;
}

/* The best grid for codes from 0 to `top`. Each end of the range is tried at `steps` distances
 * from the outermost code. */
static struct grid fit_offset(const struct run *r, int top, int steps)
{
    float range = r->most - r->least;
    struct grid best = {.scale = range / (float)top, .minimum = -r->least};
    for (int i = 0; i < steps * steps; i++) {
        int row = i / steps, column = i % steps;
        float below = ((float)row + 0.5F) / (float)steps - 0.4F;
        float above = ((float)column + 0.5F) / (float)steps - 0.4F;
        float per_scale = ((float)top + below + above) * inverse(range);
        float shift = -r->least * per_scale - below;
        struct grid g = refit(r, try_grid(r, per_scale, shift, 0, (float)top));
        if (g.gain > best.gain)
            best = g;
    }
    return best;
}

/* Rounds the run to scale * (code - zero) - minimum. */
static void put_codes(const struct run *r, float scale, float minimum, int zero, int bits,
                      uint8_t *codes)
{
    float per_scale = inverse(scale), shift = minimum * per_scale + (float)zero;
    for (int i = 0; i < r->vectors; i++) {
        floats nearest_codes = nearest(r->values[i] * per_scale + shift, 0, (1 << bits) - 1);
        integers whole = __builtin_convertvector(nearest_codes, integers);
        for (int lane = 0; lane < 4; lane++)
            codes[i * 4 + lane] = (uint8_t)whole[lane];
    }
}

/* The least f16 of which `top` reach every one of `values`. */
static uint16_t unit_for(const float *values, int count, int top)
{
    float largest = 0;
    for (int i = 0; i < count; i++)
        largest = MAX(largest, fabsf(values[i]));
    uint16_t unit = half_from_float(largest / (float)top);
    return unit + (unit < 0x7bff && half_to_float(unit) * (float)top < largest);
}

static int units_in(float value, uint16_t unit, int low, int high)
{
    return (int)nearest((floats){value * inverse(half_to_float(unit))}, (float)low, (float)high)[0];
}

static void round_plain(const struct run *runs, int count, int bits, int effort,
                        struct weight_block *block)
{
    int zero = 1 << (bits - 1);
    for (int g = 0; g < count; g++) {
        block->plain[g] = half_from_float(fit_centred(&runs[g], zero, bits == 8 ? 3 : 3 * effort));
        put_codes(&runs[g], half_to_float(block->plain[g]), 0, zero, bits,
                  block->codes + g * GROUP_WEIGHTS);
    }
}

static void round_offset(const struct run *runs, int count, int bits, int effort,
                         struct weight_block *block)
{
    float scales[BLOCK_GROUPS], minimums[BLOCK_GROUPS];
    for (int g = 0; g < count; g++) {
        struct grid best = fit_offset(&runs[g], (1 << bits) - 1, effort);
        scales[g] = best.scale;
        minimums[g] = best.minimum;
    }
    block->d = unit_for(scales, count, UINT8_MAX);
    block->m = unit_for(minimums, count, UINT8_MAX);
    for (int g = 0; g < count; g++) {
        block->scale[g] = (uint8_t)units_in(scales[g], block->d, 0, UINT8_MAX);
        block->minimum[g] = (uint8_t)units_in(minimums[g], block->m, 0, UINT8_MAX);
        put_codes(&runs[g], half_to_float(block->d) * (float)block->scale[g],
                  half_to_float(block->m) * (float)block->minimum[g], 0, bits,
                  block->codes + g * GROUP_WEIGHTS);
    }
}

static void round_split(const struct run *runs, int count, int bits, int effort,
                        struct weight_block *block)
{
    int zero = 1 << (bits - 1);
    float scales[2 * BLOCK_GROUPS];
    for (int i = 0; i < count; i++)
        scales[i] = fit_centred(&runs[i], zero, 3 * effort);
    block->d = unit_for(scales, count, INT8_MAX);
    for (int i = 0; i < count; i++) {
        int units = units_in(scales[i], block->d, -INT8_MAX, INT8_MAX);
        (i % 2 ? block->second : block->first)[i / 2] = (int8_t)units;
        put_codes(&runs[i], half_to_float(block->d) * (float)units, 0, zero, bits,
                  block->codes + i * HALF_GROUP);
    }
}

/* Importance is taken relative to the block's mean, with a floor for columns that calibration
 * never woke. A large weight counts for more, since clipping it errs the same way every time. */
static void weigh(const float *values, const float *importance, int count, float *weights)
{
    float energy = 0, mean = 0;
    for (int i = 0; i < count; i++) {
        energy += values[i] * values[i] / (float)count;
        mean += importance ? importance[i] / (float)count : 0;
    }
    float per_energy = inverse(energy), per_mean = inverse(mean);
    for (int i = 0; i < count; i++) {
        float use = importance ? importance[i] * per_mean + 1e-3F : 1;
        weights[i] = use * sqrtf(1 + values[i] * values[i] * per_energy);
    }
}

static void round_block(const struct coding *f, const float *values, const float *importance,
                        int count, struct weight_block *block)
{
    floats copy[BLOCK_WEIGHTS / 4], weights[BLOCK_WEIGHTS / 4];
    memcpy(copy, values, (size_t)count * sizeof(float));
    weigh(values, importance, count, (float *)weights);

    struct run runs[2 * BLOCK_GROUPS];
    int length = f->scaling == SCALING_SPLIT ? HALF_GROUP : GROUP_WEIGHTS;
    for (int i = 0; i < count; i += length)
        runs[i / length] = run_open(copy + i / 4, weights + i / 4, length);

    int effort = importance ? 5 : 2; /* without statistics this is a draft, and the user waits */
    if (f->scaling == SCALING_PLAIN)
        round_plain(runs, count / length, f->bits, effort, block);
    else if (f->scaling == SCALING_OFFSET)
        round_offset(runs, count / length, f->bits, effort, block);
    else
        round_split(runs, count / length, f->bits, effort, block);
}

void row_quantize(enum weight_type type, const float *values, const float *importance, int width,
                  uint8_t *row)
{
    assert(!weight_type_is_imported(type));
    if (type == WEIGHT_F16) {
        for (int i = 0; i < width; i++)
            memcpy(row + 2 * (size_t)i, &(uint16_t){half_from_float(values[i])}, 2);
        return;
    }
    struct weight_block block;
    for (int at = 0; at < width; at += BLOCK_WEIGHTS) {
        round_block(&weight_formats[type], values + at, importance ? importance + at : NULL,
                    MIN(width - at, BLOCK_WEIGHTS), &block);
        row_put_block(type, row, width, at / BLOCK_WEIGHTS, &block);
    }
}
