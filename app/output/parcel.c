#include "app/output/parcel.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"

/* The parts follow the object in the order of the walk. Of a packed pointer, all that counts is
 * whether it is NULL. */
struct parcel {
    struct buffer *out; /* NULL while unpacking */
    char *block;
    size_t used, size;
    bool broken;
};

static void append_aligned(struct buffer *out, const void *part, size_t size)
{
    static const char zeros[alignof(max_align_t)];
    buffer_append(out, part, size);
    buffer_append(out, zeros, round_up(size, sizeof zeros) - size);
}

bool parcel_items(struct parcel *p, void *pointer, size_t count, size_t item_bytes)
{
    void *part;
    memcpy(&part, pointer, sizeof part);
    if (!part)
        return false;
    if (p->out) {
        append_aligned(p->out, part, count * item_bytes);
        return true;
    }
    p->broken |= count > (p->size - p->used) / item_bytes;
    part = p->broken ? NULL : p->block + p->used;
    memcpy(pointer, &part, sizeof part);
    p->used = MIN(p->used + round_up(count * item_bytes, alignof(max_align_t)), p->size);
    return !p->broken;
}

void parcel_text(struct parcel *p, const char **text)
{
    if (*text)
        parcel_items(p, text,
                     1 + (p->out ? strlen(*text) : strnlen(p->block + p->used, p->size - p->used)),
                     1);
}

void parcel_pack(struct buffer *out, const void *object, size_t object_bytes, parcel_walk *walk)
{
    append_aligned(out, object, object_bytes);
    walk(&(struct parcel){.out = out}, (void *)object);
}

bool parcel_unpack(void *block, size_t size, size_t object_bytes, parcel_walk *walk)
{
    struct parcel p = {NULL, block, round_up(object_bytes, alignof(max_align_t)), size, false};
    if (p.used > size)
        return false;
    walk(&p, block);
    return !p.broken && p.used == size;
}

void *parcel_copy(const void *object, size_t object_bytes, parcel_walk *walk)
{
    struct buffer packed = {0};
    parcel_pack(&packed, object, object_bytes, walk);
    void *block = packed.failed ? NULL : malloc(packed.size); /* a buffer has room to spare */
    if (block)
        parcel_unpack(memcpy(block, packed.data, packed.size), packed.size, object_bytes, walk);
    buffer_free(&packed);
    return block;
}
