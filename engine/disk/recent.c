#include "engine/disk/recent.h"

#include <stdlib.h>

#include "engine/base/numbers.h"

enum { IDLE_TOKENS = 4 };

bool recent_open(struct recent *r, size_t bytes, size_t record_bytes, int neurons)
{
    size_t count = MIN(bytes / (record_bytes + sizeof *r->slots), (size_t)neurons);
    *r = (struct recent){.record_bytes = record_bytes, .token = IDLE_TOKENS};
    if (!count)
        return true;
    if (!(r->slots = malloc(count * sizeof *r->slots)) ||
        !(r->records = malloc(count * record_bytes)))
        return false;
    for (; r->slot_count < (int)count; r->slot_count++)
        r->slots[r->slot_count] = (struct recent_slot){.neuron = -1};
    return true;
}

void recent_close(struct recent *r)
{
    free(r->slots);
    free(r->records);
    *r = (struct recent){0};
}

void recent_supply(struct recent *r, uint8_t *rows, bool *missing)
{
    r->token++;
    for (int i = 0; i < r->slot_count; i++) {
        struct recent_slot *slot = &r->slots[i];
        if (slot->neuron < 0 || !missing[slot->neuron])
            continue;
        memcpy(rows + slot->neuron * r->record_bytes, r->records + i * r->record_bytes,
               r->record_bytes);
        missing[slot->neuron] = false;
        slot->used = r->token;
    }
}

void recent_keep(struct recent *r, const uint8_t *rows, const bool *missing, int first, int end)
{
    for (int i = 0, neuron = first; i < r->slot_count; i++) {
        if (r->token - r->slots[i].used < IDLE_TOKENS)
            continue;
        while (neuron < end && !missing[neuron])
            neuron++;
        if (neuron == end)
            return;
        memcpy(r->records + i * r->record_bytes, rows + neuron * r->record_bytes, r->record_bytes);
        r->slots[i] = (struct recent_slot){neuron++, r->token};
    }
}
