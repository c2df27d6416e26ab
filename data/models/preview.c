#include "data/models/preview.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/models/name.h"
#include "data/paths.h"
#include "engine/base/numbers.h"

/* A header is from a few KiB, in a later part, to 16 MiB with a large vocabulary. */
enum { FIRST_STEP_BYTES = 64 << 10, LARGEST_STEP_BYTES = 8 << 20 };

struct hollow_file {
    const char *path;
    int descriptor;
};

static bool write_part(void *context, uint64_t offset, const char *bytes, size_t size,
                       struct error *err)
{
    const struct hollow_file *file = context;
    return pwrite(file->descriptor, bytes, size, (off_t)offset) == (ssize_t)size ||
           fail_errno(err, "cannot write %s", file->path);
}

static bool fill(struct hub *hub, const struct listed_file *file, struct hollow_file *hollow,
                 const struct store_inspector *inspector, struct error *err)
{
    struct hub_sink sink = {write_part, hollow, 0};
    uint64_t spans[STORE_MAX_SPANS][2], size = 0;
    int count = -1;
    while (count < 0) {
        size += size ? MIN(3 * size, (uint64_t)LARGEST_STEP_BYTES) : FIRST_STEP_BYTES;
        size = MIN(size, file->bytes);
        if (!hub_fetch_part(hub, file, size, &sink, err) ||
            !inspector->read_header(hollow->path, size, spans, &count, err))
            return false;
    }
    for (int i = 0; i < count; i++) {
        sink.size = MAX(spans[i][0], size);
        if (!hub_fetch_part(hub, file, spans[i][1], &sink, err))
            return false;
    }
    return true;
}

static bool fetch_part(struct hub *hub, const struct listed_file *file, const char *path,
                       const struct store_inspector *inspector, struct error *err)
{
    if (!paths_create_parent(path, err))
        return false;
    struct hollow_file hollow = {path, open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)};
    if (hollow.descriptor < 0)
        return fail_errno(err, "cannot create %s", path);
    bool ok = (ftruncate(hollow.descriptor, (off_t)file->bytes) == 0 ||
               fail_errno(err, "cannot create %s", path)) &&
              fill(hub, file, &hollow, inspector, err);
    close(hollow.descriptor);
    return ok;
}

bool preview_fetch(struct hub *hub, const struct choice *choice,
                   const struct store_inspector *inspector, struct stored_model *model,
                   struct error *err)
{
    const char *temporary = paths_variable("TMPDIR");
    char *folder = paths_join(temporary ? temporary : "/tmp", "hearth-XXXXXX", err);
    if (!folder || !(mkdtemp(folder) || fail_errno(err, "cannot create %s", folder))) {
        free(folder);
        return false;
    }
    model->preview = folder;
    bool ok = (model->source = paths_join(folder, choice->source, err));
    for (size_t i = 0; ok && i < choice->files.count; i++) {
        const struct listed_file *file = &choice->files.items[i];
        char *path = paths_join(folder, file->name, err);
        ok = path &&
             (!ends_with(file->name, ".gguf") || fetch_part(hub, file, path, inspector, err));
        free(path);
    }
    return ok;
}
