#include "engine/import/rope.h"

#include "engine/base/numbers.h"

enum { DEFAULT_BASE = 10000 };

/* What the kinds of scaling share. */
struct scaling {
    struct config *config;
    double base, factor;
    int original_positions, max_positions;
};

static void refuse_unknown_keys(struct config *c)
{
    static const char *const known[] = {
        "type",
        "rope_type",
        "rope_theta",
        "partial_rotary_factor",
        "factor",
        "finetuned",
        "original_max_position_embeddings",
        "low_freq_factor",
        "high_freq_factor",
        "beta_fast",
        "beta_slow",
        "attention_factor",
        "mscale",
        "mscale_all_dim",
        "truncate",
        "short_factor",
        "long_factor",
        "frequency_divisors",
    };
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)c->object, key, value) {
        size_t i = 0;
        while (i < COUNT_OF(known) && strcmp(known[i], key) != 0)
            i++;
        if (i == COUNT_OF(known) && !json_is_null(value) && !preset_find(c->presets, KEYS(key)))
            config_refuse(c, key, value);
    }
}

static void divide_by_list(struct config *c, const char *key, int dims, float *frequencies)
{
    const json_t *list = json_object_get(c->object, key);
    bool sound = json_array_size(list) == (size_t)dims / 2;
    for (int i = 0; sound && i < dims / 2; i++) {
        double divisor = json_number_value(json_array_get(list, i));
        sound = divisor > 0;
        frequencies[i] = sound ? (float)(frequencies[i] / divisor) : 0;
    }
    if (!sound)
        config_reject(c, key, "a list with a positive number for each rotary pair");
}

/* Slows each frequency by the factor, to the degree given: from 0, not at all, to 1. */
static float slow_down(float frequency, double factor, double degree)
{
    degree = fmin(fmax(degree, 0), 1);
    return (float)(frequency * (1 - degree + degree / factor));
}

/* Waves that fit into the original context few times are slowed, and short ones are not. */
static void scale_llama3(struct rope *rope, const struct scaling *s)
{
    double low = config_number(s->config, KEYS("low_freq_factor"), 1);
    double high = config_number(s->config, KEYS("high_freq_factor"), 4);
    for (int i = 0; i < rope->dims / 2; i++) {
        double turns = s->original_positions * (double)rope->frequencies[i] / (2 * M_PI);
        double degree = high > low ? (high - turns) / (high - low) : turns < low;
        rope->frequencies[i] = slow_down(rope->frequencies[i], s->factor, degree);
    }
}

/* The pair whose wave turns this many times in the original context. */
static double pair_that_turns(double turns, int dims, const struct scaling *s)
{
    return dims * log(s->original_positions / (turns * 2 * M_PI)) / (2 * log(s->base));
}

static double yarn_magnitude(double factor, double strength)
{
    return factor > 1 ? 0.1 * strength * log(factor) + 1 : 1;
}

static void scale_yarn(struct rope *rope, const struct scaling *s)
{
    struct config *c = s->config;
    double first = pair_that_turns(config_number(c, KEYS("beta_fast"), 32), rope->dims, s);
    double last = pair_that_turns(config_number(c, KEYS("beta_slow"), 1), rope->dims, s);
    bool whole = config_flag(c, KEYS("truncate"), true);
    first = fmax(whole ? floor(first) : first, 0);
    last = fmin(whole ? ceil(last) : last, rope->dims - 1);
    for (int i = 0; i < rope->dims / 2; i++)
        rope->frequencies[i] = slow_down(rope->frequencies[i], s->factor,
                                         (i - first) / (last == first ? 0.001 : last - first));

    double above = config_number(c, KEYS("mscale"), 0);
    double below = config_number(c, KEYS("mscale_all_dim"), 0);
    double usual = above != 0 && below != 0
                       ? yarn_magnitude(s->factor, above) / yarn_magnitude(s->factor, below)
                       : yarn_magnitude(s->factor, 1);
    rope->magnitude = (float)config_number(c, KEYS("attention_factor"), usual);
    rope->reach = (int)fmin(s->original_positions * s->factor, MAX_POSITIONS);
}

static void scale_longrope(struct rope *rope, const struct scaling *s)
{
    struct config *c = s->config;
    memcpy(rope->long_frequencies, rope->frequencies, sizeof rope->frequencies);
    divide_by_list(c, "short_factor", rope->dims, rope->frequencies);
    divide_by_list(c, "long_factor", rope->dims, rope->long_frequencies);
    rope->long_context = s->original_positions;
    double factor =
        config_number(c, KEYS("factor"), (double)s->max_positions / s->original_positions);
    double usual = factor > 1 ? sqrt(1 + log(factor) / log(s->original_positions)) : 1;
    rope->magnitude = (float)config_number(c, KEYS("attention_factor"), usual);
}

static void scale(struct rope *rope, const struct scaling *s)
{
    struct config *c = s->config;
    const char *type = "default";
    if (!json_get_string(c->object, "rope_type", &type))
        json_get_string(c->object, "type", &type);
    bool yarn = strcmp(type, "yarn") == 0;
    if (!strcmp(type, "longrope") || !strcmp(type, "su") ||
        (yarn && json_has(c->object, "short_factor"))) {
        scale_longrope(rope, s);
    } else if (yarn) {
        scale_yarn(rope, s);
    } else if (strcmp(type, "llama3") == 0) {
        scale_llama3(rope, s);
    } else if (strcmp(type, "linear") == 0 || strcmp(type, "proportional") == 0) {
        for (int i = 0; i < rope->dims / 2; i++)
            rope->frequencies[i] = slow_down(rope->frequencies[i], s->factor, 1);
    } else if (strcmp(type, "default") != 0 && strcmp(type, "dynamic") != 0 &&
               !(strcmp(type, "mrope") == 0 && json_has(c->object, "mrope_section"))) {
        /* Dynamic scaling starts only past max_position_embeddings, where we stop. */
        config_refuse(c, "rope_type", config_find(c, KEYS("rope_type", "type")));
    }
    if (json_has(c->object, "frequency_divisors"))
        divide_by_list(c, "frequency_divisors", rope->dims, rope->frequencies);
}

static bool is_sound(const struct rope *rope)
{
    bool sound = isfinite(rope->magnitude) && rope->magnitude > 0;
    for (int i = 0; i < rope->dims / 2; i++)
        sound &= isfinite(rope->frequencies[i]) && isfinite(rope->long_frequencies[i]);
    return sound;
}

/* Newer configs may hold one object for each kind of layer. Older ones scale only full layers. */
static const json_t *find_parameters(struct config *c, bool windowed, bool own_base)
{
    const json_t *parameters = config_find(c, KEYS("rope_scaling", "rope_parameters"));
    if (parameters && !json_is_object(parameters))
        config_reject(c, "rope_scaling", "an object");
    if (json_has(parameters, "full_attention") || json_has(parameters, "sliding_attention"))
        return json_object_get(parameters, windowed ? "sliding_attention" : "full_attention");
    return own_base ? NULL : parameters;
}

void rope_read(struct rope *rope, struct config *c, const struct attention *a, int max_positions)
{
    *rope = (struct rope){a->head_dim, .magnitude = 1};
    bool windowed = a->window > 0;
    bool own_base = windowed && preset_find(c->presets, KEYS("rope_local_base_freq"));
    struct config inner = config_within(c, find_parameters(c, windowed, own_base));
    refuse_unknown_keys(&inner);
    struct scaling s = {.config = &inner, .max_positions = max_positions};
    if (own_base && !json_has(inner.object, "rope_theta"))
        s.base = config_number(c, KEYS("rope_local_base_freq"), DEFAULT_BASE);
    else
        s.base = config_number(&inner, KEYS("rope_theta"), DEFAULT_BASE);
    s.factor = config_number(&inner, KEYS("factor"), 1);
    const char *const *original = KEYS("original_max_position_embeddings");
    s.original_positions =
        config_required(c, original, config_required(&inner, original, s.max_positions));

    double share = config_number(&inner, KEYS("partial_rotary_factor"), 1);
    rope->dims = share > 0 && share <= 1 ? (int)(a->head_dim * share + 1e-9) : 0;
    if (rope->dims == 0 || rope->dims % 2 != 0)
        config_reject(c, "partial_rotary_factor", "a share that gives an even part of a head");
    if (s.base <= 1 || s.factor <= 0)
        config_reject(c, s.base <= 1 ? "rope_theta" : "factor",
                      s.base <= 1 ? "above 1" : "above 0");
    if (c->failed)
        return;
    int turning = rope->dims / 2;
    /* These pairs span the whole head, as do their frequencies, but only the first turn. */
    if (json_member_is(inner.object, "rope_type", "proportional"))
        rope->dims = a->head_dim;
    for (int i = 0; i < turning; i++)
        rope->frequencies[i] = (float)pow(s.base, -2.0 * i / rope->dims);
    scale(rope, &s);
    if (!is_sound(rope))
        config_reject(c, "rope_scaling", "one that gives finite frequencies");
}
