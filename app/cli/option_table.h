/* The one table behind the command line, the config file, the help and shell completion. */
#pragma once

#include <stddef.h>

#include "app/cli/settings.h"

/* How a value is written, and the type of the field of struct settings that takes it. */
enum option_kind {
    OPTION_FLAG,     /* bool; on the command line it needs no value */
    OPTION_TEXT,     /* const char * */
    OPTION_FILE,     /* const char * */
    OPTION_FOLDER,   /* const char * */
    OPTION_PATHS,    /* `files`, which only the command line's parser fills */
    OPTION_MODEL,    /* const char * */
    OPTION_ROLE,     /* const char * */
    OPTION_WORD,     /* const char *, one of `words` */
    OPTION_INTEGER,  /* int, from `least` to `most` */
    OPTION_NUMBER,   /* float, likewise */
    OPTION_SIZE,     /* int64_t */
    OPTION_SEED,     /* uint64_t */
    OPTION_SPARSITY, /* double */
    OPTION_GPU,      /* int */
    OPTION_STOP,     /* struct stop_list; each use adds one */
    OPTION_FILES,    /* struct file_list; each use adds one */
    OPTION_CHAT,     /* continue_chat or chat_name; the value is optional */
};

enum option_group {
    GROUP_GENERAL = 1 << 0,
    GROUP_MODEL = 1 << 1,
    GROUP_ENGINE = 1 << 2,
    GROUP_PROMPT = 1 << 3,
    GROUP_SAMPLING = 1 << 4,
    GROUP_SAVING = 1 << 5,
    GROUP_TRACE = 1 << 6,
    GROUP_SCREEN = 1 << 7,
    GROUP_PREPARE = 1 << 8,
    GROUP_INSPECT = 1 << 9,
    GROUP_PLAN = 1 << 10,
    GROUP_BENCH = 1 << 11,
    GROUP_SCORING = 1 << 12,
    GROUP_EVAL = 1 << 13,
    GROUP_COMPARE = 1 << 14,
    GROUP_TOKENIZE = 1 << 15,
    GROUP_CHATS = 1 << 16,
    GROUP_ASK = 1 << 17,
    GROUP_SERVE = 1 << 18,
};

struct option_row {
    const char *name;
    unsigned group;
    enum option_kind kind;
    size_t offset;     /* in struct settings */
    const char *value; /* its name in the help; NULL for a flag, or to list the words */
    const char *help;
    const char *words; /* "a|b": all that a word may be; for other kinds, some to offer */
    double least, most;
    char letter;
    bool in_config;
};

extern const struct option_row option_table[];
extern const int option_count;

/* By the first `length` bytes of `name`. NULL if there is none. */
const struct option_row *option_find(const char *name, size_t length);
const struct option_row *option_find_letter(char letter);
/* The likeliest option in `groups` for a mistyped name, or NULL. */
const struct option_row *option_suggest(const char *name, size_t length, unsigned groups);
/* Whether the next word on a command line is always its value. */
bool option_needs_value(const struct option_row *row);

/* settings_set for a known row. `value` is NULL for a flag or -c that stands alone. */
bool option_apply(const struct option_row *row, const char *value, enum origin origin,
                  struct settings *s, struct error *err);
