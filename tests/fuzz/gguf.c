/* The input is a GGUF file: as it stands, and then with weights after it, through to a reply. */
#include "engine/formats/gguf.h"
#include "tests/support/fuzz_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void read_every_key(const struct gguf *g)
{
    const char *key;
    for (size_t i = 0; (key = gguf_key(g, i)); i++) {
        struct gguf_array array = {0};
        struct gguf_string text;
        double number;
        gguf_number(g, key, &number);
        gguf_string(g, key, &text);
        gguf_array(g, key, &array);
        while (gguf_next_number(&array, &number) || gguf_next_string(&array, &text))
            continue;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error err;
    struct gguf *g = gguf_parse(bytes, size, "input", &err);
    if (!g)
        return 0;
    struct tensor_set set = {0};
    read_every_key(g);
    gguf_read_tensors(g, &set, &err);
    fuzz_touch_tensors(&set);
    tensor_set_free(&set);
    gguf_close(g);

    fuzz_write("model.gguf", bytes, size, 128 << 10);
    fuzz_source("model.gguf", size % 4);
    return 0;
}
