#include "app/cli/settings.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "app/cli/option_table.h"
#include "data/contexts.h"
#include "engine/base/unicode.h"

static const struct {
    const char *name;
    double budget;
} sparsity_levels[] = {
    {"auto", SPARSITY_AUTO}, {"off", 0}, {"safe", SPARSITY_SAFE}, {"fast", SPARSITY_FAST}};

void settings_init(struct settings *s)
{
    *s = (struct settings){
        .sparsity = SPARSITY_AUTO,
        .speculate = "auto",
        .vram = -1,
        .ram = -1,
        .placement = "best",
        .sampling = {-1, -1, -1, -1, -1, SEED_RANDOM},
        .saved_contexts = CONTEXTS_DEFAULT_CAP_BYTES,
        .theme = "auto",
        .mouse = true,
        .panel = true,
        .prompt_tokens = 512,
        .generate_tokens = 128,
    };
}

int settings_given_context(const struct settings *s, int otherwise)
{
    return s->context && settings_origin(s, "context") == ORIGIN_USER ? s->context : otherwise;
}

const char *sparsity_name(double budget)
{
    for (size_t i = 0; i < COUNT_OF(sparsity_levels); i++)
        if (sparsity_levels[i].budget == budget)
            return sparsity_levels[i].name;
    return NULL;
}

static bool is_one_of(const char *word, const char *words)
{
    size_t length = strlen(word);
    for (const char *next = words; next && *next;) {
        size_t span = strcspn(next, "|");
        if (span == length && strncmp(next, word, span) == 0)
            return true;
        next += span + (next[span] == '|');
    }
    return false;
}

bool settings_read_decimal(const char *text, double *number, const char **end)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    char *rest = NULL;
    *number = plain ? strtod_l(text, &rest, plain) : NAN;
    if (plain)
        freelocale(plain);
    *end = rest;
    return isfinite(*number) && rest != text && !memchr(text, 'x', rest - text);
}

static bool read_in_range(const char *text, double least, double most, double *number)
{
    const char *end;
    return settings_read_decimal(text, number, &end) && !*end && *number >= least &&
           *number <= most;
}

static bool read_integer(const char *text, double least, double most, int *integer)
{
    double number;
    if (strpbrk(text, ".eE") || !read_in_range(text, least, most, &number))
        return false;
    *integer = (int)number;
    return true;
}

static bool read_digits(const char *text, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

/* "700M", "1.5 GB" and "4GiB", or plain bytes. */
static bool read_size(const char *text, int64_t *bytes)
{
    static const char prefixes[] = "kmgt";
    double number;
    const char *unit;
    if (!settings_read_decimal(text, &number, &unit) || number < 0)
        return false;
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix) {
        bool binary = tolower((unsigned char)unit[1]) == 'i';
        number *= pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
        unit += 1 + binary;
    } else if (number != floor(number)) {
        return false;
    }
    if ((*unit && strcasecmp(unit, "b") != 0) || number > 0x1p62)
        return false;
    *bytes = llround(number);
    return true;
}

static bool set_flag(bool *field, const char *value, struct error *err)
{
    *field = !value || is_one_of(value, "on|true|yes|1|On|True|Yes|ON|TRUE|YES");
    return *field || is_one_of(value, "off|false|no|0|Off|False|No|OFF|FALSE|NO") ||
           fail(err, "on or off");
}

static bool set_word(const char **field, const char *value, const char *words, struct error *err)
{
    *field = value;
    if (is_one_of(value, words))
        return true;
    fail(err, "%s", "");
    for (const char *bar; (bar = strchr(words, '|')); words = bar + 1)
        fail(err, "%s%.*s%s", err->message, (int)(bar - words), words,
             strchr(bar + 1, '|') ? ", " : " or ");
    return fail(err, "%s%s", err->message, words);
}

static bool set_number(float *field, const char *value, const struct option_row *row,
                       struct error *err)
{
    double number;
    if (!read_in_range(value, row->least, row->most, &number))
        return fail(err, "a number from %g to %g", row->least, row->most);
    *field = (float)number;
    return true;
}

static bool set_sparsity(double *field, const char *value, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(sparsity_levels); i++)
        if (strcmp(value, sparsity_levels[i].name) == 0) {
            *field = sparsity_levels[i].budget;
            return true;
        }
    return read_in_range(value, 0, 10, field) ||
           fail(err, "auto, off, safe, fast, or a KL budget from 0 to 10");
}

static bool add_stop(struct stop_list *stops, const char *value, struct error *err)
{
    if (!*value || stops->count == MAX_STOPS)
        return fail(err, "some text, at most %d times", MAX_STOPS);
    stops->texts[stops->count++] = value;
    return true;
}

static bool add_file(struct file_list *files, const char *value, struct error *err)
{
    if (!*value || files->count == MAX_TEXTS)
        return fail(err, "a file, at most %d times", MAX_TEXTS);
    files->paths[files->count++] = value;
    return true;
}

static bool set_chat(struct settings *s, const char *value, struct error *err)
{
    uint64_t id = 0;
    bool numbered = value && read_digits(value, &id) && id <= INT64_MAX;
    s->continue_chat = numbered ? (int64_t)id : -1;
    s->chat_name = numbered ? NULL : value;
    return !value || (numbered ? id > 0 : *value != '\0') || fail(err, "a chat's number or title");
}

/* On failure, `err` holds only what would have been accepted. */
static bool set_field(const struct option_row *row, const char *value, struct settings *s,
                      struct error *err)
{
    void *field = (char *)s + row->offset;
    bool special = value && is_one_of(value, row->words); /* "auto", "random", "off" */
    switch (row->kind) {
    case OPTION_FLAG:
        return set_flag(field, value, err);
    case OPTION_TEXT:
        *(const char **)field = value;
        return utf8_is_valid(value, strlen(value)) || fail(err, "UTF-8, which iconv can make");
    case OPTION_FILE:
    case OPTION_FOLDER:
    case OPTION_MODEL:
    case OPTION_ROLE:
        *(const char **)field = value;
        return *value || fail(err, "a name");
    case OPTION_PATHS:
        return *value || fail(err, "a path");
    case OPTION_WORD:
        return set_word(field, value, row->words, err);
    case OPTION_INTEGER:
        return read_integer(value, row->least, row->most, field) ||
               fail(err, "a whole number from %.0f to %.0f", row->least, row->most);
    case OPTION_NUMBER:
        return set_number(field, value, row, err);
    case OPTION_SIZE:
        *(int64_t *)field = -1;
        return special || read_size(value, field) || fail(err, "a size such as 700M, 6G or 8GiB");
    case OPTION_SEED:
        *(uint64_t *)field = SEED_RANDOM;
        return special || read_digits(value, field) || fail(err, "a whole number, or random");
    case OPTION_SPARSITY:
        return set_sparsity(field, value, err);
    case OPTION_GPU:
        *(int *)field = GPU_OFF;
        return special || read_integer(value, 0, row->most, field) ||
               fail(err, "a card's number, from 0, or off");
    case OPTION_FILES:
        return add_file(field, value, err);
    case OPTION_STOP:
        return add_stop(field, value, err);
    case OPTION_CHAT:
        return set_chat(s, value, err);
    }
    return false;
}

bool option_apply(const struct option_row *row, const char *value, enum origin origin,
                  struct settings *s, struct error *err)
{
    struct settings changed = *s;
    uint8_t *row_origin = &changed.origins[row - option_table];
    if (row->kind == OPTION_STOP && *row_origin != origin)
        changed.stops.count = 0; /* the command line replaces the config file's list */
    *row_origin = origin;
    if (!set_field(row, value, &changed, err))
        return fail_usage(err, "%s takes %s, not '%.80s'", row->name, err->message, value);
    *s = changed;
    return true;
}

enum origin settings_origin(const struct settings *s, const char *name)
{
    const struct option_row *row = option_find(name, strlen(name));
    return row ? s->origins[row - option_table] : ORIGIN_DEFAULT;
}

bool settings_set(struct settings *s, const char *name, const char *value, struct error *err)
{
    const struct option_row *row = option_find(name, strlen(name));
    if (!row)
        return fail_usage(err, "there is no setting called '%.80s'", name);
    return option_apply(row, value ? value : "", ORIGIN_USER, s, err);
}
