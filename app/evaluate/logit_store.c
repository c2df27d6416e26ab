#include "app/evaluate/logit_store.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t rows_in_memory(const struct logit_store *s)
{
    return s->memory_bytes / s->row_bytes;
}

static bool open_file(struct logit_store *s, struct error *err)
{
    char *path = string_format("%s/logits-%d", s->folder, (int)getpid());
    bool ok = path ? new_file_open(&s->file, path, err) : fail_memory(err);
    free(path);
    return ok;
}

bool logit_store_put(struct logit_store *s, size_t row, const float *logits, struct error *err)
{
    if (!s->memory && !(s->memory = calloc(rows_in_memory(s) + 1, s->row_bytes)))
        return fail_memory(err);
    if (row < rows_in_memory(s)) {
        memcpy(s->memory + row * s->row_bytes, logits, s->row_bytes);
        return true;
    }
    return (s->file.path || open_file(s, err)) &&
           new_file_write_at(&s->file, (row - rows_in_memory(s)) * s->row_bytes, logits,
                             s->row_bytes, err);
}

const float *logit_store_get(struct logit_store *s, size_t row, struct error *err)
{
    if (row < rows_in_memory(s))
        return (const float *)(s->memory + row * s->row_bytes);
    char *spare = s->memory + rows_in_memory(s) * s->row_bytes;
    off_t offset = (off_t)((row - rows_in_memory(s)) * s->row_bytes);
    if (pread(s->file.descriptor, spare, s->row_bytes, offset) == (ssize_t)s->row_bytes)
        return (const float *)spare;
    fail_errno(err, "cannot read back the logits kept in %s", s->folder);
    return NULL;
}

void logit_store_close(struct logit_store *s)
{
    free(s->memory);
    new_file_close(&s->file);
}
