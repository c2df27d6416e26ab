#include "engine/formats/safetensors.h"

#include <stdio.h>
#include <string.h>

#include "engine/base/json.h"
#include "engine/base/reader.h"
#include "engine/formats/diagnosis.h"

enum { MAX_HEADER_BYTES = 8 << 20 };

static void set_type(struct tensor *t, const char *name)
{
    for (int type = TENSOR_F32; type <= TENSOR_I64; type++) /* the format spells them as we do */
        if (strcmp(name, tensor_formats[type].name) == 0)
            t->type = type;
    snprintf(t->unknown_type, sizeof t->unknown_type, "%s", name);
}

static bool size_at(const json_t *array, size_t index, uint64_t *size)
{
    int64_t value = -1;
    json_as_integer(json_array_get(array, index), &value);
    *size = value;
    return value >= 0;
}

static bool describe(const json_t *entry, struct tensor *t, uint64_t *start, uint64_t *end)
{
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    const char *type;
    if (!json_get_string(entry, "dtype", &type) || !json_is_array(shape) ||
        json_array_size(shape) > TENSOR_MAX_RANK || !size_at(offsets, 0, start) ||
        !size_at(offsets, 1, end) || *end < *start)
        return false;
    set_type(t, type);
    t->rank = json_array_size(shape);
    for (int i = 0; i < t->rank; i++)
        if (!size_at(shape, i, &t->sizes[i]))
            return false;
    return tensor_measure(t) && (t->type == TENSOR_UNKNOWN || t->bytes == *end - *start);
}

static bool add_tensors(json_t *header, struct reader data, const char *path,
                        struct tensor_set *set, struct error *err)
{
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        struct tensor t = {0};
        uint64_t start, end;
        if (!describe(entry, &t, &start, &end))
            return fail_damaged(path, err, "the tensor %s has an impossible type, shape or place",
                                name);
        if (end > reader_left(&data))
            return fail_cut_short(path, err);
        t.data = t.type == TENSOR_UNKNOWN ? NULL : data.next + start;
        if (!tensor_set_add(set, &t, name, strlen(name), path, err))
            return false;
    }
    return true;
}

bool safetensors_read(const void *bytes, size_t size, const char *path, struct tensor_set *set,
                      struct error *err)
{
    struct reader r = reader_over(bytes, size);
    uint64_t header_bytes = reader_unsigned(&r, 8);
    if (!reader_left(&r) || *r.next != '{')
        return fail_not_a("a safetensors file", path, bytes, size, err);
    if (header_bytes > MAX_HEADER_BYTES)
        return fail_damaged(path, err, "its header is over the limit of %d MiB",
                            MAX_HEADER_BYTES >> 20);
    const uint8_t *text = reader_take(&r, header_bytes);
    if (!text)
        return fail_cut_short(path, err);
    json_t *header = json_parse(text, header_bytes, path, err);
    bool ok = header && add_tensors(header, r, path, set, err);
    json_decref(header);
    return ok;
}
