#include "engine/text/jinja/machine.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/base/numbers.h"

/* Fuzzing gives each allocation a chunk of its own, so that the sanitizer sees where it ends. */
#ifdef FUZZING
enum { CHUNK_BYTES = 1 };
#else
enum { CHUNK_BYTES = 64 << 10 };
#endif

struct chunk {
    struct chunk *next;
    size_t used, size;
    _Alignas(max_align_t) char bytes[];
};

bool machine_run(struct machine *m, void (*work)(struct machine *m, void *context), void *context)
{
    if (setjmp(m->escape))
        return false;
    work(m, context);
    return true;
}

void machine_free(struct machine *m)
{
    for (struct chunk *next; m->chunks; m->chunks = next) {
        next = m->chunks->next;
        free(m->chunks);
    }
}

void machine_fail(struct machine *m, const char *format, ...)
{
    char message[sizeof m->err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (m->refused)
        fail(m->err, "%s", message);
    else
        fail(m->err, "line %d: %s", m->line, message);
    longjmp(m->escape, 1);
}

void *machine_allocate(struct machine *m, size_t count, size_t item_bytes)
{
    if (m->memory_bytes > JINJA_MAX_MEMORY_BYTES ||
        count > (JINJA_MAX_MEMORY_BYTES - m->memory_bytes) / item_bytes)
        machine_fail(m, "it needs more than the limit of %d MiB", JINJA_MAX_MEMORY_BYTES >> 20);
    size_t size = round_up(count * item_bytes, _Alignof(max_align_t));
    struct chunk *chunk = m->chunks;
    if (!chunk || size > chunk->size - chunk->used) {
        size_t capacity = MAX(size, CHUNK_BYTES);
        if (!(chunk = calloc(1, sizeof *chunk + capacity)))
            machine_fail(m, "out of memory");
        *chunk = (struct chunk){m->chunks, 0, capacity};
        m->chunks = chunk;
        m->memory_bytes += sizeof *chunk + capacity;
    }
    chunk->used += size;
    return chunk->bytes + chunk->used - size;
}

void machine_charge(struct machine *m, size_t steps)
{
    if (steps > JINJA_MAX_STEPS - m->steps)
        machine_fail(m, "it takes more than the limit of %d steps", JINJA_MAX_STEPS);
    m->steps += steps;
}

void machine_enter(struct machine *m)
{
    machine_charge(m, 1);
    if (++m->depth > JINJA_MAX_DEPTH)
        machine_fail(m, "it nests deeper than the limit of %d levels", JINJA_MAX_DEPTH);
}

void machine_leave(struct machine *m)
{
    m->depth--;
}
