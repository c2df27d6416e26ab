#include "app/screen/offers.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "app/cli/roles.h"
#include "app/screen/state.h"
#include "data/catalog.h"
#include "engine/base/unicode.h"
#include "planner/machine.h"

enum { MOST_OFFERS = 2000, LONGEST_DRAFT = 4096 };

void offers_clear(struct offers *o)
{
    for (size_t i = 0; i < o->count; i++)
        free((char *)o->items[i].text);
    free(o->items);
    free(o->stem);
    *o = (struct offers){0};
}

/* Takes `text`, and offers it if it starts with `typed`. */
static void offer(struct offers *o, const char *typed, char *text, const char *argument,
                  const char *help)
{
    if (text && strncmp(text, typed, strlen(typed)) == 0 && o->count < MOST_OFFERS &&
        array_reserve(&o->items, &o->capacity, o->count + 1, sizeof *o->items))
        o->items[o->count++] = (struct offer){text, argument ? argument : "", help};
    else
        free(text);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct offer *)a)->text, ((const struct offer *)b)->text);
}

/* A lone slash has room for few commands, so those that a newcomer wants come first. */
static size_t rank(const struct offer *command)
{
    static const char *const first[] = {"/new",  "/chats", "/model", "/file",
                                        "/edit", "/copy",  "/help"};
    size_t i = 0;
    while (i < COUNT_OF(first) && strcmp(command->text, first[i]) != 0)
        i++;
    return i;
}

static int by_rank(const void *a, const void *b)
{
    return rank(a) != rank(b) ? (int)rank(a) - (int)rank(b) : by_text(a, b);
}

static void sort(struct offers *o, int (*compare)(const void *, const void *))
{
    if (o->count)
        qsort(o->items, o->count, sizeof *o->items, compare);
}

static void offer_commands(struct offers *o, const char *typed)
{
    for (const struct binding *b = bindings; b < bindings + binding_count; b++) {
        size_t before = o->count;
        for (const char *name = b->commands; name && *name && o->count == before;) {
            int size = (int)strcspn(name, " ");
            offer(o, typed, string_format("/%.*s", size, name), b->argument, b->help);
            name += size + (name[size] == ' ');
        }
    }
    sort(o, by_rank);
}

static void offer_words(struct offers *o, const char *typed, const char *words)
{
    while (*words) {
        size_t size = strcspn(words, " |");
        offer(o, typed, strndup(words, size), "", "");
        words += size + (words[size] != '\0');
    }
}

static void offer_paths(struct offers *o, const char *typed)
{
    const char *slash = strrchr(typed, '/'), *name = slash ? slash + 1 : typed;
    char *typed_folder = strndup(typed, (size_t)(name - typed));
    char *path = typed_folder ? outside_path(*typed_folder ? typed_folder : ".") : NULL;
    DIR *folder = path ? opendir(path) : NULL;

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        const char *found = entry->d_name;
        if (strncmp(found, name, strlen(name)) != 0 || (*found == '.' && *name != '.') ||
            strcmp(found, ".") == 0)
            continue;
        struct stat status;
        bool is_folder = fstatat(dirfd(folder), found, &status, 0) == 0 && S_ISDIR(status.st_mode);
        offer(o, typed, string_format("%s%s%s", typed_folder, found, is_folder ? "/" : ""), "", "");
    }
    sort(o, by_text);
    if (folder)
        closedir(folder);
    free(path);
    free(typed_folder);
}

static void offer_models(struct offers *o, const char *typed)
{
    struct catalog catalog = {0};
    catalog_list(&catalog, &(struct error){0});
    bool has_default = false, has_quick = false;
    for (size_t i = 0; i < catalog.count; i++) {
        const char *name = catalog.items[i].name;
        has_default |= strcmp(name, DEFAULT_MODEL) == 0;
        has_quick |= strcmp(name, QUICK_MODEL) == 0;
        offer(o, strcasestr(name, typed) ? "" : typed, strdup(name), "", "");
    }
    catalog_free(&catalog);
    if (!has_default && strcasestr(DEFAULT_MODEL, typed))
        offer(o, "", strdup(DEFAULT_MODEL), "", "to download");
    if (!has_quick && strcasestr(QUICK_MODEL, typed))
        offer(o, "", strdup(QUICK_MODEL), "", "to download");
}

static void offer_roles(struct offers *o, const char *typed)
{
    struct listing roles = roles_list();
    for (size_t i = 0; i < roles.count; i++)
        offer(o, typed, strdup(roles.items[i].name), "", "");
    listing_free(&roles);
}

bool offers_is_path(const char *typed)
{
    return *typed && strchr("/.~", *typed);
}

static bool takes_file(enum action action)
{
    return action == ACTION_ATTACH || action == ACTION_IMPORT || action == ACTION_EXPORT ||
           action == ACTION_WRITE;
}

bool offers_want_file(const char *draft)
{
    size_t size = strcspn(draft, " ");
    if (*draft != '/' || !draft[size] || draft[strlen(draft) - 1] != '/')
        return false;
    const struct binding *binding = binding_for_command(draft + 1, size - 1);
    return binding && takes_file(binding->action);
}

static void offer_arguments(struct offers *o, enum action action, const char *typed)
{
    static const char *const words[ACTION_COUNT] = {
        [ACTION_SET] = SAMPLING_WORDS,
        [ACTION_THINK] = "on off",
        [ACTION_SPARSITY] = "auto off safe fast",
        [ACTION_SPECULATE] = "auto off lookup mtp",
        [ACTION_VRAM] = "auto",
        [ACTION_THEME] = "auto dark light",
        [ACTION_PLAN] = "off",
    };
    if (takes_file(action) ||
        (offers_is_path(typed) && (action == ACTION_MODEL || action == ACTION_PLAN)))
        offer_paths(o, typed);
    else if (action == ACTION_MODEL)
        offer_models(o, typed);
    else if (action == ACTION_ROLE)
        offer_roles(o, typed);
    else if (words[action])
        offer_words(o, typed, words[action]);
    for (int i = 0; action == ACTION_PLAN && rating_preset_name(i); i++)
        offer_words(o, typed, rating_preset_name(i));
}

void offers_find(struct offers *o, const char *draft)
{
    offers_clear(o);
    o->chosen = -1;
    if (*draft != '/' || strnlen(draft, LONGEST_DRAFT) == LONGEST_DRAFT || strchr(draft, '\n'))
        return;
    size_t size = strcspn(draft, " ");
    const char *argument = draft + size + strspn(draft + size, " ");
    const struct binding *binding = binding_for_command(draft + 1, size - 1);
    bool has_several =
        binding && (binding->action == ACTION_ATTACH || binding->action == ACTION_WRITE);
    if (!draft[size])
        offer_commands(o, argument = draft);
    else if (binding)
        offer_arguments(o, binding->action, argument);
    /* A blank may be within a path, or between two. */
    for (const char *blank; has_several && !o->count && (blank = strchr(argument, ' '));)
        offer_paths(o, argument = blank + 1);
    if (!(o->stem = strndup(draft, (size_t)(argument - draft))))
        offers_clear(o);
}

char *offers_step(struct offers *o, int step)
{
    int count = (int)o->count;
    if (!count)
        return NULL;
    o->chosen = o->chosen < 0 && step < 0 ? count - 1 : (o->chosen + step + count) % count;
    return string_format("%s%s", o->stem, o->items[o->chosen].text);
}

char *offers_complete(struct offers *o, const char *draft)
{
    if (!o->count || o->chosen >= 0)
        return offers_step(o, 1);
    const struct offer *first = &o->items[0];
    size_t shared = strlen(first->text);
    for (size_t i = 1; i < o->count; i++)
        while (strncmp(first->text, o->items[i].text, shared) != 0)
            shared--;
    shared = utf8_whole_size(first->text, shared);
    if (o->count > 1 && strlen(o->stem) + shared <= strlen(draft))
        return offers_step(o, 1);
    bool goes_on = o->count == 1 && (*first->argument || strcmp(o->stem, "/set ") == 0);
    char *completed =
        string_format("%s%.*s%s", o->stem, (int)shared, first->text, goes_on ? " " : "");
    offers_find(o, completed ? completed : "");
    return completed;
}
