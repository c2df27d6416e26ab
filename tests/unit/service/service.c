#include <criterion/criterion.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/service/responder.h"
#include "app/service/service.h"

/* A responder that repeats its last turn, a letter to a token, for `max_tokens` or for ever. */
static struct responder {
    const struct listener *listener;
    int chores; /* a descriptor that the test makes readable */
    int loads;  /* one that the test waits on */
    bool closed;
} echo;

static struct service *service;
static struct caller *caller;
static struct event *event;

struct responder *responder_open(const struct settings *settings, const struct listener *listener,
                                 struct error *err)
{
    (void)settings, (void)err;
    echo = (struct responder){listener, eventfd(0, EFD_NONBLOCK), eventfd(0, 0), false};
    return &echo;
}

static bool echo_load(const char *model, struct error *err)
{
    struct progress progress = listener_progress(echo.listener);
    for (int i = 1; i <= 1000; i++)
        if (!progress_report(&progress, "loading", i, 1000, err) ||
            !progress_report(&progress, "", 0, 0, err))
            return false;
    eventfd_write(echo.loads, 1);
    return model ? fail(err, "no %s", model) : true;
}

static bool echo_reply(const struct request *request, struct reply_figures *figures,
                       struct error *err)
{
    const char *text = request->turns[request->turn_count - 1].content;
    for (int i = 0; i < request->max_tokens || !request->max_tokens; i++) {
        struct tally tallies[2] = {[1].chosen = i};
        struct event token = {.kind = EVENT_TOKEN,
                              .layer_count = 2,
                              .tallies = tallies,
                              .text = (char[]){text[i % strlen(text)], '\0'}};
        struct event asking = {.kind = EVENT_PROGRESS, .text = ""};
        if (!listener_tell(echo.listener, i < 100 || request->max_tokens ? &token : &asking))
            return fail_cancelled(err);
        figures->tokens = i + 1;
        if (i >= 100 && !request->max_tokens)
            usleep(100);
    }
    return true;
}

bool responder_run(struct responder *r, const struct request *request, struct event *done,
                   struct error *err)
{
    (void)r;
    if (request->kind == REQUEST_COUNT)
        done->count = (int)strlen(request->text);
    return request->kind == REQUEST_LOAD    ? echo_load(request->text, err)
           : request->kind == REQUEST_REPLY ? echo_reply(request, &done->figures, err)
                                            : true;
}

int responder_idle(struct responder *r)
{
    if (eventfd_read(r->chores, &(eventfd_t){0}) == 0)
        listener_notice(r->listener, "chore");
    return r->chores;
}

void responder_close(struct responder *r)
{
    r->closed = true;
}

static struct caller *new_caller(bool watches)
{
    struct caller *c = caller_open(service, &(struct error){0});
    cr_assert(c);
    if (watches)
        caller_send(c, &(struct request){.kind = REQUEST_WATCH});
    return c;
}

static void start(void)
{
    cr_assert(service = service_open(NULL, &(struct error){0}));
    caller = new_caller(true);
}

static void stop(void)
{
    caller_close(caller);
    service_close(service);
    free(event);
    close(echo.chores);
    close(echo.loads);
}

TestSuite(service, .init = start, .fini = stop, .timeout = 120);

static bool readable(struct caller *c, int timeout_ms)
{
    return poll(&(struct pollfd){caller_descriptor(c), POLLIN, 0}, 1, timeout_ms) == 1;
}

static struct event *next_of(struct caller *c)
{
    while (!readable(c, -1))
        continue;
    struct event *next = caller_next(c);
    cr_assert(next, "readable, with no event");
    return next;
}

/* Waits for the next event of a kind, and leaves it in `event`. */
static void await(enum event_kind kind)
{
    do {
        free(event);
        event = next_of(caller);
    } while (event->kind != kind);
}

static int ask_as(struct caller *c, const char *text, int max_tokens)
{
    char *copy = strdup(text);
    struct chat_turn turns[] = {{"system", .content = "Echo."}, {"user", .content = copy}};
    int request = caller_send(
        c, &(struct request){.turns = turns, .turn_count = 2, .max_tokens = max_tokens});
    explicit_bzero(copy, strlen(copy));
    free(copy);
    return request;
}

static int ask(const char *text, int max_tokens)
{
    return ask_as(caller, text, max_tokens);
}

static int tell(enum request_kind kind, const char *text)
{
    return caller_send(caller, &(struct request){kind, .text = text});
}

static void cancel(int number)
{
    caller_send(caller, &(struct request){REQUEST_CANCEL, .number = number});
}

Test(service, requests_and_events_are_copied_and_keep_their_order)
{
    int requests[] = {ask("abc", 3), ask("xyz", 3)};
    for (int r = 0; r < 2; r++) {
        for (int i = 0; i < 3; i++) {
            await(EVENT_TOKEN);
            cr_assert(event->request == requests[r] && event->tallies[1].chosen == (uint64_t)i);
            cr_assert_eq(event->text[0], "abcxyz"[r * 3 + i]);
        }
        await(EVENT_DONE);
        cr_assert(event->request == requests[r] && !event->error && event->figures.tokens == 3);
    }
    cr_assert(!readable(caller, 0) && !caller_next(caller));
}

Test(service, a_failure_ends_only_its_request)
{
    tell(REQUEST_LOAD, "such model");
    tell(REQUEST_LOAD, NULL);
    await(EVENT_DONE);
    cr_assert_str_eq(event->error->message, "no such model");
    await(EVENT_DONE);
    cr_assert_null(event->error);
}

Test(service, progress_that_waits_is_replaced)
{
    eventfd_t count;
    tell(REQUEST_LOAD, NULL);
    cr_assert_eq(eventfd_read(echo.loads, &count), 0); /* blocks until all progress was told */
    await(EVENT_PROGRESS);
    cr_assert_str_eq(event->text, "loading");
    cr_assert_eq(event->done, 1000);
}

Test(service, cancelling_stops_a_running_request_and_skips_a_waiting_one)
{
    int running = ask("a", 0), waiting = ask("b", 0), kept = ask("c", 1);
    await(EVENT_TOKEN);
    cancel(waiting);
    cancel(running);
    await(EVENT_DONE);
    cr_assert(event->request == waiting && event->error->cancelled && event->figures.tokens == 0);
    await(EVENT_DONE);
    cr_assert(event->request == running && event->error->cancelled);
    await(EVENT_DONE);
    cr_assert(event->request == kept && !event->error);
}

Test(service, a_quick_request_is_answered_during_a_reply)
{
    int reply = ask("a", 0);
    await(EVENT_TOKEN);
    ask("b", 0);
    int quick = tell(REQUEST_COUNT, "four");
    await(EVENT_DONE);
    cr_assert(event->request == quick && event->count == 4);
    cancel(reply);
    await(EVENT_DONE);
    cr_assert_eq(event->request, reply);
}

Test(service, background_work_wakes_it)
{
    for (int i = 0; i < 3; i++) {
        eventfd_write(echo.chores, 1);
        await(EVENT_NOTICE);
        cr_assert_eq(event->request, 0);
    }
}

Test(service, closing_ends_all_work)
{
    ask("a", 0);
    ask("b", 0);
    await(EVENT_TOKEN);
    caller_close(caller);
    service_close(service);
    caller = NULL;
    service = NULL;
    cr_assert(echo.closed);
}

Test(service, every_request_ends_exactly_once_under_pressure)
{
    enum { REQUESTS = 600 };
    bool ended[REQUESTS + 1] = {0};
    for (int i = 1; i <= REQUESTS; i++) {
        cr_assert_eq(i % 3 ? ask("ab", 5) : tell(REQUEST_COUNT, "x"), i);
        if (i % 7 == 0)
            cancel(i - i % 5);
    }
    for (int i = 0; i < REQUESTS; i++) {
        await(EVENT_DONE);
        cr_assert_not(ended[event->request]);
        ended[event->request] = true;
    }
    cr_assert_null(caller_next(caller));
}

Test(service, a_full_queue_refuses_at_once_and_a_cancellation_makes_room)
{
    int last = 0;
    for (int i = 0; i < SERVICE_QUEUE_LIMIT; i++)
        last = ask("a", 0);
    int refused = ask("b", 1);
    await(EVENT_DONE);
    cr_assert(event->request == refused && event->error && event->figures.refusal == REFUSAL_BUSY);
    cancel(last);
    int taken = ask("b", 1);
    while (--last > 0)
        cancel(last);
    while (event->request != taken)
        await(EVENT_DONE);
    cr_assert_null(event->error);
}

Test(service, only_a_watcher_hears_other_callers_and_gets_neurons)
{
    struct caller *asker = new_caller(false), *bystander = new_caller(false);
    int request = ask_as(asker, "xy", 2);
    await(EVENT_TOKEN);
    cr_assert(event->request == 0 && *event->text == 'x' && event->layer_count == 2);
    await(EVENT_DONE);
    cr_assert(event->request == 0 && event->figures.tokens == 2);
    struct event *own = next_of(asker);
    cr_assert(own->request == request && *own->text == 'x' && !own->tallies);
    free(own);
    cr_assert_null(caller_next(bystander));
    caller_close(asker);
    caller_close(bystander);
}

Test(service, a_watcher_that_does_not_listen_holds_little_and_loses_none_of_its_own)
{
    enum { TOKENS = 5000 };
    struct caller *deaf = new_caller(true);
    ask("a", TOKENS);
    ask_as(deaf, "b", TOKENS);
    tell(REQUEST_LOAD, NULL);
    cr_assert_eq(eventfd_read(echo.loads, &(eventfd_t){0}), 0); /* both replies have ended */
    int own = 0, others = 0;
    for (struct event *e; (e = caller_next(deaf)); free(e))
        *(e->request ? &own : &others) += e->kind == EVENT_TOKEN;
    cr_assert(own == TOKENS && others < TOKENS / 2);
    caller_close(deaf);
}

/* Asks for its own name again and again, and now and then leaves in the middle of a reply. */
static void *be_client(void *name)
{
    for (int round = 0; round < 30; round++) {
        struct caller *c = new_caller(false);
        bool leaves = round % 3 == 0;
        ask_as(c, name, leaves ? 0 : (int)strlen(name));
        struct buffer heard = {0};
        for (bool over = false; !over;) {
            struct event *e = next_of(c);
            buffer_add(&heard, e->kind == EVENT_TOKEN ? e->text : "");
            over = e->kind == (leaves ? EVENT_TOKEN : EVENT_DONE);
            free(e);
        }
        cr_assert(leaves || strcmp(buffer_text(&heard), name) == 0);
        buffer_free(&heard);
        caller_close(c);
    }
    return NULL;
}

Test(service, many_callers_each_get_their_own_reply_though_some_leave)
{
    enum { CLIENTS = 32 };
    pthread_t threads[CLIENTS];
    char names[CLIENTS][24];
    for (int i = 0; i < CLIENTS; i++) {
        snprintf(names[i], sizeof names[i], "client %d", i);
        cr_assert_eq(pthread_create(&threads[i], NULL, be_client, names[i]), 0);
    }
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
}
