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

enum { PART_LIMIT = 200, FOLDER_LABEL_BYTES = 64, FOLDER_HASH_DIGITS = 12 };

bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool ends_with(const char *text, const char *end)
{
    size_t size = strlen(text), end_size = strlen(end);
    return size >= end_size && strcasecmp(text + size - end_size, end) == 0;
}

static const char *without_address(const char *name)
{
    static const char *const addresses[] = {"https://huggingface.co/", "https://hf.co/",
                                            "huggingface.co/", "hf.co/"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        if (starts_with(name, addresses[i]))
            return name + strlen(addresses[i]);
    return name;
}

static bool is_plain(char c)
{
    return (isascii(c) && isalnum(c)) || c == '-' || c == '_' || c == '.';
}

/* Past an owner, a repository or a tag; NULL if there is none at `text`. */
static const char *skip_part(const char *text)
{
    size_t size = 0;
    while (is_plain(text[size]))
        size++;
    return size > 0 && size <= PART_LIMIT && text[0] != '.' ? text + size : NULL;
}

static bool is_hub_name(const char *name)
{
    const char *at = skip_part(without_address(name));
    at = at && *at == '/' ? skip_part(at + 1) : NULL;
    if (at && *at == ':')
        return (at = skip_part(at + 1)) && !*at;
    return at && !*at && !ends_with(name, ".gguf");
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
    char *normal = string_format("%s%s", without_address(name), untagged ? ":latest" : "");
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
            *c = is_plain(*c) && (c > label || *c != '.') ? (char)tolower(*c) : '_';
        folder = string_format("%.*s-%.*s", FOLDER_LABEL_BYTES, label, FOLDER_HASH_DIGITS,
                               hash_text(key).hex);
    }
    free(label);
    free(key);
    return folder;
}

char *name_repository(const char *name)
{
    return strndup(name, strcspn(name, ":"));
}

const char *name_tag(const char *name)
{
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : NULL;
}
