/* What the fuzzers of model files share. Their files lie in one temporary folder. */
#pragma once

#include "engine/formats/tensor.h"
#include "engine/pack/pack.h"

/* The result lasts until the next call. */
const char *fuzz_path(const char *name);
/* Writes the bytes, and then `filler_bytes` that are small, sound weights in every type. */
void fuzz_write(const char *name, const void *bytes, size_t size, size_t filler_bytes);

/* Reads both ends of every tensor, so that a sanitizer sees any that lies outside its file. */
void fuzz_touch_tensors(const struct tensor_set *set);
/* Packs a source as fuzz_path("pack"). False if it is refused. */
bool fuzz_pack(const char *path, enum precision precision, enum ffn_form form);
/* Opens fuzz_path("pack") and runs a few tokens through it. False if it is refused. */
bool fuzz_run_pack(void);
/* Both of those, for the source at fuzz_path(name). A pack that was written must open. */
void fuzz_source(const char *name, enum precision precision);
