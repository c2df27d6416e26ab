/* The input is a config.json, a NUL, and the header of a safetensors file; or else such a file.
 * A config with a weight_map is the index of parts too, and the file is then the part "a". */
#include "engine/formats/safetensors.h"

#include <string.h>
#include <unistd.h>

#include "tests/support/fuzz_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void open_folder(const uint8_t *config, size_t config_bytes, const uint8_t *header,
                        uint64_t header_bytes)
{
    struct error err;
    fuzz_write("config.json", config, config_bytes, 0);
    struct buffer file = {0};
    buffer_append(&file, &header_bytes, sizeof header_bytes);
    buffer_append(&file, header, header_bytes);
    bool in_parts = memmem(config, config_bytes, "weight_map", strlen("weight_map"));
    unlink(fuzz_path("model.safetensors"));
    if (in_parts)
        fuzz_write("model.safetensors.index.json", config, config_bytes, 0);
    fuzz_write(in_parts ? "a" : "model.safetensors", file.data, file.size, 128 << 10);
    buffer_free(&file);
    fuzz_source("config.json", config_bytes % 4);

    fuzz_write("shape.json", config, config_bytes, 0);
    struct source *shape = source_open_shape(fuzz_path("shape.json"), &err);
    if (shape)
        model_close(pack_outline(shape, PRECISION_DEFAULT, FORM_MATRICES, &err));
    source_close(shape);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error err;
    struct tensor_set set = {0};
    safetensors_read(bytes, size, "input", &set, &err);
    fuzz_touch_tensors(&set);
    tensor_set_free(&set);

    const uint8_t *end = size ? memchr(bytes, '\0', size) : NULL;
    if (end)
        open_folder(bytes, end - bytes, end + 1, bytes + size - end - 1);
    return 0;
}
