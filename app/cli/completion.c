#include "app/cli/completion.h"

#include <string.h>

#include "app/cli/commands.h"
#include "app/cli/option_table.h"
#include "app/cli/roles.h"
#include "data/catalog.h"

/* What the words before the one being completed amount to. */
struct position {
    const struct command *command; /* NULL until one is named */
    int operands;
    const struct option_row *awaited; /* whose value comes next */
};

struct offers {
    const char *typed;
    FILE *out;
};

static void offer(const struct offers *o, const char *word, const char *description)
{
    if (strncmp(word, o->typed, strlen(o->typed)) == 0 && !strpbrk(word, "\t\n\033"))
        fprintf(o->out, "%s\t%s\n", word, description);
}

static void offer_words(const struct offers *o, const char *words)
{
    char list[128], *rest = list;
    snprintf(list, sizeof list, "%s", words ? words : "");
    while (words && rest)
        offer(o, strsep(&rest, "|"), "");
}

static void offer_models(const struct offers *o)
{
    struct catalog catalog = {0};
    if (catalog_list(&catalog, &(struct error){0}))
        for (size_t i = 0; i < catalog.count; i++)
            offer(o, catalog.items[i].name, model_origin_name(catalog.items[i].origin));
    catalog_free(&catalog);
    fputs(":files\n", o->out);
}

static void offer_roles(const struct offers *o)
{
    struct listing roles = roles_list();
    for (size_t i = 0; i < roles.count; i++)
        offer(o, roles.items[i].name, "a role");
    listing_free(&roles);
}

static void offer_values(const struct offers *o, const struct option_row *row)
{
    offer_words(o, row->words);
    if (row->kind == OPTION_MODEL)
        offer_models(o);
    else if (row->kind == OPTION_ROLE)
        offer_roles(o);
    else if (row->kind == OPTION_FILE || row->kind == OPTION_FILES || row->kind == OPTION_PATHS ||
             row->kind == OPTION_FOLDER)
        fputs(row->kind == OPTION_FOLDER ? ":folders\n" : ":files\n", o->out);
}

static void offer_options(const struct offers *o, const struct command *command)
{
    for (int i = 0; i < option_count; i++) {
        char word[32];
        snprintf(word, sizeof word, "--%s", option_table[i].name);
        if (option_table[i].group & (command->groups | GROUP_GENERAL))
            offer(o, word, option_table[i].help);
    }
}

static void offer_operands(const struct offers *o, const struct position *at)
{
    const struct command *command = at->command ? at->command : commands;
    if (!at->command && at->operands == 0)
        for (int i = 0; i < command_count; i++)
            offer(o, commands[i].name, commands[i].summary);
    if (at->operands >= command->most_operands || (!at->command && !*o->typed))
        return;
    if (command->words && at->operands == 0)
        offer_words(o, command->words);
    else if (strstr(command->operands, "MODEL"))
        offer_models(o);
    else if (command->words || strstr(command->operands, "FILE"))
        fputs(":files\n", o->out);
}

static void advance(struct position *at, const char *word)
{
    if (at->awaited) {
        at->awaited = NULL;
    } else if (word[0] == '-') {
        const struct option_row *row = word[1] == '-' ? option_find(word + 2, strlen(word + 2))
                                       : word[1] && !word[2] ? option_find_letter(word[1])
                                                             : NULL;
        at->awaited = row && option_needs_value(row) ? row : NULL;
    } else if (at->command || at->operands > 0 || !(at->command = command_find(word))) {
        at->operands++;
    }
}

void completion_print(char **words, int count, FILE *out)
{
    struct position at = {0};
    for (int i = 0; i < count - 1; i++)
        advance(&at, words[i]);
    struct offers o = {count > 0 ? words[count - 1] : "", out};
    if (at.awaited)
        offer_values(&o, at.awaited);
    else if (o.typed[0] == '-')
        offer_options(&o, at.command ? at.command : commands);
    else
        offer_operands(&o, &at);
}
