/* The private socket between a user's server and that user's other commands, and the parcels that
 * cross it. Both ends must be the same build, so no parcel has a format of its own. */
#pragma once

#include "app/cli/settings.h"
#include "app/output/parcel.h"

/* Starts as WIRE_CLOSED. No call blocks. */
struct wire {
    int descriptor;
    uint64_t size;  /* of the parcel that is arriving */
    size_t arrived; /* of its size, and then of it */
    char *block;
    struct buffer out;
    size_t sent;
};
#define WIRE_CLOSED ((struct wire){.descriptor = -1})

/* The first parcel that a server sends. */
struct greeting {
    uint64_t build;
    char model[1024];   /* as the store names it */
    char options[2048]; /* see wire_describe_option */
};

void greeting_walk(struct parcel *p, void *greeting);
/* What tells this program from every other build of it. */
uint64_t wire_build(void);
/* Appends a line that is the same wherever the option has the same value. */
void wire_describe_option(struct buffer *out, const struct settings *settings, int row);

/* A descriptor for wire_accept. -1 on failure, as when another server is listening. */
int wire_listen(struct error *err);
void wire_stop_listening(int listener);
/* Both are false unless a process of this user is at the other end. */
bool wire_accept(struct wire *w, int listener);
bool wire_connect(struct wire *w);
void wire_close(struct wire *w);

void wire_put(struct wire *w, const void *object, size_t object_bytes, parcel_walk *walk);
/* Sends as much of what was put as there is room for. False if the wire is broken. */
bool wire_flush(struct wire *w);
bool wire_is_flushed(const struct wire *w);
/* Sets `*object` to the next, for the caller to free, or to NULL if it is not whole yet. False if
 * the wire is broken. */
bool wire_take(struct wire *w, void **object, size_t object_bytes, parcel_walk *walk);
