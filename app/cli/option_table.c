#include "app/cli/option_table.h"

#include <string.h>

#include "app/cli/suggest.h"
#include "engine/base/buffer.h"
#include "engine/base/pool.h"

#define FIELD(name) offsetof(struct settings, name)

enum { MOST_TOKENS = 1 << 24, MOST_ITEMS = 1000000000 };

/* The help lists them in this order. Each also has an entry in man/hearth.1, and, if it may stand
 * in the config file, in man/hearth.conf.5. */
const struct option_row option_table[] = {
    {"model", GROUP_MODEL, OPTION_MODEL, FIELD(model), "MODEL",
     .help = "a path, or a Hugging Face name such as owner/repo", .letter = 'm', .in_config = true},

    {"file", GROUP_ASK, OPTION_PATHS, FIELD(files), "PATH...",
     .help = "attach files, folders, globs or lines (a.c:3-9)", .letter = 'f'},
    {"no-stdin", GROUP_ASK, OPTION_FLAG, FIELD(no_stdin),
     .help = "leave standard input unread, as in a loop"},
    {"code", GROUP_ASK, OPTION_FLAG, FIELD(code), .help = "print only the reply's code"},
    {"schema", GROUP_ASK, OPTION_FILE, FIELD(schema_path), "FILE",
     .help = "keep the reply to this JSON Schema"},
    {"stats", GROUP_ASK, OPTION_FLAG, FIELD(stats),
     .help = "end with the reply's speed and hit rate", .in_config = true},
    {"listen", GROUP_SERVE, OPTION_TEXT, FIELD(listen), "HOST:PORT",
     .help = "where to serve (127.0.0.1:8642)", .in_config = true},
    {"corpus", GROUP_PREPARE, OPTION_FILE, FIELD(corpus_path), "FILE",
     .help = "profile on this text; \"bundled\" goes back to ours", .words = "bundled"},
    {"from-chats", GROUP_PREPARE, OPTION_FLAG, FIELD(from_chats),
     .help = "profile on your own chats"},
    {"report", GROUP_PREPARE, OPTION_FLAG, FIELD(report),
     .help = "print progress as lines, for another program"},
    {"export", GROUP_INSPECT, OPTION_FOLDER, FIELD(export_folder), "DIR",
     .help = "write each neuron's figures there, as CSV"},
    {"machine", GROUP_PLAN, OPTION_FILE, FIELD(machine), "NAME|FILE",
     .help = "plan for another computer, such as rtx3060",
     .words = "rtx3060|rtx3090|rtx4060|rtx4070|rtx4090|rtx5070|rtx5090|pc-high|pc-low|a100"},
    {"prompt", GROUP_BENCH, OPTION_INTEGER, FIELD(prompt_tokens), "N",
     .help = "tokens of prompt to time (512)", .most = MOST_TOKENS},
    {"generate", GROUP_BENCH, OPTION_INTEGER, FIELD(generate_tokens), "N",
     .help = "tokens of decoding to time (128)", .most = MOST_TOKENS},
    {"depth", GROUP_BENCH, OPTION_INTEGER, FIELD(depth_tokens), "N",
     .help = "tokens already in the context (0)", .most = MOST_TOKENS},
    {"text", GROUP_COMPARE | GROUP_INSPECT, OPTION_FILES, FIELD(texts), "FILE",
     .help = "a text to measure; inspect takes several"},
    {"tasks", GROUP_COMPARE, OPTION_FILE, FIELD(tasks_path), "FILE",
     .help = "multiple-choice questions, as JSON Lines"},
    {"chunks", GROUP_SCORING | GROUP_INSPECT, OPTION_INTEGER, FIELD(chunks), "N",
     .help = "score only the first N chunks of a text", .least = 1, .most = MOST_ITEMS},
    {"limit", GROUP_SCORING | GROUP_CHATS, OPTION_INTEGER, FIELD(limit), "N",
     .help = "only the first N questions, or chats", .least = 1, .most = MOST_ITEMS},
    {"against", GROUP_EVAL, OPTION_WORD, FIELD(against),
     .help = "also measure the KL divergence from that run", .words = "dense|f16"},
    {"per-token", GROUP_EVAL, OPTION_FLAG, FIELD(per_token),
     .help = "list each token and its log-probability"},
    {"chat", GROUP_TOKENIZE, OPTION_FLAG, FIELD(chat),
     .help = "read a JSON list of messages, and render it"},
    {"format", GROUP_CHATS, OPTION_WORD, FIELD(format), .help = "of an export",
     .words = "json|markdown"},

    {"system", GROUP_PROMPT, OPTION_TEXT, FIELD(system), "TEXT", .help = "the system prompt",
     .in_config = true},
    {"role", GROUP_PROMPT, OPTION_ROLE, FIELD(role), "NAME",
     .help = "take the system prompt from roles/NAME.md", .in_config = true},
    {"think", GROUP_PROMPT, OPTION_WORD, FIELD(think),
     .help = "whether a reasoning model thinks first", .words = "on|off", .in_config = true},
    {"raw", GROUP_PROMPT, OPTION_FLAG, FIELD(raw), .help = "use no template: continue the text"},

    {"temperature", GROUP_SAMPLING, OPTION_NUMBER, FIELD(sampling.temperature), "T",
     .help = "0 always takes the likeliest token", .most = 100, .in_config = true},
    {"top-k", GROUP_SAMPLING, OPTION_INTEGER, FIELD(sampling.top_k), "N",
     .help = "keep the N likeliest tokens; 0 keeps all", .most = MOST_ITEMS, .in_config = true},
    {"top-p", GROUP_SAMPLING, OPTION_NUMBER, FIELD(sampling.top_p), "P",
     .help = "keep the likeliest tokens that sum to P", .most = 1, .in_config = true},
    {"min-p", GROUP_SAMPLING, OPTION_NUMBER, FIELD(sampling.min_p), "P",
     .help = "drop tokens under P times the likeliest", .most = 1, .in_config = true},
    {"repeat-penalty", GROUP_SAMPLING, OPTION_NUMBER, FIELD(sampling.repeat_penalty), "R",
     .help = "above 1 discourages recent tokens", .least = 0.01, .most = 100, .in_config = true},
    {"seed", GROUP_SAMPLING, OPTION_SEED, FIELD(sampling.seed), "N",
     .help = "makes a reply repeatable", .words = "random", .in_config = true},
    {"max-tokens", GROUP_SAMPLING, OPTION_INTEGER, FIELD(max_tokens), "N",
     .help = "the longest reply; 0 for no limit", .most = MOST_ITEMS, .letter = 'n',
     .in_config = true},
    {"stop", GROUP_SAMPLING, OPTION_STOP, FIELD(stops), "TEXT",
     .help = "end the reply at this text; may be repeated", .in_config = true},
    {"template", GROUP_PROMPT, OPTION_FILE, FIELD(template_path), "FILE",
     .help = "a Jinja chat template, instead of the model's", .in_config = true},

    {"continue", GROUP_SAVING, OPTION_CHAT, FIELD(continue_chat), "[CHAT]",
     .help = "continue the last chat, or the one named", .letter = 'c'},
    {"no-save", GROUP_SAVING, OPTION_FLAG, FIELD(no_save), .help = "store nothing of this chat",
     .in_config = true},
    {"saved-contexts", GROUP_SAVING, OPTION_SIZE, FIELD(saved_contexts), "SIZE",
     .help = "disk space for resuming chats at once (4GiB)", .in_config = true},
    {"trace", GROUP_TRACE | GROUP_INSPECT, OPTION_FILE, FIELD(trace_path), "FILE",
     .help = "write each token's neurons, as JSON Lines"},

    {"theme", GROUP_SCREEN, OPTION_WORD, FIELD(theme), "NAME",
     .help = "the background: auto, dark or light", .words = "auto|dark|light", .in_config = true},
    {"ascii", GROUP_SCREEN, OPTION_FLAG, FIELD(ascii), .help = "draw lines and bars in ASCII",
     .in_config = true},
    {"mouse", GROUP_SCREEN, OPTION_FLAG, FIELD(mouse), "on|off", .help = "scroll with the wheel",
     .words = "on|off", .in_config = true},
    {"panel", GROUP_SCREEN, OPTION_FLAG, FIELD(panel), "on|off",
     .help = "start with the engine's panel open", .words = "on|off", .in_config = true},

    {"weights", GROUP_ENGINE, OPTION_WORD, FIELD(weights),
     .help = "how a float model is rounded (q4; q8 if small)", .words = "q4|q8|f16",
     .in_config = true},
    {"activation", GROUP_ENGINE, OPTION_WORD, FIELD(activation), "NAME",
     .help = "the neurons' function, if the file cannot say", .words = "relu|relu2|silu"},
    {"sparsity", GROUP_ENGINE, OPTION_SPARSITY, FIELD(sparsity), "LEVEL",
     .help = "auto (the default), off, safe, fast or a KL budget", .words = "auto|off|safe|fast",
     .in_config = true},
    {"speculate", GROUP_ENGINE, OPTION_MODEL, FIELD(speculate), "HOW",
     .help = "guess ahead: auto, off, lookup, mtp or a model", .words = "auto|off|lookup|mtp",
     .in_config = true},
    {"selector", GROUP_ENGINE, OPTION_WORD, FIELD(selector), "NAME",
     .help = "force one: predictor, gate or up", .words = "predictor|gate|up", .in_config = true},
    {"threads", GROUP_ENGINE, OPTION_INTEGER, FIELD(threads), "N",
     .help = "the default is one for each physical core", .least = 1, .most = POOL_MAX_THREADS,
     .letter = 't', .in_config = true},
    {"context", GROUP_ENGINE, OPTION_INTEGER, FIELD(context), "N",
     .help = "tokens that the model sees at once", .least = 2, .most = MOST_TOKENS,
     .in_config = true},
    {"kv", GROUP_ENGINE, OPTION_WORD, FIELD(kv), .help = "the KV cache's type", .words = "f16|q8",
     .in_config = true},
    {"gpu", GROUP_ENGINE, OPTION_GPU, FIELD(gpu), "N|off", .help = "which card to use (0)",
     .words = "off", .most = 255, .in_config = true},
    {"vram", GROUP_ENGINE, OPTION_SIZE, FIELD(vram), "SIZE",
     .help = "the most GPU memory to take, as in 6G", .words = "auto", .in_config = true},
    {"ram", GROUP_ENGINE, OPTION_SIZE, FIELD(ram), "SIZE",
     .help = "the most RAM; colder neurons stay on disk", .words = "auto", .in_config = true},
    {"placement", GROUP_ENGINE, OPTION_WORD, FIELD(placement), "METHOD",
     .help = "best (the default), impact, layers or tensors", .words = "best|impact|layers|tensors",
     .in_config = true},
    {"experts", GROUP_ENGINE, OPTION_WORD, FIELD(experts),
     .help = "move them as the chat goes (follow), or not", .words = "follow|fixed",
     .in_config = true},

    {"json", GROUP_GENERAL, OPTION_FLAG, FIELD(json), .help = "print the result as one object"},
    {"help", GROUP_GENERAL, OPTION_FLAG, FIELD(help), .help = "show this help", .letter = 'h'},
    {"version", GROUP_GENERAL, OPTION_FLAG, FIELD(version), .help = "show the version",
     .letter = 'V'},
};

const int option_count = COUNT_OF(option_table);

_Static_assert(COUNT_OF(option_table) <= OPTION_LIMIT, "raise OPTION_LIMIT");

const struct option_row *option_find(const char *name, size_t length)
{
    for (int i = 0; i < option_count; i++)
        if (strncmp(option_table[i].name, name, length) == 0 && !option_table[i].name[length])
            return &option_table[i];
    return NULL;
}

const struct option_row *option_find_letter(char letter)
{
    for (int i = 0; i < option_count; i++)
        if (option_table[i].letter == letter)
            return &option_table[i];
    return NULL;
}

const struct option_row *option_suggest(const char *name, size_t length, unsigned groups)
{
    struct suggestion best = suggestion_for(name, length);
    for (int i = 0; i < option_count; i++)
        if (option_table[i].group & groups)
            suggestion_offer(&best, option_table[i].name);
    return best.word ? option_find(best.word, strlen(best.word)) : NULL;
}

bool option_needs_value(const struct option_row *row)
{
    return row->kind != OPTION_CHAT && (row->kind != OPTION_FLAG || row->value);
}
