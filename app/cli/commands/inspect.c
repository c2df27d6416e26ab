/* hearth inspect: what the profile and the selectors say of each layer, or what fires on
 * texts of the user's. */

#include <langinfo.h>
#include <locale.h>

#include "app/cli/commands.h"
#include "app/evaluate/scorer.h"
#include "app/evaluate/survey_report.h"
#include "app/model/profile_export.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "app/planning/typical.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

enum { PLOT_COLUMNS = 60, PLOT_ROWS = 10, EIGHTHS = 8, JSON_CURVE_POINTS = 20 };

struct inspection {
    const struct loaded_model *model;
    const struct layer *layers, *typical;
    const struct profile *profile;
    const struct selector *selectors; /* NULL if nothing is skipped */
    double budget;
    const struct survey_report *texts; /* or NULL */
};

static uint64_t predictor_bytes(const struct inspection *in, int layer)
{
    if (!in->selectors || in->selectors[layer].kind != SELECTOR_PREDICTOR)
        return 0;
    const struct predictor *p = &in->selectors[layer].predictor;
    return matrix_bytes(&p->project.matrix) + matrix_bytes(&p->score.matrix);
}

static struct layer_forecast forecast(const struct inspection *in, int layer)
{
    const struct experts *e = &in->layers[layer].experts;
    if (e->count && !layer_skips_in_experts(&in->layers[layer])) {
        double share = (double)e->used / e->count;
        return (struct layer_forecast){share, share, 1, 1,
                                       share * (double)ffn_stored_bytes(&e->ffn, e->ffn.neurons)};
    }
    return preparation_layer_forecast(in->model->preparation, in->budget, layer);
}

/* The share of a layer's firings that this share of its units gives, hottest first. */
static double curve_point(const struct layer_profile *l, double share)
{
    int whole = (int)(share * l->units);
    double below = profile_share_of_hottest(l, whole), part = share * l->units - whole;
    return below + part * (profile_share_of_hottest(l, whole + 1) - below);
}

/* The hot/cold curve of an average layer. */
static void mean_curve(const struct profile *profile, double *curve, int points)
{
    for (int i = 0; i < points; i++) {
        double sum = 0, layers = 0;
        for (const struct layer_profile *l = profile->layers;
             l < profile->layers + profile->layer_count; l++) {
            sum += l->units ? curve_point(l, (i + 1.0) / points) : 0;
            layers += l->units > 0;
        }
        curve[i] = sum / fmax(layers, 1);
    }
}

/* The share of a layer's routing that goes to the busiest quarter of its experts. */
static double busy_expert_share(const struct inspection *in, int layer)
{
    int experts = in->layers[layer].experts.count;
    return experts ? profile_share_of_hottest(&in->profile->layers[layer], MAX(experts / 4, 1))
                   : NAN;
}

static json_t *layer_details(const struct inspection *in, int layer)
{
    const struct layer_summary *s = &in->profile->layers[layer].summary;
    struct layer_forecast f = forecast(in, layer);
    json_t *curve = json_array();
    for (int i = 0; i < JSON_CURVE_POINTS; i++)
        json_array_append_new(curve, output_number(curve_point(&in->profile->layers[layer],
                                                               (i + 1.0) / JSON_CURVE_POINTS)));
    /* clang-format off */
    return json_pack("{so so so so so so so so so sI so}",
        "firing", output_number(s->firing_share),
        "firing_level", output_number(s->firing_level),
        "hot_share", output_number(s->hot_share),
        "busy_expert_share", output_number(busy_expert_share(in, layer)),
        "computed", output_number(f.computed),
        "added", output_number(f.added),
        "recall", output_number(f.recall),
        "precision", output_number(f.precision),
        "ffn_bytes", output_number(f.bytes),
        "predictor_bytes", (json_int_t)predictor_bytes(in, layer),
        "curve", curve);
    /* clang-format on */
}

static bool print_json(const struct inspection *in, struct error *err)
{
    json_t *layers = output_layers(in->model->model, NULL, in->selectors, NULL);
    for (int l = 0; l < in->profile->layer_count; l++)
        if (json_object_update_new(json_array_get(layers, l), layer_details(in, l)) != 0) {
            json_decref(layers);
            return fail_memory(err);
        }
    struct forecast f = preparation_forecast(in->model->preparation, in->budget);
    /* clang-format off */
    return output_print(json_pack("{so ss sI so si sf so so so so so}",
        "model", output_string(in->model->name),
        "weights", in->model->weights,
        "pack_bytes", (json_int_t)in->model->model->file.size,
        "corpus", output_string(in->profile->corpus_name),
        "tokens", in->profile->tokens,
        "sparsity", in->budget,
        "kl", output_number(f.kl),
        "kl_p99", output_number(f.kl_p99),
        "ffn_share", output_number(f.ffn_share),
        "texts", in->texts ? survey_report_json(in->texts) : json_array(),
        "layers", layers), err);
    /* clang-format on */
}

/* With a decimal, since ReLU layers live within a few per cent of either end. */
static void print_share(double share, int columns)
{
    if (isnan(share))
        printf("%*s", columns, "-");
    else
        printf("%*.1f%%", columns - 1, 100 * share);
}

static void print_layer(const struct inspection *in, int layer)
{
    static const struct selector dense;
    const struct selector *selector = in->selectors ? &in->selectors[layer] : &dense;
    const struct layer_summary *s = &in->profile->layers[layer].summary;
    struct layer_forecast f = forecast(in, layer);
    printf("%5d", layer);
    print_share(s->firing_share, 8);
    print_share(s->hot_share, 7);
    printf("  %-9s", selector_name(selector_for_layer(selector, &in->layers[layer]).kind));
    if (selector->kind == SELECTOR_PREDICTOR)
        printf("%6d%9s", selector->predictor.project.matrix.rows,
               format_bytes(predictor_bytes(in, layer)).text);
    else
        printf("%6s%9s", "-", "-");
    print_share(f.computed, 10);
    if (in->selectors && selector_is_exact(selector, &in->layers[layer]))
        printf("%10s", "exact");
    else
        print_share(f.recall, 10);
    print_share(f.precision, 11);
    putchar('\n');
}

static void print_heading(const struct inspection *in)
{
    console_write(stdout, in->model->title);
    printf(" %s: %d layers of %d neurons, profiled on %d tokens (", in->model->weights,
           in->profile->layer_count, layer_divisible(in->typical)->neurons, in->profile->tokens);
    console_write(stdout, in->profile->corpus_name);
    printf(")\n");
    if (!in->selectors)
        return;
    struct forecast f = preparation_forecast(in->model->preparation, in->budget);
    if (sparsity_name(in->budget))
        printf("Sparsity %s", sparsity_name(in->budget));
    else
        printf("Sparsity %g", in->budget);
    printf(", on held-back text: reads %s of the FFN; KL about %.2g (p99 %.2g)\n",
           format_share(f.ffn_share).text, f.kl, f.kl_p99);
}

static void print_table(const struct inspection *in)
{
    printf("\nlayer  firing    hot  selector  width     size  computed  hit rate  precision\n");
    for (int l = 0; l < in->profile->layer_count; l++)
        print_layer(in, l);
    int experts = in->typical->experts.count, mixed = 0;
    printf("\nhot: the share of the %s that gives 80%% of the firings\n",
           experts ? "experts" : "neurons");
    if (!experts && !in->selectors)
        printf("Nothing is skipped at this level; --sparsity safe shows what a budget would do.\n");
    if (!experts)
        return;
    double busy = 0;
    for (int l = 0; l < in->profile->layer_count; l++)
        if (in->layers[l].experts.count) {
            busy += busy_expert_share(in, l);
            mixed++;
        }
    printf("The busiest %d of a layer's %d experts get %s of the routing.\n", MAX(experts / 4, 1),
           experts, format_share(busy / mixed).text);
}

static void print_plot(const struct inspection *in, bool ascii)
{
    static const char *const cells[2][EIGHTHS + 1] = {
        {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
        {" ", " ", "_", "_", "-", "-", "=", "=", "#"},
    };
    double curve[PLOT_COLUMNS];
    mean_curve(in->profile, curve, PLOT_COLUMNS);
    printf("\nShare of firings, in an average layer\n");
    for (int row = PLOT_ROWS; row > 0; row--) {
        if (row % 2 == 0)
            printf("%4d%% |", 100 * row / PLOT_ROWS);
        else
            printf("      |");
        for (int column = 0; column < PLOT_COLUMNS; column++) {
            long height = lround((curve[column] * PLOT_ROWS - (row - 1)) * EIGHTHS);
            fputs(cells[ascii][MIN(MAX(height, 0), EIGHTHS)], stdout);
        }
        putchar('\n');
    }
    printf("      +");
    for (int column = 1; column <= PLOT_COLUMNS; column++)
        putchar(column % (PLOT_COLUMNS / 5) ? '-' : '+');
    printf("\n%8s", "");
    for (int percent = 20; percent <= 100; percent += 20)
        printf("%*d%%", PLOT_COLUMNS / 5 - 1, percent);
    printf("\n%53s\n", in->typical->experts.count ? "Share of experts, hottest first"
                                                  : "Share of neurons, hottest first");
}

static bool locale_is_utf8(void)
{
    locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    if (!locale)
        return false;
    bool utf8 = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
    freelocale(locale);
    return utf8;
}

static bool inspect(struct loaded_model *m, const struct settings *settings,
                    const struct survey_report *texts, struct error *err)
{
    struct inspection in = {m,
                            m->model->layers,
                            typical_of(m->model),
                            preparation_profile(m->preparation),
                            loader_selectors(m, settings->sparsity),
                            loader_budget(m, settings->sparsity),
                            texts};
    if (settings->export_folder) {
        if (!profile_export(m, settings->export_folder, err) ||
            (texts && !survey_report_export(texts, settings->export_folder, err)))
            return false;
        console_notice("The profile is in %s.", settings->export_folder);
    }
    if (settings->json)
        return print_json(&in, err);
    print_heading(&in);
    if (texts) {
        survey_report_print(texts);
        return true;
    }
    print_table(&in);
    print_plot(&in, settings->ascii || !locale_is_utf8());
    return true;
}

struct text_inspection {
    struct buffer texts[MAX_TEXTS];
    struct loaded_model *model;
    struct survey_terms terms;
    struct survey profile, surveys[MAX_TEXTS];
};

static bool survey_texts(struct text_inspection *t, const struct settings *s, struct error *err)
{
    struct survey_terms *terms = &t->terms;
    bool ok = true;
    for (int i = 0; ok && i < s->texts.count; i++)
        ok = text_read(s->texts.paths[i], TOKENIZER_MAX_TEXT_BYTES, &t->texts[i], err) &&
             (t->texts[i].size || fail(err, "%s is empty", s->texts.paths[i]));
    if (!ok || (s->trace_path && !(terms->trace = trace_open(s->trace_path, err))) ||
        !(t->model = loader_open_to_survey(s, err)))
        return false;
    if (t->model->kind != MODEL_MIXTURE)
        terms->budget_count = s->sparsity > 0 && !sparsity_name(s->sparsity) ? 3 : 2;
    struct settings exact = *s;
    exact.sparsity = 0;
    int context = MIN(SURVEY_CHUNK_TOKENS, t->model->model->shape.max_positions);
    ok = (terms->runtime = scorer_open_runtime(&exact, t->model, context, err)) &&
         (!terms->trace || trace_write_heading(terms->trace, terms->runtime, err)) &&
         survey_profile(&t->profile, t->model, err);
    for (int i = 0; ok && i < s->texts.count; i++) {
        t->surveys[i].name = s->texts.paths[i];
        ok = (!terms->trace || trace_write_text(terms->trace, s->texts.paths[i], err)) &&
             survey_text(&t->surveys[i], terms, t->texts[i].data, err);
    }
    return ok;
}

static bool inspect_texts(const struct settings *s, struct error *err)
{
    struct text_inspection t = {.terms = {.chunks = s->chunks ? s->chunks : SURVEY_CHUNKS,
                                          .budgets = {SPARSITY_SAFE, SPARSITY_FAST, s->sparsity}}};
    bool ok =
        survey_texts(&t, s, err) &&
        inspect(t.model, s,
                &(struct survey_report){t.model->model, &t.profile, t.surveys, s->texts.count},
                err);
    for (int i = 0; i < MAX_TEXTS; i++) {
        survey_free(&t.surveys[i]);
        buffer_free(&t.texts[i]);
    }
    survey_free(&t.profile);
    trace_close(t.terms.trace);
    runtime_close(t.terms.runtime);
    loader_close(t.model);
    return ok;
}

bool command_inspect(const struct settings *settings, struct error *err)
{
    if (settings->texts.count)
        return inspect_texts(settings, err);
    if (settings->trace_path || settings->chunks)
        return fail_usage(err, "with inspect, --trace and --chunks need a text; add --text FILE");
    struct loaded_model *m = loader_open(settings, NEED_PROFILE_AND_BUDGET, NULL, err);
    bool ok = m && inspect(m, settings, NULL, err);
    loader_close(m);
    return ok;
}
