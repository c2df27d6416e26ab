#include "data/models/name.h"

#include <ctype.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "data/folder.h"
#include "data/models/choice.h"
#include "data/models/hash.h"
#include "data/paths.h"
#include "engine/base/file.h"

enum { FOLDER_LABEL_BYTES = 64, FOLDER_HASH_DIGITS = 12 };

bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool ends_with(const char *text, const char *end)
{
    size_t size = strlen(text), end_size = strlen(end);
    return size >= end_size && strcasecmp(text + size - end_size, end) == 0;
}

bool name_is_plain(char c)
{
    return (isascii(c) && isalnum(c)) || c == '-' || c == '_' || c == '.';
}

static bool is_hub_name(const char *name)
{
    char *normal = hub_name_normalise(name);
    bool found = normal;
    free(normal);
    return found;
}

enum name_kind name_kind(const char *name)
{
    if (file_exists(name))
        return NAME_PATH;
    if (starts_with(name, OLLAMA_PREFIX))
        return NAME_OLLAMA;
    if (is_hub_name(name))
        return NAME_HUB;
    return strchr(name, '/') || ends_with(name, ".gguf") ? NAME_PATH : NAME_LABEL;
}

/* A link to a file is kept as it is: the other parts of the model lie beside the link. */
static char *absolute_path(const char *path, struct error *err)
{
    char *copy = strdup(path);
    bool folder = is_folder(path);
    const char *slash = strrchr(path, '/');
    char *real = copy ? realpath(folder ? copy : dirname(copy), NULL) : NULL;
    const char *file = slash ? slash + 1 : path;
    char *absolute = paths_join(real ? real : path, real && !folder ? file : NULL, err);
    free(real);
    free(copy);
    return absolute;
}

static char *normal_path(const char *name, struct error *err)
{
    char *path = starts_with(name, "~/") ? paths_home(name + 2, err) : paths_join(name, NULL, err);
    char *absolute = path ? absolute_path(path, err) : NULL;
    free(path);
    return absolute;
}

char *name_normalise(const char *name, struct error *err)
{
    enum name_kind kind = name_kind(name);
    if (kind == NAME_PATH)
        return normal_path(name, err);
    bool untagged = kind == NAME_OLLAMA && !strchr(name + strlen(OLLAMA_PREFIX), ':');
    char *normal = kind == NAME_HUB ? hub_name_normalise(name)
                                    : string_format("%s%s", name, untagged ? ":latest" : "");
    if (!normal)
        fail_memory(err);
    return normal;
}

char *name_label(const char *name)
{
    const char *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;
    if (starts_with(name, OLLAMA_PREFIX) && !slash)
        return strdup(name + strlen(OLLAMA_PREFIX));
    return strndup(last, gguf_stem_size(last));
}

char *name_folder(const char *name)
{
    char *label = name_label(name), *key = strdup(name), *folder = NULL;
    if (label && key) {
        for (char *c = key; *c && name[0] != '/'; c++) /* only a path's case matters */
            *c = (char)tolower((unsigned char)*c);
        for (char *c = label; *c; c++)
            *c = name_is_plain(*c) && (c > label || *c != '.') ? (char)tolower(*c) : '_';
        folder = string_format("%.*s-%.*s", FOLDER_LABEL_BYTES, label, FOLDER_HASH_DIGITS,
                               hash_text(key).hex);
    }
    free(label);
    free(key);
    return folder;
}

char *name_repository(const char *name)
{
    return strndup(name, strcspn(name, "@:"));
}

char *name_revision(const char *name)
{
    const char *at = name + strcspn(name, "@:");
    return *at == '@' ? strndup(at + 1, strcspn(at + 1, ":")) : strdup("main");
}

const char *name_tag(const char *name)
{
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : NULL;
}
