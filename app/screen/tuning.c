/* Commands that change a setting: of this chat, of the engine, or of the screen. */
#include <stdlib.h>
#include <string.h>

#include "app/cli/option_table.h"
#include "app/cli/roles.h"
#include "app/screen/state.h"
#include "data/paths.h"

static const struct knob {
    const char *name;
    size_t offset;
} knobs[] = {
    {"temperature", offsetof(struct chat_sampling, temperature)},
    {"top-k", offsetof(struct chat_sampling, top_k)},
    {"top-p", offsetof(struct chat_sampling, top_p)},
    {"min-p", offsetof(struct chat_sampling, min_p)},
    {"repeat-penalty", offsetof(struct chat_sampling, repeat_penalty)},
    {"max-tokens", offsetof(struct chat_sampling, max_tokens)},
    {"think", offsetof(struct chat_sampling, think)},
};

static double *knob_in(struct chat_sampling *sampling, const struct knob *knob)
{
    return (double *)((char *)sampling + knob->offset);
}

/* What is left to the model is negative. */
static struct chat_sampling sampling_of(const struct settings *settings)
{
    const struct sampling *s = &settings->sampling;
    double think = settings->think ? strcmp(settings->think, "on") == 0 : -1;
    return (struct chat_sampling){s->temperature, s->top_k,          s->top_p,
                                  s->min_p,       s->repeat_penalty, settings->max_tokens,
                                  think};
}

/* A choice made in the chat beats the one that was given on the command line. */
static void override_option(struct screen *s, const char *name)
{
    s->settings.origins[option_find(name, strlen(name)) - option_table] = ORIGIN_CONFIG;
}

bool tune_new_chat(struct screen *s)
{
    struct chat_sampling given = sampling_of(&s->settings);
    for (const struct knob *k = knobs; k < knobs + COUNT_OF(knobs); k++)
        if (settings_origin(&s->settings, k->name) == ORIGIN_USER)
            *knob_in(&s->chat.sampling, k) = *knob_in(&given, k);
    if (settings_origin(&s->settings, "system") != ORIGIN_USER)
        return true;
    return (s->chat.system = strdup(s->settings.system)) || fail_memory(&s->error);
}

/* NULL is for none of the chat's own. */
static bool set_system(struct screen *s, const char *text)
{
    char *copy = text ? strdup(text) : NULL;
    if (text && !copy)
        return fail_memory(&s->error);
    free(s->chat.system);
    s->chat.system = copy;
    override_option(s, "system");
    return chat_save_settings(s);
}

bool tune_system(struct screen *s, const char *text)
{
    if (!*text) {
        bool own = s->chat.system && settings_origin(&s->settings, "system") != ORIGIN_USER;
        const char *system = own ? s->chat.system : s->settings.system;
        return notify(s, TONE_PLAIN, "System prompt: %s", system ? system : "the model's own");
    }
    bool off = strcmp(text, "off") == 0;
    return set_system(s, off ? NULL : text) && tune_system(s, "");
}

static bool list_roles(struct screen *s)
{
    struct listing roles = roles_list();
    struct buffer names = {0};
    for (size_t i = 0; i < roles.count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", roles.items[i].name);
    char *path = paths_find(PLACE_CONFIG, "roles/NAME.md", &s->error);
    bool ok = path && notify(s, TONE_PLAIN, "Roles: %s. Each is a system prompt, in %s.",
                             names.size ? names.data : "none yet", path);
    free(path);
    buffer_free(&names);
    listing_free(&roles);
    return ok;
}

bool tune_role(struct screen *s, const char *name)
{
    if (!*name)
        return list_roles(s);
    struct buffer text = {0};
    bool ok = roles_read(name, &text, &s->error) && set_system(s, buffer_text(&text)) &&
              notify(s, TONE_PLAIN, "This chat now has the system prompt of %s.", name);
    buffer_free(&text);
    return ok;
}

static bool show_sampling(struct screen *s)
{
    const struct model_facts *model = meter_model(&s->meter);
    struct sampling_advice a = model ? model->advice : (struct sampling_advice){-1, -1, -1, -1, -1};
    struct chat_sampling advised = {a.temperature,    a.top_k, a.top_p, a.min_p,
                                    a.repeat_penalty, 0,       -1};
    struct chat_sampling given = sampling_of(&s->settings);
    struct buffer text = {0};
    for (const struct knob *k = knobs; k < knobs + COUNT_OF(knobs); k++) {
        double value = *knob_in(&s->chat.sampling, k);
        if (isnan(value) || settings_origin(&s->settings, k->name) == ORIGIN_USER)
            value = *knob_in(&given, k) >= 0 ? *knob_in(&given, k) : *knob_in(&advised, k);
        if (value >= 0 && strcmp(k->name, "think") == 0)
            buffer_printf(&text, ", think %s", value > 0 ? "on" : "off");
        else if (value >= 0)
            buffer_printf(&text, "%s%s %g", text.size ? ", " : "", k->name, value);
    }
    notify(s, TONE_PLAIN, "This chat: %s", buffer_text(&text));
    buffer_free(&text);
    return true;
}

static bool set_knob(struct screen *s, const struct knob *knob, const char *value)
{
    struct settings parsed = s->settings;
    bool unset = strcmp(value, "default") == 0;
    if (!unset && !settings_set(&parsed, knob->name, value, &s->error))
        return false;
    struct chat_sampling given = sampling_of(&parsed);
    *knob_in(&s->chat.sampling, knob) = unset ? NAN : *knob_in(&given, knob);
    override_option(s, knob->name);
    return chat_save_settings(s) && show_sampling(s);
}

bool tune_sampling(struct screen *s, const char *text)
{
    size_t size = strcspn(text, " =");
    const char *value = text + size + strspn(text + size, " =");
    if (!size)
        return show_sampling(s);
    for (const struct knob *k = knobs; k < knobs + COUNT_OF(knobs); k++)
        if (strlen(k->name) == size && strncmp(k->name, text, size) == 0)
            return *value ? set_knob(s, k, value) : show_sampling(s);
    return fail(&s->error,
                "/set takes one of these, then a value or \"default\": " SAMPLING_WORDS ".");
}

bool tune_thinking(struct screen *s, const char *value)
{
    return set_knob(s, &knobs[COUNT_OF(knobs) - 1], value);
}

bool tune_sparsity(struct screen *s, const char *level)
{
    double now = s->settings.sparsity;
    if (!*level)
        level = now == 0               ? "auto"
                : now == SPARSITY_AUTO ? "safe"
                : now < SPARSITY_FAST  ? "fast"
                                       : "off";
    if (!settings_set(&s->settings, "sparsity", level, &s->error))
        return false;
    if (!client_send(s->client,
                     &(struct request){REQUEST_SET_SPARSITY, .budget = s->settings.sparsity}))
        return fail_memory(&s->error);
    const struct model_facts *model = meter_model(&s->meter);
    if (s->settings.sparsity > 0 && model && !model->has_selectors)
        return notify(s, TONE_WARNING,
                      "Sparsity is %s once the model is prepared; until then replies are dense.",
                      level);
    return s->mode == MODE_NEURONS ||
           notify(s, TONE_PLAIN, "Sparsity is %s from the next token on.", level);
}

bool tune_speculation(struct screen *s, const char *how)
{
    const struct model_facts *model = meter_model(&s->meter);
    if (!*how && model && *model->guesser)
        return notify(s, TONE_PLAIN, "Guesses come from %s.", model->guesser);
    if (!*how)
        return notify(s, TONE_PLAIN, "Nothing is guessed; /speculate auto turns that on.");
    char *name = outside_path(how);
    bool ok = name && client_send(s->client, &(struct request){REQUEST_SPECULATE, .text = name});
    free(name);
    return ok ? notify(s, TONE_PLAIN, "Guessing is %s from the next token on.", how)
              : fail_memory(&s->error);
}

bool tune_context(struct screen *s, const char *tokens)
{
    const struct model_facts *model = meter_model(&s->meter);
    struct settings parsed = s->settings;
    if (!model)
        return fail(&s->error, "No model is loaded yet.");
    if (!*tokens)
        return notify(s, TONE_PLAIN, "The context holds %d tokens.", model->context);
    if (!settings_set(&parsed, "context", tokens, &s->error))
        return false;
    s->planning_context = true;
    s->vram_request =
        client_send(s->client, &(struct request){REQUEST_SET_CONTEXT, .amount = parsed.context});
    if (s->reply.request)
        notify(s, TONE_PLAIN, "The context changes when this reply ends.");
    return s->vram_request || fail_memory(&s->error);
}

bool tune_vram(struct screen *s, const char *size)
{
    struct settings parsed = s->settings;
    if (!settings_set(&parsed, "vram", size, &s->error))
        return false;
    meter_set_preview(&s->meter, NULL);
    s->planning_context = false;
    s->vram_request =
        client_send(s->client, &(struct request){REQUEST_SET_VRAM, .amount = parsed.vram});
    if (s->reply.request)
        notify(s, TONE_PLAIN, "The model moves when this reply ends.");
    return s->vram_request || fail_memory(&s->error);
}

bool tune_preview(struct screen *s, const char *machine)
{
    if (strcmp(machine, "off") == 0 || (!*machine && s->meter.preview)) {
        meter_set_preview(&s->meter, NULL);
        return true;
    }
    char *path = outside_path(*machine ? machine : "pc-low");
    bool ok = (path && client_send(s->client, &(struct request){REQUEST_PREVIEW, .text = path})) ||
              fail_memory(&s->error);
    free(path);
    return ok;
}

void tune_apply_theme(struct screen *s)
{
    terminal_set_background(s->terminal,
                            s->chosen_background ? s->chosen_background : s->detected_background);
}

bool tune_theme(struct screen *s, const char *theme)
{
    struct settings parsed = s->settings;
    if (!settings_set(&parsed, "theme", theme, &s->error))
        return false;
    s->chosen_background = background_named(parsed.theme);
    s->asked_background = false;
    tune_apply_theme(s);
    return true;
}
