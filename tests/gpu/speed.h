/* The measuring half of `make gpu-check`. Each part prints a table. */
#pragma once

#include "cuda/gpu.h"
#include "tests/support/synthetic.h"

struct trial {
    struct gpu *gpu;
    struct pool *pool;
    bool small; /* toy sizes, for the emulator */
    uint64_t vram_bytes;
    const char *cache_folder; /* so that the planner measures once; may be NULL */
    struct gpu_rates rates;
    struct error err;
};

/* Llama 2 7B's shape, with as many of `layers` as the card has room for. */
struct synthetic speed_llama(const struct trial *t, enum weight_type type, int layers, bool sliced);

bool speed_of_kernels(struct trial *t);
bool speed_of_dense_decoding(struct trial *t);
bool speed_of_a_hybrid(struct trial *t);
bool speed_of_placements(struct trial *t);
