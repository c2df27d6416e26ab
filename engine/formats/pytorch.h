/* Files that torch.save wrote, in the zip form or the older plain one. They may hold a dictionary
 * of tensors, or one bare tensor, whose name is then empty. No code in them can run. */
#pragma once

#include "engine/formats/tensor.h"

/* Adds the tensors of the file in `bytes`, which they borrow. `path` is for messages. */
bool pytorch_read(const void *bytes, size_t size, const char *path, struct tensor_set *set,
                  struct error *err);
