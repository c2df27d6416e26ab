/* Nemotron. */
#include "engine/import/address.h"

const struct family nemotron_families[] = {
    {
        .name = "Nemotron",
        .model_types = {"nemotron"},
        .architectures = {"nemotron"},
        .presets = PRESETS({"max_position_embeddings", 4096}, {"norm_eps", 1e-5},
                           {"partial_rotary_factor", 0.5}),
        .norm = NORM_LAYER,
        .activation = ACTIVATION_RELU_SQUARED,
        .ungated = true,
        .locate = address_norms_plus_one,
    },
    {0},
};
