#include "tests/support/model_files.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/scratch.h"

struct buffer bytes_of(const char *path)
{
    struct error err;
    struct buffer bytes = {0};
    cr_assert(file_read(path, 1 << 30, &bytes, &err), "%s", err.message);
    return bytes;
}

void put_bytes(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0, "%s", path);
}

const char *scratch_copy(const char *path, const char *name)
{
    struct error err;
    const char *copy = scratch_path(name);
    DIR *folder = opendir(path);
    if (!folder) {
        struct buffer bytes = bytes_of(path);
        put_bytes(copy, buffer_text(&bytes), bytes.size);
        buffer_free(&bytes);
        return copy;
    }
    cr_assert(folder_create(copy, &err), "%s", err.message);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char *from = string_format("%s/%s", path, entry->d_name);
        char *to = string_format("%s/%s", name, entry->d_name);
        if (entry->d_name[0] != '.')
            scratch_copy(from, to);
        free(from);
        free(to);
    }
    closedir(folder);
    return copy;
}

void patch_after(const char *path, const char *landmark, int distance, const void *bytes,
                 size_t size)
{
    struct buffer file = bytes_of(path);
    char *found = memmem(file.data, file.size, landmark, strlen(landmark));
    cr_assert_not_null(found, "no \"%s\" in %s", landmark, path);
    memcpy(found + strlen(landmark) + distance, bytes, size);
    put_bytes(path, file.data, file.size);
    buffer_free(&file);
}

void patch_text(const char *path, const char *old, const char *replacement)
{
    cr_assert_eq(strlen(old), strlen(replacement));
    patch_after(path, old, -(int)strlen(old), replacement, strlen(old));
}
