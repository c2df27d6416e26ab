/* The names that an export gives to itself and to a chat's numbers. They never change. */
#pragma once

#include "data/chats.h"

#define EXPORT_FORMAT "hearth-chats"
enum { EXPORT_VERSION = 1 };

/* A double in a struct. A table of them ends with a NULL name. */
struct field {
    const char *name;
    size_t offset;
};

static const struct field sampling_fields[] = {
    {"temperature", offsetof(struct chat_sampling, temperature)},
    {"top_k", offsetof(struct chat_sampling, top_k)},
    {"top_p", offsetof(struct chat_sampling, top_p)},
    {"min_p", offsetof(struct chat_sampling, min_p)},
    {"repeat_penalty", offsetof(struct chat_sampling, repeat_penalty)},
    {"max_tokens", offsetof(struct chat_sampling, max_tokens)},
    {"think", offsetof(struct chat_sampling, think)},
    {NULL, 0},
};

static const struct field figure_fields[] = {
    {"tokens", offsetof(struct stored_figures, tokens)},
    {"tokens_per_s", offsetof(struct stored_figures, tokens_per_s)},
    {"prompt_tokens", offsetof(struct stored_figures, prompt_tokens)},
    {"prompt_tokens_per_s", offsetof(struct stored_figures, prompt_tokens_per_s)},
    {"first_token_s", offsetof(struct stored_figures, first_token_s)},
    {"computed", offsetof(struct stored_figures, computed)},
    {"recall", offsetof(struct stored_figures, recall)},
    {NULL, 0},
};
