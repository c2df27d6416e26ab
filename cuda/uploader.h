/* Carries weights to the card through a ring of small pinned buffers, on a stream of its own, so
 * that the host packs one buffer while another crosses the bus and kernels run. */
#pragma once

#include "cuda/card.h"

enum { UPLOADER_BUFFERS = 3, UPLOADER_ALIGNMENT = 64 };

struct uploader {
    struct gpu *gpu;
    struct pool *pool;
    struct pinned buffers[UPLOADER_BUFFERS];
    struct CUevent_st *emptied[UPLOADER_BUFFERS], *handed;
    int turn;
    size_t used; /* of the buffer whose turn it is */
};

/* `buffer_bytes` is a multiple of the alignment, and holds any row. Failures stay with the card. */
void uploader_open(struct uploader *c, struct gpu *g, struct pool *pool, size_t buffer_bytes);
/* Accepts {0}. The card must be drained first. */
void uploader_close(struct uploader *c);

/* The bytes of a row on the card. */
size_t uploader_pitch(enum weight_type type, int width);

/* Each has finished with the host's memory when it returns. */
void uploader_send(struct uploader *c, void *to, const void *from, size_t bytes);
/* Rows become `width` wide. Weights and rows past the matrix's own are zeros. */
void uploader_send_rows(struct uploader *c, uint8_t *to, const struct matrix *m, int first,
                        int count, int width);

/* What is sent from now on waits for the work queued so far. */
void uploader_follow_work(struct uploader *c);
/* Work queued from now on waits for what has been sent. */
void uploader_deliver(struct uploader *c);
