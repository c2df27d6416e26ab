#include "tui/keys/editor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <readline/history.h>
#include <readline/readline.h>

#include "tui/text/draft.h"

/* Readline's callbacks take no context. */
static struct {
    FILE *nowhere;
    const char *unread; /* of the key being pressed */
    char *accepted;
    enum editor_result result;
} editor;

static int next_byte(FILE *stream)
{
    (void)stream;
    return *editor.unread ? (unsigned char)*editor.unread++ : EOF;
}

static int has_bytes(void)
{
    return *editor.unread != '\0';
}

static void do_nothing(void)
{
}

static void leave_terminal_alone(int eight_bits)
{
    (void)eight_bits;
}

static void accept_line(char *line)
{
    free(editor.accepted);
    editor.accepted = line;
}

static int ask_for_editor(int count, int key)
{
    (void)count, (void)key;
    editor.result = EDITOR_EXTERNAL;
    return 0;
}

/* A custom redisplay keeps readline from learning these keys from the terminal's description. */
static void bind_keys(Keymap map)
{
    static const struct {
        const char *keys;
        rl_command_func_t *function;
    } keys[] = {
        {"\\e[3~", rl_delete},          {"\\e[H", rl_beg_of_line},
        {"\\e[F", rl_end_of_line},      {"\\e[1;5D", rl_backward_word},
        {"\\e[1;5C", rl_forward_word},  {"\\e[1;3D", rl_backward_word},
        {"\\e[1;3C", rl_forward_word},  {"\\e[3;5~", rl_kill_word},
        {"\\C-x\\C-e", ask_for_editor},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        rl_bind_keyseq_if_unbound_in_map(keys[i].keys, keys[i].function, map);
}

bool editor_open(void)
{
    editor.unread = "";
    editor.nowhere = fopen("/dev/null", "r+e");
    if (!editor.nowhere)
        return false;
    rl_readline_name = "hearth";
    rl_instream = rl_outstream = editor.nowhere;
    rl_catch_signals = rl_catch_sigwinch = rl_change_environment = 0;
    rl_prep_term_function = leave_terminal_alone;
    rl_deprep_term_function = rl_redisplay_function = do_nothing;
    rl_getc_function = next_byte;
    rl_input_available_hook = has_bytes;
    rl_inhibit_completion = 1;
    rl_add_defun("edit-draft", ask_for_editor, -1);
    rl_bind_key_in_map('v', ask_for_editor, vi_movement_keymap);
    rl_callback_handler_install("", accept_line);
    rl_variable_bind("convert-meta", "off");
    rl_variable_bind("enable-bracketed-paste", "off");
    rl_variable_bind("show-mode-in-prompt", "off");
    rl_variable_bind("revert-all-at-newline", "on");
    bind_keys(emacs_standard_keymap);
    bind_keys(vi_insertion_keymap);
    bind_keys(vi_movement_keymap);
    return true;
}

void editor_close(void)
{
    if (!editor.nowhere)
        return;
    rl_callback_handler_remove();
    editor_forget_all();
    fclose(editor.nowhere);
    editor.nowhere = rl_instream = rl_outstream = NULL;
}

bool editor_is_busy(void)
{
    return RL_ISSTATE(RL_STATE_ISEARCH | RL_STATE_NSEARCH | RL_STATE_NUMERICARG |
                      RL_STATE_VIMOTION | RL_STATE_MULTIKEY | RL_STATE_CHARSEARCH);
}

bool editor_is_inserting(void)
{
    return rl_get_keymap() == vi_insertion_keymap;
}

static void feed(const char *bytes)
{
    for (editor.unread = bytes; *editor.unread;)
        rl_callback_read_char();
    editor.unread = "";
}

static bool move_between_rows(const char *key, int width)
{
    int step = strcmp(key, "Up") == 0 ? -1 : strcmp(key, "Down") == 0 ? 1 : 0;
    /* A recalled draft has the cursor at its end, from where Up goes on through history. */
    bool browsing = where_history() < history_length && rl_point == rl_end && !rl_undo_list;
    if (!step || editor_is_busy() || browsing)
        return false;
    struct draft_place place = draft_locate(rl_line_buffer, (size_t)rl_point, width);
    if (place.row + step < 0 || place.row + step >= place.rows)
        return false;
    rl_point = (int)draft_offset(rl_line_buffer, place.row + step, place.column, width);
    return true;
}

/* Of a sequence that it does not know, readline would type the tail. */
static bool is_unknown_sequence(const char *bytes)
{
    return bytes[0] == '\033' && bytes[1] == '[' && !rl_function_of_keyseq(bytes, NULL, NULL);
}

enum editor_result editor_press(const struct stroke *stroke, int width)
{
    editor.result = EDITOR_EDITING;
    if (move_between_rows(stroke->name, width) || is_unknown_sequence(stroke->bytes))
        return EDITOR_EDITING;
    feed(stroke->bytes);
    if (!editor.accepted)
        return editor.result;
    editor_set(editor.accepted);
    accept_line(NULL);
    return EDITOR_ACCEPTED;
}

static void give_up_command(void)
{
    if (RL_ISSTATE(RL_STATE_ISEARCH))
        feed("\n");
    rl_callback_sigcleanup();
    rl_clear_message();
}

void editor_insert(const char *text)
{
    give_up_command();
    rl_insert_text(text);
}

void editor_set(const char *text)
{
    give_up_command();
    /* Accepting the line, unheard, is how readline is made to tidy its history and undo list. */
    char *accepted = editor.accepted, *copy = strdup(text);
    editor.accepted = NULL;
    feed("\n");
    accept_line(accepted);
    rl_insert_text(copy ? copy : "");
    free(copy);
}

const char *editor_text(void)
{
    rl_line_buffer[rl_end] = '\0';
    return rl_line_buffer;
}

size_t editor_cursor(void)
{
    return (size_t)(rl_point < rl_end ? rl_point : rl_end);
}

const char *editor_prompt(void)
{
    if (editor_is_busy() && rl_display_prompt && *rl_display_prompt)
        return rl_display_prompt;
    return rl_get_keymap() == vi_movement_keymap ? ": " : "› ";
}

void editor_remember(const char *text)
{
    HIST_ENTRY *last = history_get(history_base + history_length - 1);
    if (!last || strcmp(last->line, text) != 0)
        add_history(text);
    using_history();
}

void editor_forget_all(void)
{
    rl_free_undo_list();
    rl_clear_history();
}
