/* Models' names: what kind each is, and its one proper spelling. */
#pragma once

#include "engine/base/error.h"

#define OLLAMA_PREFIX "ollama:"

enum { REVISION_MAX_BYTES = 79 };

enum name_kind {
    NAME_PATH,
    NAME_HUB,
    NAME_OLLAMA,
    NAME_LABEL, /* none of those: perhaps the short name of a model that is here */
};

enum name_kind name_kind(const char *name);
/* For the caller to free: an absolute path, "owner/repo[@revision][:tag]", or an Ollama name
 * with its tag. A path need not exist. NULL on failure. */
char *name_normalise(const char *name, struct error *err);
/* The same for a hub name or address alone. NULL if it is none. */
char *hub_name_normalise(const char *name);

/* The rest take normal names, and return strings for the caller to free; NULL without memory. */
char *name_label(const char *name);
/* One component of a path, different for every model. */
char *name_folder(const char *name);
/* "owner/repo" of a hub name. */
char *name_repository(const char *name);
/* Its revision as in an address, "main" unless it names one. */
char *name_revision(const char *name);
/* What follows the colon of a hub name, borrowed; NULL if there is none. */
const char *name_tag(const char *name);

/* Whether the character may be in an owner's or a repository's name. */
bool name_is_plain(char c);
bool starts_with(const char *text, const char *start);
/* Ignores case. */
bool ends_with(const char *text, const char *end);
