#include "tui/views/panel.h"

#include "engine/base/numbers.h"
#include "tui/keys/actions.h"
#include "tui/views/figures.h"
#include "tui/views/readings.h"

enum { READING_CELLS = 18, COLUMN_GAP = 3, COMPUTED_CELLS = 9, HIT_CELLS = 10, WIDE_CELLS = 34 };
enum { HEADING_ROWS = 2, FEWEST_LAYER_ROWS = 4 };

static void draw_heading(struct area *area, const struct engine_view *e)
{
    struct area line = cut_top(area, 1);
    put_right(&line, INK(FAINT), " legend");
    put_right(&line, PLAIN, "%s", action_key(MODE_CHAT, ACTION_LEGEND).text);
    put(&line, STRONG(PLAIN), "Engine");
    if (e->predicted) {
        put_paragraph(area, STRONG(WARNING), "Predicted, not measured");
        put_paragraph(area, INK(FAINT), *e->gpu ? e->gpu : e->gpu_note);
        return;
    }
    struct buffer devices = {0};
    buffer_printf(&devices, "%s %s %d thread%s", *e->gpu ? e->gpu : e->gpu_note,
                  *e->gpu ? "+" : "·", e->threads, e->threads == 1 ? "" : "s");
    put_paragraph(area, INK(FAINT), buffer_text(&devices));
    buffer_free(&devices);
}

static void draw_sparkline(struct area line, const struct engine_view *e)
{
    int count = MIN(e->speed_count, line.width);
    const float *speeds = e->speeds + e->speed_count - count;
    float fastest = 0;
    for (int i = 0; i < count; i++)
        fastest = fmaxf(fastest, speeds[i]);
    cut_left(&line, line.width - count);
    for (int i = 0; i < count; i++)
        put(&line, INK(ACCENT), rising_block(speeds[i] / fastest * 7 / 8));
}

/* Places for figures, in one column or two, from the rows that the layers can spare. */
struct places {
    struct area *area, row;
    int cells, kept_rows;
};

static struct area next_place(struct places *p)
{
    if (p->row.width < p->cells)
        p->row = cut_top(p->area, p->area->height > p->kept_rows);
    struct area place = cut_left(&p->row, p->cells);
    cut_left(&p->row, COLUMN_GAP);
    return place;
}

static void draw_readings(struct area *area, const struct engine_view *e)
{
    int half = (area->width - COLUMN_GAP) / 2;
    int layer_rows = MAX(FEWEST_LAYER_ROWS, area->height / 3);
    struct places places = {.area = area,
                            .cells = half >= READING_CELLS ? half : area->width,
                            .kept_rows = HEADING_ROWS + MIN(e->layer_count, layer_rows)};
    for (const struct reading *r = readings; r < readings + reading_count; r++) {
        struct figure value = reading_value(r, e);
        if (!*value.text)
            continue;
        bool is_speed = r == readings;
        struct area place = next_place(&places);
        put_right(&place,
                  !is_speed      ? PLAIN
                  : e->predicted ? STRONG(WARNING)
                                 : STRONG(ACCENT),
                  " %s", value.text);
        put(&place, INK(FAINT), r->heading);
        if (is_speed && !e->predicted)
            draw_sparkline(next_place(&places), e);
    }
}

/* A part that is there at all gets a cell, and one that is not never does. */
static int cells_for(int neurons, int total, int cells)
{
    if (neurons <= 0 || neurons >= total)
        return neurons <= 0 ? 0 : cells;
    return MAX(1, MIN(cells - 1, (int)lround((double)neurons * cells / total)));
}

static void draw_split(struct area bar, const struct layer_view *layer, bool has_gpu)
{
    int total = layer_neurons(layer), resident = total - layer->disk_neurons;
    int hot = cells_for(MIN(layer_boundary(layer, has_gpu), resident), total, bar.width);
    area_fill(cut_right(&bar, cells_for(layer->disk_neurons, total, bar.width)), DISK_MARK,
              INK(FAINT));
    area_fill(cut_left(&bar, hot), HOT_MARK, INK(HOT));
    area_fill(bar, COLD_MARK, INK(COLD));
}

/* A row of the table of layers. A rule parts the bar from the numbers, which it does not depict. */
struct columns {
    struct area layer, split, computed, last;
};

static struct columns cut_columns(struct area *area, const struct engine_view *e)
{
    struct area line = cut_top(area, 1);
    bool wide = line.width >= WIDE_CELLS;
    struct columns c = {.last = cut_right(&line, wide ? HIT_CELLS : 5)};
    c.computed = cut_right(&line, wide && !e->predicted ? COMPUTED_CELLS : 0);
    area_fill(cut_right(&line, 1), "│", INK(RULE));
    cut_right(&line, wide);
    c.layer = cut_left(&line, e->layer_count > 100 ? 8 : 6);
    c.split = line;
    return c;
}

static void draw_key(struct area line, const struct engine_view *e)
{
    struct layer_view all = layers_merge(e->layers, e->layer_count);
    bool has_gpu = *e->gpu, profiled = all.hot_neurons > 0 && !all.experts;
    if (has_gpu || profiled) {
        put(&line, INK(HOT), HOT_MARK);
        put(&line, INK(FAINT), has_gpu ? "GPU " : "hot ");
    }
    put(&line, INK(COLD), COLD_MARK);
    put(&line, INK(FAINT), profiled && !has_gpu ? "cold" : "CPU");
    if (all.disk_neurons && line.width >= 6)
        put(&line, INK(FAINT), " " DISK_MARK "disk");
}

/* A narrow column has its heading on two rows. */
static void draw_column_headings(struct area *area, const struct engine_view *e)
{
    const char *first = e->predicted ? "on" : "hit", *second = e->predicted ? "GPU" : "rate";
    struct area above = cut_top(area, 1);
    struct columns c = cut_columns(area, e);
    if (!put_right(&c.last, INK(FAINT), " %s %s", first, second)) {
        put_right(&above, INK(FAINT), " %s", first);
        put_right(&c.last, INK(FAINT), "%s", second);
    }
    draw_key(above, e);
    put_right(&c.layer, INK(FAINT), "layer ");
    put(&c.split, INK(FAINT), "split");
    put_right(&c.computed, INK(FAINT), "%s", readings_overall(e).watching ? "firing" : "computed");
}

static void draw_layer(struct columns c, const struct engine_view *e, int first, int count)
{
    struct layer_view group = layers_merge(e->layers + first, count);
    double on_gpu = (double)group.gpu_neurons / layer_neurons(&group);
    struct figure last = e->predicted ? figure_share(on_gpu) : figure_hit(&group);
    if (!e->predicted && group.dense && !c.computed.width)
        last = figure_computed(&group);
    put_right(&c.layer, INK(FAINT), "%s ", figure_layers(first, count).text);
    if (!layer_neurons(&group))
        return;
    draw_split(c.split, &group, *e->gpu);
    put_right(&c.computed, PLAIN, "%s",
              (group.watching ? figure_share(group.seen_firing) : figure_computed(&group)).text);
    put_right(&c.last, PLAIN, "%s", last.text);
}

void panel_draw(struct area area, const struct engine_view *e)
{
    draw_heading(&area, e);
    cut_top(&area, area.height >= 30);
    draw_readings(&area, e);
    cut_top(&area, area.height > HEADING_ROWS + FEWEST_LAYER_ROWS);
    draw_column_headings(&area, e);
    int step = (int)divide_up((size_t)e->layer_count, (size_t)MAX(1, area.height));
    for (int first = 0; first < e->layer_count; first += step)
        draw_layer(cut_columns(&area, e), e, first, MIN(step, e->layer_count - first));
}

void panel_draw_line(struct area line, const struct engine_view *e)
{
    struct layer_view all = readings_overall(e);
    if (e->predicted)
        put(&line, STRONG(WARNING), "predicted ");
    put(&line, STRONG(ACCENT), reading_value(readings, e).text);
    put(&line, INK(FAINT), " · ");
    if (*e->gpu)
        put_format(&line, INK(FAINT), "GPU holds %s",
                   figure_share((double)all.gpu_neurons / layer_neurons(&all)).text);
    else
        put(&line, INK(FAINT), e->gpu_note);
    if (e->predicted)
        return;
    if (all.dense)
        put(&line, INK(FAINT), " · dense");
    else if (all.watching)
        put_format(&line, INK(FAINT), " · watching · hit rate %s", figure_hit(&all).text);
    else
        put_format(&line, INK(FAINT), " · computed %s · hit rate %s", figure_computed(&all).text,
                   figure_hit(&all).text);
}
