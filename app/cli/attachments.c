#include "app/cli/attachments.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/cli/suggest.h"
#include "data/paths.h"
#include "data/project.h"
#include "engine/base/file.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "tui/text/message.h"

enum { LARGEST_FILE_BYTES = 64 << 20 }; /* from which some lines may be taken */
enum { MOST_NAMED = 3 };

/* A path, and the lines that are wanted, from 1. `first` is 0 for the whole file. */
struct part {
    char path[PATH_MAX];
    long first, last;
};

struct gathering {
    struct attachments found;
    size_t taken; /* files, counting repeats */
    bool may_wait;
    struct project left_out; /* its counts */
    size_t unread;           /* binary, too large or locked */
    struct buffer unread_names;
    struct error *err;
};

static void attachment_free(struct attachment *file)
{
    free(file->name);
    free(file->text);
}

void attachments_free(struct attachments *a)
{
    for (size_t i = 0; i < a->count; i++)
        attachment_free(&a->items[i]);
    free(a->items);
    *a = (struct attachments){0};
}

static struct attachment *find_same(const struct attachments *a, const struct attachment *file)
{
    for (struct attachment *other = a->items; other && other < a->items + a->count; other++)
        if (strcmp(other->name, file->name) == 0 ||
            (file->inode && other->inode == file->inode && strcmp(other->text, file->text) == 0))
            return other;
    return NULL;
}

/* Takes the strings of `file`, unless memory has run out. */
static bool put(struct attachments *a, struct attachment file)
{
    if (!file.name || !file.text ||
        !array_reserve(&a->items, &a->capacity, a->count + 1, sizeof file))
        return false;
    struct attachment *place = find_same(a, &file);
    if (place) {
        a->bytes -= strlen(place->text);
        attachment_free(place);
    }
    *(place ? place : &a->items[a->count++]) = file;
    a->bytes += strlen(file.text);
    return true;
}

static bool check_limits(size_t count, size_t bytes, struct error *err)
{
    return (count <= ATTACHMENTS_LIMIT && bytes <= ATTACHMENTS_LIMIT_BYTES) ||
           fail(err, "that is over the limit of %d files and %d MiB to a message; name fewer",
                ATTACHMENTS_LIMIT, ATTACHMENTS_LIMIT_BYTES >> 20);
}

static struct part part_named(const char *typed)
{
    struct part part = {0};
    const char *home = strncmp(typed, "~/", 2) == 0 ? paths_variable("HOME") : NULL;
    snprintf(part.path, sizeof part.path, "%s%s", home ? home : "", typed + (home != NULL));
    char *colon = strrchr(part.path, ':'), *end;
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789-")] ||
        file_exists(part.path))
        return part;
    long first = strtol(colon + 1, &end, 10), last = first;
    if (*end == '-')
        last = *++end ? strtol(end, &end, 10) : LONG_MAX;
    if (first > 0 && !*end) {
        *colon = '\0';
        part.first = first;
        part.last = last;
    }
    return part;
}

bool attachments_can_find(const char *path)
{
    return file_exists(part_named(path).path);
}

/* What follows `folder` and a slash in `path`, or NULL. */
static const char *path_below(const char *path, const char *folder)
{
    size_t size = folder ? strlen(folder) : 0;
    return size && strncmp(path, folder, size) == 0 && path[size] == '/' ? path + size + 1 : NULL;
}

/* However the path was spelt, its name is the same. */
static char *name_of(const struct part *part)
{
    const char *file = basename(part->path), *rest;
    char folder[PATH_MAX + 1], real[PATH_MAX], here[PATH_MAX], whole[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(file - part->path), part->path);
    if (realpath(folder, real))
        snprintf(whole, sizeof whole, "%s/%s", real[1] ? real : "", file);
    else
        snprintf(whole, sizeof whole, "%s", part->path);
    struct buffer name = {0};
    if (!(rest = path_below(whole, getcwd(here, sizeof here))) &&
        (rest = path_below(whole, paths_variable("HOME"))))
        buffer_add(&name, "~/");
    utf8_mend(&name, rest ? rest : whole, strlen(rest ? rest : whole));
    if (part->first)
        buffer_printf(&name, ":%ld", part->first);
    if (part->first < part->last)
        buffer_printf(&name, "-%ld", part->last);
    for (char *at = name.data; at && (at = strpbrk(at, "\"\n"));)
        *at = '_';
    return buffer_take(&name);
}

/* Leaves only the part's lines in `text`, and brings `last` back to the last that there is. */
static bool keep_lines(struct part *part, struct buffer *text, struct error *err)
{
    if (part->last < part->first)
        return fail(err, "%s:%ld-%ld ends before it starts", part->path, part->first, part->last);
    const char *start = NULL, *end = text->data;
    long lines = 0;
    for (; *end && lines < part->last; end += *end == '\n') {
        start = ++lines == part->first ? end : start;
        end = strchrnul(end, '\n');
    }
    if (!start)
        return fail(err, "%s has no line %ld: its last is %ld", part->path, part->first, lines);
    part->last = lines;
    memmove(text->data, start, end - start);
    buffer_truncate(text, end - start);
    return true;
}

/* Through a mapping, only as much of a binary file is read as shows that it is one. */
static bool read_text(const char *path, const struct stat *status, size_t limit_bytes,
                      struct buffer *text, struct error *err)
{
    struct mapping file = {0};
    if (S_ISREG(status->st_mode) && (size_t)status->st_size > limit_bytes)
        return fail(err, "%s is over the limit of %zu MiB", path, limit_bytes >> 20);
    if (status->st_size < getpagesize() * 4 || !mapping_open(&file, path, err))
        return text_read(path, limit_bytes, text, err);
    bool ok = text_decode(file.data, file.size, path, text, err);
    mapping_close(&file);
    return ok;
}

static bool read_part(struct part *part, bool may_wait, struct attachment *file, struct error *err)
{
    struct stat status = {0};
    if (stat(part->path, &status) == 0 && !S_ISREG(status.st_mode) && !may_wait)
        return fail(err, "%s is a pipe or a device; name a file", part->path);
    struct buffer text = {0};
    size_t limit_bytes = part->first ? LARGEST_FILE_BYTES : ATTACHMENT_LIMIT_BYTES;
    bool ok = read_text(part->path, &status, limit_bytes, &text, err) &&
              (!part->first || keep_lines(part, &text, err));
    while (text.size && text.data[text.size - 1] == '\n')
        buffer_truncate(&text, text.size - 1);
    if (ok)
        *file = (struct attachment){name_of(part), buffer_take(&text), status.st_ino};
    buffer_free(&text);
    return ok;
}

bool attachment_has_changed(const struct attachment *file)
{
    struct part part = part_named(file->name);
    struct attachment now = {0};
    bool changed = read_part(&part, false, &now, &(struct error){0}) && now.text &&
                   strcmp(now.text, file->text) != 0;
    attachment_free(&now);
    return changed;
}

static bool keep(struct gathering *g, struct attachment file)
{
    g->taken++;
    if (put(&g->found, file))
        return check_limits(g->found.count, g->found.bytes, g->err);
    attachment_free(&file);
    return fail_memory(g->err);
}

/* A file that a folder or a glob brought along is passed over if it cannot be read as text. */
static bool add_if_text(struct gathering *g, const char *path)
{
    struct part part = {0};
    struct attachment file;
    snprintf(part.path, sizeof part.path, "%s", path);
    if (read_part(&part, false, &file, &(struct error){0}))
        return keep(g, file);
    if (++g->unread <= MOST_NAMED)
        buffer_printf(&g->unread_names, "%s%s", g->unread > 1 ? ", " : "", basename(path));
    return true;
}

static bool add_folder(struct gathering *g, const char *folder, const char *pattern)
{
    struct listing *files = &g->left_out.files;
    bool ok = project_list(&g->left_out, folder, pattern, g->err);
    for (size_t i = 0; ok && i < files->count; i++)
        ok = add_if_text(g, files->items[i].name);
    listing_free(files);
    return ok;
}

static bool add_glob(struct gathering *g, char *pattern)
{
    if (strstr(pattern, "**")) {
        char *slash = memrchr(pattern, '/', strcspn(pattern, "*?["));
        if (slash)
            *slash = '\0';
        return add_folder(g, !slash ? "." : *pattern ? pattern : "/", slash ? slash + 1 : pattern);
    }
    glob_t matches = {0};
    bool ok = glob(pattern, GLOB_BRACE | GLOB_MARK, NULL, &matches) != GLOB_NOSPACE ||
              fail_memory(g->err);
    for (size_t i = 0; ok && i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        ok = *basename(path) ? add_if_text(g, path) : add_folder(g, path, NULL);
    }
    globfree(&matches);
    return ok;
}

/* Names the nearest thing to the first part of the path that is not there. */
static bool refuse_missing(const char *path, struct error *err)
{
    char folder[PATH_MAX + 1], nearest[NAME_MAX + 1] = "";
    const char *name = path;
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        snprintf(folder, sizeof folder, "%.*s/", (int)(slash - path), path);
        if (!file_exists(folder))
            break;
    }
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    struct suggestion best = suggestion_for(name, strcspn(name, "/"));
    DIR *entries = opendir(folder);
    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        best.word = NULL;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            suggestion_offer(&best, entry->d_name);
        if (best.word)
            snprintf(nearest, sizeof nearest, "%s", best.word);
    }
    if (entries)
        closedir(entries);
    fail(err, "%s: %s", path, strerror(ENOENT));
    return *nearest && fail(err, "%s; did you mean %.*s%s%s?", err->message, (int)(name - path),
                            path, nearest, strchrnul(name, '/'));
}

static void note_count(struct buffer *list, size_t count, const char *what)
{
    if (count)
        buffer_printf(list, "%s %zu %s", list->size ? ";" : "Left out:", count, what);
}

static void note_left_out(const struct gathering *g, struct buffer *notes)
{
    struct buffer list = {0};
    note_count(&list, g->unread, "binary, too large or unreadable");
    if (g->unread)
        buffer_printf(&list, " (%s%s)", buffer_text(&g->unread_names),
                      g->unread > MOST_NAMED ? ", ..." : "");
    note_count(&list, g->left_out.ignored, "in .gitignore");
    note_count(&list, g->left_out.hidden, "hidden");
    note_count(&list, g->left_out.irregular, "linked, special or locked");
    if (list.size)
        buffer_printf(notes, "%s%s.", notes->size ? " " : "", list.data);
    buffer_free(&list);
}

static bool add_path(struct gathering *g, const char *typed, struct buffer *notes)
{
    struct part part = part_named(typed);
    struct attachment file;
    bool absent = file_is_absent(part.path), is_glob = absent && strpbrk(part.path, "*?[{");
    if (absent && !is_glob)
        return refuse_missing(part.path, g->err);
    if (!is_glob && !is_folder(part.path)) {
        if (!read_part(&part, g->may_wait, &file, g->err))
            return false;
        if (file.text && !*file.text)
            buffer_printf(notes, "%s%s is empty.", notes->size ? " " : "", typed);
        return keep(g, file);
    }
    if (part.first)
        return fail(g->err, "%s: lines can be taken from a single file only", typed);
    size_t taken = g->taken;
    if (!(is_glob ? add_glob(g, part.path) : add_folder(g, part.path, NULL)))
        return false;
    if (g->taken > taken)
        return true;
    struct buffer why = {0};
    note_left_out(g, &why);
    fail(g->err, "%s %s no text file%s%s", typed, is_glob ? "matches" : "holds",
         why.size ? ". " : "", buffer_text(&why));
    buffer_free(&why);
    return false;
}

/* Moves what was found into `a`, if all of it may go there. */
static bool merge(struct attachments *a, struct attachments *found, struct error *err)
{
    size_t count = a->count + found->count, bytes = a->bytes + found->bytes;
    for (size_t i = 0; i < found->count; i++) {
        const struct attachment *old = find_same(a, &found->items[i]);
        count -= old != NULL;
        bytes -= old ? strlen(old->text) : 0;
    }
    if (!check_limits(count, bytes, err))
        return false;
    if (!array_reserve(&a->items, &a->capacity, a->count + found->count + 1, sizeof *a->items))
        return fail_memory(err);
    for (size_t i = 0; i < found->count; i++)
        put(a, found->items[i]);
    found->count = 0;
    return true;
}

bool attachments_add(struct attachments *a, char *const *paths, size_t count, bool may_wait,
                     struct buffer *notes, struct error *err)
{
    struct gathering g = {.may_wait = may_wait, .err = err};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_path(&g, paths[i], notes);
    ok = ok && merge(a, &g.found, err);
    note_left_out(&g, notes);
    attachments_free(&g.found);
    buffer_free(&g.unread_names);
    return ok;
}

static bool is_meant(const char *name, const char *wanted)
{
    size_t size = strlen(wanted);
    return (strncmp(name, wanted, size) == 0 && (strchr(":/", name[size]) || !*basename(wanted))) ||
           strcmp(basename(name), wanted) == 0 || fnmatch(wanted, name, 0) == 0;
}

bool attachments_drop(struct attachments *a, const char *name, struct error *err)
{
    struct part part = part_named(name);
    char *respelt = name_of(&part);
    struct suggestion nearest = suggestion_for(name, strlen(name));
    size_t kept = 0, before = a->count;
    for (size_t i = 0; i < before; i++) {
        struct attachment *file = &a->items[i];
        if (is_meant(file->name, name) || (respelt && *respelt && is_meant(file->name, respelt))) {
            a->bytes -= strlen(file->text);
            attachment_free(file);
        } else {
            suggestion_offer(&nearest, file->name);
            suggestion_offer(&nearest, basename(file->name));
            a->items[kept++] = *file;
        }
    }
    free(respelt);
    a->count = kept;
    if (kept < before)
        return true;
    fail(err, "%s is not attached", name);
    return nearest.word && fail(err, "%s; did you mean %s?", err->message, nearest.word);
}

void attachments_write(const struct attachments *a, struct buffer *message)
{
    for (size_t i = 0; i < a->count; i++)
        buffer_printf(message, ATTACHMENT_OPEN "%s" ATTACHMENT_NAME_END "%s" ATTACHMENT_CLOSE,
                      a->items[i].name, a->items[i].text);
}

struct attachments_title attachments_title(const char *message)
{
    struct attachments_title title = {0};
    struct fold file;
    if (!message_find_file(message, &file))
        return title;
    const char *words = message_after_files(message);
    words += strspn(words, " \t\n");
    const char *from = *words ? words : file.name;
    size_t size = *words ? strcspn(words, "\n") : file.name_size;
    memcpy(title.text, from, utf8_whole_size(from, MIN(size, sizeof title.text - 1)));
    return title;
}

const char *attachments_take(struct attachments *a, const char *message)
{
    for (struct fold fold; message_find_file(message, &fold); message = fold.after) {
        struct attachment file = {.name = strndup(fold.name, fold.name_size),
                                  .text = strndup(fold.body, fold.body_size)};
        if (!file.name || !file.text ||
            !array_reserve(&a->items, &a->capacity, a->count + 1, sizeof file)) {
            attachment_free(&file);
            break;
        }
        a->items[a->count++] = file; /* in an older message, two may share a name */
        a->bytes += fold.body_size;
    }
    return message;
}
