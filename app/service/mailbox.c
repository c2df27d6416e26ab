#include "app/service/mailbox.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct letter {
    struct letter *next;
    struct event *event;
};

struct mailbox {
    int descriptor;
    pthread_mutex_t mutex; /* guards the rest */
    struct letter *first, *last;
    size_t count;
};

struct mailbox *mailbox_open(struct error *err)
{
    struct mailbox *m = malloc(sizeof *m);
    if (m)
        *m = (struct mailbox){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), PTHREAD_MUTEX_INITIALIZER,
                              .count = 0};
    if (m && m->descriptor >= 0)
        return m;
    fail_errno(err, "cannot listen to the engine");
    free(m);
    return NULL;
}

void mailbox_close(struct mailbox *m)
{
    if (!m)
        return;
    while (m->first)
        free(mailbox_take(m));
    close(m->descriptor);
    free(m);
}

static bool replaces(const struct event *later, const struct event *earlier)
{
    return (later->kind == EVENT_PROGRESS || later->kind == EVENT_PREPARING) &&
           later->kind == earlier->kind && later->request == earlier->request &&
           strcmp(later->text, earlier->text) == 0;
}

static bool append(struct mailbox *m, struct event *event)
{
    if (m->count > 0 && replaces(event, m->last->event)) {
        free(m->last->event);
        m->last->event = event;
        return true;
    }
    struct letter *letter = malloc(sizeof *letter);
    if (!letter)
        return false;
    *letter = (struct letter){NULL, event};
    *(m->count > 0 ? &m->last->next : &m->first) = letter;
    m->last = letter;
    if (m->count++ == 0)
        eventfd_write(m->descriptor, 1);
    return true;
}

bool mailbox_post(struct mailbox *m, const struct event *event)
{
    struct event *copy = event_copy(event);
    pthread_mutex_lock(&m->mutex);
    bool ok = copy && append(m, copy);
    pthread_mutex_unlock(&m->mutex);
    if (!ok)
        free(copy);
    return ok;
}

struct event *mailbox_take(struct mailbox *m)
{
    pthread_mutex_lock(&m->mutex);
    struct letter *letter = m->first;
    if (letter) {
        m->first = letter->next;
        if (--m->count == 0)
            eventfd_read(m->descriptor, &(eventfd_t){0});
    }
    pthread_mutex_unlock(&m->mutex);
    struct event *event = letter ? letter->event : NULL;
    free(letter);
    return event;
}

size_t mailbox_count(struct mailbox *m)
{
    pthread_mutex_lock(&m->mutex);
    size_t count = m->count;
    pthread_mutex_unlock(&m->mutex);
    return count;
}

int mailbox_descriptor(const struct mailbox *m)
{
    return m->descriptor;
}
