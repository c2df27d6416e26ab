#include "app/cli/commands.h"

#include <limits.h>
#include <string.h>

#include "app/cli/option_table.h"
#include "engine/base/buffer.h"

enum {
    RUNS = GROUP_MODEL | GROUP_ENGINE,
    REPLIES = RUNS | GROUP_PROMPT | GROUP_SAMPLING | GROUP_SAVING | GROUP_TRACE,
};

const struct command commands[] = {
    {"chat", command_chat, "[MODEL]", 0, 1, REPLIES | GROUP_SCREEN,
     .summary = "the full-screen chat; the word \"chat\" may be left out"},
    {"ask", command_ask, "[PROMPT]", 0, INT_MAX, REPLIES | GROUP_ASK,
     .summary = "print one reply; piped input is added to the prompt",
     .details = "  hearth ask 'Why is the sky blue?'\n"
                "  git diff | hearth ask 'Write a commit message for this:'\n"
                "  hearth ask -f src 'Where is the config read?'\n"
                "  hearth ask -c 'Shorter, please.'\n"},
    {"serve", command_serve, "[MODEL]", 0, 1, RUNS | GROUP_SERVE,
     .summary = "keep a model loaded, for editors, agents, ask and the chat"},
    {"pull", command_prepare, "MODEL", 1, 1, RUNS, .summary = "download a model and prepare it"},
    {"prepare", command_prepare, "[MODEL]", 0, 1, RUNS | GROUP_PREPARE,
     .summary = "pack a model, profile its neurons and fit its selectors"},
    {"models", command_models, "[rm MODEL]", 0, 2, 0,
     .summary = "list the models on disk, or remove one", .words = "list|rm"},
    {"chats", command_chats, "[ACTION]", 0, INT_MAX, GROUP_CHATS,
     .summary = "list, show, search, export, import or remove chats",
     .details = "  hearth chats list\n"
                "  hearth chats show CHAT\n"
                "  hearth chats search TEXT\n"
                "  hearth chats export [CHAT]\n"
                "  hearth chats import FILE\n"
                "  hearth chats rm ID...\n",
     .words = "list|show|search|export|import|rm"},
    {"inspect", command_inspect, "[MODEL]", 0, 1, RUNS | GROUP_INSPECT,
     .summary = "show each layer's firing rate, skew, selector and hit rate"},
    {"plan", command_plan, "[MODEL]", 0, 1, RUNS | GROUP_PLAN,
     .summary = "show what goes on the GPU, in RAM and on disk, and why"},
    {"bench", command_bench, "[MODEL]", 0, 1, RUNS | GROUP_BENCH,
     .summary = "measure prompt and decoding speed"},
    {"eval", command_eval, "FILE", 1, 1, RUNS | GROUP_SCORING | GROUP_EVAL,
     .summary = "measure perplexity on text, or accuracy on questions"},
    {"compare", command_compare, "MODEL...", 1, INT_MAX,
     GROUP_ENGINE | GROUP_SCORING | GROUP_COMPARE,
     .summary = "set the speed of several models beside their quality"},
    {"tokenize", command_tokenize, "", 0, 0, GROUP_MODEL | GROUP_PROMPT | GROUP_TOKENIZE,
     .summary = "turn standard input into token ids"},
    {"doctor", command_doctor, "", 0, 0, 0, .summary = "show what was found here, and what to fix"},
};

const int command_count = COUNT_OF(commands);

const struct command *command_find(const char *name)
{
    for (int i = 0; i < command_count; i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

unsigned command_accepted_groups(const struct command *command)
{
    /* One set of options, in an alias or a script, serves every command that uses a model. */
    unsigned shared = command->groups & RUNS ? GROUP_ENGINE | GROUP_PROMPT | GROUP_SAMPLING : 0;
    return command->groups | GROUP_GENERAL | shared;
}
