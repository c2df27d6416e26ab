/* Times prompts and decoding. Both are fed real text, since sparsity depends on the input. */
#pragma once

#include "app/model/runtime.h"

/* In tokens. The prompt and the decoding each start at `depth`, as llama-bench has it. */
struct speed_trial {
    int depth, prompt, generate;
};

/* NAN for what was not asked for. */
struct speed {
    double prompt_tokens_per_s, tokens_per_s;
    double bytes_per_token; /* of weights and KV cache that decoding read */
    double disk_bytes_per_token;
};

/* The context that the trial needs. */
int speed_trial_tokens(struct speed_trial trial);
/* Leaves the decoded tokens' tallies in the session. */
bool speed_measure(struct runtime *runtime, struct speed_trial trial, struct speed *speed,
                   struct error *err);
