/* Another computer, by a preset's name or as a small INI file describes it. */
#pragma once

#include <stddef.h>

#include "planner/machine.h"

enum { MACHINE_FILE_LIMIT_BYTES = 64 << 10 };

bool machine_file_find(const char *name_or_path, struct rating *out, struct error *err);
/* `path` is for messages, and names the machine if the text does not. */
bool machine_file_parse(const void *bytes, size_t size, const char *path, struct rating *out,
                        struct error *err);
