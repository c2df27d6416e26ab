/* The commands. Each lives in app/cli/commands/NAME.c and has a row in app/cli/commands.c.
 *
 * Before one runs, its options are parsed and its operands counted. It prints results to standard
 * output and never prints `err`: main does, and exits with 130 if `err` is marked as cancelled,
 * with 2 if it was set by fail_usage, and otherwise with 1. */
#pragma once

#include "app/cli/settings.h"

typedef bool command_function(const struct settings *settings, struct error *err);

/* For the chat, a MODEL operand is already in `settings->model`. It is entered with the signal
 * dispositions that the program started with; the others get those of console_catch_signals. */
command_function command_chat;
command_function command_ask, command_bench, command_chats, command_compare, command_doctor,
    command_eval, command_inspect, command_models, command_plan, command_prepare, command_serve,
    command_tokenize;

struct command {
    const char *name;
    command_function *run;
    const char *operands; /* as the usage line shows them */
    int least_operands, most_operands;
    unsigned groups; /* of the options that it uses; see enum option_group */
    const char *summary;
    const char *details; /* more lines of help, or NULL */
    const char *words;   /* what its first operand may be, as "a|b", or NULL */
};

/* The first is the chat, which runs when no command is named. */
extern const struct command commands[];
extern const int command_count;

/* NULL if there is none of that name. */
const struct command *command_find(const char *name);
/* The groups of options that are not a mistake after this command. */
unsigned command_accepted_groups(const struct command *command);
