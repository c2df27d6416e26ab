/* What Ollama keeps beside a model's weights, as one object: the Modelfile's parameters, and its
 * "system", "messages" and "template". Every function accepts NULL for it. */
#pragma once

#include "engine/text/markers.h"
#include "engine/text/model_notes.h"

struct chat_turn;

/* Overwrites the advice on sampling. A model with no template gets Ollama's, if that is of the kind
 * that fills in .System, .Prompt and .Response. */
void modelfile_amend_notes(const json_t *modelfile, struct model_notes *notes);
bool modelfile_add_stops(const json_t *modelfile, struct markers *m, struct tokenizer *t,
                         struct error *err);
/* The turns with its system prompt, unless they have one, and its messages before the rest. For
 * the caller to free; NULL if memory ran out. */
struct chat_turn *modelfile_preface(const json_t *modelfile, const struct chat_turn *turns,
                                    int *count);
/* Lists the parameters that would change a reply, and that Hearth does not apply. */
void modelfile_list_unapplied(const json_t *modelfile, struct buffer *names);
