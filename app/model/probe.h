/* Reading tokens with nothing skipped, to see what fires for each, and how strongly. */
#pragma once

#include "app/model/runtime.h"

/* Both arrays are [layers][extremes.units], in the order that the model stores its units. */
struct probed_token {
    int index; /* among those that were given */
    const uint8_t *marks;
    const float *sizes; /* a neuron's size (see selector.h), or a routed expert's weight */
};

struct probe_listener {
    bool (*see)(void *context, const struct probed_token *token, struct error *err);
    void *context;
};

/* Appends the tokens to the runtime's session, as a prompt would be. */
bool probe_read(const struct runtime *r, const int32_t *tokens, int count,
                const struct probe_listener *listener, struct error *err);
