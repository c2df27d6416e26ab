/* Decoding what terminals send, and the table of actions. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <readline/readline.h>

#include "tests/screen/library_leaks.h"
#include "tui/keys/actions.h"
#include "tui/keys/editor.h"
#include "tui/keys/field.h"

static void take(struct input *in, double now, struct buffer *names)
{
    for (struct stroke s; input_next(in, now, &s);)
        buffer_printf(names, "<%s>",
                      s.kind == STROKE_PASTE        ? s.text
                      : s.kind == STROKE_LONG_PASTE ? "too long"
                                                    : s.name);
}

/* The bytes come in two pieces, `pause_s` apart. */
static void expect(const char *bytes, size_t cut, double pause_s, const char *want)
{
    struct input in = {0};
    struct buffer names = {0};
    input_feed(&in, bytes, cut, 0);
    take(&in, pause_s, &names);
    input_feed(&in, bytes + cut, strlen(bytes) - cut, pause_s);
    take(&in, pause_s, &names);
    take(&in, 100, &names);
    cr_expect_str_eq(buffer_text(&names), want, "cut at %zu: %s is not %s", cut,
                     buffer_text(&names), want);
    cr_expect(isinf(input_deadline(&in)));
    buffer_free(&names);
    input_free(&in);
}

Test(keys, each_terminals_dialect_cut_anywhere)
{
    static const char *const cases[][2] = {
        {"a é漢🙂", "<a><Space><é><漢><🙂>"},
        {"\r\n\t\177\b\003", "<Enter><Ctrl-J><Tab><Backspace><Backspace><Ctrl-C>"},
        {"\033[A\033OA\033[1;2A\033[1;5H\033[7~\033[3~",
         "<Up><Up><Shift-Up><Ctrl-Home><Home><Delete>"},
        {"\033OP\033[11~\033[[A\033[15~", "<F1><F1><F1><F5>"},
        {"\033\r\033b\033é\033Ox", "<Alt-Enter><Alt-b><Alt-é><Alt-O><x>"},
        {"\033[13;2u\033[27;2;13~", "<Shift-Enter><Shift-Enter>"},
        {"\033[<64;1;1M\033[<65;200;9M\033[M`!!\033[<0;1;1m", "<Wheel-Up><Wheel-Down><Wheel-Up>"},
        {"\033]11;rgb:ffff/ffff/dddd\033\\\033]11;rgb:1c/1c/1c\a", "<light><dark>"},
        {"\033[?62;4c\033[99999999999999999999~\033]52;c;eA==\a\xff\xc2\x9bx", "<x>"},
        {"\033[1\003", "<Ctrl-C>"},
        {"\033", "<Esc>"},
        {"\033\033", "<Esc><Esc>"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t cut = 0; cut <= strlen(cases[i][0]); cut++)
            expect(cases[i][0], cut, 0.001, cases[i][1]);
    expect("\033\033[A", 0, 0, "<Alt-Up>");
}

Test(keys, a_paste_survives_a_long_pause_at_any_byte)
{
    const char *bytes = "\033[200~one\r\ntwé\r/quit\033[201~";
    for (size_t cut = 0; cut <= strlen(bytes); cut++)
        expect(bytes, cut, 1, cut == 1 ? "<Esc><one\ntwé\n/quit>" : "<one\ntwé\n/quit>");
}

Test(keys, what_only_looked_like_a_paste_is_typed)
{
    expect("\033[2x", 1, 1, "<Esc><[><2><x>");
    expect("\033[200~never ended", 0, 0, "<never ended>");
}

Test(keys, a_paste_over_the_limit_is_dropped_whole)
{
    char *bytes = string_format("\033[200~%*s\033[201~x", PASTE_LIMIT_BYTES + 1, "\r");
    expect(bytes, 1000, 0, "<too long><x>");
    free(bytes);
}

/* What the field holds after those bytes, with a bar for its cursor. */
static void expect_field(const char *start, const char *bytes, const char *want)
{
    struct input in = {0};
    struct field field;
    field_set(&field, start);
    input_feed(&in, bytes, strlen(bytes), 0);
    for (struct stroke stroke; input_next(&in, 100, &stroke);)
        field_press(&field, &stroke);
    char *got = string_format("%.*s|%s", (int)field.cursor, field.text, field.text + field.cursor);
    cr_expect_str_eq(got, want, "%s is not %s", got, want);
    free(got);
    input_free(&in);
}

Test(keys, a_field_is_edited_by_whole_characters)
{
    expect_field("a漢🙂", "\033[D\177é", "aé|🙂");
    expect_field("漢字x", "\001\033[D\033[C\033[3~", "漢|x");
    expect_field("one two  ", "\027", "one |");
    expect_field("one two", "\033b\025\033[200~a\rb\033[201~", "a|two");
    char *full = string_format("%*s", FIELD_LIMIT_BYTES - 1, "");
    char *want = string_format("%sx|", full);
    expect_field(full, "éxy", want);
    free(full);
    free(want);
}

Test(keys, no_key_or_command_hides_another)
{
    for (const struct binding *b = bindings; b < bindings + binding_count; b++) {
        char *keys = strdup(b->keys ? b->keys : ""),
             *commands = strdup(b->commands ? b->commands : ""), *rest;
        for (char *key = strtok_r(keys, " ", &rest); key; key = strtok_r(NULL, " ", &rest))
            for (unsigned mode = MODE_CHAT; mode <= MODE_LEGEND; mode *= 2)
                cr_expect(!(b->modes & mode) || action_for_key(mode, key) == b->action, "%s", key);
        for (char *name = strtok_r(commands, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
            cr_expect_eq(binding_for_command(name, strlen(name)), b, "%s", name);
        free(keys);
        free(commands);
    }
}

Test(keys, every_function_key_has_a_command)
{
    for (const struct binding *b = bindings; b < bindings + binding_count; b++)
        cr_expect(!b->keys || *b->keys != 'F' || b->commands, "%s", b->keys);
}

Test(keys, a_search_from_an_edited_recalled_line_frees_nothing_twice)
{
    cr_assert(setenv("INPUTRC", "/dev/null", 1) == 0 && editor_open());
    rl_variable_bind("editing-mode", "vi");
    editor_remember("older");
    struct input in = {0};
    const char *keys = "\033kx/q\rj"; /* recall, edit, search in vain, and go down again */
    input_feed(&in, keys, strlen(keys), 0);
    for (struct stroke stroke; input_next(&in, 100, &stroke);)
        editor_press(&stroke, 80);
    editor_set("");
    editor_press(&(struct stroke){STROKE_NAMED, "Up", "\033[A", NULL}, 80);
    cr_expect_str_eq(editor_text(), "older");
    input_free(&in);
    editor_close();
}

Test(keys, there_is_no_forward_search_to_overrun_a_line)
{
    cr_assert(setenv("INPUTRC", "/dev/null", 1) == 0 && editor_open());
    editor_press(&(struct stroke){STROKE_NAMED, "Ctrl-S", "\023", NULL}, 80);
    cr_expect_not(editor_is_busy());
    editor_press(&(struct stroke){STROKE_NAMED, "Ctrl-R", "\022", NULL}, 80);
    cr_expect(editor_is_busy());
    editor_close();
}

static void type_slowly_in_vi(const char *keys)
{
    struct input in = {0};
    double now = 0;
    rl_variable_bind("editing-mode", "vi");
    editor_set("");
    for (const char *key = keys; *key; key++) {
        input_feed(&in, key, 1, now);
        now += 100;
        for (struct stroke stroke; input_next(&in, now, &stroke);)
            editor_press(&stroke, 80);
        cr_expect_leq(editor_cursor(), strlen(editor_text()));
    }
    input_free(&in);
}

Test(keys, a_vi_operator_takes_a_motion_and_nothing_else)
{
    static const char *const cases[][2] = {
        {"abcde\0330x..", "de"},
        {"a b c d e f\0330d2w.", "e f"},
        {"a b c\0330cwx\033w.", "x x c"},
        {"abc,d\0330dt,", ",d"},
        {"a b\033ddione\0330ywP", "oneone"},
        {"abcdef\033y5XA!", "abcdef!"},
        {"abc\033d2\rA!", "abc!"},
        {"abc\033c2uA!", "abc!"},
        {"abc\033y2.....A!", "abc!"},
        {"x\033ddiabc\033yx.A!", "abc!"}, /* the repeat would take the last d for its motion */
    };
    cr_assert(setenv("INPUTRC", "/dev/null", 1) == 0 && editor_open());
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        type_slowly_in_vi(cases[i][0]);
        cr_expect_str_eq(editor_text(), cases[i][1], "case %zu: %s", i, editor_text());
    }
    editor_close();
}

Test(keys, a_vi_word_may_end_in_a_character_that_is_not_assigned, .timeout = 60)
{
    cr_assert(setenv("LC_ALL", "C.UTF-8", 1) == 0 && setenv("INPUTRC", "/dev/null", 1) == 0);
    cr_assert(editor_open());
    for (const char *motion = "wWeE"; *motion; motion++) {
        type_slowly_in_vi("");
        editor_insert("a ..\U000CB2CB");
        for (const char *key = (char[]){'\033', '0', '3', *motion, 'A', '!', 0}; *key; key++)
            editor_press(&(struct stroke){STROKE_CHARACTER, "", {*key}, NULL}, 80);
        cr_expect_str_eq(editor_text(), "a ..\U000CB2CB!");
    }
    editor_close();
}

Test(keys, a_paste_while_vi_awaits_a_motion_keeps_the_draft)
{
    cr_assert(setenv("INPUTRC", "/dev/null", 1) == 0 && editor_open());
    type_slowly_in_vi("abc\0330d2");
    editor_insert("pasted ");
    cr_expect_str_eq(editor_text(), "pasted abc", "%s", editor_text());
    editor_close();
}
