#include "engine/formats/gguf_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/formats/diagnosis.h"
#include "engine/formats/tensor.h"

enum { MIN_RECORD_BYTES = 24, MAX_ALIGNMENT = 1 << 24, POWERINFER_FIRST_INTEGER = 16 };

/* By GGUF's numbers. The types that we cannot read have only a name, to be refused by. */
static const struct {
    enum tensor_type type;
    const char *name;
} types[] = {
    [0] = {.type = TENSOR_F32},      [1] = {.type = TENSOR_F16},
    [2] = {.type = TENSOR_Q4_0},     [3] = {.type = TENSOR_Q4_1},
    [6] = {.type = TENSOR_Q5_0},     [7] = {.type = TENSOR_Q5_1},
    [8] = {.type = TENSOR_Q8_0},     [9] = {.name = "Q8_1"},
    [10] = {.type = TENSOR_Q2_K},    [11] = {.type = TENSOR_Q3_K},
    [12] = {.type = TENSOR_Q4_K},    [13] = {.type = TENSOR_Q5_K},
    [14] = {.type = TENSOR_Q6_K},    [15] = {.name = "Q8_K"},
    [16] = {.type = TENSOR_IQ2_XXS}, [17] = {.type = TENSOR_IQ2_XS},
    [18] = {.type = TENSOR_IQ3_XXS}, [19] = {.type = TENSOR_IQ1_S},
    [20] = {.type = TENSOR_IQ4_NL},  [21] = {.type = TENSOR_IQ3_S},
    [22] = {.type = TENSOR_IQ2_S},   [23] = {.type = TENSOR_IQ4_XS},
    [24] = {.name = "I8"},           [25] = {.name = "I16"},
    [26] = {.type = TENSOR_I32},     [27] = {.type = TENSOR_I64},
    [28] = {.type = TENSOR_F64},     [29] = {.type = TENSOR_IQ1_M},
    [30] = {.type = TENSOR_BF16},    [31] = {.name = "Q4_0_4_4"},
    [32] = {.name = "Q4_0_4_8"},     [33] = {.name = "Q4_0_8_8"},
    [34] = {.name = "TQ1_0"},        [35] = {.name = "TQ2_0"},
    [39] = {.type = TENSOR_MXFP4},   [40] = {.name = "NVFP4"},
    [41] = {.name = "Q1_0"},         [42] = {.type = TENSOR_Q2_0},
};

static void set_type(struct tensor *t, const struct gguf *g, uint32_t number)
{
    if (g->powerinfer && number >= POWERINFER_FIRST_INTEGER &&
        number < POWERINFER_FIRST_INTEGER + 3)
        number += 8; /* its I8, I16 and I32 kept their old numbers */
    bool listed = number < COUNT_OF(types);
    t->type = listed ? types[number].type : TENSOR_UNKNOWN;
    if (listed && types[number].name)
        snprintf(t->unknown_type, sizeof t->unknown_type, "%s", types[number].name);
    else
        snprintf(t->unknown_type, sizeof t->unknown_type, "number %u", number);
}

struct record {
    struct gguf_string name;
    struct tensor tensor;
    uint64_t offset;
};

static bool read_record(const struct gguf *g, struct reader *r, struct record *record,
                        struct error *err)
{
    *record = (struct record){.name = gguf_take_string(r)};
    struct tensor *t = &record->tensor;
    uint64_t rank = reader_unsigned(r, 4);
    t->rank = MIN(rank, (uint64_t)TENSOR_MAX_RANK);
    for (int i = t->rank - 1; i >= 0; i--)
        t->sizes[i] = reader_unsigned(r, 8);
    set_type(t, g, reader_unsigned(r, 4));
    record->offset = reader_unsigned(r, 8);
    if (r->failed)
        return fail_cut_short(g->path, err);
    if (rank > TENSOR_MAX_RANK || !tensor_measure(t))
        return fail_damaged(g->path, err, "the tensor %.*s has an impossible shape",
                            (int)MIN(record->name.size, 100U), record->name.data);
    return true;
}

/* The tensors' bytes, which start at the first aligned place after their table. */
static bool find_data(const struct gguf *g, struct reader *data, struct error *err)
{
    int64_t alignment = 32;
    gguf_integer(g, "general.alignment", &alignment);
    if (alignment <= 0 || alignment > MAX_ALIGNMENT)
        return fail_damaged(g->path, err, "general.alignment is %lld", (long long)alignment);
    if (g->tensor_count > reader_left(&g->rest) / MIN_RECORD_BYTES)
        return fail(err,
                    "%s is cut short: its table of tensors is longer than the file; "
                    "download it again",
                    g->path);
    if (g->tensor_count > TENSOR_MAX_COUNT)
        return fail_damaged(g->path, err, "it claims %llu tensors, and the limit is %d",
                            (unsigned long long)g->tensor_count, TENSOR_MAX_COUNT);
    *data = g->rest;
    struct record record;
    for (uint64_t i = 0; i < g->tensor_count; i++)
        if (!read_record(g, data, &record, err))
            return false;
    size_t position = data->next - g->start;
    reader_take(data, round_up(position, alignment) - position);
    return true;
}

static bool add_tensors(const struct gguf *g, struct tensor_set *set, struct error *err)
{
    struct reader table = g->rest, data;
    if (!find_data(g, &data, err))
        return false;
    for (uint64_t i = 0; i < g->tensor_count; i++) {
        struct record record;
        if (!read_record(g, &table, &record, err))
            return false;
        struct reader r = data;
        reader_take(&r, record.offset);
        const uint8_t *start = reader_take(&r, record.tensor.bytes);
        if (!start)
            return fail_cut_short(g->path, err);
        record.tensor.data = record.tensor.type == TENSOR_UNKNOWN ? NULL : start;
        if (!tensor_set_add(set, &record.tensor, record.name.data, record.name.size, g->path, err))
            return false;
    }
    return true;
}

static bool add_part(const char *path, int64_t index, struct tensor_set *set, struct error *err)
{
    struct mapping mapping;
    if (!tensor_set_map(set, path, &mapping, err))
        return false;
    struct gguf *part = gguf_parse(mapping.data, mapping.size, path, err);
    if (!part)
        return false;
    int64_t stated = 0;
    gguf_integer(part, "split.no", &stated);
    bool ok = stated == index ? add_tensors(part, set, err)
                              : fail_damaged(path, err, "it is not part %d", (int)index + 1);
    gguf_close(part);
    return ok;
}

bool gguf_read_tensors(const struct gguf *g, struct tensor_set *set, struct error *err)
{
    if (!(g->mapping.data ? add_part(g->path, 0, set, err) : add_tensors(g, set, err)))
        return false;
    for (int64_t index = 1; index < gguf_part_count(g); index++) {
        char *path = gguf_part_path(g, index, err);
        bool ok = path && add_part(path, index, set, err);
        free(path);
        if (!ok)
            return false;
    }
    return true;
}

static int list_settings(const struct gguf *g, uint64_t data_start, uint64_t file_bytes,
                         uint64_t (*spans)[2], int room)
{
    enum { LARGEST_BYTES = 1 << 16 };
    struct reader table = g->rest;
    struct record r;
    int count = 0;
    for (uint64_t i = 0; i < g->tensor_count && read_record(g, &table, &r, &(struct error){0}); i++)
        if (count < room && r.name.size > 5 && !memcmp(r.name.data, "rope_", 5) &&
            r.tensor.bytes <= LARGEST_BYTES && r.offset < file_bytes - data_start) {
            spans[count][0] = data_start + r.offset;
            spans[count++][1] = MIN(data_start + r.offset + r.tensor.bytes, file_bytes);
        }
    return count;
}

bool gguf_find_settings(const char *path, uint64_t size, uint64_t (*spans)[2], int room, int *count,
                        struct error *err)
{
    struct mapping file;
    if (!mapping_open(&file, path, err))
        return false;
    bool goes_on = false;
    struct reader data = {0};
    struct gguf *g = gguf_parse_start(file.data, MIN(size, file.size), path, &goes_on, err);
    bool ok = g && find_data(g, &data, err);
    if (g)
        goes_on = data.failed || (g->tensor_count > reader_left(&g->rest) / MIN_RECORD_BYTES &&
                                  g->tensor_count <= TENSOR_MAX_COUNT);
    goes_on &= size < file.size;
    *count = goes_on ? -1 : 0;
    if (ok && !data.failed)
        *count = list_settings(g, data.next - g->start, file.size, spans, room);
    gguf_close(g);
    mapping_close(&file);
    return ok || goes_on;
}
