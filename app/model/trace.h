/* --trace: the neurons that each token chose or fired, as JSON Lines, in the source's own
 * numbering. */
#pragma once

#include "app/model/probe.h"

struct trace;

/* Replaces the file. NULL on failure. */
struct trace *trace_open(const char *path, struct error *err);
void trace_close(struct trace *t);

/* A line that names the model, its corpus and the budget. It applies until the next such line. */
bool trace_write_heading(struct trace *t, const struct runtime *r, struct error *err);
/* A line for the token that the runtime's session decoded last. */
bool trace_write_token(struct trace *t, const struct runtime *r, struct error *err);

/* The same two for a text that is probed: a line that names it, and one for each token, with what
 * fired in each layer and how strongly. */
bool trace_write_text(struct trace *t, const char *name, struct error *err);
bool trace_write_firings(struct trace *t, const struct runtime *r, int chunk, int32_t id,
                         const struct probed_token *token, struct error *err);
