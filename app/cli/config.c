#include "app/cli/config.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

#include "app/cli/option_table.h"
#include "data/paths.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/unicode.h"

/* Debian's inih can be tuned while running. Elsewhere lines are short, and " ;" ends any value. */
#pragma weak ini_max_line
#pragma weak ini_allow_inline_comments

enum { MOST_PROBLEMS = 10 };

/* inih reports only the first of a file's bad lines, so it is given one line at a time. */
struct parser {
    struct config *config;
    struct settings *settings;
    const char *name;
    int line_number, problem_count;
    const char *line; /* until inih has taken it */
    size_t indent;
    struct buffer system; /* the system prompt so far, while deeper lines may add to it */
    size_t system_indent;
    bool in_system;
};

static void add_problem(struct parser *p, const char *message)
{
    if (++p->problem_count <= MOST_PROBLEMS)
        buffer_printf(&p->config->problems, "%s, line %d: %s\n", p->name, p->line_number, message);
    else if (p->problem_count == MOST_PROBLEMS + 1)
        buffer_printf(&p->config->problems, "%s has more bad lines\n", p->name);
}

/* Takes `value`, which may be NULL for want of memory. */
static bool apply(struct parser *p, const struct option_row *row, char *value, struct error *err)
{
    struct config *c = p->config;
    if (!value || !array_reserve(&c->values, &c->capacity, c->count + 1, sizeof *c->values)) {
        free(value);
        return fail_memory(err);
    }
    c->values[c->count++] = value;
    return option_apply(row, value, ORIGIN_CONFIG, p->settings, err);
}

static size_t length_before_comment(const char *value)
{
    size_t end = 0;
    for (size_t i = 0; value[i]; i++) {
        if (strchr("#;", value[i]) && (i == 0 || isblank((unsigned char)value[i - 1])))
            break;
        if (!isblank((unsigned char)value[i]))
            end = i + 1;
    }
    return end;
}

/* The quote that ends the one with which `value` starts, or NULL. One before a letter is an
 * apostrophe, and one after a backslash only counts if there is no other. */
static const char *closing_quote(const char *value)
{
    for (const char *c = value + 1; *c; c++) {
        if (*c == '\\' && *value == '"' && c[1])
            c++;
        else if (*c == *value && !isalnum((unsigned char)c[1]))
            return c;
    }
    return strrchr(value + 1, *value);
}

/* The text inside quotes, with JSON's escapes in double ones. NULL if `value` is not quoted. */
static char *unquote(const char *value)
{
    const char *close = *value == '"' || *value == '\'' ? closing_quote(value) : NULL;
    if (!close || length_before_comment(close + 1) > 0)
        return NULL;
    json_t *string = json_loadb(value, close + 1 - value, JSON_DECODE_ANY, NULL);
    char *text = string ? strdup(json_string_value(string)) : strndup(value + 1, close - value - 1);
    json_decref(string);
    return text;
}

/* What a value means, for the caller to free. Free text has no comments: "#" may be part of it. */
static char *interpret(const struct option_row *row, const char *value)
{
    bool is_text = row->kind == OPTION_TEXT || row->kind == OPTION_STOP;
    char *text = unquote(value);
    if (!text)
        text = strndup(value, is_text ? strlen(value) : length_before_comment(value));
    if (!text || is_text || strncmp(text, "~/", 2) != 0)
        return text;
    char *path = paths_home(text + 2, &(struct error){0});
    free(text);
    return path;
}

static const struct option_row *find_row(const char *key, struct error *err)
{
    char name[48];
    snprintf(name, sizeof name, "%s", key + strspn(key, "-"));
    for (char *c = name; *c; c++)
        *c = *c == '_' ? '-' : (char)tolower((unsigned char)*c);
    const struct option_row *row = option_find(name, strlen(name));
    if (row && row->in_config)
        return row;
    const struct option_row *meant = option_suggest(name, strlen(name), ~0U);
    if (row)
        fail(err, "%s is only for the command line", name);
    else if (meant && meant->in_config)
        fail(err, "unknown setting '%s'; did you mean %s?", name, meant->name);
    else
        fail(err, "unknown setting '%s'; see 'man hearth.conf'", name);
    return NULL;
}

static int take_pair(void *context, const char *section, const char *key, const char *value)
{
    (void)section;
    struct parser *p = context;
    struct error err;
    const struct option_row *row = find_row(key, &err);
    if (!row || !apply(p, row, interpret(row, value), &err)) {
        add_problem(p, err.message);
    } else if (row->kind == OPTION_TEXT) {
        buffer_add(&p->system, p->settings->system);
        p->system_indent = p->indent;
        p->in_system = true;
    }
    return 1;
}

static char *give_line(char *room, int size, void *context)
{
    struct parser *p = context;
    const char *line = p->line;
    p->line = NULL;
    if (line && strlen(line) + 3 > (size_t)size) {
        add_problem(p, "it is too long; go on with indented lines");
        return NULL;
    }
    return line ? memcpy(room, line, strlen(line) + 1) : NULL;
}

static void end_system(struct parser *p)
{
    while (p->system.size > 0 && p->system.data[p->system.size - 1] == '\n')
        buffer_truncate(&p->system, p->system.size - 1);
    struct error err;
    if (p->in_system &&
        !apply(p, option_find("system", strlen("system")), buffer_take(&p->system), &err))
        add_problem(p, err.message);
    p->in_system = false;
}

static void parse_line(struct parser *p, const char *line)
{
    p->line_number++;
    p->indent = strspn(line, " \t");
    p->line = line + p->indent;
    if (p->in_system && (p->indent > p->system_indent || !*p->line)) {
        buffer_printf(&p->system, "%s%s", p->system.size ? "\n" : "", p->line);
        return;
    }
    end_system(p);
    if (*p->line && ini_parse_stream(give_line, p, take_pair, p) != 0)
        add_problem(p, "write it as name = value");
}

/* One letter in an old encoding, perhaps in a comment, must not cost settings such as no-save. */
static void parse_readable_lines(struct parser *p, const char *bytes, size_t size)
{
    for (const char *at = bytes, *end = bytes + size, *stop; at < end; at = stop + 1) {
        stop = memchr(at, '\n', end - at);
        stop = stop ? stop : end;
        struct buffer line = {0};
        if (text_decode(at, stop - at, p->name, &line, &(struct error){0})) {
            line.data[strcspn(line.data, "\n")] = '\0'; /* was the CR of a CRLF */
            parse_line(p, text_plain_spaces(line.data));
        } else {
            parse_line(p, "");
            add_problem(p, "it is left out");
        }
        buffer_free(&line);
    }
}

static void publish_problems(struct config *c, struct settings *settings)
{
    if (c->problems.size == 0)
        return;
    buffer_truncate(&c->problems, c->problems.size - 1);
    settings->config_problems = buffer_text(&c->problems);
}

void config_parse(struct config *c, const void *bytes, size_t size, const char *name,
                  struct settings *settings)
{
    if (&ini_max_line && &ini_allow_inline_comments) {
        ini_max_line = CONFIG_MAX_LINE_BYTES;
        ini_allow_inline_comments = false;
    }
    struct parser p = {.config = c, .settings = settings, .name = name};
    struct buffer text = {0};
    struct error err;
    if (!text_decode(bytes, size, name, &text, &err)) {
        buffer_printf(&c->problems, "%s\n", err.message);
        parse_readable_lines(&p, bytes, size);
    } else {
        for (char *rest = text_plain_spaces(text.data); rest;)
            parse_line(&p, strsep(&rest, "\n"));
    }
    end_system(&p);
    buffer_free(&text);
    publish_problems(c, settings);
}

void config_load(struct config *c, struct settings *settings)
{
    struct error err;
    struct buffer bytes = {0};
    char *path = paths_find(PLACE_CONFIG, CONFIG_NAME, &err);
    if (path && !file_is_absent(path)) {
        if (file_read(path, CONFIG_MAX_BYTES, &bytes, &err)) {
            config_parse(c, buffer_text(&bytes), bytes.size, path, settings);
        } else {
            buffer_printf(&c->problems, "%s\n", err.message);
            publish_problems(c, settings);
        }
    }
    buffer_free(&bytes);
    free(path);
}

void config_close(struct config *c)
{
    for (size_t i = 0; i < c->count; i++)
        free(c->values[i]);
    free(c->values);
    buffer_free(&c->problems);
    *c = (struct config){0};
}
