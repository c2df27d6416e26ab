/* The config file; then its lines, as the words of a command line to complete and to parse. */
#include <stdlib.h>
#include <string.h>

#include "app/cli/arguments.h"
#include "app/cli/completion.h"
#include "app/cli/config.h"

enum { MOST_WORDS = 64 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void complete(char **words, int count)
{
    static FILE *nowhere;
    if (!nowhere) { /* the models that it offers are not to depend on this computer */
        clearenv();
        setenv("HOME", "/nonexistent", 1);
        setenv("OLLAMA_MODELS", "/nonexistent", 1);
        nowhere = fopen("/dev/null", "w");
    }
    completion_print(words, count, nowhere);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct settings settings;
    struct config config = {0};
    settings_init(&settings);
    config_parse(&config, data, size, "config", &settings);

    /* A command comes first, so that no word is looked up as a model. */
    char *text = strndup((const char *)data, size), *words[MOST_WORDS];
    int count = 0;
    words[count++] = (char *)commands[size % command_count].name;
    for (char *rest = text; rest && count < MOST_WORDS;)
        words[count++] = strsep(&rest, "\n");
    complete(words, count);
    struct invocation invocation;
    struct error err;
    if (!arguments_parse(words, count, &settings, &invocation, &err) && !err.usage)
        abort();
    if (settings.threads < 0 || settings.vram < -1 || !(settings.sparsity >= 0))
        abort();
    free(text);
    config_close(&config);
    return 0;
}
