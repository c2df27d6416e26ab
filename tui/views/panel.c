#include "tui/views/panel.h"

#include "engine/base/numbers.h"
#include "tui/views/figures.h"

enum { LABEL_CELLS = 6, COMPUTED_CELLS = 6, HIT_CELLS = 6, FIGURES_CELLS = 34, ROOMY_ROWS = 30 };

#define HOT_MARK "■"
#define COLD_MARK "□"
#define DISK_MARK "·"

/* A row that starts with its label. */
static struct area labelled(struct area *area, const char *label)
{
    struct area line = cut_top(area, 1);
    line.width = MIN(line.width, FIGURES_CELLS);
    struct area room = cut_left(&line, 8);
    put(&room, INK(FAINT), label);
    return line;
}

static void put_value(struct area *line, struct figure value, const char *unit)
{
    put(line, PLAIN, value.text);
    put(line, INK(FAINT), unit);
}

static void put_value_right(struct area *line, const char *label, struct figure value,
                            const char *unit)
{
    if (string_width(label) + string_width(value.text) + string_width(unit) >= line->width)
        return;
    put_right(line, INK(FAINT), "%s", unit);
    put_right(line, PLAIN, "%s", value.text);
    put_right(line, INK(FAINT), "%s", label);
}

static void draw_heading(struct area *area, const struct engine_view *e)
{
    struct area line = cut_top(area, 1);
    put(&line, e->predicted ? STRONG(WARNING) : STRONG(PLAIN),
        e->predicted ? "Predicted, not measured" : "Engine ");
    const char *device = *e->gpu ? e->gpu : e->gpu_note, *plural = e->threads == 1 ? "" : "s";
    if (!e->predicted) {
        if (put_right(&line, INK(FAINT), "%s %s %d thread%s", device, *e->gpu ? "+" : "·",
                      e->threads, plural))
            return;
        put_right(&line, INK(FAINT), "%d thread%s", e->threads, plural);
    }
    put_paragraph(area, INK(FAINT), device);
}

static void put_sparkline(struct area line, const struct engine_view *e)
{
    int count = MIN(e->speed_count, line.width);
    const float *speeds = e->speeds + e->speed_count - count;
    float fastest = 0;
    for (int i = 0; i < count; i++)
        fastest = fmaxf(fastest, speeds[i]);
    for (int i = 0; i < count; i++)
        put(&line, INK(ACCENT), rising_block(speeds[i] / fastest * 7 / 8));
}

static void draw_speed(struct area *area, const struct engine_view *e)
{
    struct area line = cut_top(area, 1), number = cut_left(&line, 12);
    put(&number, STRONG(ACCENT), figure_rate(e->tokens_per_s).text);
    put(&number, INK(FAINT), " tok/s");
    put_sparkline(line, e);

    line = labelled(area, "prompt");
    put_value(&line, figure_rate(e->prompt_tokens_per_s), " tok/s");
    if (e->prompt_tokens)
        put_right(&line, INK(FAINT), " %d new", e->prompt_tokens - e->cached_tokens);
    line = labelled(area, "first");
    put_value(&line, figure_seconds(e->first_token_s), "");
    put_value_right(&line, "", figure_rate(e->gb_per_s), " GB/s");
}

static void draw_prediction(struct area *area, const struct engine_view *e)
{
    struct area line = cut_top(area, 1);
    put(&line, STRONG(WARNING), figure_rate(e->predicted_tokens_per_s).text);
    put(&line, INK(FAINT), " tok/s predicted");
}

static void draw_memory(struct area *area, const struct engine_view *e)
{
    struct area line = labelled(area, "RAM");
    put(&line, PLAIN, figure_bytes(e->ram_bytes ? (double)e->ram_bytes : NAN).text);
    put_value_right(&line, "sparsity ", e->sparsity, "");
    if (*e->gpu) {
        line = labelled(area, "VRAM");
        put(&line, PLAIN, figure_bytes((double)e->vram_bytes).text);
        put_format(&line, INK(FAINT), " of %s", figure_bytes((double)e->vram_budget_bytes).text);
    }
    if (e->disk_bytes) {
        line = labelled(area, "disk " DISK_MARK);
        put(&line, PLAIN, figure_bytes((double)e->disk_bytes).text);
        if (!e->predicted)
            put_value_right(&line, "", figure_bytes(e->disk_bytes_per_token), "/tok");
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

static void draw_shares(struct area *area, const char *label, double gpu_share)
{
    struct area line = labelled(area, label);
    put(&line, INK(HOT), "GPU ");
    put(&line, PLAIN, figure_share(gpu_share).text);
    put_right(&line, PLAIN, "%s", figure_share(1 - gpu_share).text);
    put_right(&line, INK(COLD), " CPU ");
    struct area bar = area_inset(line, 1);
    if (line.width > 8 && !isnan(gpu_share))
        draw_split(bar,
                   &(struct layer_view){.gpu_neurons = (int)(1000 * gpu_share),
                                        .cpu_neurons = 1000 - (int)(1000 * gpu_share)},
                   true);
}

static void draw_legend(struct area line, const struct engine_view *e)
{
    struct layer_view all = layers_merge(e->layers, e->layer_count);
    bool has_gpu = *e->gpu, profiled = all.hot_neurons > 0;
    struct area label = cut_left(&line, LABEL_CELLS);
    put(&label, INK(FAINT), "layer");
    if (e->predicted) {
        put_right(&line, INK(FAINT), " on GPU");
    } else {
        put_right(&line, INK(FAINT), "%*s", HIT_CELLS, "hit");
        put_right(&line, INK(FAINT), "computed");
    }
    if (has_gpu || profiled) {
        put(&line, INK(HOT), HOT_MARK);
        put(&line, INK(FAINT), has_gpu ? "GPU " : "hot ");
    }
    put(&line, INK(COLD), COLD_MARK);
    put(&line, INK(FAINT), profiled && !has_gpu ? "cold" : "CPU");
    if (all.disk_neurons && line.width > 6)
        put(&line, INK(FAINT), " " DISK_MARK "disk");
}

static void put_column(struct area *line, int cells, struct style style, struct figure value)
{
    struct area column = cut_right(line, cells);
    put_right(&column, style, "%s", value.text);
}

static void draw_layer(struct area line, const struct engine_view *e, int first, int count)
{
    struct layer_view group = layers_merge(e->layers + first, count);
    struct area label = cut_left(&line, e->layer_count > 100 ? LABEL_CELLS + 2 : LABEL_CELLS);
    put_right(&label, INK(FAINT), "%s ", figure_layers(first, count).text);
    if (e->predicted) {
        double share = (double)group.gpu_neurons / layer_neurons(&group);
        put_column(&line, COMPUTED_CELLS, PLAIN, figure_share(share));
    } else {
        put_column(&line, HIT_CELLS, PLAIN, figure_hit(&group));
        put_column(&line, COMPUTED_CELLS, PLAIN, figure_computed(&group));
    }
    draw_split(line, &group, *e->gpu);
}

/* The overall shares come from the counts themselves, not from the layers' shares. */
static struct layer_view all_layers(const struct engine_view *e)
{
    struct layer_view all = layers_merge(e->layers, e->layer_count);
    all.computed = e->computed;
    all.recall = e->recall;
    return all;
}

static void draw_total(struct area line, const struct engine_view *e)
{
    struct layer_view all = all_layers(e);
    put_column(&line, HIT_CELLS, STRONG(PLAIN), figure_hit(&all));
    put_column(&line, COMPUTED_CELLS, STRONG(PLAIN), figure_computed(&all));
    put(&line, STRONG(PLAIN), "  all");
}

static void draw_layers(struct area area, const struct engine_view *e)
{
    draw_legend(cut_top(&area, 1), e);
    int rows = MAX(1, area.height - !e->predicted);
    int step = (int)divide_up((size_t)e->layer_count, (size_t)rows);
    for (int first = 0; first < e->layer_count; first += step)
        draw_layer(cut_top(&area, 1), e, first, MIN(step, e->layer_count - first));
    if (!e->predicted)
        draw_total(cut_top(&area, 1), e);
}

void panel_draw(struct area area, const struct engine_view *e)
{
    int gap = area.height >= ROOMY_ROWS;
    draw_heading(&area, e);
    cut_top(&area, gap);

    if (e->predicted)
        draw_prediction(&area, e);
    else
        draw_speed(&area, e);
    draw_memory(&area, e);
    if (*e->gpu && !e->predicted) {
        draw_shares(&area, e->has_experts ? "experts" : "active", e->gpu_neuron_share);
        draw_shares(&area, "time", e->gpu_time_share);
    }
    cut_top(&area, area.height > 10);
    draw_layers(area, e);
}

void panel_draw_line(struct area line, const struct engine_view *e)
{
    struct layer_view all = all_layers(e);
    if (e->predicted)
        put(&line, STRONG(WARNING), "predicted ");
    put(&line, STRONG(ACCENT),
        figure_rate(e->predicted ? e->predicted_tokens_per_s : e->tokens_per_s).text);
    put(&line, INK(FAINT), " tok/s · ");
    if (*e->gpu)
        put_format(&line, INK(FAINT), "GPU holds %s",
                   figure_share((double)all.gpu_neurons / layer_neurons(&all)).text);
    else
        put(&line, INK(FAINT), e->gpu_note);
    if (e->predicted)
        return;
    if (all.dense)
        put(&line, INK(FAINT), " · dense");
    else
        put_format(&line, INK(FAINT), " · computed %s · hit %s", figure_computed(&all).text,
                   figure_hit(&all).text);
}
