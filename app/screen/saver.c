#include "app/screen/saver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "data/chats.h"

struct saver {
    struct chats *db;
    pthread_t thread;
    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    int64_t message;
    char *waiting;
    bool writing, closing, failed;
    struct error error;
};

static void write_waiting(struct saver *s)
{
    char *text = s->waiting;
    int64_t message = s->message;
    struct error err;
    s->waiting = NULL;
    s->writing = true;
    pthread_mutex_unlock(&s->lock);
    bool ok = chats_save_partial(s->db, message, text, &err);
    free(text);
    pthread_mutex_lock(&s->lock);
    s->writing = false;
    s->failed = !ok;
    if (!ok)
        s->error = err;
    pthread_cond_broadcast(&s->changed);
}

static void *serve(void *saver)
{
    struct saver *s = saver;
    pthread_mutex_lock(&s->lock);
    while (!s->closing) {
        if (s->waiting)
            write_waiting(s);
        else
            pthread_cond_wait(&s->changed, &s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

struct saver *saver_open(struct error *err)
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
                  fail(err, "cannot start a thread; too many are running")))
        return s;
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
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
    pthread_join(s->thread, NULL);
    chats_close(s->db);
    free(s->waiting);
    free(s);
}

bool saver_offer(struct saver *s, int64_t message, const char *text, struct error *err)
{
    pthread_mutex_lock(&s->lock);
    free(s->waiting);
    s->waiting = strdup(text);
    s->message = message;
    bool ok = !s->failed;
    if (!ok)
        *err = s->error;
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
    return ok;
}

void saver_settle(struct saver *s)
{
    pthread_mutex_lock(&s->lock);
    free(s->waiting);
    s->waiting = NULL;
    while (s->writing)
        pthread_cond_wait(&s->changed, &s->lock);
    s->failed = false;
    pthread_mutex_unlock(&s->lock);
}
