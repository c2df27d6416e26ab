#include "app/cli/roles.h"

#include <stdlib.h>
#include <string.h>

#include "app/cli/option_table.h"
#include "app/cli/suggest.h"
#include "data/paths.h"
#include "engine/base/file.h"
#include "engine/base/unicode.h"

enum { ROLE_LIMIT_BYTES = 1 << 20 };

struct listing roles_list(void)
{
    char *folder = paths_find(PLACE_CONFIG, "roles", &(struct error){0});
    struct listing files = folder_files(folder, 0), roles = {0};
    for (size_t i = 0; i < files.count; i++) {
        char *name = files.items[i].name, *dot = strrchr(name, '.');
        if (*name != '.' && dot && strcmp(dot, ".md") == 0) {
            *dot = '\0';
            listing_add(&roles, name, files.items[i].bytes);
        }
    }
    listing_free(&files);
    free(folder);
    return roles;
}

static bool refuse_unknown(const char *name, const char *path, struct error *err)
{
    struct listing roles = roles_list();
    struct suggestion nearest = suggestion_for(name, strlen(name));
    struct buffer names = {0};
    for (size_t i = 0; i < roles.count; i++) {
        suggestion_offer(&nearest, roles.items[i].name);
        buffer_printf(&names, "%s%s", i ? ", " : ", or choose from ", roles.items[i].name);
    }
    if (nearest.word)
        fail(err, "there is no role '%.80s'; did you mean '%s'?", name, nearest.word);
    else
        fail(err, "there is no role '%.80s'; write its system prompt in %s%s", name, path,
             buffer_text(&names));
    buffer_free(&names);
    listing_free(&roles);
    return false;
}

bool roles_read(const char *name, struct buffer *text, struct error *err)
{
    if (strchr(name, '/'))
        return fail(err, "a role is a name, not a path: NAME stands for roles/NAME.md");
    char *file = string_format("roles/%s.md", name);
    char *path = file ? paths_find(PLACE_CONFIG, file, err) : NULL;
    bool ok = (file || fail_memory(err)) && path &&
              (file_is_absent(path) ? refuse_unknown(name, path, err)
                                    : text_read(path, ROLE_LIMIT_BYTES, text, err));
    while (text->size && text->data[text->size - 1] == '\n')
        buffer_truncate(text, text->size - 1);
    ok = ok && (text->size || fail(err, "%s is empty; write the system prompt in it", path));
    free(path);
    free(file);
    return ok;
}

bool roles_apply(struct settings *settings, struct buffer *text, struct error *err)
{
    enum origin role = settings_origin(settings, "role");
    enum origin system = settings_origin(settings, "system");
    if (!settings->role || system > role)
        return true;
    if (!roles_read(settings->role, text, err))
        return false;
    if (system == role && *settings->system)
        buffer_printf(text, "\n\n%s", settings->system);
    return (!text->failed || fail_memory(err)) &&
           option_apply(option_find("system", strlen("system")), buffer_text(text), role, settings,
                        err);
}
