/* The kernels that read weights. Inputs are whole numbers that rounding keeps as they are, so a
 * bound allows only for what the kernel itself may round. */
#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/kernels/checks.h"

enum { ROWS = 32, WIDEST = 1120, MOST_VECTORS = 4, MOST_TOKENS = MOST_VECTORS * MAX_LANES };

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

static float group_peak(const struct weight_format *f, const struct weight_block *b, int g)
{
    float codes = (float)(1 << f->bits);
    if (f->scaling == SCALING_OFFSET)
        return 0.0101F * MAX(codes * b->scale[g], b->minimum[g]);
    if (f->scaling == SCALING_SPLIT)
        return 0.0101F * codes / 2 * MAX(abs(b->first[g]), abs(b->second[g]));
    return fabsf(half_to_float(b->plain[g])) * codes / 2;
}

static void fill_row(struct check *c, struct rows *r, int index, uint8_t *row)
{
    enum weight_type type = r->list.type;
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

static void for_each_case(struct check *c, void (*check)(struct check *c, struct rows *r))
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

/* Puts a group of each of `count` inputs, `stride` apart, in a lane. Returns the bytes written. */
static size_t put_lanes(const struct kernels *k, bool floats, const float *values, size_t stride,
                        int count, uint8_t *out)
{
    float lanes[GROUP_WEIGHTS * MAX_LANES] = {0};
    for (int i = 0; i < GROUP_WEIGHTS * count; i++)
        lanes[i / count * k->lanes + i % count] = values[i % count * stride + i / count];
    if (floats)
        memcpy(out, lanes, sizeof(float) * GROUP_WEIGHTS * k->lanes);
    else
        k->round(lanes, (size_t)k->lanes, out);
    return sizeof(float) * k->lanes * (floats ? GROUP_WEIGHTS : ROUNDED_VECTORS);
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

static void dot_case(struct check *c, struct rows *r)
{
    const struct kernels *k = c->kernels;
    float input[WIDEST] = {0}, out[ROWS];
    alignas(64) uint8_t rounded[4 * WIDEST];
    int groups = r->list.width / GROUP_WEIGHTS;
    fill_input(c, r, input, r->list.width);
    for (size_t g = 0, at = 0; g < (size_t)groups; g += k->lanes)
        at += put_lanes(k, false, input + g * GROUP_WEIGHTS, GROUP_WEIGHTS,
                        MIN(k->lanes, groups - (int)g), rounded + at);
    k->dot(&r->list, r->list.type == WEIGHT_F16 ? (void *)input : rounded, out);
    for (int row = 0; row < ROWS; row++)
        expect_product(c, r, row, input, 0, r->list.width, out[row], 0);
}

static float sum_at(const struct kernels *k, enum weight_type type, const float *sum, size_t stride,
                    int column)
{
    struct sum_place place = sum_place(k, type, column / GROUP_WEIGHTS);
    return sum[(place.first + column % GROUP_WEIGHTS * place.step) * stride];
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
        expect_near(c, sum_at(k, r->list.type, sum, 1, column), want,
                    FLOAT_ERROR + peak * (ADD_ROWS + 1) / 2 / units);
    }
}

struct batch {
    struct panel panels[2 * WIDEST / PANEL_ROWS];
    alignas(64) uint8_t prepared[MOST_TOKENS * PANEL_WIDTH * sizeof(float)];
    float inputs[MOST_TOKENS][WIDEST], out[2 * WIDEST * MOST_TOKENS];
};

static struct product batch_open(struct check *c, const struct rows *r, struct batch *b, int first,
                                 int groups)
{
    const struct kernels *k = c->kernels;
    struct product p = {.panel = b->panels,
                        .type = r->list.type,
                        .groups = groups,
                        .live_outputs = UINT32_MAX,
                        .input = b->prepared,
                        .token_vectors = r->list.width / GROUP_WEIGHTS % MOST_VECTORS + 1,
                        .out = b->out};
    size_t at = 0;
    for (int token = 0; token < p.token_vectors * k->lanes; token++)
        fill_input(c, r, b->inputs[token] + first * GROUP_WEIGHTS, groups * GROUP_WEIGHTS);
    for (int i = 0; i < p.token_vectors * groups; i++)
        at += put_lanes(k, p.type == WEIGHT_F16,
                        b->inputs[i / groups * k->lanes] + (first + i % groups) * GROUP_WEIGHTS,
                        WIDEST, k->lanes, b->prepared + at);
    p.input_stride = at / p.token_vectors;
    memset(b->out, 0, sizeof b->out);
    return p;
}

/* Rounding again to 8 bits errs by half a step, and the line's slope by a quarter more. */
#define REGRID_ERROR (0.8 / 127)

static void rows_case(struct check *c, struct rows *r)
{
    struct batch *b = aligned_alloc(64, sizeof *b);
    int groups = r->list.width / GROUP_WEIGHTS, first = (groups - 1) / PANEL_GROUPS * PANEL_GROUPS;
    struct product p = batch_open(c, r, b, first, groups - first);
    c->kernels->unpack_rows(&r->list, first, b->panels);
    c->kernels->multiply(&p);
    int tokens = p.token_vectors * c->kernels->lanes;
    bool split = weight_formats[p.type].scaling == SCALING_SPLIT;
    for (int i = 0; i < ROWS * tokens; i++)
        expect_product(c, r, i / tokens, b->inputs[i % tokens], first * GROUP_WEIGHTS,
                       r->list.width, b->out[i], split ? REGRID_ERROR : 0);
    free(b);
}

static void columns_case(struct check *c, struct rows *r)
{
    const struct kernels *k = c->kernels;
    struct batch *b = aligned_alloc(64, sizeof *b);
    struct product p = batch_open(c, r, b, 0, 2);
    float factors[2 * ROWS];
    for (int i = 0; i < 2 * ROWS; i++)
        factors[i] = 1 + draw(c) / 2;
    for (int group = 0; group < 2; group++)
        k->unpack_columns(&r->list, factors + group * ROWS, group, b->panels);
    int tokens = p.token_vectors * k->lanes;
    int outputs = p.type == WEIGHT_F16 ? r->list.width : sum_length(k, r->list.width);
    p.from_columns = true;
    for (; p.panel < b->panels + outputs / PANEL_ROWS; p.panel++, p.out += PANEL_ROWS * tokens)
        k->multiply(&p);
    for (int i = 0; i < r->list.width * tokens; i += 3) {
        int column = i / tokens, token = i % tokens;
        double want = 0, peak = 0, size = 0;
        for (int n = 0; n < 2 * ROWS; n++) {
            want += (double)factors[n] * r->values[n % ROWS][column] * b->inputs[token][n];
            peak = fmax(peak, factors[n] * r->peaks[n % ROWS][column / GROUP_WEIGHTS]);
            size += fabsf(b->inputs[token][n]);
        }
        expect_near(c, sum_at(k, p.type, b->out + token, (size_t)tokens, column), want,
                    peak * size * (p.type == WEIGHT_F16 ? FLOAT_ERROR : REGRID_ERROR));
    }
    free(b);
}

void check_dot(struct check *c)
{
    for_each_case(c, dot_case);
}

void check_add(struct check *c)
{
    for_each_case(c, add_case);
}

void check_rows(struct check *c)
{
    for_each_case(c, rows_case);
}

void check_columns(struct check *c)
{
    for_each_case(c, columns_case);
}
