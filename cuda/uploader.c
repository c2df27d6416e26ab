#include "cuda/uploader.h"

#include "engine/base/numbers.h"

enum { ITEM_BYTES = 128 << 10 }; /* what one thread packs at a time */

void uploader_open(struct uploader *c, struct gpu *g, struct pool *pool, size_t buffer_bytes)
{
    *c = (struct uploader){.gpu = g, .pool = pool, .handed = card_event(g)};
    for (int i = 0; i < UPLOADER_BUFFERS; i++) {
        c->buffers[i] = card_pin(g, buffer_bytes);
        c->emptied[i] = card_event(g);
    }
}

void uploader_close(struct uploader *c)
{
    for (int i = 0; i < UPLOADER_BUFFERS; i++) {
        card_unpin(c->gpu, &c->buffers[i]);
        card_free_event(c->gpu, c->emptied[i]);
    }
    card_free_event(c->gpu, c->handed);
    *c = (struct uploader){0};
}

size_t uploader_pitch(enum weight_type type, int width)
{
    if (type == WEIGHT_F16)
        return 2 * (size_t)width;
    const struct coding *f = &weight_formats[type];
    size_t groups = (size_t)padded_groups(width);
    return round_up(groups * (4 * f->lines + f->runs) + head_bytes(f->scaling, groups), 16);
}

static uint8_t *put(uint8_t *to, const uint8_t *from, size_t bytes, size_t room)
{
    memcpy(to, from, bytes);
    if (room > bytes)
        memset(to + bytes, 0, room - bytes);
    return to + room;
}

static void pack_row(uint8_t *to, const uint8_t *row, const struct matrix *m, int width,
                     size_t pitch)
{
    if (m->type == WEIGHT_F16) {
        put(to, row, 2 * (size_t)m->width, pitch);
        return;
    }
    const struct coding *f = &weight_formats[m->type];
    size_t groups = (size_t)m->width / GROUP_WEIGHTS, padded = (size_t)padded_groups(width);
    size_t head = head_bytes(f->scaling, groups);
    uint8_t *end = to + pitch;
    for (int line = 0; line < f->lines; line++, row += 4 * groups)
        to = put(to, row, 4 * groups, 4 * padded);
    for (int run = 0; run < f->runs; run++)
        to = put(to, row + head + run * groups, groups, padded);
    size_t apart = f->scaling == SCALING_AFFINE ? head / 2 : 0; /* its d is padded by itself */
    to = put(to, row, apart, apart ? 2 * padded : 0);
    put(to, row + apart, head - apart, (size_t)(end - to));
}

struct packing {
    uint8_t *to;
    const struct matrix *matrix;
    size_t pitch;
    int first, count, width, item_rows;
};

static void pack_rows(void *context, int item, int thread)
{
    (void)thread;
    const struct packing *p = context;
    for (int r = item * p->item_rows; r < MIN((item + 1) * p->item_rows, p->count); r++) {
        uint8_t *to = p->to + r * p->pitch;
        if (p->first + r < p->matrix->rows)
            pack_row(to, matrix_row(p->matrix, p->first + r), p->matrix, p->width, p->pitch);
        else
            memset(to, 0, p->pitch);
    }
}

/* The free part of a buffer, of at least `least` bytes. NULL once the card has failed. */
static uint8_t *find_room(struct uploader *c, size_t least, size_t *room)
{
    if (c->used + least > c->buffers[c->turn].bytes) {
        CARD_DO(c->gpu, cuEventRecord, c->emptied[c->turn], c->gpu->copies);
        c->turn = (c->turn + 1) % UPLOADER_BUFFERS;
        c->used = 0;
        CARD_DO(c->gpu, cuEventSynchronize, c->emptied[c->turn]);
    }
    *room = c->buffers[c->turn].bytes - c->used;
    return c->gpu->failed ? NULL : (uint8_t *)c->buffers[c->turn].memory + c->used;
}

static void dispatch(struct uploader *c, void *to, const uint8_t *packed, size_t bytes)
{
    CARD_DO(c->gpu, cuMemcpyHtoDAsync_v2, to, packed, bytes, c->gpu->copies);
    c->used += round_up(bytes, UPLOADER_ALIGNMENT);
}

void uploader_send(struct uploader *c, void *to, const void *from, size_t bytes)
{
    size_t room;
    uint8_t *packed;
    for (size_t done = 0; done < bytes && (packed = find_room(c, 1, &room)); done += room) {
        room = MIN(room, bytes - done);
        memcpy(packed, (const uint8_t *)from + done, room);
        dispatch(c, (uint8_t *)to + done, packed, room);
    }
}

void uploader_send_rows(struct uploader *c, uint8_t *to, const struct matrix *m, int first,
                        int count, int width)
{
    struct packing p = {
        .matrix = m, .pitch = uploader_pitch(m->type, width), .first = first, .width = width};
    p.item_rows = (int)divide_up(ITEM_BYTES, p.pitch);
    size_t room;
    for (; p.first < first + count && (p.to = find_room(c, p.pitch, &room)); p.first += p.count) {
        p.count = (int)MIN(room / p.pitch, (size_t)(first + count - p.first));
        int items = (int)divide_up(p.count, p.item_rows);
        if (c->pool && items > 1)
            pool_run(c->pool, items, pack_rows, &p);
        else
            for (int item = 0; item < items; item++)
                pack_rows(&p, item, 0);
        dispatch(c, to + (p.first - first) * p.pitch, p.to, p.count * p.pitch);
    }
}

void uploader_follow_work(struct uploader *c)
{
    CARD_DO(c->gpu, cuEventRecord, c->handed, c->gpu->work);
    CARD_DO(c->gpu, cuStreamWaitEvent, c->gpu->copies, c->handed, 0);
}

void uploader_deliver(struct uploader *c)
{
    CARD_DO(c->gpu, cuEventRecord, c->handed, c->gpu->copies);
    CARD_DO(c->gpu, cuStreamWaitEvent, c->gpu->work, c->handed, 0);
}
