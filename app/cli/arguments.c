#include "app/cli/arguments.h"

#include <string.h>

#include "app/cli/attachments.h"
#include "app/cli/option_table.h"
#include "app/cli/suggest.h"
#include "data/store.h"
#include "engine/base/file.h"

struct parser {
    char **words;
    int count, next;
    struct settings *settings;
    struct invocation *out;
    bool given[OPTION_LIMIT];
};

/* "-5 plus 3" and "- a list item" are a prompt's words, not options. */
static bool is_option(const char *word)
{
    if (word[0] != '-' || !word[1] || strchr("0123456789 ", word[1]))
        return false;
    return strcspn(word, "=") <= strcspn(word, " \n") || word[1] != '-';
}

static bool looks_like_model(const char *word)
{
    return file_exists(word) || (strpbrk(word, "/:") && !strchr(word, ' '));
}

/* Whether the word after -c names the chat, rather than a command, a model or a prompt. */
static bool names_chat(const struct parser *p, const char *word)
{
    if (*word && !word[strspn(word, "0123456789")])
        return true;
    return p->out->command == commands && !is_option(word) && !command_find(word) &&
           !looks_like_model(word);
}

static bool refuse_unknown(const struct parser *p, const char *word, struct error *err)
{
    const char *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    unsigned groups = p->out->named ? command_accepted_groups(p->out->command) : ~0U;
    const struct option_row *meant = option_suggest(name, length, groups);
    fail_usage(err, "unknown option '%.*s'", (int)strcspn(word, "="), word);
    return meant && fail_usage(err, "%s; did you mean --%s?", err->message, meant->name);
}

/* The words that have been read make room for the files, and after them the operands. */
static void add_file(struct settings *s, const char *path)
{
    memmove(s->operands + 1, s->operands, s->operand_count * sizeof *s->operands);
    s->operands++;
    s->files[s->file_count++] = (char *)path;
}

/* The shell makes `-f *.c` several words, none of which is meant for the prompt. */
static void take_files(struct parser *p, const char *first)
{
    add_file(p->settings, first);
    for (; p->next < p->count; p->next++) {
        const char *word = p->words[p->next];
        if (is_option(word) || !attachments_can_find(word))
            break;
        add_file(p->settings, word);
    }
}

static bool take_option(struct parser *p, const char *word, struct error *err)
{
    const struct option_row *row;
    const char *value;
    if (word[1] == '-') {
        size_t length = strcspn(word + 2, "=");
        row = option_find(word + 2, length);
        value = word[2 + length] ? word + 3 + length : NULL;
    } else { /* "-t4" has its value; "-model" has lost a dash */
        row = option_find(word + 1, strcspn(word + 1, "=")) ? NULL : option_find_letter(word[1]);
        value = word[2] ? word + 2 + (word[2] == '=') : NULL;
    }
    if (!row)
        return refuse_unknown(p, word, err);

    const char *following = p->next < p->count ? p->words[p->next] : NULL;
    bool chat_follows = row->kind == OPTION_CHAT && following && names_chat(p, following);
    if (!value && (option_needs_value(row) || chat_follows)) {
        if (!following)
            return fail_usage(err, "--%s needs a value: %s", row->name,
                              row->value ? row->value : row->words);
        value = p->words[p->next++];
    }
    p->given[row - option_table] = true;
    if (row->kind == OPTION_PATHS)
        take_files(p, value);
    return option_apply(row, value, ORIGIN_USER, p->settings, err) ||
           fail_usage(err, "--%s", err->message);
}

static void take_operand(struct parser *p, char *word, bool may_be_command)
{
    struct settings *s = p->settings;
    if (may_be_command && !p->out->named && s->operand_count == 0) {
        const struct command *command = command_find(word);
        if (command) {
            *p->out = (struct invocation){command, true};
            return;
        }
        if (strcmp(word, "help") == 0) {
            s->help = true;
            return;
        }
    }
    s->operands[s->operand_count++] = word;
}

static bool check_options(const struct parser *p, struct error *err)
{
    const struct command *command = p->out->command;
    for (int i = 0; i < option_count; i++) {
        if (!p->given[i] || option_table[i].group & command_accepted_groups(command))
            continue;
        fail_usage(err, "%s has no option --%s", command->name, option_table[i].name);
        for (int c = 0; c < command_count; c++)
            if (commands[c].groups & option_table[i].group)
                return fail_usage(err, "%s; it belongs to 'hearth %s'", err->message,
                                  commands[c].name);
        return false;
    }
    return true;
}

static bool is_stored_model(const char *label)
{
    struct stored_model stored = {0};
    bool found = store_find(label, STORE_DESCRIPTION, &stored, &(struct error){0});
    stored_model_free(&stored);
    return found;
}

/* With no command named, the first word is a model or a slip of the fingers. */
static bool check_first_word(const struct settings *s, struct error *err)
{
    const char *word = s->operands[0];
    if (looks_like_model(word) || is_stored_model(word))
        return true;
    struct suggestion meant = suggestion_for(word, strlen(word));
    for (int i = 0; i < command_count; i++)
        suggestion_offer(&meant, commands[i].name);
    suggestion_offer(&meant, "help");
    if (strchr(word, ' ') || (!meant.word && s->operand_count > 1))
        return fail_usage(err, "unknown command '%.80s'; for one reply, use 'hearth ask'", word);
    if (meant.word)
        return fail_usage(err, "unknown command '%s'; did you mean '%s'?", word, meant.word);
    /* Names of models have digits or punctuation in them; the store says if it is unknown. */
    return strpbrk(word, ".0123456789") ||
           fail_usage(err, "'%.80s' is neither a command nor a model", word);
}

static bool check_operands(const struct command *command, struct settings *s, struct error *err)
{
    bool takes_model = command->groups & GROUP_MODEL && strstr(command->operands, "MODEL");
    bool has_model = takes_model && settings_origin(s, "model") == ORIGIN_USER;
    if (s->operand_count + has_model < command->least_operands)
        return fail_usage(err, "%s needs %s", command->name, command->operands);
    if (s->operand_count > command->most_operands)
        return fail_usage(err, "%s does not expect '%.80s'", command->name,
                          s->operands[command->most_operands]);
    if (s->operand_count == 0 || !takes_model)
        return true;
    if (has_model)
        return fail_usage(err, "two models are named: '%.200s' and '%.200s'", s->model,
                          s->operands[0]);
    return settings_set(s, "model", s->operands[0], err);
}

bool arguments_parse(char **words, int count, struct settings *settings, struct invocation *out,
                     struct error *err)
{
    struct parser p = {.words = words, .count = count, .settings = settings, .out = out};
    *out = (struct invocation){commands, false};
    settings->operands = settings->files = words;
    settings->operand_count = settings->file_count = 0;
    bool options_ended = false;
    while (p.next < count) {
        char *word = words[p.next++];
        if (!options_ended && strcmp(word, "--") == 0)
            options_ended = true;
        else if (options_ended || !is_option(word))
            take_operand(&p, word, !options_ended);
        else if (!take_option(&p, word, err))
            return false;
    }
    if (!out->named && settings->operand_count > 0 && !check_first_word(settings, err))
        return false;
    return settings->help || settings->version ||
           (check_options(&p, err) && check_operands(out->command, settings, err));
}
