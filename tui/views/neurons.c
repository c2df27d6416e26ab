#include "tui/views/neurons.h"

#include "engine/base/numbers.h"
#include "tui/views/experts.h"
#include "tui/views/figures.h"
#include "tui/views/layer.h"

enum { LABEL_CELLS = 8, SHARE_CELLS = 6, DETAIL_ROWS = 9, TALLEST_DETAIL_ROWS = 15 };
enum { CONTEXT_BYTES = 1024, EXPERT_LEGEND_CELLS = 80 };

/* The mean over some layers of the neurons under column `x`, as a level. Only none at all is 0. */
static int heat_level(const struct neuron_view *v, int first, int count, int x, int width)
{
    int from = x * v->cells / width, to = MAX(from + 1, (x + 1) * v->cells / width), sum = 0;
    for (int layer = first; v->heat && layer < first + count; layer++)
        for (int cell = from; cell < to; cell++)
            sum += v->heat[layer * v->cells + cell];
    return (int)divide_up((size_t)sum * (HEAT_LEVELS - 1), (size_t)255 * count * (to - from));
}

/* With enough colours a cell holds two levels, one above the other. */
static void put_heat(struct area *line, int upper, int lower)
{
    static const char *const shades[HEAT_LEVELS] = {" ", "·", "░", "░", "▒",
                                                    "▒", "▓", "▓", "█", "█"};
    int mean = (upper + lower + 1) / 2;
    if (line->canvas->many_colours)
        put(line, (struct style){.ink = INK_HEAT + upper, .paper = INK_HEAT + lower}, "▀");
    else
        put(line, (struct style){.ink = INK_HEAT + mean}, shades[mean]);
}

static void mark_boundary(struct area map, const struct neuron_view *v, int first, int count)
{
    struct layer_view group = layers_merge(v->engine->layers + first, count);
    int boundary = layer_boundary(&group, *v->engine->gpu), neurons = layer_neurons(&group);
    if (!map.width || boundary <= 0 || boundary >= neurons)
        return;
    cut_left(&map, (int)((int64_t)boundary * map.width / neurons));
    struct style style = STRONG(USER);
    if (map.canvas->many_colours)
        style.paper = INK_HEAT;
    put(&map, style, "┃");
}

/* The layers under one of `parts` equal bands of the map: at least one. */
struct band {
    int first, count;
};

static struct band band_of(int layers, int part, int parts)
{
    int first = part * layers / parts;
    return (struct band){first, MAX(1, (part + 1) * layers / parts - first)};
}

static void draw_labels(struct area label, struct area share, const struct neuron_view *v,
                        int first, int count)
{
    bool chosen = v->layer >= first && v->layer < first + count;

    struct style style = chosen ? STRONG(ACCENT) : INK(FAINT);
    if (chosen)
        put_right(&label, style, "▸ %d ", v->layer);
    else
        put_right(&label, style, "%s ", figure_layers(first, count).text);
    if (v->layers) {
        struct layer_view group = layers_merge(v->layers + first, count);
        put_right(&share, style, "%s",
                  figure_share(group.experts       ? group.recall
                               : v->shows_computed ? group.computed
                                                   : group.seen_firing)
                      .text);
    }
}

static void draw_map_row(struct area line, const struct neuron_view *v, int row, int rows)
{
    int layers = v->engine->layer_count;
    struct band upper = band_of(layers, 2 * row, 2 * rows),
                lower = band_of(layers, 2 * row + 1, 2 * rows);
    struct band both = band_of(layers, row, rows);
    struct area label = cut_left(&line, LABEL_CELLS), share = cut_right(&line, SHARE_CELLS),
                map = line;
    if (!row || band_of(layers, row - 1, rows).first != both.first)
        draw_labels(label, share, v, both.first, both.count);
    for (int x = 0; x < map.width; x++)
        put_heat(&line, heat_level(v, upper.first, upper.count, x, map.width),
                 heat_level(v, lower.first, lower.count, x, map.width));
    mark_boundary(map, v, both.first, both.count);
}

static void draw_legend(struct area line, const struct neuron_view *v)
{
    const struct engine_view *e = v->engine;
    cut_left(&line, LABEL_CELLS);
    cut_right(&line, SHARE_CELLS);
    put_right(&line, INK(FAINT), " all %s", v->shows_computed ? "computed" : "fired");
    struct area scale = cut_right(&line, HEAT_LEVELS);
    for (int level = 0; level < HEAT_LEVELS; level++)
        put_heat(&scale, level, level);
    put_right(&line, INK(FAINT), " none ");
    if (!*e->gpu && !layers_merge(e->layers, e->layer_count).hot_neurons) {
        put(&line, INK(FAINT), "not profiled yet, so in no order");
        return;
    }
    put(&line, INK(FAINT), *e->gpu ? "hot, on the GPU " : "hot ");
    put(&line, STRONG(USER), "┃");
    put(&line, INK(FAINT), *e->gpu ? " cold, on the CPU" : " cold");
}

static void draw_map(struct area area, const struct neuron_view *v)
{
    int layers = v->engine->layer_count;
    int room = area.height - 1;
    /* Where it can be, a layer is a whole number of rows, or half of one. */
    int rows = room >= layers ? room / layers * layers : MIN(room, (layers + 1) / 2);
    for (int row = 0; row < rows; row++)
        draw_map_row(cut_top(&area, 1), v, row, rows);

    cut_top(&area, area.height > 1);
    draw_legend(cut_top(&area, 1), v);
}

/* Experts of different layers have nothing in common, so each layer has a row, and the rows scroll.
 */
static void draw_expert_map(struct area area, const struct neuron_view *v)
{
    int layers = v->engine->layer_count, rows = MIN(area.height - 1, layers);
    int first = MAX(0, MIN(v->layer - rows / 2, layers - rows));
    for (int layer = first; layer < first + rows; layer++) {
        struct area line = cut_top(&area, 1), label = cut_left(&line, LABEL_CELLS);
        draw_labels(label, cut_right(&line, SHARE_CELLS), v, layer, 1);
        experts_draw_layer(line, v, layer);
    }
    cut_top(&area, area.height > 1);
    struct area legend = cut_top(&area, 1);
    cut_left(&legend, LABEL_CELLS);
    experts_draw_legend(legend, v->engine);
}

static int expert_map_cells(const struct engine_view *e)
{
    int cells = EXPERT_LEGEND_CELLS;
    for (int layer = 0; layer < e->layer_count; layer++)
        cells = MAX(cells, LABEL_CELLS + 2 * e->layers[layer].experts + SHARE_CELLS);
    return cells;
}

static void draw_columns(struct area line, const struct neuron_view *v)
{
    struct area label = cut_left(&line, LABEL_CELLS);
    bool experts = v->engine->has_experts;
    put_right(&label, INK(FAINT), "layer ");
    put_right(&line, INK(FAINT), " %s",
              experts             ? "hit rate"
              : v->shows_computed ? "computed"
                                  : "fired");
    put(&line, INK(FAINT), experts ? "experts" : "neurons");
}

static void draw_strongest(struct area line, const struct neuron_view *v)
{
    bool experts = v->engine->layers[v->layer].experts;
    put_format(&line, INK(FAINT), "Layer %d's strongest %s:", v->layer,
               experts ? "experts (weight)" : "neurons (size)");
    for (const struct strong_view *s = v->strongest;
         s < v->strongest + COUNT_OF(v->strongest) && s->size > 0; s++) {
        put_format(&line, STRONG(PLAIN), " %d", s->number);
        put_format(&line, INK(FAINT), " (%.*f)", s->size < 1 ? 2 : s->size < 10, s->size);
    }
}

/* The reply on one line, with the token marked two thirds of the way along. */
static void draw_reply(struct area line, const struct neuron_view *v)
{
    size_t from = v->start - MIN(v->start, CONTEXT_BYTES);
    while (from < v->start && (v->reply[from] & 0xc0) == 0x80)
        from++;
    int excess = text_width(v->reply + from, v->start - from) - line.width * 2 / 3;
    if (excess > 0)
        put(&line, INK(FAINT), "…");
    while (excess > 0) {
        struct glyph glyph = glyph_read(v->reply + from, v->start - from);
        from += glyph.size;
        excess -= glyph.width;
    }
    put_part(&line, PLAIN, v->reply + from, v->start - from);
    put_part(&line, (struct style){.ink = INK_ACCENT, .flags = BOLD | REVERSE}, v->reply + v->start,
             v->end - v->start);
    put(&line, INK(FAINT), v->reply + v->end);
}

static void draw_heading(struct area line, const struct neuron_view *v)
{
    const struct engine_view *e = v->engine;
    put(&line, STRONG(ACCENT), e->has_experts ? "Experts  " : "Neurons  ");
    if (v->heat) {
        put(&line, v->frozen ? STRONG(USER) : INK(GOOD), v->frozen ? "frozen  " : "live  ");
        put_format(&line, PLAIN, "token %d of %d", v->number, v->last_number);
        put_format(&line, INK(FAINT), " · %s",
                   v->replayed ? "read again" : figure_seconds(v->seconds).text);
    }
    if (e->layer_count)
        put_right(&line, INK(FAINT), " sparsity %s · %s tok/s", e->sparsity.text,
                  figure_rate(e->tokens_per_s).text);
}

void neurons_draw(struct area area, const struct neuron_view *v)
{
    int layers = v->engine->layer_count;
    draw_heading(cut_top(&area, 1), v);
    cut_top(&area, area.height > 30);
    struct area reply = cut_top(&area, 1);
    if (v->heat)
        draw_reply(reply, v);
    else
        put(&reply, INK(FAINT), "The map lights up with the next reply.");
    if (!layers)
        return;
    if (v->replayed)
        draw_strongest(cut_top(&area, 1), v);
    struct area columns = cut_top(&area, 1);
    int map_rows = area.height > layers || v->engine->has_experts ? layers : (layers + 1) / 2;
    int spare = area.height - map_rows - 1; /* the legend has a row too */
    bool both_fit = spare >= DETAIL_ROWS || area.height > DETAIL_ROWS + MIN(layers, 16);
    if (v->opened || spare >= DETAIL_ROWS) {
        int rows = both_fit ? MAX(DETAIL_ROWS, MIN(spare - 1, TALLEST_DETAIL_ROWS)) : area.height;
        struct area detail = cut_bottom(&area, rows);
        cut_top(&detail, both_fit);
        layer_draw(detail, v->engine, v->layer, v->layers ? &v->layers[v->layer] : NULL);
    }
    if (!v->engine->has_experts && v->layers && !v->shows_computed &&
        layers_merge(v->layers, layers).seen_firing > 0.999) {
        put_paragraph(
            &area, INK(FAINT),
            "The map appears with the first reply after this model has been prepared. Its "
            "neurons are never exactly zero, so until then all of them count as firing.");
    } else if (area.height) {
        bool experts = v->engine->has_experts;
        int cells = experts ? expert_map_cells(v->engine) : area.width;
        draw_columns(cut_left(&columns, cells), v);
        (experts ? draw_expert_map : draw_map)(cut_left(&area, cells), v);
    }
}
