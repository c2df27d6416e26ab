#include "app/evaluate/report.h"

#include <math.h>

#include "app/output/json.h"

struct short_text report_sparsity(double budget)
{
    struct short_text name;
    if (sparsity_name(budget))
        snprintf(name.text, sizeof name.text, "%s", sparsity_name(budget));
    else
        snprintf(name.text, sizeof name.text, "%g", budget);
    return name;
}

static const char *kv_name(const struct runtime *r)
{
    return r->kv == KV_F16 ? "f16" : "q8";
}

void report_print_setup(const struct runtime *r)
{
    int threads = pool_threads(r->model->pool);
    console_write(stdout, r->model->title);
    printf(" %s, %s KV cache, sparsity %s, on ", r->model->weights, kv_name(r),
           report_sparsity(r->sparsity).text);
    console_write(stdout, r->gpu_name);
    printf("%s%d thread%s\n", r->gpu_name[0] ? " and " : "", threads, threads == 1 ? "" : "s");
}

static double cosine_of(const struct tally *t)
{
    return t->cosine_tokens ? t->cosine_sum / (double)t->cosine_tokens : NAN;
}

static void print_share(double share)
{
    if (isnan(share))
        printf("%11s", "-");
    else
        printf("%10.1f%%", 100 * share);
}

static void print_tally(const struct tally *t, bool exact)
{
    print_share(tally_computed(t));
    print_share(tally_firing(t));
    if (exact)
        printf("%11s", "exact");
    else
        print_share(tally_recall(t));
    print_share(tally_precision(t));
    if (t->cosine_tokens)
        printf("%11.5f", cosine_of(t));
    putchar('\n');
}

void report_print_layers(const struct runtime *r, const struct tally *tallies)
{
    const struct shape *shape = &r->model->model->shape;
    struct tally all = {0};
    for (int l = 0; l < shape->layers; l++)
        tally_add(&all, &tallies[l]);
    if (!r->selectors || !all.tokens)
        return;
    printf("\nlayer  selector    computed     firing   hit rate  precision%s\n",
           all.cosine_tokens ? "     cosine" : "");
    bool all_exact = true;
    for (int l = 0; l < shape->layers; l++) {
        bool exact = selector_is_exact(&r->selectors[l], &r->model->model->layers[l]);
        printf("%5d  %-9s", l, selector_name(r->selectors[l].kind));
        print_tally(&tallies[l], exact);
        all_exact &= exact;
    }
    printf("%5s  %-9s", "all", "");
    print_tally(&all, all_exact);
}

void report_set(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) != 0) {
        json_decref(*object);
        *object = NULL;
    }
}

void report_set_number(json_t **object, const char *key, double value)
{
    report_set(object, key, output_number(value));
}

void report_set_estimate(json_t **object, const char *key, struct estimate value)
{
    char error_key[64];
    snprintf(error_key, sizeof error_key, "%s_error", key);
    report_set_number(object, key, value.value);
    report_set_number(object, error_key, value.error);
}

void report_set_choice_grade(json_t **object, struct choice_grade grade)
{
    report_set_estimate(object, "accuracy", grade.accuracy);
    report_set_estimate(object, "normalized_accuracy", grade.normalized);
}

json_t *report_json(const struct runtime *r, const struct tally *tallies)
{
    json_t *object = json_object();
    report_set(&object, "model", output_string(r->model->name));
    report_set(&object, "weights", output_string(r->model->weights));
    report_set(&object, "kv", output_string(kv_name(r)));
    report_set_number(&object, "sparsity", r->budget);
    report_set(&object, "sparsity_name", output_string(sparsity_name(r->sparsity)));
    report_set(&object, "threads", json_integer(pool_threads(r->model->pool)));
    report_set(&object, "gpu", output_string(r->gpu_name[0] ? r->gpu_name : NULL));
    if (!tallies)
        return object;
    json_t *layers = output_layers(r->model->model, r->placement, r->rules, tallies);
    for (size_t l = 0; l < json_array_size(layers); l++)
        json_object_set_new(json_array_get(layers, l), "cosine",
                            output_number(cosine_of(&tallies[l])));
    report_set(&object, "layers", layers);
    return object;
}
