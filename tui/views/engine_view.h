/* The engine as the panel and the neuron view show it. What was not measured is NAN. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SPARKLINE_POINTS = 32 };

struct figure {
    char text[24];
};

enum home { HOME_GPU, HOME_RAM, HOME_DISK };

struct layer_view {
    int gpu_neurons, cpu_neurons, disk_neurons;
    int hot_neurons; /* 0 until profiled */
    bool dense;      /* every neuron is computed */
    bool exact;      /* its selector cannot miss */
    bool watching;   /* its selector is not applied */
    int experts;     /* 0 in a dense layer */
    double computed, firing, precision;
    double recall;  /* the hit rate: of the selector, or of the fastest memory that has experts */
    double watched; /* what a selector that is watching would have computed */
    double seen_firing;              /* without the part of `firing` that audits scale up to */
    double cpu_seconds, gpu_seconds; /* a token */
    const char *selector;
    int predictor_width;
    const float *firing_curve; /* [curve_points] */
};

struct engine_view {
    int layer_count; /* 0 until a model is loaded */
    const struct layer_view *layers;
    int curve_points;
    bool has_experts;

    const char *gpu;      /* empty if there is none */
    const char *gpu_note; /* then why not */
    int threads;
    struct figure sparsity;
    bool predicted; /* for another computer: nothing is measured */
    double predicted_tokens_per_s;

    double tokens_per_s, prompt_tokens_per_s, first_token_s, gb_per_s;
    int prompt_tokens, cached_tokens, context_used;
    float speeds[SPARKLINE_POINTS]; /* tokens/s, oldest first */
    int speed_count;
    const char *guesser; /* empty if nothing is guessed */
    double tokens_per_pass, accepted_share;
    double computed, recall;
    double gpu_neuron_share, gpu_time_share; /* of the active neurons, and of the time */
    double ram_neuron_share, disk_neuron_share, moves_per_s;
    double disk_bytes_per_token;
    uint64_t ram_bytes; /* 0 until measured */
    uint64_t vram_bytes, vram_budget_bytes, disk_bytes;
};
