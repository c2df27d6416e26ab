/* Following a text through a grammar. A state is the set of places that the text may have reached;
 * states and their moves are worked out when first met, so that most bytes cost one look-up. */
#pragma once

#include "engine/text/constraint/grammar.h"

struct matcher;

/* At the start of a text. Borrows `g`, which is finished. NULL on failure. */
struct matcher *matcher_open(const struct grammar *g, int start, struct error *err);
void matcher_close(struct matcher *m);

/* Whether some text of the grammar goes on with the token; for an end token, whether it is whole.
 */
bool matcher_allows(struct matcher *m, int32_t token);
/* Whether some text goes on with the byte. */
bool matcher_allows_byte(struct matcher *m, uint8_t byte);
/* Moves past a token that is allowed. Fails if the grammar has been too much work to follow, here
 * or in matcher_allows, which then allows nothing. */
bool matcher_advance(struct matcher *m, int32_t token, struct error *err);
