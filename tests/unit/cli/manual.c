/* Options, commands, keys, help and manual stay in step. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "app/cli/commands.h"
#include "app/cli/option_table.h"
#include "engine/base/file.h"
#include "tui/keys/actions.h"

static struct buffer page;

static void free_page(void)
{
    buffer_free(&page);
}

TestSuite(manual, .fini = free_page);

/* Keeps the ".It" lines of a section, with a space at each end and no escapes. */
static void read_entries(const char *path, const char *section)
{
    struct buffer whole = {0};
    struct error err;
    cr_assert(file_read(path, 1 << 20, &whole, &err), "%s", err.message);
    bool inside = false;
    for (char *rest = whole.data, *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, ".Sh ", 4) == 0)
            inside = strcmp(line + 4, section) == 0;
        if (!inside || strncmp(line, ".It ", 4) != 0)
            continue;
        for (char *escape; (escape = strstr(line, "\\&"));)
            memmove(escape, escape + 2, strlen(escape + 2) + 1);
        buffer_printf(&page, " %s \n", line);
    }
    buffer_free(&whole);
}

/* What follows " `before``name` " in the entries; NULL if that is not there. */
static const char *entry(const char *before, const char *name, size_t length)
{
    char wanted[128];
    snprintf(wanted, sizeof wanted, " %s%.*s ", before, (int)length, name);
    const char *found = strstr(buffer_text(&page), wanted);
    return found ? found + strlen(wanted) - 1 : NULL;
}

/* Calls `check` with the word after each `marker`. */
static void each_marked(const char *marker, void (*check)(const char *word, int length))
{
    int count = 0;
    for (const char *at = buffer_text(&page); (at = strstr(at, marker)); count++) {
        at += strlen(marker);
        check(at, (int)strcspn(at, " "));
    }
    cr_assert_gt(count, 10);
}

static void check_words(const struct option_row *row, const char *line)
{
    for (const char *word = row->words; row->kind == OPTION_WORD && *word;) {
        size_t length = strcspn(word, "|");
        cr_expect(memmem(line, strcspn(line, "\n"), word, length), "%s lacks a value", row->name);
        word += length + (word[length] == '|');
    }
}

static void check_option_exists(const char *name, int length)
{
    cr_expect(option_find(name, length), "there is no option --%.*s", length, name);
}

Test(manual, has_exactly_the_options)
{
    read_entries("man/hearth.1", "OPTIONS");
    for (const struct option_row *row = option_table; row < option_table + option_count; row++) {
        char before[32] = ".It Fl -";
        if (row->letter)
            snprintf(before, sizeof before, ".It Fl %c , Fl -", row->letter);
        const char *line = entry(before, row->name, strlen(row->name));
        cr_assert(line, "man/hearth.1 lacks --%s", row->name);
        check_words(row, line);
    }
    each_marked(" Fl -", check_option_exists);
}

static void check_setting_exists(const char *name, int length)
{
    const struct option_row *row = option_find(name, length);
    cr_expect(row && row->in_config, "there is no setting %.*s", length, name);
}

Test(manual, has_exactly_the_settings)
{
    read_entries("man/hearth.conf.5", "SETTINGS");
    for (const struct option_row *row = option_table; row < option_table + option_count; row++) {
        if (!row->in_config)
            continue;
        const char *line = entry(".It Ic ", row->name, strlen(row->name));
        cr_assert(line, "man/hearth.conf.5 lacks %s", row->name);
        check_words(row, line);
    }
    each_marked(".It Ic ", check_setting_exists);
}

Test(manual, has_every_command)
{
    read_entries("man/hearth.1", "COMMANDS");
    for (const struct command *c = commands; c < commands + command_count; c++)
        cr_expect(entry(".It Cm ", c->name, strlen(c->name)), "man/hearth.1 lacks %s", c->name);
}

static void check_slash_command_exists(const char *name, int length)
{
    cr_expect(binding_for_command(name, length), "there is no command /%.*s", length, name);
}

/* The manual has an entry for each row of the help, in the same order. */
Test(manual, has_exactly_the_keys_of_the_help)
{
    read_entries("man/hearth.1", "KEYS");
    each_marked(" /", check_slash_command_exists);
    char *rest = page.data;
    for (const struct binding *b = bindings; b < bindings + binding_count; b++) {
        if (!b->help || b->action == ACTION_NONE)
            continue;
        struct buffer wanted = {0};
        buffer_add(&wanted, " .It Ic ");
        for (const char *c = b->keys; c && *c; c++)
            buffer_add(&wanted, *c == ' ' ? " , " : (char[]){*c, '\0'});
        if (b->commands)
            buffer_printf(&wanted, "%s/%.*s", b->keys ? " , " : "", (int)strcspn(b->commands, " "),
                          b->commands);
        if (b->argument)
            buffer_printf(&wanted, " Ar %s", b->argument);
        buffer_add(&wanted, " ");
        cr_assert_str_eq(rest ? strsep(&rest, "\n") : "", wanted.data,
                         "the next key in man/hearth.1 should be:%s", wanted.data);
        buffer_free(&wanted);
    }
    cr_assert_str_empty(rest);
}

Test(manual, every_option_is_in_the_help_of_some_command)
{
    unsigned shown = GROUP_GENERAL;
    for (int i = 0; i < command_count; i++)
        shown |= commands[i].groups;
    for (const struct option_row *row = option_table; row < option_table + option_count; row++) {
        cr_expect(row->help && row->group & shown, "%s", row->name);
        cr_expect_eq(option_find(row->name, strlen(row->name)), row, "%s is there twice",
                     row->name);
        cr_expect(!row->letter || option_find_letter(row->letter) == row, "-%c", row->letter);
    }
}
