#include "tui/views/experts.h"

#include "engine/base/numbers.h"
#include "tui/views/figures.h"

static const struct {
    const char *idle, *routed, *name;
    enum ink ink;
} homes[] = {
    [HOME_GPU] = {HOT_MARK, "G", "on the GPU", INK_HOT},
    [HOME_RAM] = {COLD_MARK, "R", "in RAM", INK_COLD},
    [HOME_DISK] = {DISK_MARK, "D", "on disk", INK_WARNING},
};

static void put_expert(struct area *line, enum home home, bool routed)
{
    struct style style = {.ink = homes[home].ink, .flags = routed ? BOLD | REVERSE : 0};
    put(line, style, routed ? homes[home].routed : homes[home].idle);
}

void experts_draw_layer(struct area line, const struct neuron_view *v, int layer)
{
    int experts = v->engine->layers[layer].experts,
        columns = MIN(experts, MIN(line.width, v->cells));
    bool spaced = 2 * experts <= line.width;
    for (int x = 0; v->heat && x < columns; x++) {
        /* Where experts share a column, the slowest of those that were routed speaks for it. */
        int from = (int)divide_up((size_t)x * v->cells, columns);
        int to = (int)divide_up((size_t)(x + 1) * v->cells, columns);
        const uint8_t *heat = v->heat + layer * v->cells, *tiers = v->tiers + layer * v->cells;
        int shown = from;
        for (int cell = from; cell < to; cell++)
            if (heat[cell] && (!heat[shown] || tiers[cell] > tiers[shown]))
                shown = cell;
        put_expert(&line, tiers[shown], heat[shown]);
        cut_left(&line, spaced);
    }
}

void experts_draw_legend(struct area line, const struct engine_view *e)
{
    for (enum home home = *e->gpu ? HOME_GPU : HOME_RAM;
         home <= (e->disk_bytes ? HOME_DISK : HOME_RAM); home++) {
        put_expert(&line, home, false);
        put_expert(&line, home, true);
        put_format(&line, INK(FAINT), " %s  ", homes[home].name);
    }
    put(&line, INK(FAINT), "Letters: used by this token");
}
