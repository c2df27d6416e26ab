#include <criterion/criterion.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "app/service/worker.h"

/* A backend that repeats its last turn, a letter to a token, for `max_tokens` or for ever. */
static struct echo {
    struct backend backend;
    const struct listener *listener;
    int chores; /* a descriptor that the test makes readable */
    int loads;  /* one that the test waits on */
    bool closed;
} echo;

static const struct backend_ops echo_ops;
static struct worker *worker;
static struct event *event;

static struct backend *echo_open(const struct settings *settings, const struct listener *listener,
                                 struct error *err)
{
    (void)settings, (void)err;
    echo = (struct echo){{&echo_ops}, listener, eventfd(0, EFD_NONBLOCK), eventfd(0, 0), false};
    return &echo.backend;
}

static bool echo_load(struct backend *b, const char *model, struct error *err)
{
    (void)b;
    struct progress progress = listener_progress(echo.listener);
    for (int i = 1; i <= 1000; i++)
        if (!progress_report(&progress, "loading", i, 1000, err) ||
            !progress_report(&progress, "", 0, 0, err))
            return false;
    eventfd_write(echo.loads, 1);
    return model ? fail(err, "no %s", model) : true;
}

static bool echo_reply(struct backend *b, const struct reply_request *request,
                       struct reply_figures *figures, struct error *err)
{
    (void)b;
    const char *text = request->turns[request->turn_count - 1].content;
    for (int i = 0; i < request->max_tokens || !request->max_tokens; i++) {
        struct tally tallies[2] = {[1].chosen = i};
        struct event token = {.kind = EVENT_TOKEN,
                              .layer_count = 2,
                              .tallies = tallies,
                              .text = (char[]){text[i % strlen(text)], '\0'}};
        struct event asking = {.kind = EVENT_PROGRESS, .text = ""};
        if (!listener_tell(echo.listener, i < 100 ? &token : &asking))
            return fail_cancelled(err);
        figures->tokens = i + 1;
    }
    return true;
}

static bool echo_count(struct backend *b, const char *text, int *count, struct error *err)
{
    (void)b, (void)err;
    *count = (int)strlen(text);
    return true;
}

static int echo_idle(struct backend *b)
{
    (void)b;
    eventfd_t count;
    if (eventfd_read(echo.chores, &count) == 0)
        listener_notice(echo.listener, "chore");
    return echo.chores;
}

static void echo_close(struct backend *b)
{
    (void)b;
    echo.closed = true;
}

static const struct backend_ops echo_ops = {.open = echo_open,
                                            .load = echo_load,
                                            .reply = echo_reply,
                                            .count_tokens = echo_count,
                                            .idle = echo_idle,
                                            .close = echo_close};

static void start(void)
{
    worker = worker_open(&echo_ops, NULL, &(struct error){0});
    cr_assert(worker);
}

static void stop(void)
{
    worker_close(worker);
    free(event);
    close(echo.chores);
    close(echo.loads);
}

TestSuite(worker, .init = start, .fini = stop, .timeout = 120);

static bool readable(int timeout_ms)
{
    return poll(&(struct pollfd){worker_descriptor(worker), POLLIN, 0}, 1, timeout_ms) == 1;
}

/* Waits for the next event of a kind, and leaves it in `event`. */
static void await(enum event_kind kind)
{
    do {
        free(event);
        while (!readable(-1))
            continue;
        cr_assert(event = worker_next(worker), "readable, with no event");
    } while (event->kind != kind);
}

static int ask(const char *text, int max_tokens)
{
    char *copy = strdup(text);
    struct turn turns[] = {{"system", "Echo."}, {"user", copy}};
    int request = worker_reply(
        worker, &(struct reply_request){.turns = turns, .turn_count = 2, .max_tokens = max_tokens});
    explicit_bzero(copy, strlen(copy));
    free(copy);
    return request;
}

Test(worker, requests_and_events_are_copied_and_keep_their_order)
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
    cr_assert(!readable(0) && !worker_next(worker));
}

Test(worker, a_failure_ends_only_its_request)
{
    worker_load(worker, "such model");
    worker_load(worker, NULL);
    await(EVENT_DONE);
    cr_assert_str_eq(event->error->message, "no such model");
    await(EVENT_DONE);
    cr_assert_null(event->error);
}

Test(worker, progress_that_waits_is_replaced)
{
    eventfd_t count;
    worker_load(worker, NULL);
    cr_assert_eq(eventfd_read(echo.loads, &count), 0); /* blocks until all progress was told */
    await(EVENT_PROGRESS);
    cr_assert_str_eq(event->text, "loading");
    cr_assert_eq(event->done, 1000);
}

Test(worker, cancelling_stops_a_running_request_and_skips_a_waiting_one)
{
    int running = ask("a", 0), waiting = ask("b", 0), kept = ask("c", 1);
    await(EVENT_TOKEN);
    worker_cancel(worker, waiting);
    worker_cancel(worker, running);
    await(EVENT_DONE);
    cr_assert(event->request == running && event->error->cancelled);
    await(EVENT_DONE);
    cr_assert(event->request == waiting && event->error->cancelled && event->figures.tokens == 0);
    await(EVENT_DONE);
    cr_assert(event->request == kept && !event->error);
}

Test(worker, a_quick_request_is_answered_during_a_reply)
{
    int reply = ask("a", 0);
    await(EVENT_TOKEN);
    ask("b", 0);
    int quick = worker_count_tokens(worker, "four");
    await(EVENT_DONE);
    cr_assert(event->request == quick && event->count == 4);
    worker_cancel(worker, 0);
    await(EVENT_DONE);
    cr_assert_eq(event->request, reply);
}

Test(worker, background_work_wakes_it)
{
    for (int i = 0; i < 3; i++) {
        eventfd_write(echo.chores, 1);
        await(EVENT_NOTICE);
        cr_assert_eq(event->request, 0);
    }
}

Test(worker, closing_ends_all_work)
{
    ask("a", 0);
    ask("b", 0);
    await(EVENT_TOKEN);
    worker_close(worker);
    worker = NULL;
    cr_assert(echo.closed);
}

Test(worker, every_request_ends_exactly_once_under_pressure)
{
    enum { REQUESTS = 600 };
    bool ended[REQUESTS + 1] = {0};
    for (int i = 1; i <= REQUESTS; i++) {
        cr_assert_eq(i % 3 ? ask("ab", 5) : worker_count_tokens(worker, "x"), i);
        if (i % 7 == 0)
            worker_cancel(worker, i - i % 5);
    }
    for (int i = 0; i < REQUESTS; i++) {
        await(EVENT_DONE);
        cr_assert_not(ended[event->request]);
        ended[event->request] = true;
    }
    cr_assert_null(worker_next(worker));
}
