#include "tui/keys/editor.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <readline/history.h>
#include <readline/readline.h>

#include "tui/keys/line_reader.h"
#include "tui/text/draft.h"

static bool wants_editor; /* readline's commands take no context */

static int ask_for_editor(int count, int key)
{
    (void)count, (void)key;
    wants_editor = true;
    return 0;
}

/* Vi's w and e. In command mode readline 8.2 steps back from the end of the line at every step,
 * and so never gets past a last character that the C library does not know, like a new emoji. */
static int move_on_by_word(int count, int key)
{
    rl_set_keymap(vi_insertion_keymap);
    int result = tolower(key) == 'e' ? rl_vi_end_word(count, key) : rl_vi_next_word(count, key);
    rl_set_keymap(vi_movement_keymap);
    return result;
}

static bool is_motion(KEYMAP_ENTRY entry)
{
    static rl_command_func_t *const motions[] = {
        rl_forward_char, rl_backward_char, rl_beg_of_line, rl_end_of_line,  rl_vi_first_print,
        rl_vi_next_word, rl_vi_prev_word,  rl_vi_end_word, move_on_by_word, rl_vi_char_search,
        rl_vi_match,     rl_vi_column,     rl_vi_goto_mark};
    for (size_t i = 0; i < COUNT_OF(motions); i++)
        if (entry.type == ISFUNC && entry.function == motions[i])
            return true;
    return false;
}

static int stay(int count, int key)
{
    (void)count, (void)key;
    return 0;
}

/* Vi's c, d and y, during which a key that is no motion does nothing. After a count, or in a
 * repeat, readline 8.2 would run any command as the motion, and corrupt the line. The keymap is
 * changed in place, since "." repeats only what was run from that one. */
static int operate(int count, int key)
{
    KEYMAP_ENTRY_ARRAY commands;
    memcpy(commands, vi_movement_keymap, sizeof commands);
    for (int i = 0; i < KEYMAP_SIZE; i++)
        if (!is_motion(commands[i]))
            vi_movement_keymap[i] = (KEYMAP_ENTRY){ISFUNC, stay};
    int result = key == 'c'   ? rl_vi_change_to(count, key)
                 : key == 'd' ? rl_vi_delete_to(count, key)
                              : rl_vi_yank_to(count, key);
    memcpy(vi_movement_keymap, commands, sizeof commands);
    return result;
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
    /* Pastes never reach readline, whose own reader of them overruns when one is left open. */
    rl_bind_keyseq_in_map("\\e[200~", rl_abort, map);
    /* A forward search that fails, and is then turned round, reads past the end of a line. */
    rl_unbind_function_in_map(rl_forward_search_history, map);
}

static void bind_in_vi(const char *keys, rl_command_func_t *function)
{
    for (; *keys; keys++)
        rl_bind_key_in_map(*keys, function, vi_movement_keymap);
}

bool editor_open(void)
{
    rl_readline_name = "hearth";
    rl_inhibit_completion = 1;
    rl_add_defun("edit-draft", ask_for_editor, -1);
    bind_in_vi("v", ask_for_editor);
    bind_in_vi("cdy", operate);
    bind_in_vi("wWeE", move_on_by_word);
    bind_in_vi("*=\\", stay); /* completion is not readline's here */
    if (!line_reader_open())
        return false;
    rl_variable_bind("convert-meta", "off");
    rl_variable_bind("enable-bracketed-paste", "off");
    rl_variable_bind("show-mode-in-prompt", "off");
    rl_variable_bind("revert-all-at-newline", "off"); /* see tend_history */
    bind_keys(emacs_standard_keymap);
    bind_keys(vi_insertion_keymap);
    bind_keys(vi_movement_keymap);
    return true;
}

void editor_close(void)
{
    line_reader_close();
    clear_history();
}

bool editor_is_busy(void)
{
    return line_reader_is_busy();
}

bool editor_is_inserting(void)
{
    return rl_get_keymap() == vi_insertion_keymap;
}

static bool move_between_rows(const char *key, int width)
{
    int step = strcmp(key, "Up") == 0 ? -1 : strcmp(key, "Down") == 0 ? 1 : 0;
    /* A recalled draft has the cursor at its end, from where Up goes on through history. */
    bool browsing = where_history() < history_length && rl_point == rl_end && !rl_undo_list;
    if (!step || editor_is_busy() || browsing)
        return false;
    size_t start = draft_start(editor_text(), editor_cursor());
    const char *text = editor_text() + start;
    struct draft_place place = draft_locate(text, editor_cursor() - start, width);
    if (place.row + step < 0 || place.row + step >= place.rows)
        return false;
    rl_point = (int)(start + draft_offset(text, place.row + step, place.column, width));
    return true;
}

static bool is_sequence(const char *bytes)
{
    return bytes[0] == '\033' && bytes[1] == '[';
}

/* Of a sequence that it does not know, readline would type the tail. */
static bool is_unknown_sequence(const char *bytes)
{
    return is_sequence(bytes) && !rl_function_of_keyseq(bytes, NULL, NULL);
}

/* Readline 8.2 leaves an edited line's undo list in its history entry, and may then free it twice.
 * So we take those lists away, at the price of a few bytes, and undo the edits ourselves when the
 * draft starts afresh. An entry's true text is in the string that is meant for its time. */
static void tend_history(bool undoing_edits)
{
    for (HIST_ENTRY **entry = history_list(); entry && *entry; entry++) {
        HIST_ENTRY *e = *entry;
        e->data = NULL;
        char *text =
            undoing_edits && strcmp(e->line, e->timestamp) != 0 ? strdup(e->timestamp) : NULL;
        if (text) {
            free(e->line);
            e->line = text;
        }
    }
}

enum editor_result editor_press(const struct stroke *stroke, int width)
{
    if (move_between_rows(stroke->name, width))
        return EDITOR_EDITING;
    if (is_sequence(stroke->bytes)) /* a command that wants one more key would take only the ESC */
        line_reader_abandon_command();
    if (is_unknown_sequence(stroke->bytes))
        return EDITOR_EDITING;
    wants_editor = false;
    char *accepted = line_reader_feed(stroke->bytes);
    tend_history(accepted != NULL);
    if (!accepted)
        return wants_editor ? EDITOR_EXTERNAL : EDITOR_EDITING;
    editor_insert(accepted);
    free(accepted);
    return EDITOR_ACCEPTED;
}

void editor_insert(const char *text)
{
    line_reader_abandon_command();
    rl_insert_text(text);
}

void editor_set(const char *text)
{
    char *copy = strdup(text); /* it may be the draft itself */
    if (!copy)
        return;
    line_reader_restart();
    tend_history(true);
    rl_insert_text(copy);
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

bool editor_leave_history(void)
{
    line_reader_abandon_command();
    if (where_history() >= history_length)
        return false;
    rl_end_of_history(1, 0);
    tend_history(true);
    return true;
}

void editor_remember(const char *text)
{
    HIST_ENTRY *last = history_get(history_base + history_length - 1);
    if (!last || strcmp(last->timestamp, text) != 0) {
        add_history(text);
        add_history_time(text);
    }
    using_history();
}

/* Not rl_clear_history, which leaves freed entries where the next search will read them. */
void editor_forget_all(void)
{
    editor_set(editor_text());
    clear_history();
}
