/* The kernels that read no weights. */
#include "tests/kernels/checks.h"
#include "tests/support/activation.h"

enum { TILES = 4, POSITIONS = TILES * KV_TILE, DIMS = 48 };

struct past {
    uint8_t tiles[TILES * DIMS * KV_TILE * 4];
    double keys[POSITIONS][DIMS], values[POSITIONS][DIMS];
};

static double put_half(uint8_t *at, float value)
{
    uint16_t half = half_from_float(value);
    memcpy(at, &half, sizeof half);
    return half_to_float(half);
}

static double put_byte(uint8_t *at, float value)
{
    *at = (uint8_t)(int)(value * 127);
    return (int8_t)*at;
}

/* Follows the layout that engine/model/kv.h describes. */
static void fill_past(struct check *c, enum kv_type type, struct past *past)
{
    for (int p = 0; p < POSITIONS; p++) {
        uint8_t *tile = past->tiles + p / KV_TILE * kv_tile_bytes(type, DIMS);
        int slot = p % KV_TILE;
        float value_scale = 0.02F + draw(c) / 100;
        for (int i = 0; type == KV_F16 && i < DIMS; i++) {
            past->keys[p][i] = put_half(tile + 2 * (i * KV_TILE + slot), draw(c));
            past->values[p][i] = put_half(tile + 2 * ((KV_TILE + slot) * DIMS + i), draw(c));
        }
        uint8_t *key_scales = tile + DIMS * KV_TILE, *value_scales = key_scales + DIMS * 2;
        for (int i = 0; type == KV_Q8 && i < DIMS; i++) {
            int run = i / KV_TILE;
            double scale =
                put_half(key_scales + 2 * (run * KV_TILE + slot), (float)(p + run + 9) / 4000);
            past->keys[p][i] = scale * put_byte(tile + i * KV_TILE + slot, draw(c));
            memcpy(value_scales + 4 * slot, &value_scale, 4);
            past->values[p][i] =
                value_scale * put_byte(value_scales + 4 * KV_TILE + slot * DIMS + i, draw(c));
        }
    }
}

static void expect_partial(struct check *c, const struct past *past,
                           const struct partial_softmax *g)
{
    double total = 0, mix[DIMS] = {0};
    for (int p = g->first; p < g->end; p++) {
        double score = 0;
        for (int i = 0; i < DIMS; i++)
            score += g->query[i] * past->keys[p][i];
        total += exp(score - g->peak);
        for (int i = 0; i < DIMS; i++)
            mix[i] += exp(score - g->peak) * past->values[p][i];
    }
    expect_near(c, g->total, total, 1e-3 * total);
    for (int i = 0; i < DIMS; i++)
        expect_near(c, g->mix[i] / g->total, mix[i] / total, 1e-3);
}

void check_attend(struct check *c)
{
    struct past past;
    for (int round = 0; round < 48; round++) {
        enum kv_type type = round % 2 ? KV_Q8 : KV_F16;
        int count = round / 2 % ATTEND_QUERIES + 1;
        snprintf(c->detail, sizeof c->detail, "round %d", round);
        fill_past(c, type, &past);
        struct partial_softmax partials[ATTEND_QUERIES];
        float queries[ATTEND_QUERIES][DIMS], mixes[ATTEND_QUERIES + 1][DIMS];
        struct kv_ring ring = {past.tiles, type, DIMS, TILES};
        for (int q = 0; q < count; q++) {
            partials[q] = (struct partial_softmax){queries[q], .mix = mixes[q]};
            partials[q].end = (int)(random_next(&c->random) % POSITIONS) + 1;
            partials[q].first = round < 16 ? 0 : (int)(random_next(&c->random) % partials[q].end);
            for (int i = 0; i < DIMS; i++)
                queries[q][i] = draw(c) * (round < 40 ? 1 : 100); /* exp would overflow */
        }
        c->kernels->attend(&ring, partials, count);
        for (int q = 0; q < count; q++)
            expect_partial(c, &past, &partials[q]);
        /* A query gives the same bits alone, and a whole turn of the ring later. */
        struct partial_softmax alone = {queries[0], mixes[ATTEND_QUERIES],
                                        partials[0].first + POSITIONS,
                                        .end = partials[0].end + POSITIONS};
        c->kernels->attend(&ring, &alone, 1);
        for (int i = 0; i < DIMS; i++)
            expect_near(c, alone.mix[i] / alone.total, mixes[0][i] / partials[0].total, 0);
    }
}

void check_activate(struct check *c)
{
    enum { COUNT = 77 };
    for (enum activation a = 0; a <= ACTIVATION_DOUBLE_RELU; a++) {
        float before[COUNT + 1], after[COUNT + 1];
        for (int i = 0; i <= COUNT; i++)
            before[i] = after[i] = draw(c) * (i % 7 ? 6 : 300);
        c->kernels->activate(a, 0.5F, after, COUNT);
        snprintf(c->detail, sizeof c->detail, "activation %d", a);
        for (int i = 0; i < COUNT; i++) {
            double want = reference_activation(a, 0.5, before[i]);
            expect_near(c, after[i], want, 1e-6 * (1 + fabs(want)));
        }
        expect_near(c, after[COUNT], before[COUNT], 0);
    }
}

void check_normalize(struct check *c)
{
    enum { COUNT = 80 };
    float values[COUNT], weight[COUNT], bias[COUNT], out[COUNT];
    for (enum norm_kind kind = NORM_RMS; kind <= NORM_LAYER; kind++) {
        double mean = 0, variance = 0;
        for (int i = 0; i < COUNT; i++) {
            values[i] = 5 + draw(c);
            weight[i] = draw(c);
            bias[i] = draw(c);
            mean += kind == NORM_LAYER ? values[i] / COUNT : 0;
        }
        for (int i = 0; i < COUNT; i++)
            variance += (values[i] - mean) * (values[i] - mean) / COUNT;
        c->kernels->normalize(&(struct shape){.norm = kind, .norm_epsilon = 0.25F},
                              &(struct norm){weight, bias}, values, COUNT, out);
        c->kernels->accumulate(out, values, 2, COUNT);
        for (int i = 0; i < COUNT; i++) {
            double normed = (values[i] - mean) / sqrt(variance + 0.25) * weight[i] + bias[i];
            expect_near(c, out[i], normed + 2 * values[i], 1e-5);
        }
    }
}

void check_scale(struct check *c)
{
    enum { COUNT = 48 };
    float values[COUNT], factors[COUNT], out[COUNT];
    for (int i = 0; i < COUNT; i++) {
        out[i] = values[i] = draw(c) * (i % 7 ? 20 : 900);
        factors[i] = draw(c);
    }
    c->kernels->scale(out, factors, 3, COUNT);
    c->kernels->soft_cap(out, COUNT - 1, 0.5F, 30);
    for (int i = 0; i < COUNT; i++) {
        double scaled = 3.0 * values[i] * factors[i];
        expect_near(c, out[i], i < COUNT - 1 ? 30 * tanh(scaled / 60) : scaled, 2e-5);
    }
}

void check_read(struct check *c)
{
    uint32_t words[768], sum = 0;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        sum += words[i] = (uint32_t)random_next(&c->random);
    expect_near(c, c->kernels->read((const uint8_t *)words, sizeof words), sum, 0);
}
