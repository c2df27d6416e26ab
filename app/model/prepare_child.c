#include "app/model/prepare_child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/output/console.h"

enum { CHILD_NICENESS = 10, MOST_ARGUMENTS = 26, EXIT_NOT_RUN = 127 };

#define ERROR_PREFIX "hearth: "

/* Between fork and exec in a program with threads: only system calls are safe here. */
static void become_child(const char *program, const char **arguments, int output, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_NOT_RUN);
    setpgid(0, 0); /* keys such as Ctrl-C are for the chat */
    setpriority(PRIO_PROCESS, 0, CHILD_NICENESS);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(program, (char **)arguments);
    _exit(EXIT_NOT_RUN);
}

static void add_option(const char **arguments, const char *name, const char *value)
{
    while (*arguments)
        arguments++;
    if (value) {
        arguments[0] = name;
        arguments[1] = value;
    }
}

bool prepare_child_start(struct prepare_child *p, const char *program,
                         const struct settings *settings, struct error *err)
{
    char threads[16], gpu[16];
    snprintf(threads, sizeof threads, "%d", settings->threads);
    snprintf(gpu, sizeof gpu, "%d", settings->gpu);
    const char *arguments[MOST_ARGUMENTS] = {"hearth", "prepare", "--report"};
    const char *level = settings->sparsity > 0 ? "safe" : sparsity_name(settings->sparsity);
    add_option(arguments, "--sparsity", level); /* one preparation serves every budget */
    add_option(arguments, "--model", settings->model);
    add_option(arguments, "--weights", settings->weights);
    add_option(arguments, "--activation", settings->activation);
    add_option(arguments, "--selector", settings->selector);
    add_option(arguments, "--threads", settings->threads ? threads : NULL);
    add_option(arguments, "--gpu", settings->gpu != GPU_OFF ? gpu : "off");
    add_option(arguments, "--vram", settings->vram >= 0 ? "0" : NULL); /* it is all the chat's */

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot start 'hearth prepare'");
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        become_child(program, arguments, ends[1], parent);
    if (child < 0) {
        fail_errno(err, "cannot start 'hearth prepare'");
        close(ends[0]);
    } else {
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        *p = (struct prepare_child){.child = child, .descriptor = ends[0]};
    }
    close(ends[1]);
    return child > 0;
}

/* A line is "DONE TOTAL STAGE", an error, or a notice that the chat has given already. */
static void take_line(struct prepare_child *p, const struct listener *listener)
{
    char *total, *stage;
    struct event event = {.kind = EVENT_PREPARING};
    event.done = (double)strtoll(p->line, &total, 10);
    event.total = (double)strtoll(total, &stage, 10);
    event.text = stage + 1;
    if (stage > total && *stage == ' ')
        listener_tell(listener, &event);
    else if (strncmp(p->line, ERROR_PREFIX, strlen(ERROR_PREFIX)) == 0)
        fail(&p->last_words, "%s", p->line + strlen(ERROR_PREFIX));
}

static int reap(struct prepare_child *p)
{
    int status = 0;
    while (waitpid(p->child, &status, 0) < 0 && errno == EINTR)
        continue;
    close(p->descriptor);
    *p = (struct prepare_child){0};
    return status;
}

enum prepare_child_state prepare_child_poll(struct prepare_child *p,
                                            const struct listener *listener, struct error *err)
{
    char bytes[4096];
    ssize_t got;
    while ((got = read(p->descriptor, bytes, sizeof bytes)) > 0)
        for (ssize_t i = 0; i < got; i++) {
            if (bytes[i] == '\n') {
                p->line[p->line_size] = '\0';
                p->line_size = 0;
                take_line(p, listener);
            } else if (p->line_size + 1 < sizeof p->line) {
                p->line[p->line_size++] = bytes[i];
            }
        }
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return PREPARE_CHILD_RUNNING;

    *err = p->last_words;
    int status = reap(p);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
        return PREPARE_CHILD_FINISHED;
    if (WIFSIGNALED(status))
        fail(err, "it was ended by a signal (%s)", strsignal(WTERMSIG(status)));
    else if (!err->message[0])
        fail(err, "it ended with status %d", WEXITSTATUS(status));
    return PREPARE_CHILD_FAILED;
}

void prepare_child_pause(struct prepare_child *p, bool paused)
{
    if (p->child)
        kill(p->child, paused ? SIGSTOP : SIGCONT);
}

void prepare_child_stop(struct prepare_child *p)
{
    if (!p->child)
        return;
    kill(p->child, SIGKILL);
    reap(p);
}

static bool report(void *context, const struct event *event)
{
    (void)context;
    if (event->kind == EVENT_PROGRESS && *event->text) {
        /* In thousandths, so that no locale has a say in how the numbers are written. */
        int scale = event->total > 0 ? 1000 : 0;
        printf("%d %d %s\n", scale ? (int)(scale * event->done / event->total) : 0, scale,
               event->text);
        fflush(stdout);
    }
    return !console_interrupted() && !ferror(stdout);
}

const struct listener *prepare_child_reporter(void)
{
    static const struct listener listener = {report, NULL};
    prctl(PR_SET_NAME, "hearth prepare"); /* or top(1) would call it "exe" */
    return &listener;
}
