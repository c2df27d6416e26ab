#include "app/cli/help.h"

#include <stdio.h>

#include "app/cli/option_table.h"
#include "engine/base/buffer.h"

enum { HELP_COLUMN = 27 };

static const struct {
    const char *title;
    unsigned groups;
} sections[] = {
    {"Options", ~(unsigned)(GROUP_PROMPT | GROUP_SAMPLING | GROUP_SCREEN | GROUP_ENGINE)},
    {"Reply", GROUP_PROMPT | GROUP_SAMPLING},
    {"Screen", GROUP_SCREEN},
    {"Engine", GROUP_ENGINE},
};

static void print_option(const struct option_row *row)
{
    const char *value = row->value ? row->value : row->words;
    int width = row->letter ? printf("  -%c, ", row->letter) : printf("      ");
    width += printf("--%s %s", row->name, value ? value : "");
    if (width >= HELP_COLUMN + 2)
        width = printf("\n") - 1;
    printf("%*s%s\n", HELP_COLUMN + 3 - width, "", row->help);
}

static void print_options(const struct command *command)
{
    for (size_t s = 0; s < COUNT_OF(sections); s++) {
        unsigned groups = sections[s].groups & (command->groups | GROUP_GENERAL);
        if (groups)
            printf("\n%s:\n", sections[s].title);
        for (int i = 0; i < option_count; i++)
            if (option_table[i].group & groups)
                print_option(&option_table[i]);
    }
}

void help_print_overview(void)
{
    printf("Hearth is a terminal chat with its own sparse inference engine.\n\n"
           "Usage: hearth [MODEL] [-c [CHAT]]   open the chat\n"
           "       hearth COMMAND [OPTIONS]\n\n"
           "Commands:\n");
    for (int i = 0; i < command_count; i++) {
        int width = printf("  %s %s", commands[i].name, commands[i].operands);
        printf("%*s%s\n", 22 - width, "", commands[i].summary);
    }
    print_options(commands);
    printf("\nSee 'hearth COMMAND --help', 'man hearth', and F1 in the chat.\n");
}

void help_print_command(const struct command *command)
{
    printf("hearth %s: %s\n\n", command->name, command->summary);
    printf("Usage: hearth %s [OPTIONS]%s%s\n", command->name, *command->operands ? " " : "",
           command->operands);
    if (command->details)
        printf("\n%s", command->details);
    print_options(command);
}
