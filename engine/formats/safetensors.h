/* Safetensors files: a JSON header that names the tensors, then their bytes. */
#pragma once

#include "engine/formats/tensor.h"

/* Adds the tensors of the file in `bytes`, which they borrow. `path` is for messages. */
bool safetensors_read(const void *bytes, size_t size, const char *path, struct tensor_set *set,
                      struct error *err);
