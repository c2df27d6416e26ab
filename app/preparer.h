/* `hearth prepare` as a child process, working behind the chat. */
#pragma once

#include <sys/types.h>

#include "app/events.h"
#include "app/settings.h"

/* Starts as {0}, and is that again once the child has ended. */
struct preparer {
    pid_t child;
    int descriptor; /* readable when preparer_poll has something to do */
    char line[sizeof(struct error)];
    size_t line_size;
    struct error last_words;
};

enum preparer_state { PREPARER_RUNNING, PREPARER_FINISHED, PREPARER_FAILED };

/* Runs `program` on the settings' model. The child dies with the calling thread. */
bool preparer_start(struct preparer *p, const char *program, const struct settings *settings,
                    struct error *err);
/* Never waits. Passes the child's progress on as EVENT_PREPARING. Sets `err` if it failed. */
enum preparer_state preparer_poll(struct preparer *p, const struct listener *listener,
                                  struct error *err);
/* These do nothing if there is no child. Work that is stopped goes on later from its last layer. */
void preparer_pause(struct preparer *p, bool paused);
void preparer_stop(struct preparer *p);

/* For the child: a listener that prints what preparer_poll reads. */
const struct listener *preparer_reporter(void);
