#include "app/screen/saver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "data/recent.h"

enum { QUIET_S = 1 };

struct saver {
    struct chats *db;
    pthread_t thread;
    pthread_mutex_t lock; /* for all below; never held while the disk is in use */
    pthread_cond_t changed;
    char *model; /* waiting to be written, or NULL */
    bool unflushed, unsettled, closing, failed;
    struct error error;
};

static void wake_and_unlock(struct saver *s)
{
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

/* Is called with the lock, and lets go of it meanwhile. */
static void do_waiting_work(struct saver *s)
{
    char *model = s->model;
    bool flushes = s->unflushed;
    s->model = NULL;
    s->unflushed = false;
    pthread_mutex_unlock(&s->lock);

    struct error err;
    if (model)
        recent_set_model(s->db, model, &err);
    bool ok = !flushes || chats_flush(s->db, &err);
    free(model);

    pthread_mutex_lock(&s->lock);
    s->failed |= !ok;
    if (!ok)
        s->error = err;
}

/* Is called with the lock, and lets go of it meanwhile. */
static void settle_if_quiet(struct saver *s)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += QUIET_S;
    if (pthread_cond_clockwait(&s->changed, &s->lock, CLOCK_MONOTONIC, &until) == 0)
        return;
    s->unsettled = false;
    pthread_mutex_unlock(&s->lock);
    bool settled = chats_settle(s->db);
    pthread_mutex_lock(&s->lock);
    s->unsettled |= !settled;
}

static void *serve(void *saver)
{
    struct saver *s = saver;
    pthread_mutex_lock(&s->lock);
    for (;;) {
        if (s->model || s->unflushed)
            do_waiting_work(s);
        else if (s->closing)
            break;
        else if (s->unsettled)
            settle_if_quiet(s);
        else
            pthread_cond_wait(&s->changed, &s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static void ask_for_flush(void *saver)
{
    struct saver *s = saver;
    pthread_mutex_lock(&s->lock);
    s->unflushed = s->unsettled = true;
    wake_and_unlock(s);
}

struct saver *saver_open(struct chats *screens, struct error *err)
{
    struct saver *s = malloc(sizeof *s);
    if (!s) {
        fail_memory(err);
        return NULL;
    }
    *s = (struct saver){.db = chats_open(NULL, err),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER};
    if (s->db && (pthread_create(&s->thread, NULL, serve, s) == 0 ||
                  fail(err, "cannot start a thread; too many are running"))) {
        chats_defer_flushes(screens, ask_for_flush, s);
        return s;
    }
    chats_close(s->db);
    free(s);
    return NULL;
}

void saver_close(struct saver *s)
{
    if (!s)
        return;
    pthread_mutex_lock(&s->lock);
    s->closing = true;
    wake_and_unlock(s);
    pthread_join(s->thread, NULL);
    chats_close(s->db);
    free(s);
}

void saver_remember_model(struct saver *s, const char *name)
{
    pthread_mutex_lock(&s->lock);
    free(s->model);
    s->model = strdup(name);
    wake_and_unlock(s);
}

bool saver_check(struct saver *s, struct error *err)
{
    pthread_mutex_lock(&s->lock);
    bool ok = !s->failed;
    if (!ok)
        *err = s->error;
    s->failed = false;
    pthread_mutex_unlock(&s->lock);
    return ok;
}
