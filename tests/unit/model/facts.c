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
        facts_heat(&model, marks, (struct heat_cell *)cells);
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
