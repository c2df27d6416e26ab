#include "engine/formats/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/guard.h"

const struct tensor_format tensor_formats[TENSOR_TYPE_COUNT] = {
    [TENSOR_UNKNOWN] = {"unknown", 1, 0, 0},    [TENSOR_F32] = {"F32", 1, 4, 32},
    [TENSOR_F16] = {"F16", 1, 2, 16},           [TENSOR_BF16] = {"BF16", 1, 2, 16},
    [TENSOR_F64] = {"F64", 1, 8, 64},           [TENSOR_U8] = {"U8", 1, 1, 8},
    [TENSOR_I32] = {"I32", 1, 4, 32},           [TENSOR_I64] = {"I64", 1, 8, 64},
    [TENSOR_Q4_0] = {"Q4_0", 32, 18, 4},        [TENSOR_Q4_1] = {"Q4_1", 32, 20, 4},
    [TENSOR_Q5_0] = {"Q5_0", 32, 22, 5},        [TENSOR_Q5_1] = {"Q5_1", 32, 24, 5},
    [TENSOR_Q8_0] = {"Q8_0", 32, 34, 8},        [TENSOR_Q2_K] = {"Q2_K", 256, 84, 2},
    [TENSOR_Q3_K] = {"Q3_K", 256, 110, 3},      [TENSOR_Q4_K] = {"Q4_K", 256, 144, 4},
    [TENSOR_Q5_K] = {"Q5_K", 256, 176, 5},      [TENSOR_Q6_K] = {"Q6_K", 256, 210, 6},
    [TENSOR_IQ4_NL] = {"IQ4_NL", 32, 18, 4},    [TENSOR_IQ4_XS] = {"IQ4_XS", 256, 136, 4},
    [TENSOR_IQ3_S] = {"IQ3_S", 256, 110, 3},    [TENSOR_IQ3_XXS] = {"IQ3_XXS", 256, 98, 3},
    [TENSOR_IQ2_S] = {"IQ2_S", 256, 82, 2},     [TENSOR_IQ2_XS] = {"IQ2_XS", 256, 74, 2},
    [TENSOR_IQ2_XXS] = {"IQ2_XXS", 256, 66, 2}, [TENSOR_IQ1_S] = {"IQ1_S", 256, 50, 1},
    [TENSOR_IQ1_M] = {"IQ1_M", 256, 56, 1},     [TENSOR_Q2_0] = {"Q2_0", 64, 18, 2},
    [TENSOR_MXFP4] = {"MXFP4", 32, 17, 4},      [TENSOR_MXFP4_APART] = {"MXFP4", 32, 16, 4},
};

bool tensor_measure(struct tensor *t)
{
    const uint64_t max_values = (uint64_t)1 << 48;
    uint64_t values = 1;
    for (int i = 0; i < t->rank; i++)
        if (t->sizes[i] > max_values || __builtin_mul_overflow(values, t->sizes[i], &values) ||
            values > max_values)
            return false;
    uint64_t row = t->rank ? t->sizes[t->rank - 1] : 1;
    t->bytes = tensor_type_bytes(t->type, values);
    return row % tensor_formats[t->type].block_values == 0;
}

uint64_t tensor_values(const struct tensor *t)
{
    uint64_t values = 1;
    for (int i = 0; i < t->rank; i++)
        values *= t->sizes[i];
    return values;
}

bool tensor_set_map(struct tensor_set *set, const char *path, struct mapping *mapping,
                    struct error *err)
{
    if (!array_reserve(&set->files, &set->file_capacity, set->file_count + 1, sizeof *set->files))
        return fail_memory(err);
    struct tensor_file *file = &set->files[set->file_count++];
    *file = (struct tensor_file){.path = strdup(path)};
    if (!(file->path || fail_memory(err)) || !mapping_open(&file->mapping, path, err))
        return false;
    if (stat(path, &file->status) != 0)
        return fail_errno(err, "cannot read %s", path);
    guard_mapping(&file->mapping);
    *mapping = file->mapping;
    return true;
}

bool tensor_set_add(struct tensor_set *set, const struct tensor *t, const char *name,
                    size_t name_bytes, const char *path, struct error *err)
{
    if (set->count == TENSOR_MAX_COUNT)
        return fail(err, "%s has too many tensors: the limit is %d", path, TENSOR_MAX_COUNT);
    if (name_bytes > TENSOR_MAX_NAME_BYTES)
        return fail(err, "%s has a tensor whose name is over the limit of %d bytes", path,
                    TENSOR_MAX_NAME_BYTES);
    struct tensor copy = *t;
    if (!array_reserve(&set->tensors, &set->capacity, set->count + 1, sizeof copy) ||
        !(copy.name = strndup(name, name_bytes)))
        return fail_memory(err);
    set->tensors[set->count++] = copy;
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct tensor *)a)->name, ((const struct tensor *)b)->name);
}

/* Tied tensors may share their bytes, but a small file must not stand for a huge model. */
static bool overlap_too_much(const struct tensor_set *set)
{
    double claimed = 0, stored = 0;
    for (size_t i = 0; i < set->count; i++)
        claimed += (double)set->tensors[i].bytes;
    for (size_t i = 0; i < set->file_count; i++)
        stored += (double)set->files[i].mapping.size;
    return set->file_count && claimed > 2 * stored;
}

bool tensor_set_finish(struct tensor_set *set, const char *path, struct error *err)
{
    if (overlap_too_much(set))
        return fail(err, "%s is damaged: its tensors overlap; download it again", path);
    if (set->count)
        qsort(set->tensors, set->count, sizeof *set->tensors, compare_names);
    for (size_t i = 1; i < set->count; i++)
        if (compare_names(&set->tensors[i - 1], &set->tensors[i]) == 0)
            return fail(err, "%s holds the tensor %s twice; download it again", path,
                        set->tensors[i].name);
    return true;
}

const struct tensor *tensor_set_find(const struct tensor_set *set, const char *name)
{
    struct tensor key = {.name = (char *)name};
    return set->count ? bsearch(&key, set->tensors, set->count, sizeof key, compare_names) : NULL;
}

/* A file that was only moved, deleted or replaced lives on under its mapping. */
static bool was_written_to(const struct tensor_file *file)
{
    const struct stat *then = &file->status;
    struct stat now;
    return stat(file->path, &now) == 0 && now.st_dev == then->st_dev &&
           now.st_ino == then->st_ino &&
           (now.st_size != then->st_size || now.st_mtime != then->st_mtime ||
            now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

bool tensor_set_is_intact(const struct tensor_set *set, struct error *err)
{
    for (size_t i = 0; i < set->file_count; i++) {
        const struct tensor_file *file = &set->files[i];
        if (was_written_to(file))
            return fail(err, "%s changed while it was being read; try again once it is whole",
                        file->path);
        if (guard_has_tripped(&file->mapping))
            return fail(err, "%s can no longer be read; check the disk, then try again",
                        file->path);
    }
    return true;
}

void tensor_set_release(const struct tensor_set *set)
{
    for (size_t i = 0; i < set->file_count; i++)
        mapping_release(set->files[i].mapping.data, set->files[i].mapping.size);
}

void tensor_set_free(struct tensor_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->tensors[i].name);
    for (size_t i = 0; i < set->file_count; i++) {
        guard_release(&set->files[i].mapping);
        mapping_close(&set->files[i].mapping);
        free(set->files[i].path);
    }
    free(set->tensors);
    free(set->files);
    *set = (struct tensor_set){0};
}
