#include "tests/support/fuzz_model.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/formats/blocks.h"
#include "engine/run/session.h"

enum { FILLER = 0x21, CONTEXT = 4 };

static char folder[64];
static struct pool *pool;

static void require(bool condition, const char *problem)
{
    if (!condition) {
        fprintf(stderr, "%s\n", problem);
        abort();
    }
}

static void clean_up(void)
{
    pool_close(pool);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        unlinkat(dirfd(entries), entry->d_name, 0);
    if (entries)
        closedir(entries);
    rmdir(folder);
}

const char *fuzz_path(const char *name)
{
    static char path[PATH_MAX];
    if (!pool) {
        struct error err;
        snprintf(folder, sizeof folder, "%s/hearth-fuzz-XXXXXX",
                 access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
        require(mkdtemp(folder) && (pool = pool_open(1, &err)), "cannot set up");
        atexit(clean_up);
    }
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

void fuzz_write(const char *name, const void *bytes, size_t size, size_t filler_bytes)
{
    char filler[4096];
    memset(filler, FILLER, sizeof filler);
    FILE *file = fopen(fuzz_path(name), "wb");
    require(file, "cannot write");
    fwrite(bytes, 1, size, file);
    for (size_t done = 0; done < filler_bytes; done += sizeof filler)
        fwrite(filler, 1, sizeof filler, file);
    require(fclose(file) == 0, "cannot write");
}

void fuzz_touch_tensors(const struct tensor_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct tensor *t = &set->tensors[i];
        const struct tensor_format *format = &tensor_formats[t->type];
        float values[BLOCK_MAX_VALUES];
        if (!t->data || !t->bytes)
            continue;
        tensor_decode(t->type, t->data, format->block_values, values);
        tensor_decode(t->type, t->data + t->bytes - format->block_bytes, format->block_values,
                      values);
    }
}

bool fuzz_pack(const char *path, enum precision precision, enum ffn_form form)
{
    struct error err;
    struct source *source = source_open(path, &err);
    if (!source)
        return false;
    model_close(pack_outline(source, precision, form, &err));
    const char *pack = fuzz_path("pack");
    bool packed = pack_write(source, &(struct pack_settings){precision, .form = form}, pack, pool,
                             NULL, &err);
    source_close(source);
    return packed;
}

bool fuzz_run_pack(void)
{
    struct error err;
    struct model *model = model_open(fuzz_path("pack"), &err);
    if (!model)
        return false;
    struct session_options options = {
        .context = MIN(CONTEXT, model->shape.max_positions), .batch = CONTEXT, .pool = pool};
    struct session *session = session_open(model, &options, &err);
    const int32_t tokens[CONTEXT - 1] = {model->shape.vocabulary - 1};
    if (session && session_sync(session, tokens, CONTEXT - 1, NULL, &err))
        session_decode(session, 0, &err);
    session_close(session);
    model_close(model);
    return true;
}

void fuzz_source(const char *name, enum precision precision)
{
    for (enum ffn_form form = FORM_MATRICES;
         form <= FORM_RECORDS && fuzz_pack(fuzz_path(name), precision, form); form++)
        require(fuzz_run_pack(), "a pack that was just written does not open");
}
