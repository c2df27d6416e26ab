#include "tui/keys/line_reader.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include <readline/readline.h>

/* Readline's hooks take no context. */
static struct {
    FILE *nowhere;
    pthread_t thread;
    sem_t readlines_turn, callers_turn;
    const char *unread;
    int last_byte;
    bool abandoning, ending_line, closing;
    char *accepted;
} reader;

static void pass_turn(sem_t *theirs, sem_t *ours)
{
    sem_post(theirs);
    while (sem_wait(ours) != 0)
        continue;
}

static void resume(void)
{
    pass_turn(&reader.readlines_turn, &reader.callers_turn);
}

bool line_reader_is_busy(void)
{
    return !RL_ISSTATE(RL_STATE_READCMD);
}

/* To readline, the end of input cancels a command, and ends an empty line. */
static int next_byte(FILE *stream)
{
    (void)stream;
    while (!*reader.unread) {
        if (reader.ending_line || (reader.abandoning && line_reader_is_busy()))
            return EOF;
        pass_turn(&reader.callers_turn, &reader.readlines_turn);
    }
    return reader.last_byte = (unsigned char)*reader.unread++;
}

/* An Escape that came alone is whole. After the "j" of a binding like "jk", readline is willing to
 * wait, and the next key is left to settle it. */
static int has_bytes(void)
{
    bool would_wait = rl_set_keyboard_input_timeout(-1) > 0;
    return *reader.unread || (would_wait && reader.last_byte != '\033');
}

static void *read_lines(void *unused)
{
    while (!reader.closing) {
        reader.ending_line = false;
        char *line = readline("");
        free(reader.accepted);
        reader.accepted = line;
    }
    sem_post(&reader.callers_turn);
    return unused;
}

static void do_nothing(void)
{
}

static void leave_terminal_alone(int eight_bits)
{
    (void)eight_bits;
}

bool line_reader_open(void)
{
    if (!(reader.nowhere = fopen("/dev/null", "r+e")))
        return false;
    rl_instream = rl_outstream = reader.nowhere;
    rl_catch_signals = rl_catch_sigwinch = rl_change_environment = 0;
    rl_prep_term_function = leave_terminal_alone;
    rl_deprep_term_function = rl_redisplay_function = do_nothing;
    rl_getc_function = next_byte;
    rl_input_available_hook = has_bytes;
    reader.unread = "";
    sem_init(&reader.readlines_turn, 0, 0);
    sem_init(&reader.callers_turn, 0, 0);
    if (pthread_create(&reader.thread, NULL, read_lines, NULL) != 0) {
        fclose(reader.nowhere);
        reader.nowhere = NULL;
        return false;
    }
    while (sem_wait(&reader.callers_turn) != 0)
        continue;
    return true;
}

void line_reader_close(void)
{
    if (!reader.nowhere)
        return;
    reader.closing = true;
    line_reader_restart();
    pthread_join(reader.thread, NULL);
    fclose(reader.nowhere);
    reader.nowhere = NULL;
    reader.closing = false;
}

char *line_reader_feed(const char *bytes)
{
    reader.unread = bytes;
    resume();
    reader.unread = "";
    char *line = reader.accepted;
    reader.accepted = NULL;
    return line;
}

void line_reader_abandon_command(void)
{
    if (!line_reader_is_busy())
        return;
    /* A newline lets a search keep its find. Ctrl-G ends a count, after which vi would take the end
     * of input for Enter. */
    const char *ending = RL_ISSTATE(RL_STATE_ISEARCH)      ? "\n"
                         : RL_ISSTATE(RL_STATE_NUMERICARG) ? "\a"
                                                           : "";
    reader.abandoning = true;
    free(line_reader_feed(ending));
    reader.abandoning = false;
}

void line_reader_restart(void)
{
    line_reader_abandon_command();
    rl_delete_text(0, rl_end);
    rl_point = 0;
    reader.ending_line = true;
    free(line_reader_feed(""));
}
