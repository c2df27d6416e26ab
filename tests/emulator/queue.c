/* Streams, whose work runs as late as it may: when somebody waits for it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/emulator/inside.h"

enum { MAX_STREAMS = 8 };

struct entry {
    struct entry *next;
    uint64_t number; /* in the order of queueing, over all streams */
    struct work work;
    max_align_t arguments[];
};

static struct CUstream_st {
    bool exists;
    struct entry *first, *last;
} streams[MAX_STREAMS];

static uint64_t queued;

struct CUstream_st *stream_create(void)
{
    for (struct CUstream_st *s = streams; s < streams + MAX_STREAMS; s++) {
        if (!s->exists) {
            s->exists = true;
            return s;
        }
    }
    return NULL;
}

bool stream_exists(const struct CUstream_st *stream)
{
    return (uintptr_t)stream - (uintptr_t)streams < sizeof streams && stream->exists;
}

void stream_add(struct CUstream_st *stream, struct work work)
{
    size_t argument_bytes = work.kernel ? work.kernel->argument_bytes : 0;
    struct entry *e = malloc(sizeof *e + argument_bytes);
    if (!e)
        abort();
    *e = (struct entry){.number = ++queued, .work = work};
    if (work.kernel) {
        memcpy(e->arguments, work.from, argument_bytes);
        emulated.unfinished_launches++;
    }
    *(stream->first ? &stream->last->next : &stream->first) = e;
    stream->last = e;
}

struct CUevent_st stream_end(struct CUstream_st *stream)
{
    return (struct CUevent_st){stream, queued};
}

bool event_is_over(struct CUevent_st event)
{
    return !event.stream || !event.stream->first || event.stream->first->number > event.number;
}

static bool launch_waits_before(uint64_t number)
{
    for (const struct CUstream_st *s = streams; s < streams + MAX_STREAMS; s++)
        for (const struct entry *e = s->first; e && e->number < number; e = e->next)
            if (e->work.kernel)
                return true;
    return false;
}

static void launch(const struct entry *e)
{
    if (e->work.doomed) {
        emulated.error = DRIVER_ILLEGAL_ADDRESS;
        return;
    }
    fibres_run(e->work.kernel, e->work.grid, e->arguments);
    if (emulated.error)
        fprintf(stderr, "emulator: that was in the kernel %s\n", e->work.kernel->name);
}

static void move_bytes(const struct entry *e)
{
    const struct work *w = &e->work;
    bool up = w->kind == WORK_UPLOAD, down = w->kind == WORK_DOWNLOAD;
    if (!memory_holds(down ? MEMORY_PINNED : MEMORY_DEVICE, w->to, w->bytes) ||
        (w->from && !memory_holds(up ? MEMORY_PINNED : MEMORY_DEVICE, w->from, w->bytes)))
        emulator_fault(DRIVER_ILLEGAL_ADDRESS, "memory was freed while a copy still needed it");
    else if (w->from)
        memcpy(w->to, w->from, w->bytes);
    else
        memset(w->to, w->value, w->bytes);
    emulated.uploaded_bytes += up ? w->bytes : 0;
    emulated.overlapped_bytes += up && launch_waits_before(e->number) ? w->bytes : 0;
}

static void run_first(struct CUstream_st *stream)
{
    struct entry *e = stream->first;
    if (!emulated.error && e->work.kind != WORK_WAIT)
        (e->work.kernel ? launch : move_bytes)(e);
    emulated.unfinished_launches -= e->work.kernel != NULL;
    stream->first = e->next;
    free(e);
}

static bool can_run(const struct CUstream_st *stream)
{
    return stream->first && event_is_over(stream->first->work.awaited);
}

static void run_until(struct CUevent_st event)
{
    while (!event_is_over(event)) {
        /* The stream that holds this one up, or itself. */
        struct CUstream_st *next = event.stream;
        while (!can_run(next))
            next = next->first->work.awaited.stream;
        for (struct CUstream_st *s = streams; emulated.reversed && s < streams + MAX_STREAMS; s++)
            if (s != event.stream && can_run(s))
                next = s;
        run_first(next);
    }
}

void event_reach(struct CUevent_st event)
{
    if (event_is_over(event))
        return;
    memory_set_open(true);
    run_until(event);
    memory_set_open(false);
}

void stream_destroy(struct CUstream_st *stream)
{
    event_reach(stream_end(stream));
    stream->exists = false;
}

int stream_destroy_all(void)
{
    int count = 0;
    for (struct CUstream_st *s = streams; s < streams + MAX_STREAMS; s++) {
        count += s->exists;
        stream_destroy(s);
    }
    return count;
}
