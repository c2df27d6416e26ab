#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

#include "app/model/facts.h"
#include "engine/base/numbers.h"
#include "engine/base/random.h"

static void check_share(int got, const uint8_t *marks, int count, int mark)
{
    int marked = 0;
    for (int n = 0; n < count; n++)
        marked += (marks[n] & mark) != 0;
    cr_assert(fabs(got - 255.0 * marked / count) <= 1, "%d for %d of %d", got, marked, count);
    cr_assert((got == 0) == (marked == 0) && (marked < count || got == 255));
}

Test(facts, heat_cells_are_the_shares_of_their_runs)
{
    static const int widths[] = {3, 32, 224, 256, 1536, 11008, 98304};
    uint64_t seed = 1;
    for (size_t w = 0; w < COUNT_OF(widths); w++) {
        int neurons = widths[w];
        struct layer l = {.ffn.neurons = neurons}, layers[] = {l, l, l, {.ffn.neurons = 0}};
        struct model model = {.shape.layers = 4, .layers = layers};
        uint8_t *marks = memset(malloc(4 * (size_t)neurons), MARK_CHOSEN, 4 * (size_t)neurons);
        for (int n = 0; n < neurons; n++) {
            marks[n] = random_next(&seed) & 7;
            marks[neurons + n] = random_unit(&seed) < 0.003 ? MARK_FIRED : MARK_AUDITED;
            marks[2 * neurons + n] = MARK_CHOSEN;
        }
        struct heat_cell cells[4][HEAT_CELLS];
        facts_heat(&model, NULL, marks, (struct heat_cell *)cells);
        for (int layer = 0; layer < 3; layer++)
            for (int cell = 0; cell < HEAT_CELLS; cell++) {
                int first = cell * neurons / HEAT_CELLS;
                int count = MAX((cell + 1) * neurons / HEAT_CELLS - first, 1);
                const uint8_t *run = marks + layer * neurons + first;
                check_share(cells[layer][cell].computed, run, count, MARK_CHOSEN);
                check_share(cells[layer][cell].fired, run, count, MARK_FIRED);
            }
        cr_assert_eq(cells[3][0].computed, 0, "a layer with no FFN");
        free(marks);
    }
}

Test(facts, matrices_are_mapped_in_the_order_given_and_experts_with_their_tiers)
{
    struct layer layer = {.ffn.neurons = HEAT_CELLS};
    struct model model = {.shape.layers = 1, .layers = &layer};
    uint8_t marks[HEAT_CELLS] = {[7] = MARK_FIRED};
    int32_t order[HEAT_CELLS];
    for (int i = 0; i < HEAT_CELLS; i++)
        order[i] = HEAT_CELLS - 1 - i;
    struct heat_cell cells[HEAT_CELLS];
    facts_heat(&model, order, marks, cells);
    cr_assert(cells[HEAT_CELLS - 8].fired == 255 && cells[7].fired == 0);

    layer.experts.count = 4;
    uint8_t experts[] = {MARK_IN_VRAM, MARK_USED | MARK_ON_DISK, 0, MARK_USED | MARK_IN_VRAM};
    facts_heat(&model, NULL, experts, cells);
    static const uint8_t tiers[] = {MARK_IN_VRAM, MARK_ON_DISK, 0, MARK_IN_VRAM};
    for (int cell = 0; cell < HEAT_CELLS; cell++)
        cr_assert(cells[cell].tier == tiers[cell / 64] &&
                  cells[cell].computed == cell / 64 % 2 * 255);
}
