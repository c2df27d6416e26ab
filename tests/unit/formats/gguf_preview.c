#include <criterion/criterion.h>

#include "engine/formats/gguf.h"
#include "engine/formats/tensor.h"

Test(gguf_preview, a_header_goes_on_wherever_it_is_cut_and_then_names_the_rotary_tensor)
{
    const char *path = "tests/fixtures/families/llama3.gguf";
    struct error err;
    uint64_t spans[2][2], size = 1;
    int count = -1;
    for (; count < 0; size++)
        cr_assert(gguf_find_settings(path, size, spans, 2, &count, &err), "%s", err.message);
    cr_assert_eq(count, 1);

    struct tensor_set set = {0};
    struct gguf *g = gguf_open(path, &err);
    cr_assert(g && gguf_read_tensors(g, &set, &err) && tensor_set_finish(&set, path, &err));
    const struct tensor *rope = tensor_set_find(&set, "rope_freqs.weight");
    cr_assert_eq(spans[0][0], (uint64_t)(rope->data - set.files[0].mapping.data));
    cr_assert_eq(spans[0][1] - spans[0][0], rope->bytes);
    tensor_set_free(&set);
    gguf_close(g);
}
