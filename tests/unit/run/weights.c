/* The layout of rows, and how well floats are rounded into them. */
#include <criterion/criterion.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/pack/quantize.h"

enum { WIDTH = 2080 };

Test(weights, a_code_lies_where_the_header_says)
{
    struct weight_block block = {.plain = {0, 0x3c00}};
    block.codes[GROUP_WEIGHTS + 22] = 0x1b; /* group 1, quad 5, byte 2 */
    uint8_t row[44], want[44] = {[8 + 4 + 2] = 0xb0, [32 + 4 + 2] = 1 << 5, [43] = 0x3c};
    cr_assert_eq(row_bytes(WEIGHT_Q5, 64), sizeof row);
    row_put_block(WEIGHT_Q5, row, 64, 0, &block);
    cr_expect_arr_eq(row, want, sizeof row);
    float values[64];
    row_decode(WEIGHT_Q5, row, 64, values);
    cr_expect(values[54] == 11 && values[53] == -16 && values[22] == 0);
}

static double rounding_error(enum weight_type type, const float *values, const float *importance,
                             const float *judged_by)
{
    uint8_t row[2 * WIDTH + 1];
    float back[WIDTH];
    memset(row, 0x5a, sizeof row);
    row_quantize(type, values, importance, WIDTH, row);
    cr_expect_eq(row[row_bytes(type, WIDTH)], 0x5a);
    row_decode(type, row, WIDTH, back);
    double error = 0, size = 1e-30;
    for (int i = 0; i < WIDTH; i++) {
        error += (judged_by ? judged_by[i] : 1) * pow(back[i] - values[i], 2);
        size += (judged_by ? judged_by[i] : 1) * pow(values[i], 2);
    }
    return sqrt(error / size);
}

/* For normal weights, Max's best uniform grids err by 0.107, 0.059, 0.032 and 0.0094 at 4, 5, 6
 * and 8 bits. A scale for every group must beat one for all. */
Test(weights, rounding_beats_one_grid_and_heeds_importance)
{
    static const double one_grid[] = {
        [4] = 0.107, [5] = 0.059, [6] = 0.032, [8] = 0.0094, [16] = 5e-4};
    float values[WIDTH], importance[WIDTH];
    uint64_t random = 3;
    for (int i = 0; i < WIDTH; i++) {
        double radius = sqrt(-2 * log(1 - random_unit(&random)));
        values[i] = (float)(0.02 * radius * cos(2 * M_PI * random_unit(&random)));
        importance[i] = i % 16 ? 1 : 100;
    }
    for (enum weight_type type = 0; !weight_type_is_imported(type); type++) {
        const struct coding *f = &weight_formats[type];
        cr_expect(rounding_error(type, values, NULL, NULL) < 0.9 * one_grid[f->bits], "%s",
                  f->name);
        if (f->bits < 8)
            cr_expect(rounding_error(type, values, importance, importance) <
                          0.8 * rounding_error(type, values, NULL, importance),
                      "%s", f->name);
    }
}

Test(weights, flat_and_hostile_rows_stay_finite)
{
    static const float flats[] = {0, 1, -3, 1e-3F}, hostile[] = {NAN, INFINITY, -3e38F, 1e-42F};
    for (enum weight_type type = 0; !weight_type_is_imported(type); type++) {
        for (int k = 0; k < 4; k++) {
            float values[WIDTH];
            uint8_t row[2 * WIDTH];
            for (int i = 0; i < WIDTH; i++)
                values[i] = flats[k];
            cr_expect(rounding_error(type, values, NULL, NULL) < 0.02, "%d, %g", type, flats[k]);
            values[5] = hostile[k];
            row_quantize(type, values, NULL, WIDTH, row);
            row_decode(type, row, WIDTH, values);
            cr_expect(isfinite(values[5]) && isfinite(values[6]), "%d, %g", type, hostile[k]);
        }
    }
}
