/* A struct and all that it points to, as one block: a deep copy, and the form that crosses a socket
 * between two processes of one build. */
#pragma once

#include "engine/base/buffer.h"

struct parcel;

/* Names each of an object's pointers with the two calls below. One walk packs and unpacks. */
typedef void parcel_walk(struct parcel *p, void *object);

/* `pointer` is the address of a pointer, which may be NULL. False if there is nothing behind it. */
bool parcel_items(struct parcel *p, void *pointer, size_t count, size_t item_bytes);
void parcel_text(struct parcel *p, const char **text);

/* Appends the block to `out`. */
void parcel_pack(struct buffer *out, const void *object, size_t object_bytes, parcel_walk *walk);
/* Turns a block from malloc back into its object, in place. False if it is not whole. */
bool parcel_unpack(void *block, size_t size, size_t object_bytes, parcel_walk *walk);
/* Both, for the caller to free. NULL if memory ran out. */
void *parcel_copy(const void *object, size_t object_bytes, parcel_walk *walk);
