/* Names on the hub, as people type and paste them. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "data/models/choice.h"
#include "data/models/name.h"
#include "data/paths.h"
#include "engine/base/buffer.h"

enum { PART_LIMIT = 200 };

static bool skip(const char **at, const char *start)
{
    bool found = strncasecmp(*at, start, strlen(start)) == 0;
    *at += found ? strlen(start) : 0;
    return found;
}

/* Whether there was one. */
static bool skip_address(const char **name)
{
    const char *at = *name, *mirror = paths_variable("HF_ENDPOINT");
    if (skip(name, "hf://models/") || skip(name, "hf://"))
        return true;
    bool found = mirror && skip(&at, mirror) && (ends_with(mirror, "/") || skip(&at, "/"));
    if (!found) {
        at = *name;
        (void)(skip(&at, "https://") || skip(&at, "http://"));
        skip(&at, "www.");
        found = skip(&at, "huggingface.co/") || skip(&at, "hf.co/");
    }
    *name = found ? at : *name;
    return found;
}

/* Copies an owner, a repository or a revision. False if there is none. */
static bool take_part(const char **at, const char *others, struct buffer *out)
{
    size_t size = 0;
    while (name_is_plain((*at)[size]) || ((*at)[size] && strchr(others, (*at)[size])))
        size++;
    bool ok = size > 0 && size <= PART_LIMIT && **at != '.';
    buffer_append(out, *at, size);
    *at += size;
    return ok;
}

/* It is kept as it stands in an address: refs%2Fpr%2F1. */
static bool take_revision(const char **at, struct buffer *out)
{
    size_t start = out->size;
    buffer_add(out, skip(at, "refs/pr/") ? "@refs%2Fpr%2F" : "@");
    bool ok = take_part(at, "%", out) && out->size - start <= REVISION_MAX_BYTES;
    if (!out->failed && !strcmp(out->data + start, "@main"))
        buffer_truncate(out, start);
    return ok;
}

/* A GGUF, or a folder of them, becomes the tag. Any other file stands for the repository. */
static void take_path(const char *path, bool is_folder, struct buffer *out)
{
    const char *shown = strstr(path, "show_file_info=");
    path = shown ? strchr(shown, '=') + 1 : path;
    size_t start = out->size, size = strcspn(path, shown ? "&#" : "?#");
    while (size && path[size - 1] == '/')
        size--;
    buffer_add(out, ":");
    for (size_t i = 0; i < size; i++) {
        char byte = path[i];
        if (byte == '%' && isxdigit((unsigned char)path[i + 1]) &&
            isxdigit((unsigned char)path[i + 2])) {
            byte = (char)strtol((char[]){path[i + 1], path[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buffer_append(out, byte ? &byte : "?", 1);
    }
    if (!ends_with(buffer_text(out), ".gguf") && (!is_folder || shown || !size))
        buffer_truncate(out, start);
}

static bool take_tag(const char *tag, struct buffer *out)
{
    if (!strcasecmp(tag, "latest")) /* as Ollama names the default */
        return true;
    buffer_add(out, ":");
    if (!ends_with(tag, ".gguf"))
        return take_part(&tag, "/", out) && !*tag;
    buffer_add(out, tag);
    return true;
}

/* What follows the repository in an address. */
static bool take_page(const char *at, bool has_revision, struct buffer *out)
{
    bool is_folder = !has_revision && skip(&at, "/tree/");
    if (is_folder || (!has_revision && (skip(&at, "/blob/") || skip(&at, "/resolve/")))) {
        if (!take_revision(&at, out))
            return false;
    }
    if (*at && !strchr("/?#", *at))
        return false;
    take_path(at + (*at == '/'), is_folder, out);
    return true;
}

char *hub_name_normalise(const char *name)
{
    struct buffer out = {0};
    const char *at = name;
    bool addressed = skip_address(&at);
    bool ok = !(addressed && (starts_with(at, "datasets/") || starts_with(at, "spaces/"))) &&
              take_part(&at, "", &out) && skip(&at, "/");
    buffer_add(&out, "/");
    ok = ok && take_part(&at, "", &out) && (addressed || *at || !ends_with(name, ".gguf"));
    bool has_revision = ok && skip(&at, "@");
    ok = ok && (!has_revision || take_revision(&at, &out));
    if (skip(&at, ":"))
        ok = ok && take_tag(at, &out);
    else
        ok = ok && (addressed ? take_page(at, has_revision, &out) : !*at || !strcmp(at, "/"));
    ok = ok && !strstr(buffer_text(&out), "/.");
    if (ok && !out.failed)
        gguf_name_first_part(out.data);
    else
        buffer_free(&out);
    return ok ? buffer_take(&out) : NULL;
}
