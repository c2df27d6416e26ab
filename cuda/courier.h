/* Carries weights to the card through a ring of small pinned buffers, on a stream of its own, so
 * that the host packs one buffer while another crosses the bus and kernels run. */
#pragma once

#include "cuda/card.h"

enum { COURIER_BUFFERS = 3, COURIER_ALIGNMENT = 64 };

struct courier {
    struct gpu *gpu;
    struct pool *pool;
    struct pinned buffers[COURIER_BUFFERS];
    struct CUevent_st *emptied[COURIER_BUFFERS], *handed;
    int turn;
    size_t used; /* of the buffer whose turn it is */
};

/* `buffer_bytes` is a multiple of the alignment, and holds any row. Failures stay with the card. */
void courier_open(struct courier *c, struct gpu *g, struct pool *pool, size_t buffer_bytes);
/* Accepts {0}. The card must be drained first. */
void courier_close(struct courier *c);

/* The bytes of a row on the card. */
size_t courier_pitch(enum weight_type type, int width);

/* Each has finished with the host's memory when it returns. */
void courier_send(struct courier *c, void *to, const void *from, size_t bytes);
void courier_send_rows(struct courier *c, uint8_t *to, const struct matrix *m, int first,
                       int count);

/* What is sent from now on waits for the work queued so far. */
void courier_follow_work(struct courier *c);
/* Work queued from now on waits for what has been sent. */
void courier_deliver(struct courier *c);
