#include "tui/views/figures.h"

#include <stdarg.h>
#include <stdio.h>

#include "engine/base/numbers.h"

__attribute__((format(printf, 2, 3))) static struct figure figure(double value, const char *format,
                                                                  ...)
{
    struct figure result = {"–"};
    va_list arguments;
    va_start(arguments, format);
    if (isfinite(value))
        vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct figure figure_share(double share)
{
    double percent = share > 0 && share < 1 ? fmin(fmax(share * 100, 1), 99) : share * 100;
    return figure(share, "%.0f%%", percent);
}

struct figure figure_recall(double share)
{
    return share < 1 ? figure(share, "%.1f%%", fmin(share * 100, 99.9)) : figure_share(share);
}

struct figure figure_count(double count)
{
    return figure(count, "%.0f", count);
}

struct figure figure_rate(double rate)
{
    return figure(rate, "%.*f", rate < 1 ? 2 : rate < 99.95, rate);
}

struct figure figure_seconds(double seconds)
{
    if (seconds >= 1)
        return figure(seconds, "%.*f s", seconds < 10, seconds);
    return figure(seconds, "%.*f ms", seconds < 0.01 ? 2 : 0, seconds * 1000);
}

struct figure figure_bytes(double bytes)
{
    if (bytes >= 999.5e6)
        return figure(bytes, "%.1f GB", bytes / 1e9);
    if (bytes >= 999.5e3)
        return figure(bytes, "%.*f MB", bytes < 10e6, bytes / 1e6);
    return figure(bytes, "%.0f kB", bytes / 1e3);
}

struct figure figure_layers(int first, int count)
{
    return count > 1 ? figure(0, "%d-%d", first, first + count - 1) : figure(0, "%d", first);
}

struct figure figure_hit(const struct layer_view *layer)
{
    return layer->dense   ? figure_share(NAN)
           : layer->exact ? (struct figure){"exact"}
                          : figure_recall(layer->recall);
}

struct figure figure_computed(const struct layer_view *layer)
{
    return layer->dense || layer->watching ? (struct figure){"dense"}
                                           : figure_share(layer->computed);
}

struct layer_view layers_merge(const struct layer_view *layers, int count)
{
    struct layer_view all = {.dense = true, .exact = true};
    double caught = 0, firing = 0, present = 0;
    for (const struct layer_view *layer = layers; layer < layers + count; layer++) {
        if (!layer_neurons(layer))
            continue;
        present++;
        all.experts += layer->experts;
        all.watching |= layer->watching;
        all.gpu_neurons += layer->gpu_neurons;
        all.cpu_neurons += layer->cpu_neurons;
        all.disk_neurons += layer->disk_neurons;
        all.hot_neurons += layer->hot_neurons;
        all.computed += layer->computed;
        all.seen_firing += layer->seen_firing;
        all.dense &= layer->dense;
        all.exact &= layer->dense || layer->exact;
        if (!layer->dense && !layer->exact && !isnan(layer->recall)) {
            caught += layer->recall * layer->firing;
            firing += layer->firing;
        }
    }
    all.computed /= present;
    all.seen_firing /= present;
    all.recall = firing > 0 ? caught / firing : NAN;
    return all;
}

int layer_neurons(const struct layer_view *layer)
{
    return layer->gpu_neurons + layer->cpu_neurons + layer->disk_neurons;
}

int layer_boundary(const struct layer_view *layer, bool has_gpu)
{
    return has_gpu || layer->experts ? layer->gpu_neurons : layer->hot_neurons;
}

const char *rising_block(double share)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    return blocks[(int)fmin(fmax(round(share * 8), 1), 8) - 1];
}
