/* `hearth prepare` as a child process, working behind the chat. */
#pragma once

#include <sys/types.h>

#include "app/cli/settings.h"
#include "app/output/events.h"

/* Starts as {0}, and is that again once the child has ended. */
struct prepare_child {
    pid_t child;
    int descriptor; /* readable when prepare_child_poll has something to do */
    char line[sizeof(struct error)];
    size_t line_size;
    struct error last_words;
};

enum prepare_child_state { PREPARE_CHILD_RUNNING, PREPARE_CHILD_FINISHED, PREPARE_CHILD_FAILED };

/* Runs `program` on the settings' model. The child dies with the calling thread. */
bool prepare_child_start(struct prepare_child *p, const char *program,
                         const struct settings *settings, struct error *err);
/* Never waits. Passes the child's progress on as EVENT_PREPARING. Sets `err` if it failed. */
enum prepare_child_state prepare_child_poll(struct prepare_child *p,
                                            const struct listener *listener, struct error *err);
/* These do nothing if there is no child. Work that is stopped goes on later from its last layer. */
void prepare_child_pause(struct prepare_child *p, bool paused);
void prepare_child_stop(struct prepare_child *p);

/* For the child: a listener that prints what prepare_child_poll reads. */
const struct listener *prepare_child_reporter(void);
