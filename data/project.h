/* The files of a folder that its owner would call the project: what Git and ripgrep would show. */
#pragma once

#include "data/folder.h"

enum { PROJECT_ENTRY_LIMIT = 50000, PROJECT_DEPTH_LIMIT = 64 };

/* Starts as {0}; the caller frees `files`. A folder that is left out counts once. */
struct project {
    struct listing files; /* each name starts with the folder as it was given */
    size_t ignored;       /* by a .gitignore, here or above, or by Git's other lists */
    size_t hidden;        /* whose names start with a dot */
    size_t irregular;     /* links, pipes and devices, and what could not be listed */
};

/* Adds by name the regular files below `folder`. Unless it is NULL, `pattern` picks some by their
 * path from there: it has the shell's wildcards, and ** for any number of folders. */
bool project_list(struct project *p, const char *folder, const char *pattern, struct error *err);
