/* A model as its makers ship it: a Hugging Face folder, or a GGUF file. */
#pragma once

#include "engine/model/model.h"

/* How a float source is rounded. A quantised source keeps its own types whatever is chosen. */
enum precision { PRECISION_DEFAULT, PRECISION_Q4, PRECISION_Q8, PRECISION_F16 };

struct source;

/* Everything here belongs to the source. */
struct source_info {
    const char *path;        /* the folder, or the GGUF file (its first part) */
    const char *family;      /* "Llama", "OPT" */
    const char *format;      /* "safetensors", "PyTorch", "GGUF", "PowerInfer", "config.json" */
    const char *stored_type; /* the type that holds the most weights: "BF16", "Q4_K" */
    bool quantized;
    struct shape shape;
    uint64_t parameters;
    uint64_t bytes;       /* of the weight files; 0 when only the shape was read */
    char fingerprint[33]; /* hex; changes with the files, and with the pack's format */
};

/* `path` is a model's folder, any file in such a folder, a GGUF file, or a folder that holds one
 * GGUF model. Only headers are read, and all of them are checked, so this is quick and what it
 * accepts can be packed. The files are never changed. NULL on failure, with `err` set. */
struct source *source_open(const char *path, struct error *err);
/* The same with another activation than the files state, by transformers' name; NULL for theirs. */
struct source *source_open_as(const char *path, const char *activation, struct error *err);
/* As source_open, but a folder needs only its config.json, which may also be given under any name.
 * Without weights the source cannot be packed. */
struct source *source_open_shape(const char *path, struct error *err);
void source_close(struct source *s);

const struct source_info *source_info(const struct source *s);

/* Resolves the default: q4, or q8 under a billion parameters. For a quantised source it is always
 * PRECISION_DEFAULT. */
enum precision source_precision(const struct source *s, enum precision asked);
/* For people and for file names: "q4", "q8", "f16", or a quantised source's stored type. */
const char *source_precision_name(const struct source *s, enum precision asked);
