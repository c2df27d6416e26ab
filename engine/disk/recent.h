/* A small cache of one layer's recently used records.
 *
 * A slot is given away only when its neuron has been idle for a few tokens. Plain LRU would hit
 * nothing, since one token wants more neurons than there are slots. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct recent {
    struct recent_slot {
        int32_t neuron; /* -1 for none */
        uint32_t used;  /* by this token */
    } * slots;
    uint8_t *records; /* [slot_count][record_bytes] */
    size_t record_bytes;
    int slot_count;
    uint32_t token;
};

/* Takes at most `bytes`. `r` needs recent_close() whatever happens. False if memory ran out. */
bool recent_open(struct recent *r, size_t bytes, size_t record_bytes, int neurons);
void recent_close(struct recent *r);

/* In both, `rows` is [neurons][record_bytes] and `missing` [neurons]. This one starts a token: it
 * copies out the missing records that it has, and unmarks them. */
void recent_supply(struct recent *r, uint8_t *rows, bool *missing);
/* Keeps as many of the records that had to be read as there are idle slots, hottest first. */
void recent_keep(struct recent *r, const uint8_t *rows, const bool *missing, int first, int end);
