/* A random model of one layer, half of whose neurons are on the GPU, to check and time a card. */
#pragma once

#include "cuda/card.h"

enum {
    TEST_MODEL_CONTEXT = 48,
    TEST_MODEL_BATCH = 36,
    TEST_MODEL_VOCABULARY = 96,
    TEST_MODEL_DECODED = 2,
    TEST_MODEL_RESULTS = (1 + TEST_MODEL_DECODED) * TEST_MODEL_VOCABULARY,
};

enum test_model_style {
    TEST_MODEL_GATED,   /* as Llama, run densely */
    TEST_MODEL_RELU,    /* as OPT, with a predictor */
    TEST_MODEL_EXPERTS, /* as Mixtral */
};

struct test_model {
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
struct test_model *test_model_open(struct gpu *g, enum test_model_style style,
                                   enum weight_type type, uint64_t budget_bytes);
void test_model_close(struct test_model *s);

/* Reads a prompt and decodes, keeping TEST_MODEL_RESULTS logits. With no device the CPU does all.
 */
bool test_model_run(const struct test_model *s, struct pool *pool, struct device *device,
                    float *logits, struct error *err);
