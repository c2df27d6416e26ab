#include "engine/disk/queue.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/base/numbers.h"

enum { LEAST_ALIGNMENT = 512 };

struct disk_queue {
    char *path;
    int descriptor;
    bool direct;
    size_t alignment;
    aio_context_t context; /* 0 without asynchronous I/O */

    struct disk_read *reads;
    int count, started, in_flight;
    int arrived; /* this many leading reads are done */
};

/* The least alignment at which direct reads work, or 0. */
static size_t find_alignment(int descriptor)
{
    alignas(DISK_MOST_ALIGNMENT) uint8_t room[2 * DISK_MOST_ALIGNMENT];
    for (size_t size = LEAST_ALIGNMENT; size <= DISK_MOST_ALIGNMENT; size *= 2)
        if (pread(descriptor, room + size, size, (off_t)size) >= 0)
            return size;
    return 0;
}

static bool open_file(struct disk_queue *q, unsigned without, struct error *err)
{
    q->descriptor = open(q->path, O_RDONLY | O_CLOEXEC);
    if (q->descriptor < 0)
        return fail_errno(err, "cannot open %s", q->path);
    if (!(without & DISK_NO_DIRECT) && fcntl(q->descriptor, F_SETFL, O_DIRECT) == 0)
        q->alignment = find_alignment(q->descriptor);
    q->direct = q->alignment != 0;
    if (!q->direct) {
        q->alignment = DISK_MOST_ALIGNMENT;
        fcntl(q->descriptor, F_SETFL, 0);
        posix_fadvise(q->descriptor, 0, 0, POSIX_FADV_RANDOM);
    }
    if (q->direct && !(without & DISK_NO_ASYNC) &&
        syscall(SYS_io_setup, DISK_QUEUE_DEPTH, &q->context) != 0)
        q->context = 0;
    return true;
}

struct disk_queue *disk_queue_open(const char *path, unsigned without, struct error *err)
{
    struct disk_queue *q = calloc(1, sizeof *q);
    if (q)
        *q = (struct disk_queue){.path = strdup(path), .descriptor = -1};
    if (q && q->path ? open_file(q, without, err) : fail_memory(err))
        return q;
    disk_queue_close(q);
    return NULL;
}

void disk_queue_close(struct disk_queue *q)
{
    if (!q)
        return;
    if (q->context)
        syscall(SYS_io_destroy, q->context); /* waits for what is in flight */
    if (q->descriptor >= 0)
        close(q->descriptor);
    free(q->path);
    free(q);
}

size_t disk_queue_alignment(const struct disk_queue *q)
{
    return q->alignment;
}

/* Without direct I/O, the kernel's read-ahead is what keeps several reads in flight. */
static void advise_ahead(struct disk_queue *q)
{
    for (; q->started < MIN(q->count, q->arrived + DISK_QUEUE_DEPTH); q->started++)
        posix_fadvise(q->descriptor, (off_t)q->reads[q->started].offset, q->reads[q->started].size,
                      POSIX_FADV_WILLNEED);
}

/* What the kernel does not take now is offered again later, or read when it is waited for. */
static void submit(struct disk_queue *q)
{
    struct iocb blocks[DISK_QUEUE_DEPTH], *list[DISK_QUEUE_DEPTH];
    q->started = MAX(q->started, q->arrived);
    int count = MIN(q->count - q->started, DISK_QUEUE_DEPTH - q->in_flight);
    for (int i = 0; i < count; i++) {
        const struct disk_read *read = &q->reads[q->started + i];
        blocks[i] = (struct iocb){.aio_data = (uint64_t)(q->started + i),
                                  .aio_lio_opcode = IOCB_CMD_PREAD,
                                  .aio_fildes = (uint32_t)q->descriptor,
                                  .aio_buf = (uintptr_t)read->into,
                                  .aio_nbytes = read->size,
                                  .aio_offset = (int64_t)read->offset};
        list[i] = &blocks[i];
    }
    long taken = count > 0 ? syscall(SYS_io_submit, q->context, (long)count, list) : 0;
    q->started += (int)MAX(taken, 0);
    q->in_flight += (int)MAX(taken, 0);
}

static void start_more(struct disk_queue *q)
{
    if (q->context)
        submit(q);
    else if (!q->direct)
        advise_ahead(q);
}

/* A read that failed or fell short stays undone, to be made again where errors are reported. */
static void collect(struct disk_queue *q, int least)
{
    struct io_event events[DISK_QUEUE_DEPTH];
    long count = syscall(SYS_io_getevents, q->context, (long)least, (long)DISK_QUEUE_DEPTH, events,
                         least ? NULL : &(struct timespec){0});
    for (long i = 0; i < count; i++) {
        struct disk_read *read = &q->reads[events[i].data];
        read->done = events[i].res >= (int64_t)read->needed;
        q->in_flight--;
    }
    if (count < 0 && errno != EINTR) {
        syscall(SYS_io_destroy, q->context);
        q->context = 0;
        q->in_flight = 0;
    }
}

static bool read_now(struct disk_queue *q, struct disk_read *read, struct error *err)
{
    for (size_t got = 0; got < read->needed;) {
        ssize_t size =
            pread(q->descriptor, read->into + got, read->size - got, (off_t)(read->offset + got));
        if (size < 0 && errno != EINTR)
            return fail_errno(err, "cannot read %s; check the disk", q->path);
        got += (size_t)MAX(size, 0);
        if (size == 0 || (q->direct && got < read->needed && got % q->alignment))
            return fail(err, "%s was cut short while in use; start again to have it rebuilt",
                        q->path);
    }
    if (!q->direct)
        posix_fadvise(q->descriptor, (off_t)read->offset, read->size, POSIX_FADV_DONTNEED);
    read->done = true;
    return true;
}

void disk_queue_start(struct disk_queue *q, struct disk_read *reads, int count)
{
    q->reads = reads;
    q->count = count;
    q->started = q->arrived = 0;
    start_more(q);
}

void disk_queue_poll(struct disk_queue *q)
{
    if (q->in_flight)
        collect(q, 0);
    start_more(q);
}

bool disk_queue_wait(struct disk_queue *q, int count, struct error *err)
{
    while (q->arrived < count) {
        struct disk_read *next = &q->reads[q->arrived];
        if (next->done) {
            q->arrived++;
            continue;
        }
        if (q->in_flight) {
            collect(q, 1);
        } else if (!read_now(q, next, err)) {
            disk_queue_stop(q);
            return false;
        } else {
            q->arrived++;
        }
        start_more(q);
    }
    return true;
}

void disk_queue_stop(struct disk_queue *q)
{
    while (q->in_flight)
        collect(q, q->in_flight);
    q->count = q->started = q->arrived = 0;
}

void disk_queue_evict(const struct disk_queue *q, uint64_t start, uint64_t end)
{
    posix_fadvise(q->descriptor, (off_t)start, (off_t)(end - start), POSIX_FADV_DONTNEED);
}
