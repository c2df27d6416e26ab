/* The config file: lines of `name = value`, with the names of the command line's options. */
#pragma once

#include "app/cli/settings.h"
#include "engine/base/buffer.h"

#define CONFIG_NAME "hearth.conf"

enum { CONFIG_MAX_BYTES = 1 << 20, CONFIG_MAX_LINE_BYTES = 1 << 16 };

/* Starts as {0}. It holds the strings that settings borrow from the file. */
struct config {
    char **values;
    size_t count, capacity;
    struct buffer problems;
};

/* Applies the user's file, if there is one. Nothing stops the program: what cannot be used is left
 * out, and described in `settings->config_problems`. */
void config_load(struct config *c, struct settings *settings);
/* The same for `size` bytes, which `name` stands for in messages. */
void config_parse(struct config *c, const void *bytes, size_t size, const char *name,
                  struct settings *settings);
void config_close(struct config *c);
