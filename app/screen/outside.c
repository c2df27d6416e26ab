/* Other programs and the user's files: the editor, the clipboard, the shell, typed paths. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/screen/state.h"
#include "data/paths.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/unicode.h"
#include "tui/keys/editor.h"

enum { COPY_OFFER_LIMIT_BYTES = 1 << 20 };

/* A clipboard program hangs if its display has gone, as it has in tmux after SSH reconnects. */
static const double CLIPBOARD_PATIENCE_S = 3;

static bool succeeds(pid_t child, double patience_s)
{
    int status = -1;
    for (double end = clock_seconds() + patience_s; isfinite(end); usleep(1000)) {
        if (waitpid(child, &status, WNOHANG) != 0)
            return status == 0;
        if (clock_seconds() > end) {
            kill(child, SIGKILL);
            break;
        }
    }
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}

/* Whether the program succeeded in time. With an `input` descriptor, its output is thrown away. */
static bool run_program(char *const *arguments, int input, double patience_s)
{
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t files;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&files);
    if (input >= 0) {
        lseek(input, 0, SEEK_SET);
        posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
        posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
        posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    }
    pid_t child;
    bool started = posix_spawnp(&child, arguments[0], &files, &attributes, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return started && succeeds(child, patience_s);
}

static bool write_text(int descriptor, const char *text)
{
    return descriptor >= 0 && dprintf(descriptor, "%s", text) >= 0;
}

static bool run_editor(struct screen *s, char *path)
{
    const char *editor = paths_variable("VISUAL");
    editor = editor ? editor : paths_variable("EDITOR");
    editor = editor ? editor : "vi";
    /* The variable may hold options too, so the shell reads it. The path is only an argument. */
    char *command = string_format("%s \"$1\"", editor);
    if (!command)
        return fail_memory(&s->error);
    terminal_leave(s->terminal);
    bool ok = run_program((char *[]){"sh", "-c", command, "sh", path, NULL}, -1, INFINITY);
    terminal_enter(s->terminal);
    free(command);
    return ok ||
           fail(&s->error,
                "The editor (%s) failed, so the draft is as it was. EDITOR names another.", editor);
}

char *outside_write_temporary(const char *text, struct error *err)
{
    const char *folder = paths_variable("TMPDIR");
    char *path = string_format("%s/hearth-XXXXXX.md", folder ? folder : "/tmp");
    int descriptor = path ? mkostemps(path, strlen(".md"), O_CLOEXEC) : -1;
    if (!write_text(descriptor, text)) {
        fail_errno(err, "cannot write a temporary file");
        if (descriptor >= 0)
            unlink(path);
        free(path);
        path = NULL;
    }
    if (descriptor >= 0)
        close(descriptor);
    return path;
}

/* An editor also fails when the terminal is lost, so whatever it had saved is kept even then: in
 * the history or, if that cannot store it, in its file. */
bool outside_edit_draft(struct screen *s)
{
    char *path = outside_write_temporary(editor_text(), &s->error);
    if (!path)
        return false;
    struct buffer text = {0};
    bool ok = run_editor(s, path);
    bool read = text_read(path, PASTE_LIMIT_BYTES, &text, &s->error);
    bool changed = strcmp(buffer_text(&text), editor_text()) != 0;
    if (text.size && text.data[text.size - 1] == '\n')
        buffer_truncate(&text, text.size - 1);
    bool keeps_file = !read && file_exists(path);
    if (ok && read) {
        editor_set(text.data);
    } else if (read && changed) {
        keeps_file = !draft_remember(s, text.data);
        if (!keeps_file)
            fail(&s->error, "%s Up brings what it saved.", s->error.message);
    }
    if (keeps_file)
        fail(&s->error, "%s%s What you wrote stays in %s.", s->error.message, read ? "" : ".",
             read ? path : "that file");
    else
        unlink(path);
    buffer_free(&text);
    free(path);
    return ok && read;
}

/* Where the text surely went, or NULL. Both tmux and the desktop get it if both are there. */
static const char *hand_to_helpers(const char *text)
{
    static const struct {
        const char *variable, *place;
        char *arguments[5];
    } helpers[] = {
        {"TMUX", "the tmux buffer", {"tmux", "load-buffer", "-w", "-"}},
        {"TMUX", "the tmux buffer", {"tmux", "load-buffer", "-"}},
        {"WAYLAND_DISPLAY", "the clipboard", {"wl-copy"}},
        {"DISPLAY", "the clipboard", {"xclip", "-selection", "clipboard"}},
        {"DISPLAY", "the clipboard", {"xsel", "--clipboard", "--input"}},
    };
    const char *place = NULL;
    int descriptor = memfd_create("copy", MFD_CLOEXEC);
    bool written = write_text(descriptor, text);
    for (size_t i = 0; written && i < COUNT_OF(helpers); i++) {
        bool done = place && strcmp(place, helpers[i].place) == 0;
        if (!done && paths_variable(helpers[i].variable) &&
            run_program(helpers[i].arguments, descriptor, CLIPBOARD_PATIENCE_S))
            place = helpers[i].place;
    }
    if (descriptor >= 0)
        close(descriptor);
    return place;
}

bool outside_copy(struct screen *s, const char *what, const char *text)
{
    struct buffer inert = {0}; /* it may well be pasted into a terminal */
    unicode_make_inert(&inert, text, strlen(text));
    const char *place = hand_to_helpers(buffer_text(&inert));
    bool ok = place || inert.size <= COPY_OFFER_LIMIT_BYTES;
    if (place) {
        notify(s, TONE_PLAIN, "Copied %s to %s.", what, place);
    } else if (ok) {
        terminal_offer_copy(buffer_text(&inert), inert.size);
        notify(s, TONE_PLAIN,
               "Offered %s to the terminal's clipboard. If nothing pastes, allow OSC 52 in its "
               "settings, or use /export.",
               what);
    }
    buffer_free(&inert);
    return ok || fail(&s->error, "That is too long for the terminal's clipboard; use /export.");
}

bool outside_suspend(struct screen *s)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    terminal_leave(s->terminal);
    signal(SIGTSTP, SIG_DFL);
    kill(0, SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL); /* which stops us here, until `fg` */
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    terminal_enter(s->terminal);
    return true;
}

/* Dropping a file on a terminal types its path in quotes, or with a backslash before each space. */
char *outside_path(const char *typed)
{
    size_t size = strlen(typed);
    bool quoted = size >= 2 && strchr("'\"", *typed) && typed[size - 1] == *typed;
    const char *at = typed + quoted, *end = typed + size - quoted, *home = paths_variable("HOME");
    struct buffer path = {0};
    if (home && *at == '~' && (at + 1 == end || at[1] == '/')) {
        buffer_add(&path, home);
        at++;
    }
    for (; at < end; at++)
        if (quoted || *at != '\\' || !strchr(" ()'&", at[1]))
            buffer_append(&path, at, 1);
    return buffer_take(&path);
}

bool outside_check_file(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode))
        return true;
    return fail(err, "%s is %s; name a file.", path,
                S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
}
