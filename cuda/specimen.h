/* A random model of one layer, half of whose neurons are on the GPU, to check and time a card. */
#pragma once

#include "cuda/card.h"

enum {
    SPECIMEN_CONTEXT = 48,
    SPECIMEN_BATCH = 36,
    SPECIMEN_VOCABULARY = 96,
    SPECIMEN_DECODED = 2,
    SPECIMEN_RESULTS = (1 + SPECIMEN_DECODED) * SPECIMEN_VOCABULARY,
};

enum specimen_style {
    SPECIMEN_GATED,   /* as Llama, run densely */
    SPECIMEN_RELU,    /* as OPT, with a predictor */
    SPECIMEN_EXPERTS, /* as Mixtral */
};

struct specimen {
    struct model model;
    struct layer layer;
    struct selector selector;
    struct layer_placement place;
    struct placement placement;
    struct gpu_job job;
    bool narrowed; /* to fit the budget, so that it leaves some of the kernels' loops untried */
    struct matrix wide, narrow; /* every matrix is some rows of these */
    float *numbers;
};

/* NULL, failing the card, if memory ran out. */
struct specimen *specimen_open(struct gpu *g, enum specimen_style style, enum weight_type type,
                               uint64_t budget_bytes);
void specimen_close(struct specimen *s);

/* Reads a prompt and decodes, keeping SPECIMEN_RESULTS logits. With no device the CPU does all. */
bool specimen_run(const struct specimen *s, struct pool *pool, struct device *device, float *logits,
                  struct error *err);
