/* Small random models, half of whose neurons are on the GPU, to check and time a card. */
#pragma once

#include "cuda/card.h"

enum {
    TEST_MODEL_LAYERS = 3,
    TEST_MODEL_CONTEXT = 48,
    TEST_MODEL_BATCH = 34,
    TEST_MODEL_VOCABULARY = 96,
    TEST_MODEL_RESULTS = 5 * TEST_MODEL_VOCABULARY,
    TEST_MODEL_BLOCKS = 96,
};

enum test_model_style {
    TEST_MODEL_GATED,  /* as Llama, in slices; and then an FFN in records */
    TEST_MODEL_RELU,   /* as OPT, with a predictor */
    TEST_MODEL_HYBRID, /* DeltaNet; Mamba-2 and ReLU experts; the widest attention and a mixture */
};

struct test_model_kind {
    enum test_model_style style;
    enum weight_type type;
    int width;
    int prompt; /* tokens, up to TEST_MODEL_BATCH */
};

struct test_model {
    struct test_model_kind kind;
    struct model model;
    struct layer layers[TEST_MODEL_LAYERS];
    struct selector selectors[TEST_MODEL_LAYERS];
    struct layer_placement places[TEST_MODEL_LAYERS];
    struct placement placement;
    struct gpu_job job;
    uint64_t random;
    void *blocks[TEST_MODEL_BLOCKS]; /* all that it owns */
    int block_count;
    bool lacks_memory;
};

/* If the budget is too small it is made narrower, which leaves some of the kernels' loops untried;
 * even that may not fit. NULL, failing the card, if memory ran out. */
struct test_model *test_model_open(struct gpu *g, struct test_model_kind kind,
                                   uint64_t budget_bytes);
void test_model_close(struct test_model *s);

/* Reads a prompt, tries three tokens, accepts two and decodes another, keeping TEST_MODEL_RESULTS
 * logits. With no device the CPU does all. */
bool test_model_run(const struct test_model *s, struct pool *pool, struct device *device,
                    float *logits, struct error *err);
