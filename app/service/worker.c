#include "app/service/worker.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/service/job.h"
#include "engine/base/buffer.h"
#include "engine/base/guard.h"

struct worker {
    struct listener listener;
    struct backend *backend;
    pthread_t thread;
    int wake_descriptor;  /* readable when the thread has something to look at */
    int event_descriptor; /* readable while there are events */
    struct job *speaking; /* whose events are being told; the thread's own */

    pthread_mutex_t mutex; /* guards the rest, and each job's `next` and `cancelled` */
    struct job *jobs;      /* oldest first; a job stays until it is done */
    int last_request;
    bool closing;
    struct event **events; /* those from `first_event` on are waiting */
    size_t first_event, event_count, event_capacity;
};

static void clear_descriptor(int descriptor)
{
    eventfd_t ignored;
    eventfd_read(descriptor, &ignored);
}

static bool replaces(const struct event *later, const struct event *earlier)
{
    return (later->kind == EVENT_PROGRESS || later->kind == EVENT_PREPARING) &&
           later->kind == earlier->kind && later->request == earlier->request &&
           strcmp(later->text, earlier->text) == 0;
}

/* False if memory ran out. */
static bool post(struct worker *w, const struct event *event, int request)
{
    struct event *copy = event_copy(event);
    if (!copy)
        return false;
    copy->request = request;
    pthread_mutex_lock(&w->mutex);
    if (w->event_count > w->first_event && replaces(copy, w->events[w->event_count - 1]))
        free(w->events[--w->event_count]);
    bool ok = array_reserve(&w->events, &w->event_capacity, w->event_count + 1, sizeof *w->events);
    if (ok) {
        w->events[w->event_count++] = copy;
        eventfd_write(w->event_descriptor, 1);
    }
    pthread_mutex_unlock(&w->mutex);
    if (!ok)
        free(copy);
    return ok;
}

/* `job` may be NULL, for work that was not asked for. */
static bool should_stop(struct worker *w, const struct job *job)
{
    pthread_mutex_lock(&w->mutex);
    bool stop = w->closing || (job && job->cancelled);
    pthread_mutex_unlock(&w->mutex);
    return stop;
}

/* The oldest job, or the oldest quick one. NULL if there is none. */
static struct job *first_job(struct worker *w, bool quick)
{
    pthread_mutex_lock(&w->mutex);
    struct job *job = w->jobs;
    while (quick && job && !job_is_quick(job))
        job = job->next;
    pthread_mutex_unlock(&w->mutex);
    return job;
}

static void remove_job(struct worker *w, struct job *job)
{
    pthread_mutex_lock(&w->mutex);
    struct job **link = &w->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    pthread_mutex_unlock(&w->mutex);
    job_free(job);
}

static void run_job(struct worker *w, struct job *job)
{
    struct job *interrupted = w->speaking;
    w->speaking = job;
    struct error err = {0};
    struct event done = {.kind = EVENT_DONE, .text = "", .figures = reply_figures_empty()};
    done.figures.stop = STOP_CANCELLED;
    bool ok = should_stop(w, job) ? fail_cancelled(&err) : job_run(job, w->backend, &done, &err);
    done.error = ok ? NULL : &err;
    w->speaking = interrupted;
    int request = job->request;
    remove_job(w, job);
    post(w, &done, request);
}

static bool hear(void *context, const struct event *event)
{
    struct worker *w = context;
    struct job *job = w->speaking;
    bool only_asks = event->kind == EVENT_PROGRESS && !*event->text;
    if (!only_asks && !post(w, event, job ? job->request : 0))
        return false;
    if (job && job->kind == JOB_REPLY)
        for (struct job *quick; (quick = first_job(w, true));)
            run_job(w, quick);
    return !should_stop(w, job);
}

static void *serve(void *context)
{
    struct worker *w = context;
    for (;;) {
        clear_descriptor(w->wake_descriptor);
        if (should_stop(w, NULL))
            break;
        struct job *job = first_job(w, false);
        if (job) {
            run_job(w, job);
            continue;
        }
        struct pollfd sources[] = {{.fd = w->wake_descriptor, .events = POLLIN},
                                   {.fd = w->backend->ops->idle(w->backend), .events = POLLIN}};
        poll(sources, COUNT_OF(sources), -1);
    }
    w->backend->ops->close(w->backend);
    return NULL;
}

static bool start_thread(struct worker *w, struct error *err)
{
    sigset_t all = guard_blockable_signals(), before;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&w->thread, NULL, serve, w);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!cause)
        return true;
    w->backend->ops->close(w->backend);
    return fail(err, "cannot start a thread: %s", strerror(cause));
}

static void release(struct worker *w)
{
    while (w->jobs)
        remove_job(w, w->jobs);
    for (size_t i = w->first_event; i < w->event_count; i++)
        free(w->events[i]);
    free(w->events);
    close(w->wake_descriptor);
    close(w->event_descriptor);
    pthread_mutex_destroy(&w->mutex);
    free(w);
}

struct worker *worker_open(const struct backend_ops *ops, const struct settings *settings,
                           struct error *err)
{
    struct worker *w = calloc(1, sizeof *w);
    if (!w) {
        fail_memory(err);
        return NULL;
    }
    w->listener = (struct listener){hear, w};
    pthread_mutex_init(&w->mutex, NULL);
    w->wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    w->event_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (w->wake_descriptor < 0 || w->event_descriptor < 0)
        fail_errno(err, "cannot start the engine's thread");
    else if ((w->backend = ops->open(settings, &w->listener, err)) && start_thread(w, err))
        return w;
    release(w);
    return NULL;
}

void worker_close(struct worker *w)
{
    if (!w)
        return;
    pthread_mutex_lock(&w->mutex);
    w->closing = true;
    pthread_mutex_unlock(&w->mutex);
    eventfd_write(w->wake_descriptor, 1);
    pthread_join(w->thread, NULL);
    release(w);
}

int worker_descriptor(const struct worker *w)
{
    return w->event_descriptor;
}

struct event *worker_next(struct worker *w)
{
    pthread_mutex_lock(&w->mutex);
    struct event *event = w->first_event < w->event_count ? w->events[w->first_event++] : NULL;
    if (event && w->first_event == w->event_count) {
        w->first_event = w->event_count = 0;
        clear_descriptor(w->event_descriptor);
    }
    pthread_mutex_unlock(&w->mutex);
    return event;
}

/* Queues a copy of `wanted`. */
static int submit(struct worker *w, struct job wanted)
{
    struct job *job = job_copy(&wanted);
    if (!job)
        return 0;
    pthread_mutex_lock(&w->mutex);
    int request = job->request = ++w->last_request;
    struct job **link = &w->jobs;
    while (*link)
        link = &(*link)->next;
    *link = job;
    pthread_mutex_unlock(&w->mutex);
    eventfd_write(w->wake_descriptor, 1);
    return request;
}

int worker_load(struct worker *w, const char *model)
{
    return submit(w, (struct job){.kind = JOB_LOAD, .text = model});
}

int worker_reply(struct worker *w, const struct reply_request *request)
{
    return submit(w, (struct job){.kind = JOB_REPLY, .reply = *request});
}

int worker_set_vram(struct worker *w, int64_t bytes)
{
    return submit(w, (struct job){.kind = JOB_SET_VRAM, .bytes = bytes});
}

int worker_set_sparsity(struct worker *w, double budget)
{
    return submit(w, (struct job){.kind = JOB_SET_SPARSITY, .budget = budget});
}

int worker_preview(struct worker *w, const char *machine)
{
    return submit(w, (struct job){.kind = JOB_PREVIEW, .text = machine});
}

int worker_count_tokens(struct worker *w, const char *text)
{
    return submit(w, (struct job){.kind = JOB_COUNT_TOKENS, .text = text});
}

void worker_cancel(struct worker *w, int request)
{
    pthread_mutex_lock(&w->mutex);
    for (struct job *job = w->jobs; job; job = job->next)
        if (request == 0 || job->request == request)
            job->cancelled = true;
    pthread_mutex_unlock(&w->mutex);
}
