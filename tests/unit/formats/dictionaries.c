/* Safetensors and PyTorch files, which hold the same three tensors. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/formats/blocks.h"
#include "engine/formats/pytorch.h"
#include "engine/formats/safetensors.h"
#include "tests/support/model_files.h"

#define FOLDER "tests/fixtures/tensors/"
/* What torch.save writes before the objects, with its facts about the machine left out. */
#define PLAIN_PREAMBLE                                                                             \
    "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\2M\xe9\3.\x80\2}."

static const char *const files[] = {
    FOLDER "small.safetensors",
    FOLDER "zip.pt",
    FOLDER "zip64.pt",
    FOLDER "plain.pt",
};

static struct error err;
static struct tensor_set set;
static struct buffer bytes;

static void clear(void)
{
    tensor_set_free(&set);
    buffer_free(&bytes);
}

TestSuite(dictionaries, .fini = clear);

static bool read_bytes(const char *path, const void *data, size_t size)
{
    tensor_set_free(&set);
    return (strstr(path, ".pt") ? pytorch_read : safetensors_read)(data, size, path, &set, &err) &&
           tensor_set_finish(&set, path, &err);
}

static bool read_file(const char *path)
{
    clear();
    bytes = bytes_of(path);
    return read_bytes(path, bytes.data, bytes.size);
}

static void assert_counts_from(const char *name, enum tensor_type type, int rank, int first)
{
    const struct tensor *t = tensor_set_find(&set, name);
    cr_assert(t && t->type == type && t->rank == rank && tensor_values(t) == 12U - first, "%s",
              name);
    float values[12];
    tensor_decode(type, t->data, tensor_values(t), values);
    for (int i = first; i < 12; i++)
        cr_assert_eq(values[i - first], i);
}

Test(dictionaries, every_form_gives_the_same_tensors)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        cr_assert(read_file(files[i]), "%s", err.message);
        cr_assert_eq(set.count, 3);
        assert_counts_from("whole", TENSOR_F32, 2, 0);
        assert_counts_from("tail", TENSOR_F32, 1, 8);
        assert_counts_from("half", TENSOR_F16, 1, 0);
    }
}

Test(dictionaries, a_file_cut_anywhere_says_so)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        cr_assert(read_file(files[i]), "%s", err.message);
        for (size_t size = 1; size < bytes.size;
             size += size < 40 || size + 40 > bytes.size ? 1 : 13)
            assert_fails(read_bytes(files[i], bytes.data, size), "cut short");
        assert_fails(read_bytes(files[i], NULL, 0), "is empty");
        assert_fails(read_bytes(files[i], "version https://git-lfs.github.com", 34),
                     "Git LFS pointer");
        assert_fails(read_bytes(files[i], "<html><body>Sign in", 19), "web page");
    }
}

static bool read_header(const char *header)
{
    clear();
    buffer_append(&bytes, &(uint64_t){strlen(header)}, 8);
    buffer_printf(&bytes, "%s12345678", header);
    return read_bytes("a.safetensors", bytes.data, bytes.size);
}

static bool read_entry(const char *shape, const char *offsets)
{
    char header[256];
    snprintf(header, sizeof header,
             "{\"t\": {\"dtype\": \"F32\", \"shape\": [%s], \"data_offsets\": [%s]}}", shape,
             offsets);
    return read_header(header);
}

Test(dictionaries, a_safetensors_header_must_agree_with_itself)
{
    cr_assert(read_entry("2", "0, 8"), "%s", err.message);
    assert_fails(read_entry("3", "0, 8"), "impossible");
    assert_fails(read_entry("2", "-8, 0"), "impossible");
    assert_fails(read_entry("2", "8, 0"), "impossible");
    assert_fails(read_entry("4294967296, 4294967296", "0, 0"), "impossible");
    assert_fails(read_entry("1, 1, 1, 1, 1, 1, 2", "0, 8"), "impossible");
    assert_fails(read_entry("2", "4, 12"), "cut short");
    assert_fails(read_header("{\"t\": 1}"), "impossible");
    assert_fails(read_bytes("a.safetensors", "\xff\xff\xff\xff\xff\xff\xff\xff{}", 10), "limit");
}

static bool read_pickle(const char *steps)
{
    clear();
    buffer_printf(&bytes, PLAIN_PREAMBLE "%s", steps);
    return read_bytes("a.pt", bytes.data, bytes.size);
}

Test(dictionaries, a_pickle_may_name_nothing_but_tensors)
{
    assert_fails(read_pickle("cbuiltins\nprint\n)R."), "builtins.print");
    assert_fails(read_pickle("\x8c\2os\x8c\6getcwd\x93)R."), "os.getcwd");
    assert_fails(read_pickle("ibuiltins\nprint\n."), "unknown step");
    assert_fails(read_pickle("}."), "holds no tensors");
}

Test(dictionaries, a_broken_pickle_is_refused)
{
    const char *const broken[] = {".", "R.", "t.", "(u.", "}(Nu.", "h\5.", "Nq\x7f.", "N(bbt."};
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        assert_fails(read_pickle(broken[i]), "impossible step");
    assert_fails(read_pickle("X\xff\xff\xff\x7f."), "cut short");
    assert_fails(read_pickle("NQ."), "not a storage");
}

Test(dictionaries, an_endless_pickle_stops_at_the_limit)
{
    size_t size = 5 << 20;
    char *steps = calloc(size + 1, 1);
    memset(steps, 'N', size);
    assert_fails(read_pickle(steps), "the limit is");
    free(steps);
}

Test(dictionaries, tensors_that_cannot_be_mapped_are_refused)
{
    assert_fails(read_file(FOLDER "compressed.pt"), "compressed");
    assert_fails(read_file(FOLDER "gaps.pt"), "gaps has an impossible shape");
    cr_assert(read_file(FOLDER "plain.pt"));
    char *offset = memmem(bytes.data, bytes.size, "QK\x08", 3);
    cr_assert_not_null(offset);
    offset[2] = 9;
    assert_fails(read_bytes("plain.pt", bytes.data, bytes.size), "tail lies outside its storage");
}
