/* GGUF files, versions 2 and 3, and PowerInfer's variant: their metadata and their tensors. */
#pragma once

#include "engine/base/error.h"
#include "engine/base/reader.h"

struct gguf;
struct tensor_set;

/* Bytes borrowed from the file: not terminated, and not always valid UTF-8. */
struct gguf_string {
    const char *data;
    size_t size;
};

/* A cursor over an array's items. `count` is already known to fit in the file. */
struct gguf_array {
    size_t count;
    int type;
    struct reader items;
};

/* Whether the path is a regular file that starts as a GGUF does, whatever its name. */
bool gguf_is_file(const char *path);

/* Reads the metadata only, so the file need hold no tensors. Given any part of a split model, it
 * opens the first. NULL on failure, with `err` set. */
struct gguf *gguf_open(const char *path, struct error *err);
/* The same over borrowed bytes. `name` is for messages. */
struct gguf *gguf_parse(const void *bytes, size_t size, const char *name, struct error *err);
void gguf_close(struct gguf *g);

const char *gguf_path(const struct gguf *g);
bool gguf_is_powerinfer(const struct gguf *g);

/* Each is false, and leaves `value` alone, if the key is absent or holds another kind of value. */
bool gguf_integer(const struct gguf *g, const char *key, int64_t *value);
bool gguf_number(const struct gguf *g, const char *key, double *value); /* integers too */
bool gguf_flag(const struct gguf *g, const char *key, bool *value);
bool gguf_string(const struct gguf *g, const char *key, struct gguf_string *value);
bool gguf_array(const struct gguf *g, const char *key, struct gguf_array *value);

/* Each is false at the array's end, or if its items are of another kind. */
bool gguf_next_string(struct gguf_array *array, struct gguf_string *value);
bool gguf_next_number(struct gguf_array *array, double *value); /* integers and flags too */

bool gguf_string_is(struct gguf_string string, const char *text);

/* The keys, in sorted order. NULL past the last. */
const char *gguf_key(const struct gguf *g, size_t index);

/* Adds the tensors of every part to `set`, which `g` must outlive. */
bool gguf_read_tensors(const struct gguf *g, struct tensor_set *set, struct error *err);

/* For a file of which only the first `size` bytes are real yet. Lists the [start, end) of the small
 * tensors that stand in for metadata, `room` at most. `*count` is -1 if the header goes on. */
bool gguf_find_settings(const char *path, uint64_t size, uint64_t (*spans)[2], int room, int *count,
                        struct error *err);
