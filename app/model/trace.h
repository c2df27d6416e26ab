/* --trace: the neurons that each token chose, as JSON Lines, in the source's own numbering. */
#pragma once

#include "app/model/runtime.h"

struct trace;

/* Replaces the file. NULL on failure. */
struct trace *trace_open(const char *path, struct error *err);
void trace_close(struct trace *t);

/* A line that names the model, its corpus and the budget. It applies until the next such line. */
bool trace_write_heading(struct trace *t, const struct runtime *r, struct error *err);
/* A line for the token that the runtime's session decoded last. */
bool trace_write_token(struct trace *t, const struct runtime *r, struct error *err);
