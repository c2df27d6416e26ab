/* The draft's attached files: the commands for them, and what they will cost. */
#include <stdlib.h>
#include <string.h>

#include "app/screen/state.h"
#include "engine/base/numbers.h"

enum {
    NAMES_BYTES = 48, /* past which the files are counted instead of named */
    MOST_WORDS_IN_NAME = 16,
    MOST_NAMED_CHANGES = 3,
};

struct paths {
    char **items;
    size_t count, capacity;
};

/* A word ends at a blank, unless that is in quotes or after a backslash. */
static const char *word_end(const char *word)
{
    const char *close = strchr("'\"", *word) ? strchr(word + 1, *word) : NULL;
    if (close)
        return close + 1;
    while (*word && !strchr(" \t\n", *word))
        word += word[0] == '\\' && word[1] ? 2 : 1;
    return word;
}

static char *path_between(const char *start, const char *end)
{
    char *typed = strndup(start, end - start), *path = typed ? outside_path(typed) : NULL;
    free(typed);
    return path;
}

/* Blanks need no quotes: the longest run of words that names a file is one path. */
static const char *path_end(const char *start)
{
    const char *best = word_end(start), *end = best;
    for (int words = 1; *end && words < MOST_WORDS_IN_NAME; words++) {
        end += strspn(end, " \t\n");
        end = *end ? word_end(end) : end;
        char *path = path_between(start, end);
        best = path && attachments_can_find(path) ? end : best;
        free(path);
    }
    return best;
}

static bool split_paths(const char *typed, struct paths *paths, struct error *err)
{
    while (*(typed += strspn(typed, " \t\n"))) {
        const char *end = path_end(typed);
        if (paths->count == ATTACHMENTS_LIMIT)
            return fail(err, "A message can have up to %d files.", ATTACHMENTS_LIMIT);
        if (!array_reserve(&paths->items, &paths->capacity, paths->count + 1, sizeof(char *)) ||
            !(paths->items[paths->count++] = path_between(typed, end)))
            return fail_memory(err);
        typed = end;
    }
    return true;
}

void attach_count(struct screen *s, bool warns)
{
    struct draft *d = &s->draft;
    struct buffer text = {0};
    attachments_write(&d->files, &text);
    d->file_tokens = 0;
    d->count_warns = warns;
    d->count_request =
        text.size ? client_send(s->client, &(struct request){REQUEST_COUNT, .text = text.data}) : 0;
    buffer_free(&text);
}

void attach_hear_count(struct screen *s, const struct event *event)
{
    const struct model_facts *model = meter_model(&s->meter);
    s->draft.count_request = 0;
    s->draft.file_tokens = event->error ? 0 : event->count;
    if (s->draft.count_warns && model && s->draft.file_tokens >= model->context)
        notify_too_long(s, s->draft.file_tokens, "/detach drops files");
}

bool attach_files(struct screen *s, const char *typed)
{
    struct paths paths = {0};
    struct buffer notes = {0};
    bool ok = split_paths(typed, &paths, &s->error) &&
              attachments_add(&s->draft.files, paths.items, paths.count, false, &notes, &s->error);
    if (ok && notes.size)
        notify(s, TONE_PLAIN, "%s", notes.data);
    if (ok)
        attach_count(s, true);
    while (paths.count)
        free(paths.items[--paths.count]);
    free(paths.items);
    buffer_free(&notes);
    return ok;
}

bool attach_drop(struct screen *s, const char *typed)
{
    char *name = outside_path(typed);
    bool ok = name ? !*name || attachments_drop(&s->draft.files, name, &s->error)
                   : fail_memory(&s->error);
    if (!*typed)
        attachments_free(&s->draft.files);
    if (ok)
        attach_count(s, true);
    free(name);
    return ok;
}

void attach_note_changes(struct screen *s)
{
    const struct attachments *files = &s->draft.files;
    struct buffer names = {0};
    size_t changed = 0;
    for (size_t i = 0; i < files->count; i++)
        if (attachment_has_changed(&files->items[i]) && ++changed <= MOST_NAMED_CHANGES)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", files->items[i].name);
    if (changed > MOST_NAMED_CHANGES)
        buffer_printf(&names, " and %zu more", changed - MOST_NAMED_CHANGES);
    if (changed)
        notify(s, TONE_WARNING,
               "%s changed since then. The old text will be sent, unless /file reads the new.",
               buffer_text(&names));
    buffer_free(&names);
}

void attach_describe(const struct draft *d, struct buffer *status)
{
    struct buffer names = {0};
    for (size_t i = 0; i < d->files.count && names.size <= NAMES_BYTES; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", d->files.items[i].name);
    if (names.size > NAMES_BYTES && d->files.count > 1)
        buffer_printf(status, " · attached: %zu files", d->files.count);
    else if (names.size)
        buffer_printf(status, " · attached: %s",
                      names.size > NAMES_BYTES ? basename(names.data) : names.data);
    if (d->file_tokens)
        buffer_printf(status, ", %d tokens", d->file_tokens);
    buffer_free(&names);
}
