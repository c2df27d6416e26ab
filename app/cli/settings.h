/* Everything that the user asked for, from the defaults, the config file and the command line.
 *
 * A field gets its option, config key, help and completion from one row in app/cli/option_table.c.
 */
#pragma once

#include <stdint.h>

#include "engine/run/sampler.h"

#define DEFAULT_MODEL "HuggingFaceTB/SmolLM2-1.7B-Instruct"
#define DEFAULT_SIBLING "HuggingFaceTB/SmolLM2-135M-Instruct" /* which guesses for it */
#define QUICK_MODEL "HuggingFaceTB/SmolLM2-360M-Instruct"

/* The named budgets of --sparsity, as mean KL divergence. */
#define SPARSITY_SAFE 0.02
#define SPARSITY_FAST 0.10
/* ReLU layers skip as at `safe`, and all others are exact. See loader_budget(). */
#define SPARSITY_AUTO (-1.0)

/* As a seed: a new one for every reply. */
#define SEED_RANDOM UINT64_MAX

enum {
    DEFAULT_CONTEXT = 8192,
    LONGEST_DEFAULT_CONTEXT = 32768,
    MAX_STOPS = 16,
    GPU_OFF = -1,
    OPTION_LIMIT = 128
};

struct stop_list {
    const char *texts[MAX_STOPS];
    int count;
};

enum { MAX_TEXTS = 6 };

struct file_list {
    const char *paths[MAX_TEXTS];
    int count;
};

/* Strings are borrowed, and outlive every command; so a copy may be changed and passed on. NULL or
 * 0 leaves the choice to the code that uses the field. A word is one of those listed. */
struct settings {
    char **operands; /* what follows the command's name, options aside */
    int operand_count;
    const char *model;
    bool json, help, version;
    const char *config_problems; /* lines of the config file that were ignored, one to a line */

    const char *weights;    /* q4, q8, f16 */
    const char *activation; /* silu, relu, relu2 */
    double sparsity;        /* the KL budget; 0 is off. Or SPARSITY_AUTO */
    const char *speculate;  /* auto, off, lookup, mtp or a model; never NULL */
    const char *selector;   /* predictor, gate, up */
    int threads, context;   /* `context` is in tokens */
    const char *kv;         /* f16, q8 */
    int gpu;                /* the device's number, or GPU_OFF */
    int64_t vram, ram;      /* bytes; -1 for what is free */
    const char *experts;    /* follow, fixed */
    const char *placement;  /* best, impact, layers, tensors; never NULL */

    const char *system, *role; /* main makes the role's text the system prompt */
    struct sampling sampling;  /* a field that was not given is -1, for the model's own advice */
    int max_tokens;
    struct stop_list stops;
    const char *think; /* on, off */
    const char *trace_path, *template_path;
    bool raw, no_save;
    int64_t continue_chat;  /* a chat's id, -1 for the last chat, 0 for a new one */
    const char *chat_name;  /* a title given to -c, which main turns into `continue_chat` */
    int64_t saved_contexts; /* the most bytes that saved contexts take on disk */

    const char *theme; /* auto, dark, light; never NULL */
    bool ascii, mouse, panel;

    char **files; /* ask */
    int file_count;
    bool stats, no_stdin, code;
    const char *schema_path;
    const char *listen;      /* serve */
    const char *corpus_path; /* prepare */
    bool from_chats, report;
    const char *export_folder;                        /* inspect */
    const char *machine;                              /* plan */
    int prompt_tokens, generate_tokens, depth_tokens; /* bench */
    int chunks, limit;                                /* eval, compare; chats too */
    const char *against;                              /* dense, f16 */
    bool per_token;
    struct file_list texts; /* inspect; compare takes the last */
    const char *tasks_path; /* compare */
    bool chat;              /* tokenize */
    const char *format;     /* chats export: markdown, json */

    uint8_t origins[OPTION_LIMIT]; /* for each row of the option table; see settings_origin */
};

enum origin { ORIGIN_DEFAULT, ORIGIN_CONFIG, ORIGIN_USER };

void settings_init(struct settings *s);
/* Where the option `name`, such as "top-k", got its value. */
enum origin settings_origin(const struct settings *s, const char *name);
/* Parses and checks `value` as `--name value` would, and borrows it. On failure `s` is unchanged
 * and the message says what is accepted. */
bool settings_set(struct settings *s, const char *name, const char *value, struct error *err);

/* --context, if the command line gave it. The config file's is for chats, not for measuring. */
int settings_given_context(const struct settings *s, int otherwise);

/* "auto", "off", "safe" or "fast"; NULL for any other budget. */
const char *sparsity_name(double budget);

/* Reads a decimal number with a point, whatever the locale, and says where it ended. */
bool settings_read_decimal(const char *text, double *number, const char **end);
