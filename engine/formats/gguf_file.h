/* One parsed GGUF file, as the readers of its metadata and of its tensors share it. */
#pragma once

#include "engine/base/file.h"
#include "engine/formats/gguf.h"

struct gguf_entry {
    char *key;
    bool is_array;
    struct gguf_array value; /* a single value is an array of one */
};

struct gguf {
    char *path;
    struct mapping mapping; /* empty if the bytes are borrowed */
    const uint8_t *start;
    bool powerinfer;
    struct gguf_entry *entries; /* sorted by key */
    size_t entry_count;
    uint64_t tensor_count;
    struct reader rest; /* from the table of tensors to the end of the file */
};

/* As gguf_parse. On failure, `*goes_on` says that more bytes might mend it. */
struct gguf *gguf_parse_start(const void *bytes, size_t size, const char *name, bool *goes_on,
                              struct error *err);
struct gguf_string gguf_take_string(struct reader *r);

/* How many files the model is in: 1 unless it is split. */
int64_t gguf_part_count(const struct gguf *g);
/* The path of part `index`, from 0, for the caller to free. Fails unless that file exists. */
char *gguf_part_path(const struct gguf *g, int64_t index, struct error *err);
