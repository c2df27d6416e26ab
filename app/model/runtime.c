#include "app/model/runtime.h"

#include <stdlib.h>

#include "app/output/console.h"
#include "cuda/gpu.h"
#include "data/paths.h"
#include "engine/base/numbers.h"
#include "engine/prepare/preparation.h"
#include "engine/prepare/profile.h"

/* Each time VRAM runs out, the next plan gets this share of the last one's. */
#define RETRY_SHARE 0.7
enum { MOST_PLANS = 6 };

static int choose_context(const struct runtime *r)
{
    const struct model *model = r->model->model;
    int wanted = r->settings.context, trained = model->shape.max_positions;
    if (wanted <= trained)
        return wanted ? wanted : MIN(trained, DEFAULT_CONTEXT);
    if (settings_origin(&r->settings, "context") == ORIGIN_CONFIG)
        return trained; /* that setting is for all models */
    bool can_go_on = !model->positions.data;
    listener_notice(r->listener, "%s was made for a context of %d tokens, not %d%s.",
                    r->model->title, trained, wanted,
                    can_go_on ? "; expect nonsense past that" : ", and gets no more");
    return can_go_on ? wanted : trained;
}

static enum kv_type choose_kv(const struct runtime *r)
{
    const char *name = r->settings.kv ? r->settings.kv : r->model->weights;
    return strcmp(name, "f16") == 0 ? KV_F16 : KV_Q8;
}

static enum plan_method method_named(const char *name)
{
    for (enum plan_method method = 0; method < PLAN_METHOD_COUNT; method++)
        if (strcmp(name, plan_method_names[method]) == 0)
            return method;
    return PLAN_BEST;
}

static uint64_t budget_of(int64_t setting)
{
    return setting < 0 ? BUDGET_AUTOMATIC : (uint64_t)setting;
}

static struct planning_request request_for(const struct runtime *r)
{
    return (struct planning_request){
        .model = r->model->model,
        .preparation = r->model->preparation,
        .selectors = r->held,
        .sparsity = r->selectors ? r->budget : 0,
        .context = r->context,
        .kv = r->kv,
        .method = method_named(r->settings.placement),
        .vram_bytes = BUDGET_AUTOMATIC,
        .ram_bytes = BUDGET_AUTOMATIC,
        .pool = r->model->pool,
    };
}

static struct planning_request request_within_budgets(const struct runtime *r)
{
    struct planning_request request = request_for(r);
    request.context_may_shrink = !r->settings.context;
    if (!r->settings.context)
        request.longest_context = MIN(request.model->shape.max_positions, LONGEST_DEFAULT_CONTEXT);
    request.vram_bytes = budget_of(r->settings.vram);
    request.ram_bytes = r->ram_limit ? r->ram_limit : budget_of(r->settings.ram);
    return request;
}

struct planning_request runtime_request(const struct settings *settings, struct loaded_model *model)
{
    struct runtime r = {.settings = *settings, .model = model, .listener = console_listener()};
    r.context = choose_context(&r);
    r.kv = choose_kv(&r);
    struct planning_request request = request_within_budgets(&r);
    request.sparsity = loader_budget(model, settings->sparsity);
    request.selectors =
        loader_selectors(model, request.sparsity > 0 ? request.sparsity : SPARSITY_SAFE);
    return request;
}

static void unplace(struct runtime *r)
{
    session_close(r->session);
    if (r->device)
        r->device->ops->close(r->device);
    planning_close(&r->planning);
    free(r->heat_order);
    r->heat_order = NULL;
    r->session = NULL;
    r->device = NULL;
    r->placement = NULL;
    r->planning = (struct planning){0};
}

static void note_no_gpu(struct runtime *r, const char *note)
{
    r->gpu_name[0] = '\0';
    snprintf(r->gpu_note, sizeof r->gpu_note, "%s", note);
}

static void give_up_gpu(struct runtime *r, enum gpu_fault fault, const struct error *cause)
{
    bool expected = settings_origin(&r->settings, "gpu") == ORIGIN_USER ||
                    settings_origin(&r->settings, "vram") == ORIGIN_USER;
    if (fault != GPU_ABSENT || expected)
        listener_notice(r->listener, "Running on the CPU alone: %s", cause->message);
    unplace(r);
    gpu_close(r->gpu);
    r->gpu = NULL;
    note_no_gpu(r, gpu_fault_note(fault));
}

static void find_gpu(struct runtime *r, const char *cache_folder)
{
    if (r->settings.gpu == GPU_OFF) {
        note_no_gpu(r, "GPU off");
        return;
    }
    struct error cause;
    enum gpu_fault fault;
    struct progress progress = listener_progress(r->listener);
    if (!(r->gpu = gpu_open(r->settings.gpu, &progress, &fault, &cause)))
        give_up_gpu(r, fault, &cause);
    else if (!gpu_self_check(r->gpu, r->model->pool, budget_of(r->settings.vram), cache_folder,
                             &cause))
        give_up_gpu(r, gpu_last_fault(r->gpu), &cause);
}

static bool open_device(struct runtime *r, struct error *err)
{
    struct progress progress = listener_progress(r->listener);
    struct gpu_job job = {.model = r->model->model,
                          .selectors = r->held,
                          .context = r->planning.context,
                          .batch = r->planning.batch,
                          .kv = r->kv,
                          .placement = &r->planning.placement,
                          .budget_bytes = r->planning.vram_budget,
                          .pool = r->model->pool};
    r->device = gpu_device_open(r->gpu, &job, &progress, err);
    return r->device;
}

/* Plans, and fills the GPU. What goes wrong with the GPU leads to a smaller plan, or to none. */
static bool place(struct runtime *r, struct planning_request *request, struct error *err)
{
    for (int plans = 1;; plans++) {
        request->gpu = r->gpu;
        bool planned = planning_run(request, &r->planning, err);
        if (!planned)
            r->planning = (struct planning){0};
        if (planned && (r->planning.vram_bytes == 0 || open_device(r, err)))
            return true;
        if (err->cancelled || !r->gpu || (!planned && gpu_last_fault(r->gpu) == GPU_FINE))
            return false;
        if (planned && gpu_last_fault(r->gpu) == GPU_OUT_OF_MEMORY && plans < MOST_PLANS) {
            request->vram_bytes = (uint64_t)((double)r->planning.vram_bytes * RETRY_SHARE);
            listener_notice(r->listener, "The GPU's memory ran out; planning again for %s.",
                            format_bytes(request->vram_bytes).text);
            unplace(r);
        } else {
            give_up_gpu(r, gpu_last_fault(r->gpu), err);
        }
    }
}

/* Matrices keep the source's order, in which a map would show nothing but noise. */
static bool order_by_heat(struct runtime *r, struct error *err)
{
    const struct model *model = r->model->model;
    if (!r->model->preparation || r->model->kind != MODEL_SMOOTH ||
        r->model->prepared == PREPARED_SELECTORS)
        return true;
    size_t stride = model_extremes(model).units, layers = model->shape.layers;
    if (!(r->heat_order = calloc((layers + 1) * stride, sizeof *r->heat_order)))
        return fail_memory(err);
    int32_t *hottest = r->heat_order + layers * stride;
    for (size_t l = 0; l < layers; l++) {
        const struct layer_profile *seen = &preparation_profile(r->model->preparation)->layers[l];
        struct layer_placement place = r->planning.placement.layers[l];
        int first_on_disk = seen->units - place.disk_neurons;
        int next[] = {0, place.gpu_neurons, first_on_disk};
        profile_order(seen, hottest);
        for (const int32_t *n = hottest; n < hottest + seen->units; n++)
            r->heat_order[l * stride + next[(*n >= place.gpu_neurons) + (*n >= first_on_disk)]++] =
                *n;
    }
    return true;
}

static bool start(struct runtime *r, const char *cache_folder, struct error *err)
{
    struct planning_request request = request_within_budgets(r);
    request.cache_folder = cache_folder;
    if (!place(r, &request, err) || !order_by_heat(r, err))
        return false;
    if (r->planning.context < r->context)
        listener_notice(r->listener, "RAM is short, so the context is %d tokens instead of %d.",
                        r->planning.context, r->context);
    r->context = r->planning.context;
    if (r->device || r->planning.disk_bytes > 0)
        r->placement = &r->planning.placement;
    if (r->device)
        snprintf(r->gpu_name, sizeof r->gpu_name, "%s", gpu_facts(r->gpu)->name);
    else if (r->gpu)
        note_no_gpu(r, "GPU found, but the plan leaves it unused");

    struct session_options options = {.context = r->context,
                                      .batch = r->planning.batch,
                                      .kv = r->kv,
                                      .pool = r->model->pool,
                                      .placement = r->placement,
                                      .gpu = r->device,
                                      .disk_cache_bytes = r->planning.disk_cache_bytes,
                                      .fixed_experts = r->settings.experts &&
                                                       strcmp(r->settings.experts, "fixed") == 0};
    if (!(r->session = session_open(r->model->model, &options, err)))
        return false;
    runtime_set_sparsity(r, r->sparsity);
    session_set_speculation(r->session, r->guessing.speculation);
    return true;
}

/* A GPU keeps the selectors' weights even at a budget of 0, so that switching is instant. */
static bool hold_selectors(struct runtime *r, struct error *err)
{
    size_t layers = r->model->model->shape.layers;
    if (!r->model->preparation)
        return true;
    if (!(r->exact = calloc(layers, sizeof *r->exact)) ||
        !(r->held = calloc(layers, sizeof *r->held)))
        return fail_memory(err);
    const struct selector *fitted = loader_selectors(r->model, SPARSITY_SAFE);
    if (fitted)
        memcpy(r->held, fitted, layers * sizeof *fitted);
    else
        preparation_exact_selectors(r->model->preparation, true, r->held);
    return true;
}

struct runtime *runtime_open(const struct settings *settings, struct loaded_model *model,
                             const struct listener *listener, struct error *err)
{
    struct runtime *r = malloc(sizeof *r);
    if (!r) {
        fail_memory(err);
        return NULL;
    }
    *r = (struct runtime){.sparsity = settings->sparsity,
                          .settings = *settings,
                          .model = model,
                          .listener = listener ? listener : console_listener()};
    r->context = choose_context(r);
    r->kv = choose_kv(r);
    char *cache_folder = paths_machine_folder();
    bool ok = hold_selectors(r, err);
    if (ok) {
        runtime_set_sparsity(r, settings->sparsity);
        find_gpu(r, cache_folder);
        ok = start(r, cache_folder, err);
    }
    free(cache_folder);
    if (!listener)
        console_progress_end();
    if (ok)
        return r;
    runtime_close(r);
    return NULL;
}

void runtime_close(struct runtime *r)
{
    if (!r)
        return;
    unplace(r);
    guessing_close(&r->guessing);
    gpu_close(r->gpu);
    free(r->exact);
    free(r->held);
    free(r);
}

void runtime_set_sparsity(struct runtime *r, double sparsity)
{
    r->sparsity = sparsity;
    r->budget = loader_budget(r->model, sparsity);
    r->selectors = loader_selectors(r->model, sparsity);
    if (r->exact)
        preparation_exact_selectors(r->model->preparation, sparsity != 0, r->exact);
    r->rules = r->selectors ? r->selectors : r->exact;
    if (r->session)
        session_set_selectors(r->session, r->rules);
}

static bool start_within(struct runtime *r, uint64_t ram_limit, struct error *err)
{
    char *cache_folder = paths_machine_folder();
    unplace(r);
    r->ram_limit = ram_limit;
    bool ok = start(r, cache_folder, err);
    free(cache_folder);
    return ok;
}

/* A plan that reads from disk fills all the RAM that it is given, so it is made again for less.
 * With a GPU that could change the split, and so the reply. */
static bool make_room_for_guesser(struct runtime *r, struct error *err)
{
    uint64_t needed = r->guessing.ram_bytes, budget = r->planning.ram_budget;
    uint64_t before = r->ram_limit, whole = before ? r->ram_whole : budget;
    int tokens, context = r->context;
    session_tokens(r->session, &tokens);
    if (r->planning.ram_bytes + needed <= whole || !needed)
        return true;
    if (r->planning.disk_bytes && !r->device && !tokens && needed < whole / 2) {
        r->ram_whole = whole;
        r->settings.context = context; /* it is not to shrink for a guesser */
        if (start_within(r, whole - needed, err))
            return true;
        if (!start_within(r, before, err))
            return false;
    }
    return fail(err, "%s does not fit beside %s: it takes %s of RAM", r->guessing.name,
                r->model->title, format_bytes(needed).text);
}

static bool open_guessing(struct runtime *r, const char *how, struct error *err)
{
    double on_gpu = (double)r->planning.vram_bytes / (double)r->model->model->file.size;
    struct guessing_terms terms = {how,         &r->settings, r->model, MAX(1 - on_gpu, 0),
                                   r->listener, r->context};
    guessing_close(&r->guessing);
    bool ok = guessing_open(&r->guessing, &terms, err) && make_room_for_guesser(r, err);
    if (!ok)
        guessing_close(&r->guessing);
    if (r->session)
        session_set_speculation(r->session, r->guessing.speculation);
    return ok;
}

bool runtime_speculate(struct runtime *r, const char *how, struct error *err)
{
    if (open_guessing(r, how, err))
        return true;
    bool goes_on = r->session && open_guessing(r, "lookup", err) && strcmp(how, "auto") == 0;
    if (goes_on)
        listener_notice(r->listener, "%s; going on without its guesses.", err->message);
    return goes_on;
}

bool runtime_gpu_failed(const struct runtime *r)
{
    return r->device && gpu_last_fault(r->gpu) != GPU_FINE;
}

bool runtime_leave_gpu(struct runtime *r, struct error *err)
{
    give_up_gpu(r, gpu_last_fault(r->gpu), err);
    if (!start(r, NULL, err))
        return false;
    bool is_short = r->guessing.ram_bytes && !r->ram_limit &&
                    r->planning.ram_bytes + r->guessing.ram_bytes > r->planning.ram_budget;
    return !is_short || open_guessing(r, "lookup", err);
}

bool runtime_preview(const struct runtime *r, const char *machine, struct planning *out,
                     struct error *err)
{
    struct planning_request request = request_for(r);
    request.machine = machine;
    request.sparsity = r->budget;
    request.selectors = r->selectors ? r->held : NULL;
    request.foresee_selectors = true;
    return planning_run(&request, out, err);
}
