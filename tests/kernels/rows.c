/* The kernels that read weights. Inputs are whole numbers that rounding keeps as they are, so a
 * bound allows only for what the kernel itself may round. */
#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/model/random_row.h"
#include "tests/kernels/checks.h"

enum { ROWS = 32, WIDEST = 1120, MOST_TOKENS = 15 };

#define UNUSED_RANGE 2
#define FLOAT_ERROR 1e-5 /* of the sum of the terms' sizes */

/* Each row is followed by its slack, full of what reads as NaN, and the last by a guard page. */
struct rows {
    struct row_list list;
    const uint8_t *starts[ROWS];
    float values[ROWS][WIDEST];
    float peaks[ROWS][WIDEST / GROUP_WEIGHTS]; /* the largest weight that a group could hold */
    bool extreme;                              /* every product is as large as it can be */
};

static void fill_block(struct check *c, const struct rows *r, struct weight_block *b)
{
    int top = (1 << weight_formats[r->list.type].bits) - 1;
    for (size_t i = 0; i < sizeof b->codes; i++)
        b->codes[i] = (uint8_t)(r->extreme ? i / 32 % 2 * top : random_next(&c->random) & top);
    b->d = b->m = half_from_float(0.01F);
    for (int g = 0; g < BLOCK_GROUPS; g++) {
        uint64_t bits = r->extreme ? 0x7f7f7f7f : random_next(&c->random);
        b->plain[g] = half_from_float(r->extreme ? 1 : draw(c));
        b->scale[g] = (uint8_t)bits;
        b->minimum[g] = (uint8_t)(bits >> 8);
        b->first[g] = (int8_t)(bits >> 16);
        b->second[g] = (int8_t)(bits >> 24);
    }
}

static float group_peak(const struct coding *f, const struct weight_block *b, int g)
{
    float codes = (float)(1 << f->bits);
    if (f->scaling == SCALING_OFFSET)
        return 0.0101F * MAX(codes * b->scale[g], b->minimum[g]);
    if (f->scaling == SCALING_SPLIT)
        return 0.0101F * codes / 2 * MAX(abs(b->first[g]), abs(b->second[g]));
    return fabsf(half_to_float(b->plain[g])) * codes / 2;
}

/* With these types no weight of a group need be near the largest that it could hold. */
static void fill_imported_row(struct check *c, struct rows *r, int index, uint8_t *row)
{
    const struct coding *f = &weight_formats[r->list.type];
    int width = r->list.width;
    row_make_random(r->list.type, width, 1, &c->random, row);
    if (r->extreme && index < 16)
        memset(row, index * 0x11, (size_t)width / GROUP_WEIGHTS * 4 * f->lines);
    row_decode(r->list.type, row, width, r->values[index]);
    for (int g = 0; g < width / GROUP_WEIGHTS; g++) {
        float peak = 0;
        for (int i = 0; i < GROUP_WEIGHTS; i++)
            peak = fmaxf(peak, fabsf(r->values[index][g * GROUP_WEIGHTS + i]));
        r->peaks[index][g] = peak * UNUSED_RANGE;
    }
    r->starts[index] = row;
}

static void fill_row(struct check *c, struct rows *r, int index, uint8_t *row)
{
    enum weight_type type = r->list.type;
    if (weight_type_is_imported(type)) {
        fill_imported_row(c, r, index, row);
        return;
    }
    struct weight_block block;
    for (int g = 0; g < r->list.width / GROUP_WEIGHTS; g++) {
        r->peaks[index][g] = 1;
        for (int i = 0; type == WEIGHT_F16 && i < GROUP_WEIGHTS; i++)
            memcpy(row + 2 * (g * GROUP_WEIGHTS + i), &(uint16_t){half_from_float(draw(c))}, 2);
        if (type == WEIGHT_F16)
            continue;
        if (g % BLOCK_GROUPS == 0) {
            fill_block(c, r, &block);
            row_put_block(type, row, r->list.width, g / BLOCK_GROUPS, &block);
        }
        r->peaks[index][g] = group_peak(&weight_formats[type], &block, g % BLOCK_GROUPS);
    }
    row_decode(type, row, r->list.width, r->values[index]);
    r->starts[index] = row;
}

static void for_each_case(struct check *c, void (*check)(struct check *c, struct rows *r),
                          bool with_imported)
{
    static const int widths[] = {32, 96, 256, 576, WIDEST};
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = round_up(ROWS * (2 * WIDEST + WEIGHT_SLACK_BYTES), page);
    uint8_t *memory =
        mmap(NULL, size + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + size, page, PROT_NONE);
    struct rows *r = malloc(sizeof *r);
    for (size_t i = 0; i < WEIGHT_TYPE_COUNT * COUNT_OF(widths); i++) {
        enum weight_type type = i / COUNT_OF(widths);
        if (weight_type_is_imported(type) && !with_imported)
            continue;
        int width = widths[i % COUNT_OF(widths)];
        size_t bytes = row_bytes(type, width);
        r->list = (struct row_list){r->starts, r->starts, bytes, type, ROWS, width};
        r->extreme = width == 256;
        memset(memory, 0xff, size);
        for (int row = 0; row < ROWS; row++)
            fill_row(c, r, row, memory + size - (row + 1) * (bytes + WEIGHT_SLACK_BYTES));
        snprintf(c->detail, sizeof c->detail, "%s by %d", weight_formats[type].name, width);
        check(c, r);
    }
    free(r);
    munmap(memory, size + page);
}

/* Each group reaches 127, so its scale is 1. */
static void fill_input(struct check *c, const struct rows *r, float *values, int count)
{
    for (int i = 0; i < count; i++)
        values[i] = r->extreme || i % GROUP_WEIGHTS == 5 ? -127 : roundf(127 * draw(c));
}

struct inputs {
    alignas(64) uint8_t rounded[MOST_TOKENS][48 * 64];
    float values[MOST_TOKENS][WIDEST];
    const void *prepared[MOST_TOKENS];
};

static void fill_inputs(struct check *c, const struct rows *r, int width, struct inputs *in)
{
    for (int token = 0; token < MOST_TOKENS; token++) {
        fill_input(c, r, in->values[token], width);
        c->kernels->round(in->values[token], width, in->rounded[token]);
        in->prepared[token] =
            r->list.type == WEIGHT_F16 ? (void *)in->values[token] : in->rounded[token];
    }
}

static void expect_product(struct check *c, const struct rows *r, int row, const float *input,
                           int first, int end, float got, double weight_error)
{
    double want = 0, size = 0;
    for (int i = first; i < end; i++) {
        want += (double)r->values[row][i] * input[i];
        size += r->peaks[row][i / GROUP_WEIGHTS] * fabsf(input[i]);
    }
    expect_near(c, got, want, size * (FLOAT_ERROR + weight_error));
}

/* An odd number of rows; and the last token's sums are the same bits alone. */
static void dot_case(struct check *c, struct rows *r)
{
    struct inputs in;
    struct row_list list = r->list;
    float out[MAX_DECODE_TOKENS * ROWS], alone[ROWS];
    list.count--;
    fill_inputs(c, r, list.width, &in);
    for (int tokens = 1; tokens <= MAX_DECODE_TOKENS; tokens++) {
        c->kernels->dot(&list, in.prepared, tokens, out);
        c->kernels->dot(&r->list, in.prepared + tokens - 1, 1, alone);
        for (int i = 0; i < tokens * list.count; i++)
            expect_product(c, r, i % list.count, in.values[i / list.count], 0, list.width, out[i],
                           0);
        for (int row = 0; row < list.count; row++)
            expect_near(c, out[(tokens - 1) * list.count + row], alone[row], 0);
    }
}

static float sum_at(const struct kernels *k, enum weight_type type, const float *sum, int column)
{
    struct sum_place place = sum_place(k, type, column / GROUP_WEIGHTS);
    return sum[place.first + column % GROUP_WEIGHTS * place.step];
}

static void add_case(struct check *c, struct rows *r)
{
    const struct kernels *k = c->kernels;
    float amounts[ADD_ROWS], sum[2 * WIDEST];
    int length = sum_length(k, r->list.width), bits = weight_formats[r->list.type].bits;
    for (int i = 0; i <= length; i++)
        sum[i] = 3;
    for (int i = 0; i < ADD_ROWS; i++)
        amounts[i] = r->extreme ? 2 : i == 3 ? 0 : draw(c);
    k->add(&r->list, amounts, sum);
    expect_near(c, sum[length], 3, 0);
    /* Each multiplier is off by half a unit at most, and the largest has this many units. */
    double units = bits >= 8 ? 32767 : bits == 6 ? 64 : 127;
    for (int column = 0; column < r->list.width; column++) {
        double want = 3, peak = 0;
        for (int i = 0; i < ADD_ROWS; i++) {
            want += (double)amounts[i] * r->values[i][column];
            peak = fmax(peak, fabsf(amounts[i]) * r->peaks[i][column / GROUP_WEIGHTS]);
        }
        expect_near(c, sum_at(k, r->list.type, sum, column), want,
                    FLOAT_ERROR + peak * (ADD_ROWS + 1) / 2 / units);
    }
}

struct batch {
    struct panel panels[2 * WIDEST / PANEL_ROWS];
    struct inputs in;
    float out[MOST_TOKENS][2 * WIDEST], *outs[MOST_TOKENS];
};

/* Every output starts as 3. */
static struct panel_product batch_open(struct check *c, const struct rows *r, struct batch *b,
                                       int width)
{
    fill_inputs(c, r, width, &b->in);
    for (int token = 0; token < MOST_TOKENS; token++) {
        b->outs[token] = b->out[token];
        for (int i = 0; i < 2 * WIDEST; i++)
            b->out[token][i] = 3;
    }
    return (struct panel_product){.panel = b->panels,
                                  .type = r->list.type,
                                  .outputs = PANEL_ROWS,
                                  .inputs = b->in.prepared,
                                  .outs = b->outs,
                                  .tokens = MOST_TOKENS,
                                  .ahead = r->starts[0]};
}

/* Rounding again to 8 bits errs by half a step, and the line's slope by a quarter more. */
#define REGRID_ERROR (0.8 / 127)

static void rows_case(struct check *c, struct rows *r)
{
    struct batch *b = aligned_alloc(64, sizeof *b);
    struct panel_product p = batch_open(c, r, b, r->list.width);
    int groups = r->list.width / GROUP_WEIGHTS;
    p.outputs -= groups % 4 * 5;
    for (; p.first_group < groups; p.first_group += PANEL_GROUPS) {
        p.overwrites = !p.first_group;
        p.groups = MIN(PANEL_GROUPS, groups - p.first_group);
        c->kernels->unpack_rows(&r->list, p.first_group, b->panels);
        c->kernels->multiply(&p);
    }
    enum weight_scaling scaling = weight_formats[p.type].scaling;
    bool split =
        scaling == SCALING_SPLIT || scaling == SCALING_SPLIT_OFFSET || scaling == SCALING_SPLIT_ODD;
    for (int token = 0; token < p.tokens; token++) {
        for (int row = 0; row < p.outputs; row++)
            expect_product(c, r, row, b->in.values[token], 0, r->list.width, b->out[token][row],
                           split ? REGRID_ERROR : 0);
        expect_near(c, b->out[token][p.outputs], 3, 0);
    }
    free(b);
}

static void columns_case(struct check *c, struct rows *r)
{
    const struct kernels *k = c->kernels;
    struct batch *b = aligned_alloc(64, sizeof *b);
    struct panel_product p = batch_open(c, r, b, 2 * ROWS);
    float factors[2 * ROWS];
    for (int i = 0; i < 2 * ROWS; i++)
        factors[i] = 1 + draw(c) / 2;
    for (p.groups = 0; p.groups < 2; p.groups++)
        k->unpack_columns(&r->list, factors + p.groups * ROWS, p.groups, b->panels);
    int outputs = p.type == WEIGHT_F16 ? r->list.width : sum_length(k, r->list.width);
    for (p.from_columns = true; p.first_output < outputs; p.panel++, p.first_output += PANEL_ROWS)
        k->multiply(&p);
    for (int i = 0; i < r->list.width * p.tokens; i += 2) {
        int column = i / p.tokens, token = i % p.tokens;
        double want = 3, peak = 0, size = 0;
        for (int n = 0; n < 2 * ROWS; n++) {
            want += (double)factors[n] * r->values[n % ROWS][column] * b->in.values[token][n];
            peak = fmax(peak, factors[n] * r->peaks[n % ROWS][column / GROUP_WEIGHTS]);
            size += fabsf(b->in.values[token][n]);
        }
        expect_near(c, sum_at(k, p.type, b->out[token], column), want,
                    peak * size * (p.type == WEIGHT_F16 ? FLOAT_ERROR : REGRID_ERROR));
    }
    free(b);
}

void check_dot(struct check *c)
{
    for_each_case(c, dot_case, true);
}

void check_add(struct check *c)
{
    for_each_case(c, add_case, false);
}

void check_rows(struct check *c)
{
    for_each_case(c, rows_case, true);
}

void check_columns(struct check *c)
{
    for_each_case(c, columns_case, false);
}
