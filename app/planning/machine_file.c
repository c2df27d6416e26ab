#include "app/planning/machine_file.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "app/cli/settings.h"
#include "app/cli/suggest.h"
#include "engine/base/file.h"
#include "engine/base/unicode.h"

enum { LONGEST_LINE = 190, LEAST_MEMORY_BYTES = 1000000 };

#define RATING(field) offsetof(struct rating, field)

static const struct key {
    const char *name;
    enum { KEY_NAME, KEY_LIKE, KEY_SIZE, KEY_NUMBER } kind;
    size_t offset;
    const char *unit; /* which a number may be followed by */
    double least, most;
} keys[] = {
    {"name", .kind = KEY_NAME},
    {"like", .kind = KEY_LIKE},
    {"ram", KEY_SIZE, .offset = RATING(ram_bytes)},
    {"vram", KEY_SIZE, .offset = RATING(vram_bytes)},
    {"ram-speed", KEY_NUMBER, RATING(ram_gb_per_s), "GB/s", 0.1, 1e5},
    {"vram-speed", KEY_NUMBER, RATING(vram_gb_per_s), "GB/s", 0.1, 1e5},
    {"disk-speed", KEY_NUMBER, RATING(disk_gb_per_s), "GB/s", 0.001, 1e3},
    {"disk-reads", KEY_NUMBER, RATING(disk_reads_per_s), "a second", 10, 1e9},
    {"handoff", KEY_NUMBER, RATING(handoff_us), "us", 0, 1e5},
    {"launch", KEY_NUMBER, RATING(launch_us), "us", 0, 1e5},
};

enum { FIRST_FIGURE = 2 }; /* among the keys */

struct parser {
    struct rating *rating;
    unsigned given; /* a bit for each key */
    struct error problem;
};

static const struct key *find_key(const char *typed, struct error *err)
{
    char name[32];
    snprintf(name, sizeof name, "%s", typed);
    for (char *c = name; *c; c++)
        *c = *c == '_' || *c == ' ' ? '-' : (char)tolower((unsigned char)*c);
    struct suggestion meant = suggestion_for(name, strlen(name));
    for (size_t i = COUNT_OF(keys); i-- > 0;) { /* "ram-speed" is offered before "ram" */
        const struct key *key = &keys[i];
        if (strcmp(name, key->name) == 0)
            return key;
        suggestion_offer(&meant, key->name);
    }
    if (meant.word)
        fail(err, "unknown key '%s'; did you mean %s?", name, meant.word);
    else
        fail(err, "unknown key '%s'; the usual ones are ram, ram-speed, vram and vram-speed", name);
    return NULL;
}

/* Sizes are written as --ram takes them. */
static bool set_size(uint64_t *field, const struct key *key, const char *value, struct error *err)
{
    struct settings parsed;
    settings_init(&parsed);
    if (!settings_set(&parsed, "ram", value, err) || parsed.ram < 0 ||
        (parsed.ram > 0 && parsed.ram < LEAST_MEMORY_BYTES))
        return fail(err, "%s takes a size with its unit, such as 16GiB, not '%s'", key->name,
                    value);
    *field = (uint64_t)parsed.ram;
    return true;
}

static bool set_number(double *field, const struct key *key, const char *value, struct error *err)
{
    const char *unit;
    if (settings_read_decimal(value, field, &unit) && *field >= key->least && *field <= key->most) {
        unit += strspn(unit, " \t");
        if (!*unit || strcasecmp(unit, key->unit) == 0)
            return true;
    }
    return fail(err, "%s takes a number from %g to %g (%s), not '%s'", key->name, key->least,
                key->most, key->unit, value);
}

static void set_name(struct rating *r, const char *name)
{
    struct buffer inert = {0};
    unicode_make_inert(&inert, name, strlen(name));
    size_t size = inert.size < sizeof r->name ? inert.size : sizeof r->name - 1;
    const char *text = buffer_text(&inert);
    snprintf(r->name, sizeof r->name, "%.*s", (int)utf8_whole_size(text, size), text);
    buffer_free(&inert);
}

static bool set_like(struct parser *p, const char *value, struct error *err)
{
    if (p->given >> FIRST_FIGURE)
        return fail(err, "like must come before the figures that it would replace");
    struct rating named = *p->rating;
    if (!rating_preset(value, p->rating))
        return fail(err, "like takes pc-high, pc-low, a100 or a card such as rtx3060, not '%s'",
                    value);
    memcpy(p->rating->name, named.name, sizeof named.name);
    return true;
}

static bool set(struct parser *p, const struct key *key, const char *value, struct error *err)
{
    unsigned bit = 1U << (key - keys);
    if (p->given & bit)
        return fail(err, "%s is given twice", key->name);
    p->given |= bit;
    void *field = (char *)p->rating + key->offset;
    switch (key->kind) {
    case KEY_NAME:
        if (*value)
            set_name(p->rating, value);
        return true;
    case KEY_LIKE:
        return set_like(p, value, err);
    case KEY_SIZE:
        return set_size(field, key, value, err);
    default:
        return set_number(field, key, value, err);
    }
}

static int take_pair(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    struct parser *p = context;
    size_t length = strlen(value);
    bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
    char plain[LONGEST_LINE + 1];
    snprintf(plain, sizeof plain, "%.*s", (int)length - 2 * quoted, value + quoted);
    const struct key *key = find_key(name, &p->problem);
    return key && set(p, key, plain, &p->problem);
}

/* inih gets one line at a time, so that it takes no indented line for the rest of a value. */
static bool parse_line(struct parser *p, char *line)
{
    char *quoted = strcspn(line, "\"") < strcspn(line, "#;") ? strrchr(line, '"') : NULL;
    char *comment = strpbrk(quoted ? quoted : line, "#;");
    while (comment && comment > line && !isblank((unsigned char)comment[-1]))
        comment = strpbrk(comment + 1, "#;");
    if (comment)
        *comment = '\0';
    line += strspn(line, " \t");
    if (strlen(line) > LONGEST_LINE)
        return fail(&p->problem, "it is longer than %d bytes", LONGEST_LINE);
    fail(&p->problem, "write it as key = value");
    return ini_parse_string(line, take_pair, p) == 0;
}

static bool is_complete(const struct rating *r, const char *path, struct error *err)
{
    const char *missing = !r->ram_bytes                            ? "ram"
                          : r->ram_gb_per_s == 0                   ? "ram-speed"
                          : r->vram_bytes && r->vram_gb_per_s == 0 ? "vram-speed"
                                                                   : NULL;
    return !missing ||
           fail(err, "%s does not give %s; add it, or start with 'like = pc-low'", path, missing);
}

bool machine_file_parse(const void *bytes, size_t size, const char *path, struct rating *out,
                        struct error *err)
{
    *out = rating_default();
    set_name(out, basename(path));
    struct parser p = {.rating = out};
    struct buffer text = {0};
    bool ok = text_decode(bytes, size, path, &text, err);
    char *rest = text.data;
    for (int number = 1; ok && rest; number++)
        ok = parse_line(&p, text_plain_spaces(strsep(&rest, "\n"))) ||
             fail(err, "%s, line %d: %s", path, number, p.problem.message);
    buffer_free(&text);
    return ok && is_complete(out, path, err);
}

static bool refuse_name(const char *name, struct error *err)
{
    struct suggestion nearest = suggestion_for(name, strlen(name));
    struct buffer all = {0};
    for (int i = 0; rating_preset_name(i); i++) {
        suggestion_offer(&nearest, rating_preset_name(i));
        buffer_printf(&all, " %s", rating_preset_name(i));
    }
    fail_usage(err, "there is no machine '%s'%s%s%s\nGive a file, or one of:%s", name,
               nearest.word ? "; did you mean " : "", nearest.word ? nearest.word : "",
               nearest.word ? "?" : "", buffer_text(&all));
    buffer_free(&all);
    return false;
}

bool machine_file_find(const char *name_or_path, struct rating *out, struct error *err)
{
    if (rating_preset(name_or_path, out))
        return true;
    if (!file_exists(name_or_path))
        return refuse_name(name_or_path, err);
    struct buffer bytes = {0};
    bool ok = file_read(name_or_path, MACHINE_FILE_LIMIT_BYTES, &bytes, err) &&
              machine_file_parse(buffer_text(&bytes), bytes.size, name_or_path, out, err);
    buffer_free(&bytes);
    return ok;
}
