#include "app/service/service.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/service/reply.h"
#include "app/service/responder.h"
#include "engine/base/guard.h"

/* A caller with this many events waiting, such as a suspended screen, gets only what it needs. */
enum { BACKLOG_EVENTS = 1024 };

struct caller {
    struct caller *next;
    struct service *service;
    struct mailbox *events;
    int last_number;
    bool watches;
};

struct job {
    struct job *next;
    struct service *service;
    struct request *request;
    struct caller *caller; /* NULL once that has left */
    struct job *leader;    /* the reply that this one has joined */
    struct reply reply;    /* so far, for whoever joins */
    struct mailbox *to_recorder;
    pthread_t recorder;
    bool running, cancelled;
    bool ended; /* the engine has no more to say of it */
    bool told;  /* nor has anyone else: its EVENT_DONE is out */
    bool recorded;
};

struct service {
    struct listener listener;
    struct responder *responder;
    pthread_t thread;
    int wake_descriptor;  /* readable when the thread has something to look at */
    struct job *speaking; /* whose events are being told; the thread's own */

    pthread_mutex_t mutex; /* guards the rest, every caller and every job */
    struct caller *callers;
    struct job *jobs;    /* oldest first */
    struct event *model; /* the last EVENT_MODEL, or NULL */
    bool closing;
};

/* From here to the engine's thread, every function is called with the mutex. */

static bool post(struct caller *c, struct event event, int number)
{
    bool behind = mailbox_count(c->events) >= BACKLOG_EVENTS;
    if (number == 0 && event.kind == EVENT_REPLAYED)
        return true;
    if (behind && number == 0 && event.kind != EVENT_MODEL && event.kind != EVENT_PREPARING)
        return true;
    if (event.kind == EVENT_TOKEN && (behind || !c->watches))
        event_drop_neurons(&event);
    event.request = number;
    return mailbox_post(c->events, &event);
}

/* The request by which `c` takes part in `job`, or 0. */
static int part_in(const struct job *job, const struct caller *c)
{
    for (const struct job *j = job; j; j = j->next)
        if (j->caller == c && (j == job || j->leader == job))
            return j->request->number;
    return 0;
}

static bool is_for_watchers(const struct job *job, const struct event *event)
{
    return event->kind == EVENT_MODEL ||
           (job->request->kind == REQUEST_REPLY && job->running && event->kind != EVENT_DONE);
}

/* `job` may be NULL, for work that was not asked for. False if memory ran out. */
static bool deliver(struct service *s, const struct job *job, const struct event *event)
{
    bool ok = true;
    for (struct caller *c = s->callers; c; c = c->next) {
        int number = job && !job->told ? part_in(job, c) : 0;
        if (number || !job || (c->watches && is_for_watchers(job, event)))
            ok &= post(c, *event, number);
    }
    return ok;
}

static void tell_done(struct job *job, const struct event *done)
{
    deliver(job->service, job, done);
    for (struct job *j = job; j; j = j->next)
        if (j == job || j->leader == job) {
            j->ended = j->told = true;
            j->leader = NULL;
        }
}

/* A stored reply is done only when its recorder says so. */
static void end(struct job *job, const struct event *done)
{
    if (job->ended)
        return;
    job->ended = true;
    if (!job->to_recorder) {
        tell_done(job, done);
        return;
    }
    if (job->service->model)
        mailbox_post(job->to_recorder, job->service->model);
    mailbox_post(job->to_recorder, done);
}

/* Without the engine. `err` may be NULL. */
static void end_early(struct job *job, const struct error *err)
{
    struct event done = {EVENT_DONE, .text = "", .figures = job->reply.figures, .error = err};
    done.figures.stop = !err ? STOP_END : err->cancelled ? STOP_CANCELLED : STOP_ERROR;
    end(job, &done);
}

static void cancel(struct job *job)
{
    job->cancelled = true;
    if (!job->running || !job->request->wants_layers) /* which only the engine has */
        end_early(job, &(struct error){"cancelled", .cancelled = true});
}

static void job_free(struct job *job)
{
    if (job->to_recorder)
        pthread_join(job->recorder, NULL);
    mailbox_close(job->to_recorder);
    reply_close(&job->reply);
    free(job->request);
    free(job);
}

/* Frees the jobs that nobody needs any more, and lets go of the mutex. */
static void tidy_and_unlock(struct service *s)
{
    for (struct job **link = &s->jobs, *job; (job = *link);)
        if (job->told && !job->running && (!job->to_recorder || job->recorded)) {
            *link = job->next;
            job_free(job);
        } else {
            link = &job->next;
        }
    pthread_mutex_unlock(&s->mutex);
}

static bool hear_recorder(void *context, const struct event *event)
{
    struct job *job = context;
    pthread_mutex_lock(&job->service->mutex);
    if (event->kind == EVENT_DONE) {
        job->cancelled = true; /* the engine is still at it, if the chat was deleted */
        tell_done(job, event);
    } else {
        deliver(job->service, job->told ? NULL : job, event);
    }
    pthread_mutex_unlock(&job->service->mutex);
    return true;
}

static void *record(void *context)
{
    struct job *job = context;
    struct service *s = job->service;
    struct reply reply;
    reply_open(&reply, job->request);
    reply_record(&reply, job->to_recorder, &(struct listener){hear_recorder, job});
    reply_close(&reply);
    pthread_mutex_lock(&s->mutex);
    job->recorded = true;
    pthread_mutex_unlock(&s->mutex);
    eventfd_write(s->wake_descriptor, 1);
    return NULL;
}

static bool start_recorder(struct job *job, struct error *err)
{
    if ((job->to_recorder = mailbox_open(err)) &&
        guard_start_thread(&job->recorder, record, job, err))
        return true;
    mailbox_close(job->to_recorder);
    job->to_recorder = NULL;
    return false;
}

/* The other job, if any, that is writing the message of `job`. */
static struct job *find_writer(const struct job *job)
{
    struct job *j = job->service->jobs;
    while (j != job && !(j->to_recorder && !j->told && j->reply.message == job->request->message))
        j = j->next;
    return j == job ? NULL : j;
}

static bool accept_reply(struct job *job, struct error *err)
{
    int ahead = 0;
    for (const struct job *j = job->service->jobs; j != job; j = j->next)
        ahead += j->request->kind == REQUEST_REPLY && !j->ended;
    if (find_writer(job)) {
        job->reply.figures.refusal = REFUSAL_BUSY;
        return fail(err, "that reply is still being written");
    }
    if (job->request->message && !start_recorder(job, err))
        return false;
    if (ahead >= SERVICE_QUEUE_LIMIT) {
        job->reply.figures.refusal = REFUSAL_BUSY;
        return fail(err, "%d requests are waiting for the model already; try again later", ahead);
    }
    if (ahead > 0)
        deliver(job->service, job,
                &(struct event){EVENT_PROGRESS, .text = "waiting for other requests"});
    return true;
}

static void join(struct job *job)
{
    if (!(job->leader = find_writer(job))) {
        end_early(job, NULL);
        return;
    }
    const struct reply *so_far = &job->leader->reply;
    post(job->caller,
         (struct event){EVENT_TOKEN, .text = buffer_text(&so_far->text),
                        .thinking = buffer_text(&so_far->thinking), .token = -1,
                        .figures = so_far->figures, .message = so_far->message},
         job->request->number);
}

static void enqueue(struct service *s, struct job *job)
{
    struct job **link = &s->jobs;
    while (*link)
        link = &(*link)->next;
    *link = job;
    struct error err;
    if (job->request->kind == REQUEST_JOIN)
        join(job);
    else if (job->request->kind == REQUEST_REPLY && !accept_reply(job, &err))
        end_early(job, &err);
    else if (job->request->kind == REQUEST_DESCRIBE && !s->model)
        deliver(s, job, &(struct event){EVENT_PROGRESS, .text = "waiting for the model to load"});
    eventfd_write(s->wake_descriptor, 1);
}

/* The engine's thread. */

static bool is_due(const struct job *job, bool only_quick)
{
    return !job->ended && !job->running && !job->leader &&
           (!only_quick || job->request->kind >= REQUEST_DESCRIBE);
}

static void tell_watchers_of_end(const struct job *job, const struct reply_figures *figures)
{
    for (struct caller *c = job->service->callers; c; c = c->next)
        if (c->watches && !part_in(job, c))
            post(c, (struct event){EVENT_DONE, .figures = *figures}, 0);
}

/* Runs the oldest job that is due. False if there is none. */
static bool run_next(struct service *s, bool only_quick)
{
    pthread_mutex_lock(&s->mutex);
    struct job *job = s->jobs, *interrupted = s->speaking;
    while (job && !is_due(job, only_quick))
        job = job->next;
    if (job)
        job->running = true;
    tidy_and_unlock(s);
    if (!job)
        return false;

    struct error err = {0};
    struct event done = {EVENT_DONE, .text = "", .figures = reply_figures_empty()};
    s->speaking = job;
    if (!responder_run(s->responder, job->request, &done, &err)) {
        done.error = &err;
        done.figures.stop = err.cancelled ? STOP_CANCELLED : STOP_ERROR;
    }
    s->speaking = interrupted;

    pthread_mutex_lock(&s->mutex);
    if (job->request->kind == REQUEST_REPLY)
        tell_watchers_of_end(job, &done.figures);
    end(job, &done);
    job->running = false;
    tidy_and_unlock(s);
    return true;
}

static bool pass_on(struct service *s, struct job *job, const struct event *event)
{
    if (event->kind == EVENT_MODEL) {
        free(s->model);
        s->model = event_copy(event);
    } else if ((event->kind == EVENT_PROGRESS && !*event->text) || (job && job->ended)) {
        return true;
    }
    if (job)
        reply_add(&job->reply, event);
    struct event words = *event;
    event_drop_neurons(&words);
    return deliver(s, job, event) && (!job || !job->to_recorder || event->kind != EVENT_TOKEN ||
                                      mailbox_post(job->to_recorder, &words));
}

static bool hear_engine(void *context, const struct event *event)
{
    struct service *s = context;
    struct job *job = s->speaking;
    pthread_mutex_lock(&s->mutex);
    bool going = pass_on(s, job, event) && !s->closing && !(job && job->cancelled);
    pthread_mutex_unlock(&s->mutex);
    while (going && job && job->request->kind == REQUEST_REPLY && run_next(s, true))
        continue;
    return going;
}

static bool is_closing(struct service *s)
{
    pthread_mutex_lock(&s->mutex);
    bool closing = s->closing;
    pthread_mutex_unlock(&s->mutex);
    return closing;
}

static void *serve(void *context)
{
    struct service *s = context;
    for (;;) {
        eventfd_read(s->wake_descriptor, &(eventfd_t){0});
        if (is_closing(s))
            break;
        if (run_next(s, false))
            continue;
        struct pollfd sources[] = {{.fd = s->wake_descriptor, .events = POLLIN},
                                   {.fd = responder_idle(s->responder), .events = POLLIN}};
        poll(sources, COUNT_OF(sources), -1);
    }
    responder_close(s->responder);
    return NULL;
}

struct service *service_open(const struct settings *settings, struct error *err)
{
    struct service *s = malloc(sizeof *s);
    if (!s) {
        fail_memory(err);
        return NULL;
    }
    *s = (struct service){.listener = {hear_engine, s},
                          .wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .mutex = PTHREAD_MUTEX_INITIALIZER};
    if ((s->wake_descriptor >= 0 || fail_errno(err, "cannot start the engine")) &&
        (s->responder = responder_open(settings, &s->listener, err)) &&
        guard_start_thread(&s->thread, serve, s, err))
        return s;
    responder_close(s->responder);
    close(s->wake_descriptor);
    free(s);
    return NULL;
}

void service_close(struct service *s)
{
    if (!s)
        return;
    pthread_mutex_lock(&s->mutex);
    s->closing = true;
    for (struct job *job = s->jobs; job; job = job->next)
        cancel(job);
    pthread_mutex_unlock(&s->mutex);
    eventfd_write(s->wake_descriptor, 1);
    pthread_join(s->thread, NULL);
    while (s->jobs) { /* each recorder wakes this as it ends */
        eventfd_read(s->wake_descriptor, &(eventfd_t){0});
        pthread_mutex_lock(&s->mutex);
        tidy_and_unlock(s);
        if (s->jobs)
            poll(&(struct pollfd){.fd = s->wake_descriptor, .events = POLLIN}, 1, -1);
    }
    close(s->wake_descriptor);
    free(s->model);
    free(s);
}

struct caller *caller_open(struct service *s, struct error *err)
{
    struct caller *c = calloc(1, sizeof *c);
    if (!(c || fail_memory(err)) || !(c->events = mailbox_open(err))) {
        free(c);
        return NULL;
    }
    c->service = s;
    pthread_mutex_lock(&s->mutex);
    c->next = s->callers;
    s->callers = c;
    pthread_mutex_unlock(&s->mutex);
    return c;
}

void caller_close(struct caller *c)
{
    if (!c)
        return;
    struct service *s = c->service;
    pthread_mutex_lock(&s->mutex);
    struct caller **link = &s->callers;
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    for (struct job *job = s->jobs; job; job = job->next)
        if (job->caller == c) {
            job->caller = NULL;
            if (!job->to_recorder)
                cancel(job);
        }
    tidy_and_unlock(s);
    mailbox_close(c->events);
    free(c);
}

static struct job *job_open(struct caller *c, const struct request *request)
{
    struct job *job = calloc(1, sizeof *job);
    if (!job || !(job->request = parcel_copy(request, sizeof *request, request_walk))) {
        free(job);
        return NULL;
    }
    job->service = c->service;
    job->caller = c;
    job->request->number = c->last_number = request->number ? request->number : c->last_number + 1;
    reply_open(&job->reply, request);
    return job;
}

int caller_send(struct caller *c, const struct request *request)
{
    struct service *s = c->service;
    bool makes_job = request->kind != REQUEST_CANCEL && request->kind != REQUEST_WATCH;
    struct job *job = makes_job ? job_open(c, request) : NULL;
    pthread_mutex_lock(&s->mutex);
    c->watches |= request->kind == REQUEST_WATCH;
    if (job)
        enqueue(s, job);
    for (struct job *j = s->jobs; request->kind == REQUEST_CANCEL && j; j = j->next)
        if (j->caller == c && j->request->number == request->number)
            cancel(j->leader ? j->leader : j);
    tidy_and_unlock(s);
    return job ? c->last_number : 0;
}

int caller_descriptor(const struct caller *c)
{
    return mailbox_descriptor(c->events);
}

struct event *caller_next(struct caller *c)
{
    return mailbox_take(c->events);
}
