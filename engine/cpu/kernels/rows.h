/* Template: the two kernels of decoding, `dot` and `add`, over lists of rows. */
#pragma once

#include "engine/cpu/kernels/codes.h"

enum { LINE_BYTES = 64, ADD_PAIRS = ADD_ROWS / 2 };

/* Walks through the bytes to be prefetched for one row, in equal steps. */
struct fetch {
    const uint8_t *at;
    size_t step;
};

/* Enough prefetches, for a vector of groups, to cover a somewhat wider type too. */
INLINE int fetches_per_vector(int bits)
{
    return ((bits + 1) * VECTOR_BYTES + LINE_BYTES) / LINE_BYTES;
}

INLINE size_t fetch_step(const struct row_list *list, size_t fetches)
{
    return divide_up(list->ahead_bytes, MAX(fetches - 1, 1));
}

INLINE void fetch_some(struct fetch *f, int count)
{
    UNROLLED for (int i = 0; i < count; i++)
    {
        __builtin_prefetch(f->at);
        f->at += f->step;
    }
}

/* Adds a vector of groups times the input to `sum`, but for the lanes outside `live`. */
INLINE vfloat dot_groups(const uint8_t *row, size_t groups, size_t group, const struct rounded *x,
                         vint live, vfloat sum, struct coding c)
{
    vword lines[QUADS], running[2] = {{0}, {0}};
    load_lines(row, groups, group, c.bits, lines);
    UNROLLED for (int quad = 0; quad < QUADS; quad++)
    {
        int half = c.scaling == SCALING_SPLIT ? quad / 4 : 0;
        vword codes = biased(quad_codes(lines, quad, c.bits), c.bits);
        running[half] = products(running[half], codes, x->quads[quad], c.bits);
    }
    struct scales s = load_scales(row, groups, group, c);
    vfloat whole = s.scale[0] * to_floats(products_total(running[0], c.bits)), offsets = {0};
    if (c.scaling == SCALING_SPLIT) {
        whole = fused(s.scale[1], to_floats(products_total(running[1], c.bits)), whole);
        offsets = fused(s.offset[0], x->first_sum, s.offset[1] * (x->sum - x->first_sum));
    } else if (!code_bias(c.bits)) {
        offsets = s.offset[0] * x->sum;
    }
    return sum + keep_where(live, fused(whole, x->scale, -offsets));
}

INLINE void dot_integers(const struct row_list *list, const struct rounded *input, float *out,
                         struct coding c)
{
    size_t groups = (size_t)list->width / GROUP_WEIGHTS, whole = groups / LANES * LANES;
    int fetches = fetches_per_vector(c.bits);
    size_t step = fetch_step(list, divide_up(groups, LANES) * fetches);
    vint last = lanes_between(0, (int)(groups - whole));
    for (int i = 0; i < list->count; i++) {
        struct fetch fetch = {list->ahead[i], step};
        const uint8_t *row = list->rows[i];
        const struct rounded *x = input;
        vfloat sum = {0};
        for (size_t group = 0; group < whole; group += LANES) {
            fetch_some(&fetch, fetches);
            sum = dot_groups(row, groups, group, x++, ~(vint){0}, sum, c);
        }
        if (whole < groups) {
            fetch_some(&fetch, fetches);
            sum = dot_groups(row, groups, whole, x, last, sum, c);
        }
        out[i] = lanes_total(sum);
    }
}

INLINE void dot_halves(const struct row_list *list, const float *input, float *out)
{
    enum { SUMS = GROUP_WEIGHTS / LANES };
    size_t step = fetch_step(list, (size_t)list->width / GROUP_WEIGHTS);
    for (int i = 0; i < list->count; i++) {
        struct fetch fetch = {list->ahead[i], MIN(step, LINE_BYTES)};
        vfloat sums[SUMS] = {{0}};
        for (int at = 0; at < list->width; at += GROUP_WEIGHTS) {
            fetch_some(&fetch, 1);
            UNROLLED for (int j = 0; j < SUMS; j++)
            {
                vfloat weights = load_halves(list->rows[i] + (at + j * LANES) * 2);
                sums[j] = fused(weights, load_floats(input + at + j * LANES), sums[j]);
            }
        }
        UNROLLED for (int j = 1; j < SUMS; j++)
        {
            sums[0] += sums[j];
        }
        out[i] = lanes_total(sums[0]);
    }
}

/* What eight rows' codes are multiplied by, for a vector of groups: each row's amount times its
 * scale, as 16 bits of `unit`, two rows to a word. */
struct multipliers {
    vword pairs[ADD_PAIRS];
    vfloat unit, offset;
};

INLINE struct multipliers make_multipliers(const struct scales *scales, const float *amounts,
                                           int half)
{
    struct multipliers m;
    vfloat scaled[ADD_ROWS], peak = {0}, offset = {0};
    UNROLLED for (int i = 0; i < ADD_ROWS; i++)
    {
        scaled[i] = scales[i].scale[half] * amounts[i];
        offset = fused(scales[i].offset[half], splat(amounts[i]), offset);
        peak = larger(peak, magnitude(scaled[i]));
    }
    vfloat factor = steps_per_unit(peak, INT16_MAX);
    UNROLLED for (int pair = 0; pair < ADD_PAIRS; pair++)
    {
        /* The low 16 bits of the sum are the rounded product. */
        vword first = (vword)fused(scaled[2 * pair], factor, splat(0x1.8p23F));
        vword second = (vword)fused(scaled[2 * pair + 1], factor, splat(0x1.8p23F));
        m.pairs[pair] = blend_halves(first, second << 16);
    }
    m.unit = peak * (1.0F / INT16_MAX);
    m.offset = -offset;
    return m;
}

/* Adds the two columns whose codes alternate in `paired`, [pair][line], to two vectors of `sum`. */
INLINE void add_columns(vword paired[ADD_PAIRS][QUADS], int quad, const struct multipliers *m,
                        float *sum, int bits)
{
    vword even = {0}, odd = {0};
    UNROLLED for (int pair = 0; pair < ADD_PAIRS; pair++)
    {
        vword codes = quad_codes(paired[pair], quad, bits);
        even = pair_products(even, bits == 8 ? codes & 0x00ff00ffU : codes, m->pairs[pair]);
        odd = pair_products(odd, (vword)((vshort)codes >> 8), m->pairs[pair]);
    }
    if (bits < 8) /* taking the odd columns out once is cheaper than masking them each time */
        even -= odd << 8;
    store_floats(sum, fused(to_floats((vint)even), m->unit, load_floats(sum) + m->offset));
    sum += LANES;
    store_floats(sum, fused(to_floats((vint)odd), m->unit, load_floats(sum) + m->offset));
}

INLINE void add_groups(const struct row_list *list, size_t group, const float *amounts, float *sum,
                       struct coding c)
{
    size_t groups = (size_t)list->width / GROUP_WEIGHTS;
    struct scales scales[ADD_ROWS];
    UNROLLED for (int i = 0; i < ADD_ROWS; i++)
    {
        scales[i] = load_scales(list->rows[i], groups, group, c);
    }
    struct multipliers m[2];
    m[0] = make_multipliers(scales, amounts, 0);
    m[1] = c.scaling == SCALING_SPLIT ? make_multipliers(scales, amounts, 1) : m[0];

    /* Two rows share each word: [0] has the first two codes of their quads, [1] the last two. */
    vword paired[2][ADD_PAIRS][QUADS];
    UNROLLED for (int pair = 0; pair < ADD_PAIRS; pair++)
    {
        vword first[QUADS], second[QUADS];
        load_lines(list->rows[2 * pair], groups, group, c.bits, first);
        load_lines(list->rows[2 * pair + 1], groups, group, c.bits, second);
        UNROLLED for (int line = 0; line < c.bits; line++)
        {
            paired[0][pair][line] = blend_halves(first[line], second[line] << 16);
            paired[1][pair][line] = blend_halves(first[line] >> 16, second[line]);
        }
    }
    size_t vectors = divide_up(groups, LANES), share = group / LANES * ADD_ROWS;
    size_t step = fetch_step(list, vectors * fetches_per_vector(c.bits));
    size_t row = share / vectors, part = share % vectors;
    UNROLLED for (int quad = 0; quad < QUADS; quad++)
    {
        struct fetch fetch = {list->ahead[row] + part * fetches_per_vector(c.bits) * step, step};
        fetch_some(&fetch, fetches_per_vector(c.bits));
        part = part + 1 == vectors ? 0 : part + 1;
        row += part == 0;
        add_columns(paired[0], quad, &m[quad / 4], sum + quad * 4 * LANES, c.bits);
        add_columns(paired[1], quad, &m[quad / 4], sum + (quad * 4 + 2) * LANES, c.bits);
    }
}

INLINE void add_integers(const struct row_list *list, const float *amounts, float *sum,
                         struct coding c)
{
    for (size_t group = 0; group < (size_t)list->width / GROUP_WEIGHTS; group += LANES)
        add_groups(list, group, amounts, sum + group * GROUP_WEIGHTS, c);
}

INLINE void add_halves(const struct row_list *list, const float *amounts, float *sum)
{
    for (int i = 0; i < ADD_ROWS; i += 2) {
        for (int at = 0; at < list->width; at += LANES) {
            __builtin_prefetch(list->ahead[i] + at * 2);
            __builtin_prefetch(list->ahead[i + 1] + at * 2);
            vfloat first = load_halves(list->rows[i] + at * 2) * amounts[i];
            vfloat both =
                fused(load_halves(list->rows[i + 1] + at * 2), splat(amounts[i + 1]), first);
            store_floats(sum + at, load_floats(sum + at) + both);
        }
    }
}

KERNEL void dot(const struct row_list *list, const void *input, float *out)
{
#define DOT_CASE(type, name, bits, scaling)                                                        \
    case type:                                                                                     \
        dot_integers(list, input, out, (struct coding){bits, scaling});                            \
        break;
    switch (list->type) {
        INTEGER_WEIGHT_TYPES(DOT_CASE)
    default:
        dot_halves(list, input, out);
    }
}

KERNEL void add(const struct row_list *list, const float *amounts, float *sum)
{
#define ADD_CASE(type, name, bits, scaling)                                                        \
    case type:                                                                                     \
        add_integers(list, amounts, sum, (struct coding){bits, scaling});                          \
        break;
    switch (list->type) {
        INTEGER_WEIGHT_TYPES(ADD_CASE)
    default:
        add_halves(list, amounts, sum);
    }
}
