/* The program: read the settings, run one command, and turn its result into an exit status. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "app/cli/arguments.h"
#include "app/cli/completion.h"
#include "app/cli/config.h"
#include "app/cli/help.h"
#include "app/cli/option_table.h"
#include "app/cli/roles.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "data/chats.h"
#include "data/contexts.h"
#include "engine/run/session.h"

enum { EXIT_USAGE = 2, EXIT_INTERRUPTED = 130 };

/* If a standard stream is closed, the database must not be opened in its place. */
static void fill_standard_streams(void)
{
    int descriptor;
    while ((descriptor = open("/dev/null", O_RDWR)) >= 0 && descriptor <= STDERR_FILENO)
        continue;
    close(descriptor);
}

static bool print_version(const struct settings *settings, struct error *err)
{
    if (settings->json)
        return output_print(json_pack("{ss}", "version", HEARTH_VERSION), err);
    printf("hearth %s\n", HEARTH_VERSION);
    return true;
}

static bool find_named_chat(struct settings *settings, struct error *err)
{
    if (!settings->chat_name)
        return true;
    struct chats *db = chats_open_watched(NULL, console_progress(), err);
    bool found = db && chats_find(db, settings->chat_name, &settings->continue_chat, err);
    chats_close(db);
    return found;
}

static bool run(const struct invocation *invocation, struct settings *settings, struct error *err)
{
    const struct command *command = invocation->command;
    if (settings->version)
        return print_version(settings, err);
    if (settings->help) {
        if (invocation->named)
            help_print_command(command);
        else
            help_print_overview();
        return true;
    }
    if (command->run != command_chat) /* the chat has its own ways with signals and with notices */
        console_catch_signals();
    if (settings->config_problems && command->run != command_chat && command->run != command_doctor)
        console_notice("%s", settings->config_problems);
    contexts_sweep(session_saved_is_stale);
    struct buffer role = {0};
    bool ok = (!(command->groups & GROUP_PROMPT) || roles_apply(settings, &role, err)) &&
              find_named_chat(settings, err) && command->run(settings, err);
    buffer_free(&role);
    return ok;
}

/* A reader that has seen enough, as head(1) does, is no failure. */
static bool finish_output(struct error *err)
{
    if (fflush(stdout) != 0)
        fail_errno(err, "cannot write the output");
    else if (ferror(stdout))
        fail(err, "cannot write the output; is the disk full?");
    return !ferror(stdout) || console_output_closed();
}

static int report_failure(const struct invocation *invocation, const struct error *err)
{
    console_progress_end();
    if (err->cancelled || console_interrupted())
        return EXIT_INTERRUPTED;
    console_notice("hearth: %s", err->message);
    if (!err->usage)
        return EXIT_FAILURE;
    console_notice("See 'hearth %s%s--help'.", invocation->named ? invocation->command->name : "",
                   invocation->named ? " " : "");
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    fill_standard_streams();
    if (argc > 1 && strcmp(argv[1], COMPLETION_WORD) == 0) {
        completion_print(argv + 2, argc - 2, stdout);
        return EXIT_SUCCESS;
    }
    struct settings settings;
    struct config config = {0};
    struct invocation invocation;
    struct error err = {0};
    settings_init(&settings);
    config_load(&config, &settings);
    bool ok = arguments_parse(argv + 1, argc - 1, &settings, &invocation, &err) &&
              run(&invocation, &settings, &err) && finish_output(&err);
    console_progress_end();
    config_close(&config);
    return ok ? EXIT_SUCCESS : report_failure(&invocation, &err);
}
