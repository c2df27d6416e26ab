/* What a model's publisher says about chatting with it: the template, and how to sample. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/run/sampler.h"

struct model_notes {
    struct buffer template;        /* empty if there is none */
    struct error template_problem; /* why its file cannot be read; else empty */
    /* NAN where there is no advice. */
    double temperature, top_k, top_p, min_p, repeat_penalty;
};

/* `path` is a folder or a GGUF file. The caller frees the template, whether or not this fails. */
bool model_notes_read(struct model_notes *notes, const char *path, struct error *err);
/* Overwrites the fields of `sampling` for which the advice is in range. */
void model_notes_advise(const struct model_notes *notes, struct sampling *sampling);
