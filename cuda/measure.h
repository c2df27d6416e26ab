/* Timing work on a card. */
#pragma once

#include "cuda/card.h"

/* The seconds that one call of `queue` takes, once the card is warm. Calls follow each other
 * without waits, for about a twentieth of a second. */
double card_time(struct gpu *g, void (*queue)(void *context), void *context);
