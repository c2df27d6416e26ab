/* Lays weights out in VRAM. The same code counts their bytes, so the count cannot be wrong. */
#pragma once

#include "cuda/uploader.h"
#include "engine/model/parts.h"

enum { VRAM_WEIGHTS_ALIGNMENT = 128 };

/* A stretch of VRAM that fills from the start. {0} only counts, and all its addresses are NULL. */
struct vram_weights {
    uint8_t *start;
    size_t used;
    struct uploader *uploader;
};

/* A matrix, or a norm; a vector is a norm's weight alone. Of an FFN's matrices, only the bias. */
struct held_part {
    struct rows rows;
    struct normalizer norm;
};

/* A run of an FFN's neurons. Slices lie in slots of one size, and the rows are the first slot's. */
struct held_neurons {
    struct rows gate, up, down;
    int first, count;
    size_t slot_bytes; /* 0 for records */
};

/* What a layer's home holds, whoever has the neurons. */
struct held_layer {
    struct held_part parts[PART_COUNT];
    const float *frequencies, *down_norm;
    struct held_neurons shared; /* the shared expert */
};

struct held_selector {
    struct rows project, score;
    const float *gate_weight, *down_norm;
};

struct held_head {
    struct normalizer norm;
    struct rows rows;
};

struct rows hold_rows(struct vram_weights *s, const struct linear *linear, int first, int count);
/* From one cut of the FFN to another. */
struct held_neurons hold_neurons(struct vram_weights *s, const struct ffn *f, int first, int count);
/* Fills one slot from the slice's blob, wherever that lies. */
struct held_neurons hold_slice(struct vram_weights *s, const struct ffn *f, int index,
                               const uint8_t *blob);
struct held_layer hold_layer(struct vram_weights *s, const struct gpu_job *job, int layer);
struct held_selector hold_selector(struct vram_weights *s, const struct gpu_job *job, int layer);
struct held_head hold_head(struct vram_weights *s, const struct model *m);

/* Part of what is held. */
struct rows rows_part(struct rows rows, int first, int count);
struct held_neurons neurons_part(struct held_neurons held, int first, int count);

/* All that a job keeps in VRAM, but for scratch. */
uint64_t vram_weights_job_bytes(const struct gpu_job *job);
uint64_t vram_state_job_bytes(const struct gpu_job *job);
