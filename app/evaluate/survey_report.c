#include "app/evaluate/survey_report.h"

#include <math.h>
#include <stdlib.h>

#include "app/evaluate/report.h"
#include "app/output/json.h"
#include "engine/base/numbers.h"

enum { PLOT_ROWS = 10, PLOT_COLUMNS = 64 };

static char letter(int text)
{
    return (char)('A' + text);
}

static struct tally all_layers(const struct survey_report *r, const struct budget_cost *cost)
{
    struct tally all = {0};
    for (int l = 0; l < r->model->shape.layers; l++)
        tally_add(&all, &cost->tallies[l]);
    return all;
}

static void print_costs(const struct survey_report *r)
{
    if (!r->texts->cost_count) {
        puts("\nA mixture of experts skips no neurons, so no budget costs anything.");
        return;
    }
    printf("\nWhat each budget costs, as the KL divergence from skipping nothing\n"
           "text  sparsity        KL    KL p99  computed  hit rate\n");
    for (int b = 0; b < r->texts->cost_count; b++)
        for (int i = 0; i < r->count; i++) {
            const struct budget_cost *cost = &r->texts[i].costs[b];
            struct tally all = all_layers(r, cost);
            printf("%-4c  %-8s  %8.4f  %8.4f  %7.1f%%  %7.1f%%%s\n", letter(i),
                   report_sparsity(cost->budget).text, cost->kl, cost->kl_p99,
                   100 * tally_computed(&all), 100 * tally_recall(&all),
                   cost->kl > cost->budget ? "  over the budget" : "");
        }
}

static void print_layers(const struct survey_report *r)
{
    printf("\n%7s%-*s %s\nlayer ", "", 6 * r->count + 2, "firing", "overlap of hot sets");
    for (int i = 0; i < r->count; i++)
        printf("%6c", letter(i));
    printf("   A:profile");
    for (int i = 1; i < r->count; i++)
        printf("   A:%c", letter(i));
    for (int l = 0; l < r->model->shape.layers; l++) {
        printf("\n%5d ", l);
        for (int i = 0; i < r->count; i++)
            printf("%6s", format_share(survey_firing(&r->texts[i], r->model, l)).text);
        for (int i = 0; i < r->count; i++) {
            double overlap = survey_overlap(r->texts, i ? &r->texts[i] : r->profile, r->model, l);
            printf("%*s", i ? 6 : 12, format_share(overlap).text);
        }
    }
    puts("\n\nhot set: the fewest neurons, or experts, that give 80% of a layer's firings\n"
         "overlap: of those that are hot in either, the share that is hot in both");
}

/* Every token of a mixture uses as many experts, so there it is the overlap that tells. */
static double plotted(const struct survey_report *r, int text, int layer)
{
    return r->texts->cost_count ? survey_firing(&r->texts[text], r->model, layer)
                                : survey_overlap(&r->texts[text], r->profile, r->model, layer);
}

static void print_plot(const struct survey_report *r)
{
    int layers = r->model->shape.layers, step = MAX(PLOT_COLUMNS / layers, 1);
    int columns = MIN(layers * step, PLOT_COLUMNS);
    double highest = 1e-9;
    for (int i = 0; i < r->count * layers; i++)
        highest = fmax(highest, plotted(r, i / layers, i % layers));
    char cells[PLOT_ROWS + 1][PLOT_COLUMNS];
    memset(cells, ' ', sizeof cells);
    for (int i = 0; i < r->count * layers; i++) {
        double value = plotted(r, i / layers, i % layers);
        if (isnan(value))
            continue;
        char *cell = &cells[lround(value / highest * PLOT_ROWS)][i % layers * columns / layers];
        *cell = (char)(*cell == ' ' || *cell == letter(i / layers) ? letter(i / layers) : '*');
    }
    printf("\n%s, by layer (* is several texts)\n",
           r->texts->cost_count ? "Share of neurons firing" : "Overlap with the profile");
    for (int row = PLOT_ROWS; row >= 0; row--)
        printf("%5s |%.*s\n", row % 5 ? "" : format_share(highest * row / PLOT_ROWS).text, columns,
               cells[row]);
    printf("%7s0%*d\n", "", (layers - 1) * columns / layers, layers - 1);
}

void survey_report_print(const struct survey_report *r)
{
    for (int i = 0; i < r->count; i++) {
        printf("%s%c: ", i ? "" : "\n", letter(i));
        console_write(stdout, r->texts[i].name);
        printf(", %d tokens\n", r->texts[i].tokens);
    }
    print_costs(r);
    print_layers(r);
    print_plot(r);
}

static json_t *cost_object(const struct survey_report *r, const struct budget_cost *cost)
{
    struct tally all = all_layers(r, cost);
    json_t *object = json_object();
    report_set_number(&object, "sparsity", cost->budget);
    report_set_number(&object, "kl", cost->kl);
    report_set_number(&object, "kl_p99", cost->kl_p99);
    report_set_number(&object, "computed", tally_computed(&all));
    report_set_number(&object, "recall", tally_recall(&all));
    return object;
}

static json_t *layer_object(const struct survey_report *r, const struct survey *s, int layer)
{
    json_t *object = json_object(), *overlaps = json_array();
    for (int i = 0; i < r->count; i++)
        json_array_append_new(overlaps,
                              output_number(survey_overlap(s, &r->texts[i], r->model, layer)));
    report_set_number(&object, "firing", survey_firing(s, r->model, layer));
    report_set_number(&object, "hot_share", survey_hot_share(s, r->model, layer));
    report_set_number(&object, "profile_overlap", survey_overlap(s, r->profile, r->model, layer));
    report_set(&object, "overlaps", overlaps);
    return object;
}

json_t *survey_report_json(const struct survey_report *r)
{
    json_t *texts = json_array();
    for (const struct survey *s = r->texts; s < r->texts + r->count; s++) {
        json_t *budgets = json_array(), *layers = json_array();
        for (int b = 0; b < s->cost_count; b++)
            json_array_append_new(budgets, cost_object(r, &s->costs[b]));
        for (int l = 0; l < r->model->shape.layers; l++)
            json_array_append_new(layers, layer_object(r, s, l));
        json_array_append_new(texts,
                              json_pack("{so si so so}", "text", output_string(s->name), "tokens",
                                        s->tokens, "budgets", budgets, "layers", layers));
    }
    return texts;
}

/* What was not measured is left empty. */
static void add_cell(struct buffer *out, double value)
{
    buffer_add(out, ",");
    if (!isnan(value))
        buffer_printf(out, "%.6g", value);
}

static void add_layer_rows(const struct survey_report *r, struct buffer *out)
{
    buffer_add(out, "text,layer,firing,hot_share,profile_overlap");
    for (int i = 0; i < r->count; i++)
        buffer_printf(out, ",overlap_%c", letter(i));
    for (int i = 0; i < r->count; i++)
        for (int l = 0; l < r->model->shape.layers; l++) {
            const struct survey *s = &r->texts[i];
            buffer_printf(out, "\n%c,%d", letter(i), l);
            add_cell(out, survey_firing(s, r->model, l));
            add_cell(out, survey_hot_share(s, r->model, l));
            add_cell(out, survey_overlap(s, r->profile, r->model, l));
            for (int other = 0; other < r->count; other++)
                add_cell(out, survey_overlap(s, &r->texts[other], r->model, l));
        }
}

static void add_budget_rows(const struct survey_report *r, struct buffer *out)
{
    buffer_add(out, "text,sparsity,kl,kl_p99,layer,computed,recall");
    for (int i = 0; i < r->count; i++)
        for (const struct budget_cost *c = r->texts[i].costs;
             c < r->texts[i].costs + r->texts[i].cost_count; c++)
            for (int l = 0; l < r->model->shape.layers; l++) {
                buffer_printf(out, "\n%c,%g,%.6g,%.6g,%d", letter(i), c->budget, c->kl, c->kl_p99,
                              l);
                add_cell(out, tally_computed(&c->tallies[l]));
                add_cell(out, tally_recall(&c->tallies[l]));
            }
}

static bool write_table(const struct survey_report *r, const char *folder, const char *name,
                        void (*add_rows)(const struct survey_report *, struct buffer *),
                        struct error *err)
{
    struct buffer text = {0};
    add_rows(r, &text);
    buffer_add(&text, "\n");
    char *path = string_format("%s/%s", folder, name);
    bool ok = path && !text.failed ? file_write(path, text.data, text.size, err) : fail_memory(err);
    free(path);
    buffer_free(&text);
    return ok;
}

bool survey_report_export(const struct survey_report *r, const char *folder, struct error *err)
{
    return write_table(r, folder, "texts.csv", add_layer_rows, err) &&
           write_table(r, folder, "budgets.csv", add_budget_rows, err);
}
