/* The input is a PyTorch file, which then serves as the weights of a tiny Llama. */
#include "engine/formats/pytorch.h"
#include "tests/support/fuzz_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const char config[] =
    "{\"model_type\": \"llama\", \"num_hidden_layers\": 1, \"hidden_size\": 32, \"vocab_size\": 2,"
    " \"intermediate_size\": 32, \"num_attention_heads\": 2, \"num_key_value_heads\": 1}";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error err;
    struct tensor_set set = {0};
    bool readable = pytorch_read(bytes, size, "input", &set, &err);
    fuzz_touch_tensors(&set);
    tensor_set_free(&set);
    if (readable) {
        fuzz_write("config.json", config, sizeof config - 1, 0);
        fuzz_write("pytorch_model.bin", bytes, size, 0);
        fuzz_source("config.json", size % 4);
    }
    return 0;
}
