#include "data/project.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "data/paths.h"
#include "engine/base/file.h"

enum { IGNORE_FILE_LIMIT_BYTES = 1 << 20 };

/* A line of a .gitignore. */
struct rule {
    char *pattern;
    size_t base; /* bytes in the real path of its folder, the last slash included */
    bool negated, folders_only, anchored;
};

struct walk {
    struct project *project;
    const char *given, *pattern;
    struct buffer path; /* the real one of the entry at hand; a folder's ends in a slash */
    size_t top;         /* bytes of it that stand for `given` */
    struct rule *rules; /* of two that match, the later wins */
    size_t rule_count, rule_capacity, entries;
};

/* Whether the first parts of a pattern and of a path match. */
static bool part_matches(const char *pattern, const char *path)
{
    char wanted[PATH_MAX], name[NAME_MAX + 1];
    size_t wanted_size = strcspn(pattern, "/"), name_size = strcspn(path, "/");
    if (wanted_size >= sizeof wanted || name_size >= sizeof name)
        return false;
    *(char *)mempcpy(wanted, pattern, wanted_size) = '\0';
    *(char *)mempcpy(name, path, name_size) = '\0';
    return fnmatch(wanted, name, 0) == 0;
}

static const char *next_part(const char *path)
{
    path = strchrnul(path, '/');
    return path + (*path == '/');
}

/* After a mismatch only the last ** need take one more folder, so the time is never exponential. */
static bool path_matches(const char *pattern, const char *path)
{
    const char *after_stars = NULL, *taken = NULL;
    while (*path) {
        if (strcmp(pattern, "**") == 0)
            return true;
        if (strncmp(pattern, "**/", 3) == 0) {
            pattern = after_stars = pattern + 3;
            taken = path;
        } else if (*pattern && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (after_stars) {
            pattern = after_stars;
            path = taken = next_part(taken);
        } else {
            return false;
        }
    }
    return !*pattern;
}

static void add_rule(struct walk *w, char *line, size_t base)
{
    struct rule rule = {.base = base, .negated = *line == '!'};
    size_t size = strcspn(line, "\r");
    while (size && line[size - 1] == ' ' && (size < 2 || line[size - 2] != '\\'))
        size--;
    rule.folders_only = size && line[size - 1] == '/';
    line[size - rule.folders_only] = '\0';
    if (!*line || *line == '#')
        return;
    line += rule.negated;
    rule.anchored = strchr(line, '/');
    if (array_reserve(&w->rules, &w->rule_capacity, w->rule_count + 1, sizeof rule) &&
        (rule.pattern = strdup(line + (*line == '/'))))
        w->rules[w->rule_count++] = rule;
    else
        w->project->files.failed = true;
}

/* Takes `path`. Git reads the file as bytes, whatever its encoding. */
static void read_rules(struct walk *w, char *path, size_t base)
{
    struct buffer text = {0};
    struct stat status;
    if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file_read(path, IGNORE_FILE_LIMIT_BYTES, &text, &(struct error){0});
    char *rest = text.data;
    if (rest && strncmp(rest, "\ufeff", strlen("\ufeff")) == 0)
        rest += strlen("\ufeff");
    while (rest)
        add_rule(w, strsep(&rest, "\n"), base);
    buffer_free(&text);
    free(path);
}

/* The path of `name` in the folder that the first `base` bytes of the walk's path name. */
static char *path_in(const struct walk *w, size_t base, const char *name)
{
    return string_format("%.*s%s", (int)base, w->path.data, name);
}

static bool is_repository(const struct walk *w, size_t base)
{
    char *git = path_in(w, base, ".git");
    bool exists = git && file_exists(git);
    free(git);
    return exists;
}

/* The rules that the repository, if there is one, has for the top folder and all in it. */
static void inherit_rules(struct walk *w)
{
    size_t root = w->top;
    while (root && (w->path.data[root - 1] != '/' || !is_repository(w, root)))
        root--;
    if (!root)
        return;
    read_rules(w, paths_beside(PLACE_CONFIG, "git/ignore", &(struct error){0}), root);
    read_rules(w, path_in(w, root, ".git/info/exclude"), root);
    for (size_t base = root; base < w->top; base++)
        if (w->path.data[base - 1] == '/')
            read_rules(w, path_in(w, base, ".gitignore"), base);
}

static void forget_rules(struct walk *w, size_t kept)
{
    while (w->rule_count > kept)
        free(w->rules[--w->rule_count].pattern);
}

static bool is_ignored(const struct walk *w, const char *name, bool folder)
{
    for (size_t i = w->rule_count; i-- > 0;) {
        const struct rule *rule = &w->rules[i];
        if ((folder || !rule->folders_only) &&
            (rule->anchored ? path_matches(rule->pattern, w->path.data + rule->base)
                            : fnmatch(rule->pattern, name, 0) == 0))
            return !rule->negated;
    }
    return false;
}

static void visit_folder(struct walk *w, int depth);

static void visit_entry(struct walk *w, const char *name, int depth)
{
    struct project *p = w->project;
    struct stat status = {0};
    lstat(w->path.data, &status);
    bool folder = S_ISDIR(status.st_mode);
    if (!folder && w->pattern && !path_matches(w->pattern, w->path.data + w->top))
        return;
    if (*name == '.') {
        p->hidden++;
    } else if (is_ignored(w, name, folder)) {
        p->ignored++;
    } else if (folder && depth < PROJECT_DEPTH_LIMIT) {
        buffer_add(&w->path, "/");
        visit_folder(w, depth + 1);
    } else if (S_ISREG(status.st_mode)) {
        char *path = string_format("%s/%s", w->given, w->path.data + w->top);
        p->files.failed |= !path || !listing_add(&p->files, path, status.st_size);
        free(path);
    } else {
        p->irregular++;
    }
}

static void visit_folder(struct walk *w, int depth)
{
    size_t base = w->path.size, inherited = w->rule_count;
    DIR *folder = opendir(w->path.data);
    w->project->irregular += !folder;
    if (!folder)
        return;
    read_rules(w, path_in(w, base, ".gitignore"), base);
    for (struct dirent *entry; w->entries <= PROJECT_ENTRY_LIMIT && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        w->entries++;
        buffer_truncate(&w->path, base);
        buffer_add(&w->path, entry->d_name);
        if (!w->path.failed)
            visit_entry(w, entry->d_name, depth);
    }
    closedir(folder);
    forget_rules(w, inherited);
}

bool project_list(struct project *p, const char *folder, const char *pattern, struct error *err)
{
    char real[PATH_MAX];
    if (!realpath(folder, real))
        return fail_errno(err, "cannot open %s", folder);
    struct walk w = {.project = p, .given = folder, .pattern = pattern};
    buffer_printf(&w.path, "%s%s", real, real[1] ? "/" : "");
    w.top = w.path.size;
    if (!w.path.failed) {
        inherit_rules(&w);
        visit_folder(&w, 0);
    }
    bool ok = !(w.path.failed || p->files.failed) || fail_memory(err);
    forget_rules(&w, 0);
    free(w.rules);
    buffer_free(&w.path);
    listing_sort(&p->files);
    return ok && (w.entries <= PROJECT_ENTRY_LIMIT ||
                  fail(err, "%s holds over %d files and folders; name a part of it", folder,
                       PROJECT_ENTRY_LIMIT));
}
