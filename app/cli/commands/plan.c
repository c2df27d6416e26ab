/* hearth plan: where a model's weights would go, and how fast that is predicted to be. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "app/cli/commands.h"
#include "app/model/inspector.h"
#include "app/model/runtime.h"
#include "app/output/console.h"
#include "app/planning/machine_file.h"
#include "app/planning/report.h"
#include "app/planning/typical.h"
#include "cuda/gpu.h"
#include "data/paths.h"

enum { LONGEST_LABEL = 40 };

/* The end of a long path. */
static const char *label_of(const char *path)
{
    const char *slash;
    while (strlen(path) > LONGEST_LABEL && (slash = strchr(path, '/')) && slash[1])
        path = slash + 1;
    return path;
}

/* Finds what describes the model. Of one that is not here yet, only that is downloaded. */
static bool find_description(const char *name, struct stored_model *stored, struct error *err)
{
    if (file_exists(name)) {
        *stored = (struct stored_model){.source = strdup(name), .label = strdup(label_of(name))};
        return (stored->source && stored->label) || fail_memory(err);
    }
    if (!store_find(name, STORE_WEIGHTS, stored, err))
        return false;
    if (stored->source)
        return true;
    stored_model_free(stored);
    return store_fetch(name, STORE_DESCRIPTION, &model_inspector, console_progress(), stored, err);
}

static enum ffn_form form_of(const struct loaded_model *m, const struct settings *settings)
{
    bool skips = m->kind != MODEL_MIXTURE && loader_budget(m, settings->sparsity) > 0;
    return skips || m->kind == MODEL_RELU ? FORM_RECORDS : FORM_MATRICES;
}

/* Gives `m` the sizes of the weights, and no more. */
static bool outline(struct loaded_model *m, const struct settings *settings, struct error *err)
{
    enum precision precision = source_precision(m->source, loader_precision(settings));
    m->title = m->stored.label;
    m->weights = source_precision_name(m->source, precision);
    loader_classify(m, settings);
    return (m->model = pack_outline(m->source, precision, form_of(m, settings), err)) &&
           (m->pool = pool_open(settings->threads, err));
}

/* Where there are weights they are profiled, unless nothing is to be skipped. */
static struct loaded_model *open_model(const struct settings *settings, bool *from_shape,
                                       struct error *err)
{
    char *name = loader_model_name(settings);
    struct loaded_model *m = calloc(1, sizeof *m);
    bool ok = (name && m) || fail_memory(err);
    ok = ok && find_description(name, &m->stored, err) &&
         (m->source = source_open_shape(m->stored.source, err));
    free(name);
    *from_shape = ok && (m->stored.preview || source_info(m->source)->bytes == 0);
    if (*from_shape && outline(m, settings, err))
        return m;
    bool skips = false;
    if (ok) {
        loader_classify(m, settings);
        skips = !model_kind_is_mixture(m->kind) && loader_budget(m, settings->sparsity) > 0;
    }
    loader_close(m);
    if (!ok || *from_shape)
        return NULL;
    return loader_open(settings, skips ? NEED_PROFILE : NEED_WEIGHTS, NULL, err);
}

static struct gpu *open_gpu(const struct settings *settings, struct report *report)
{
    if (settings->gpu == GPU_OFF)
        report->gpu_note = "GPU off";
    if (settings->machine || settings->gpu == GPU_OFF)
        return NULL;
    struct error cause;
    enum gpu_fault fault;
    struct gpu *gpu = gpu_open(settings->gpu, console_progress(), &fault, &cause);
    console_progress_end();
    if (gpu)
        return gpu;
    report->gpu_note = gpu_fault_note(fault);
    if (fault != GPU_ABSENT)
        console_notice("This computer's card is left out: %s", cause.message);
    return NULL;
}

static void predict_all(const struct plan_problem *problem, double *tokens_per_s)
{
    for (enum plan_method method = 0; method < PLAN_METHOD_COUNT; method++) {
        struct plan p;
        bool fits = plan_problem_solve(problem, method, &p, &(struct error){0});
        tokens_per_s[method] = fits ? 1 / p.seconds : NAN;
        plan_close(&p);
    }
}

/* The same model and context without selectors, on the machine that was just measured. */
static bool predict_dense(struct report *report, struct error *err)
{
    struct planning_request request = report->problem.request;
    request.selectors = NULL;
    request.sparsity = 0;
    request.context_may_shrink = false;
    request.longest_context = 0;
    struct plan_problem dense;
    bool ok = plan_problem_open(&dense, &request, err);
    if (ok) {
        dense.machine = report->problem.machine;
        predict_all(&dense, report->dense_tokens_per_s);
    }
    plan_problem_close(&dense);
    return ok;
}

static bool fill_report(struct report *report, const struct planning_request *request,
                        struct error *err)
{
    struct plan_problem *problem = &report->problem;
    if (!plan_problem_open(problem, request, err) || !plan_problem_measure(problem, err) ||
        !plan_problem_solve(problem, request->method, &report->plan, err) ||
        !plan_problem_placement(problem, &report->plan, &report->placement, err))
        return false;
    report->longest_context = plan_problem_longest_context(problem, &report->plan);
    predict_all(problem, report->tokens_per_s);
    return predict_dense(report, err);
}

static void predict_quantisation(const struct report *report, uint64_t planned_bytes,
                                 struct quantisation *q)
{
    struct planning_request request = report->problem.request;
    request.weight_scale = (double)q->bytes / (double)planned_bytes;
    request.longest_context = 0;
    request.context_may_shrink = false;
    struct plan_problem other;
    struct plan p = {0};
    struct error ignored;
    bool fits = plan_problem_open(&other, &request, &ignored) &&
                plan_problem_measure(&other, &ignored) &&
                plan_problem_solve(&other, request.method, &p, &ignored);
    q->gpu_share = fits ? report_share(&p, &p.vram) : NAN;
    q->disk_share = fits ? report_share(&p, &p.disk) : NAN;
    q->tokens_per_s = fits ? 1 / p.seconds : NAN;
    plan_close(&p);
    plan_problem_close(&other);
}

static int smaller_first(const void *left, const void *right)
{
    const struct quantisation *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes > b->bytes ? 1 : -1) : strcmp(a->tag, b->tag);
}

/* Each file's header would be megabytes more to fetch, so the one that was read is scaled. */
static bool compare_quantisations(struct report *report, const struct loaded_model *m,
                                  struct listing *tags, struct error *err)
{
    if (!store_quantisations(m->stored.name, console_progress(), tags, err))
        return false;
    if (!(report->quantisations = calloc(tags->count + 1, sizeof *report->quantisations)))
        return fail_memory(err);
    report->quantisation_count = tags->count;
    for (size_t i = 0; i < tags->count; i++) {
        struct quantisation *q = &report->quantisations[i];
        *q = (struct quantisation){.tag = tags->items[i].name, .bytes = tags->items[i].bytes};
        predict_quantisation(report, source_info(m->source)->bytes, q);
    }
    qsort(report->quantisations, tags->count, sizeof *report->quantisations, smaller_first);
    return true;
}

bool command_plan(const struct settings *settings, struct error *err)
{
    if (settings->machine && !machine_file_find(settings->machine, &(struct rating){0}, err))
        return false; /* before any long work */
    struct report report = {0};
    struct loaded_model *m = open_model(settings, &report.from_shape, err);
    if (!m)
        return false;
    report.title = m->title;
    report.weights = m->weights;
    report.sparsity = settings->sparsity;
    char *cache_folder = paths_machine_folder();
    struct planning_request request = runtime_request(settings, m);
    request.foresee_selectors = true;
    request.machine = settings->machine;
    request.cache_folder = cache_folder;
    request.gpu = open_gpu(settings, &report);
    if (settings->gpu == GPU_OFF)
        request.vram_bytes = 0;
    request.supposes_gpu = !request.gpu && !request.machine && settings->gpu != GPU_OFF &&
                           settings->vram > 0 && settings_origin(settings, "vram") == ORIGIN_USER;

    struct model *records = NULL; /* that a budget would have made */
    if (m->kind == MODEL_SMOOTH && form_of(m, settings) == FORM_RECORDS &&
        !ffn_has_records(&typical_of(m->model)->ffn))
        request.model = records = pack_outline(
            m->source, source_precision(m->source, loader_precision(settings)), FORM_RECORDS, err);

    struct listing tags = {0};
    bool ok = request.model && fill_report(&report, &request, err) &&
              (!m->stored.preview || compare_quantisations(&report, m, &tags, err));
    if (ok && settings->json)
        ok = report_print_json(&report, err);
    else if (ok)
        report_print(&report);

    free(report.quantisations);
    listing_free(&tags);
    free(report.placement.layers);
    plan_close(&report.plan);
    plan_problem_close(&report.problem);
    model_close(records);
    gpu_close(request.gpu);
    free(cache_folder);
    loader_close(m);
    return ok;
}
