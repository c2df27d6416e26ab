#include "tui/views/layer.h"

#include "engine/base/numbers.h"
#include "tui/views/figures.h"

enum { FACTS_CELLS = 32, NAME_CELLS = 11, VALUE_CELLS = 9, AXIS_CELLS = 6 };

static void draw_fact(struct area *area, const char *name, struct style style, struct figure token,
                      struct figure reply)
{
    struct area line = cut_top(area, 1), label = cut_left(&line, NAME_CELLS);
    struct area first = cut_left(&line, VALUE_CELLS), second = cut_left(&line, VALUE_CELLS + 1);
    put(&label, INK(FAINT), name);
    put_right(&first, style, "%s", token.text);
    put_right(&second, style, "%s", reply.text);
}

static void draw_facts(struct area area, const struct layer_view *reply,
                       const struct layer_view *token, bool has_gpu)
{
    struct area line = cut_top(&area, 1), label = cut_left(&line, NAME_CELLS);
    put(&label, INK(FAINT), "selector");
    put(&line, PLAIN, reply->selector);
    if (reply->watching)
        put(&line, INK(FAINT), ", only watching");
    if (reply->predictor_width)
        put_format(&line, INK(FAINT), " %d wide", reply->predictor_width);
    cut_top(&area, area.height > 8);
    draw_fact(&area, "", INK(FAINT), (struct figure){"token"}, (struct figure){"reply"});
    if (reply->watching)
        draw_fact(&area, "chosen", PLAIN, figure_share(token->watched),
                  figure_share(reply->watched));
    else
        draw_fact(&area, "computed", PLAIN, figure_computed(token), figure_computed(reply));
    draw_fact(&area, "firing", PLAIN, figure_share(token->firing), figure_share(reply->firing));
    draw_fact(&area, "hit rate", PLAIN, figure_hit(token), figure_hit(reply));
    draw_fact(&area, "precision", PLAIN, figure_share(token->precision),
              figure_share(reply->precision));
    /* A guess that came true shares an earlier token's pass, and has no time of its own. */
    bool timed = token->cpu_seconds + token->gpu_seconds > 0;
    draw_fact(&area, "CPU time", PLAIN, figure_seconds(timed ? token->cpu_seconds : NAN),
              figure_seconds(reply->cpu_seconds));
    if (has_gpu)
        draw_fact(&area, "GPU time", PLAIN, figure_seconds(timed ? token->gpu_seconds : NAN),
                  figure_seconds(reply->gpu_seconds));
}

static void draw_curve_row(struct area line, const struct engine_view *e,
                           const struct layer_view *layer, double floor, double step)
{
    int width = line.width;
    int hot = (int)((int64_t)layer_boundary(layer, *e->gpu) * width / layer_neurons(layer));
    for (int x = 0; x < width; x++) {
        double filled = (layer->firing_curve[x * e->curve_points / width] - floor) / step;
        put(&line, x < hot ? INK(HOT) : INK(COLD), filled > 0 ? rising_block(filled) : " ");
    }
}

static void draw_curve(struct area area, const struct engine_view *e,
                       const struct layer_view *layer)
{
    float highest = 0;
    for (int i = 0; i < e->curve_points; i++)
        highest = fmaxf(highest, layer->firing_curve[i]);
    struct area title = cut_top(&area, 1), below = cut_bottom(&area, 1);
    put(&title, INK(FAINT),
        highest > 0 ? "How often its neurons fire" : "No firing curve until it is profiled");
    if (highest <= 0)
        return;
    cut_left(&below, AXIS_CELLS);
    put(&below, INK(FAINT), "hottest");
    put_right(&below, INK(FAINT), " coldest");
    for (int rows = area.height, row = rows - 1; row >= 0; row--) {
        struct area line = cut_top(&area, 1), axis = cut_left(&line, AXIS_CELLS);
        if (row == rows - 1 || row == 0)
            put_right(&axis, INK(FAINT), "%s ", figure_share(row ? highest : 0).text);
        draw_curve_row(line, e, layer, (double)highest * row / rows, (double)highest / rows);
    }
}

void layer_draw(struct area area, const struct engine_view *e, int index,
                const struct layer_view *token)
{
    const struct layer_view *layer = &e->layers[index];
    struct area line = cut_top(&area, 1);
    put_format(&line, STRONG(PLAIN), "Layer %d  ", index);
    if (!layer_neurons(layer)) {
        put(&line, INK(FAINT), "It has no feed-forward neurons.");
        return;
    }
    int each = layer->experts ? layer_neurons(layer) / layer->experts : 1;
    put_format(&line, INK(FAINT), "%d %s: ", layer_neurons(layer) / each,
               layer->experts ? "experts" : "neurons");
    if (*e->gpu)
        put_format(&line, INK(FAINT), "%d on the GPU, ", layer->gpu_neurons / each);
    put_format(&line, INK(FAINT), "%d on the CPU", layer->cpu_neurons / each);
    if (layer->disk_neurons)
        put_format(&line, INK(FAINT), ", %d on disk", layer->disk_neurons / each);
    if (layer->hot_neurons)
        put_format(&line, INK(FAINT), "; %d give 80%% of the firings", layer->hot_neurons / each);
    cut_top(&area, area.height > 9);
    draw_facts(cut_left(&area, FACTS_CELLS), layer, token ? token : layer, *e->gpu);
    cut_left(&area, 2);
    if (!layer->experts)
        draw_curve(area, e, layer);
}
