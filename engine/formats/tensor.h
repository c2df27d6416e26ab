/* Tensors as they lie in a model's files, whatever the format, and sets of them found by name. */
#pragma once

#include <sys/stat.h>

#include "engine/base/file.h"

enum tensor_type {
    TENSOR_UNKNOWN,
    TENSOR_F32,
    TENSOR_F16,
    TENSOR_BF16,
    TENSOR_F64,
    TENSOR_U8,
    TENSOR_I32,
    TENSOR_I64,
    TENSOR_Q4_0,
    TENSOR_Q4_1,
    TENSOR_Q5_0,
    TENSOR_Q5_1,
    TENSOR_Q8_0,
    TENSOR_Q2_K,
    TENSOR_Q3_K,
    TENSOR_Q4_K,
    TENSOR_Q5_K,
    TENSOR_Q6_K,
    TENSOR_IQ4_NL,
    TENSOR_IQ4_XS,
    TENSOR_IQ3_S,
    TENSOR_IQ3_XXS,
    TENSOR_IQ2_S,
    TENSOR_IQ2_XS,
    TENSOR_IQ2_XXS,
    TENSOR_IQ1_S,
    TENSOR_IQ1_M,
    TENSOR_Q2_0,
    TENSOR_MXFP4,
    TENSOR_MXFP4_APART, /* a folder's: neighbours share a byte, and the scales are elsewhere */
    TENSOR_TYPE_COUNT,
};

enum {
    TENSOR_MAX_RANK = 6,
    TENSOR_MAX_NAME_BYTES = 512,
    TENSOR_MAX_COUNT = 1 << 18,
    TENSOR_MAX_FILES = 9999, /* the parts of one model */
};

struct tensor_format {
    const char *name;
    int block_values, block_bytes;
    int bits; /* in a code, or in a number */
};

extern const struct tensor_format tensor_formats[TENSOR_TYPE_COUNT];

static inline bool tensor_type_is_quantized(enum tensor_type type)
{
    return tensor_formats[type].block_values > 1;
}

/* The bytes of `values` values, a whole number of blocks. */
static inline size_t tensor_type_bytes(enum tensor_type type, size_t values)
{
    return values / tensor_formats[type].block_values * tensor_formats[type].block_bytes;
}

struct tensor {
    char *name;
    enum tensor_type type;
    char unknown_type[24]; /* the file's word for it, if the type is TENSOR_UNKNOWN */
    int rank;
    uint64_t sizes[TENSOR_MAX_RANK]; /* the slowest first, as in PyTorch */
    bool column_major;               /* a matrix stored a column at a time */
    const uint8_t *data;             /* at any alignment; NULL if the type is unknown */
    uint64_t bytes;
};

/* Sets `bytes` from the type and sizes. False if they overflow, or a row is not whole blocks. */
bool tensor_measure(struct tensor *t);
uint64_t tensor_values(const struct tensor *t);

struct tensor_file {
    char *path;
    struct mapping mapping;
    struct stat status; /* when it was mapped */
};

/* Starts as {0}. Readers add to it, and tensor_set_finish makes it ready for tensor_set_find. */
struct tensor_set {
    struct tensor *tensors;
    size_t count, capacity;
    struct tensor_file *files;
    size_t file_count, file_capacity;
};

/* Maps a file for as long as the set lives. If it becomes unreadable it reads as zeros, so ask
 * tensor_set_is_intact before trusting what was made of it. */
bool tensor_set_map(struct tensor_set *set, const char *path, struct mapping *mapping,
                    struct error *err);
/* Copies `t`, under a copy of the name. `path` is for messages. */
bool tensor_set_add(struct tensor_set *set, const struct tensor *t, const char *name,
                    size_t name_bytes, const char *path, struct error *err);
/* Sorts the tensors, and refuses two of one name, and many in one place. */
bool tensor_set_finish(struct tensor_set *set, const char *path, struct error *err);
const struct tensor *tensor_set_find(const struct tensor_set *set, const char *name);
/* Fails if a file has been written to since it was mapped, or if reading it has failed. */
bool tensor_set_is_intact(const struct tensor_set *set, struct error *err);
/* Lets every page of the files leave resident memory. */
void tensor_set_release(const struct tensor_set *set);
void tensor_set_free(struct tensor_set *set);
