/* `hearth bench`: prompt and decoding speed, beside what the memory could deliver at best. */
#include "app/cli/commands.h"
#include "app/evaluate/report.h"
#include "app/evaluate/speed.h"
#include "app/output/json.h"
#include "engine/base/memory.h"
#include "engine/base/numbers.h"
#include "engine/cpu/bandwidth.h"

/* What the user did not ask for shrinks to fit a short context. */
static struct speed_trial choose_trial(const struct settings *settings, int room)
{
    struct speed_trial trial = {settings->depth_tokens, settings->prompt_tokens,
                                settings->generate_tokens};
    int left = MAX(room - trial.depth, 2);
    if (settings_origin(settings, "prompt") != ORIGIN_USER)
        trial.prompt = MIN(trial.prompt, left);
    if (settings_origin(settings, "generate") != ORIGIN_USER)
        trial.generate = MIN(trial.generate, left - 1);
    return trial;
}

static bool print_json(const struct runtime *r, struct speed_trial trial, struct speed speed,
                       double bandwidth, struct error *err)
{
    json_t *object = report_json(r, session_tallies(r->session));
    report_set(&object, "depth_tokens", json_integer(trial.depth));
    report_set(&object, "prompt_tokens", json_integer(trial.prompt));
    report_set(&object, "generated_tokens", json_integer(trial.generate));
    report_set_number(&object, "prompt_tokens_per_s", speed.prompt_tokens_per_s);
    report_set_number(&object, "tokens_per_s", speed.tokens_per_s);
    report_set(&object, "passes", json_integer(session_passes(r->session).count));
    report_set_number(&object, "bytes_per_token", speed.bytes_per_token);
    report_set_number(&object, "disk_bytes_per_token", speed.disk_bytes_per_token);
    report_set_number(&object, "memory_gb_per_s", bandwidth / 1e9);
    return output_print(object, err);
}

static void print_text(const struct runtime *r, struct speed_trial trial, struct speed speed,
                       double bandwidth)
{
    report_print_setup(r);
    if (trial.depth)
        printf("depth     %9d tokens\n", trial.depth);
    if (trial.prompt)
        printf("prompt    %9.1f tokens/s  over %d tokens\n", speed.prompt_tokens_per_s,
               trial.prompt);
    if (trial.generate) {
        printf("decoding  %9.1f tokens/s  over %d tokens\n", speed.tokens_per_s, trial.generate);
        printf("reading   %9.1f GB/s      %s a token",
               speed.bytes_per_token * speed.tokens_per_s / 1e9,
               format_bytes((uint64_t)speed.bytes_per_token).text);
        if (speed.disk_bytes_per_token > 0)
            printf(", %s of it from disk", format_bytes((uint64_t)speed.disk_bytes_per_token).text);
        putchar('\n');
    }
    if (!isnan(bandwidth))
        printf("memory    %9.1f GB/s      in a plain read of RAM\n", bandwidth / 1e9);
    report_print_layers(r, session_tallies(r->session));
}

/* The plain read takes a large buffer, which a tight budget has no room for. It comes
 * first, so that the buffer is gone before the weights fill the memory. */
static double measure_memory(const struct settings *settings, const struct loaded_model *model)
{
    uint64_t room = settings->ram < 0 ? memory_available("") : (uint64_t)settings->ram;
    return room > bandwidth_buffer_bytes() ? bandwidth_measure(model->pool) : NAN;
}

static bool bench(const struct settings *settings, struct loaded_model *model, struct error *err)
{
    bool given = settings_given_context(settings, 0);
    int most = model->model->shape.max_positions;
    struct speed_trial trial = choose_trial(settings, settings_given_context(settings, most));
    struct settings sized = *settings;
    if (!given && speed_trial_tokens(trial) >
                      (settings->context ? settings->context : MIN(most, DEFAULT_CONTEXT)))
        sized.context = speed_trial_tokens(trial);
    double bandwidth = measure_memory(settings, model);
    struct runtime *runtime = runtime_open(&sized, model, NULL, err);
    struct speed speed;
    bool guesses = settings_origin(settings, "speculate") == ORIGIN_USER;
    bool ok = runtime && (!guesses || runtime_speculate(runtime, settings->speculate, err)) &&
              speed_measure(runtime, trial, &speed, err);
    if (ok && settings->json)
        ok = print_json(runtime, trial, speed, bandwidth, err);
    else if (ok)
        print_text(runtime, trial, speed, bandwidth);
    runtime_close(runtime);
    return ok;
}

bool command_bench(const struct settings *settings, struct error *err)
{
    if (!settings->prompt_tokens && !settings->generate_tokens)
        return fail_usage(err, "with --prompt 0 and --generate 0 there is nothing to time");
    struct loaded_model *model = loader_open(settings, NEED_RESULTS, NULL, err);
    bool ok = model && bench(settings, model, err);
    loader_close(model);
    return ok;
}
