/* Lays weights out in VRAM. The same code counts their bytes, so the count cannot be wrong. */
#pragma once

#include "cuda/uploader.h"

enum { VRAM_WEIGHTS_ALIGNMENT = 128 };

/* A stretch of VRAM that fills from the start. {0} only counts, and all its addresses are NULL. */
struct vram_weights {
    uint8_t *start;
    size_t used;
    struct uploader *uploader;
};

struct held_attention {
    struct normalizer norm, q_norm, k_norm, post_norm, ffn_norm, ffn_post_norm;
    struct rows q, k, v, output, router;
    const float *frequencies, *down_bias;
};

struct held_selector {
    struct rows project, score;
    const float *gate_weight;
};

/* A run of neurons from `first`. */
struct held_neurons {
    struct rows gate, up, down;
    const float *down_norm;
    int first;
};

struct held_head {
    struct normalizer norm;
    struct rows rows;
};

void *vram_weights_take(struct vram_weights *s, size_t bytes);
struct rows shelve_rows(struct vram_weights *s, const struct linear *linear, int first, int count);

struct held_attention shelve_attention(struct vram_weights *s, const struct gpu_job *job,
                                       int layer);
struct held_selector shelve_selector(struct vram_weights *s, const struct gpu_job *job, int layer);
struct held_neurons shelve_neurons(struct vram_weights *s, const struct layer *layer, int first,
                                   int count);
struct held_head shelve_head(struct vram_weights *s, const struct model *m);

/* Part of what is held. */
struct rows rows_part(struct rows rows, int first, int count);
struct held_neurons neurons_part(const struct held_neurons *held, int first, int count);

/* All that a job keeps in VRAM: everything but scratch. */
uint64_t vram_weights_job_bytes(const struct gpu_job *job);
