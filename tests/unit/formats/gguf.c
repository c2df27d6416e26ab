#include "engine/formats/gguf.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/formats/blocks.h"
#include "engine/formats/repack.h"
#include "engine/import/view.h"
#include "tests/support/model_files.h"
#include "tests/support/scratch.h"

#define TYPES_FILE "tests/fixtures/tensors/types.gguf"

enum { MAX_VALUES = 1024 };

static struct error err;
static struct gguf *file;
static struct tensor_set set;

static void close_file(void)
{
    tensor_set_free(&set);
    gguf_close(file);
    file = NULL;
}

TestSuite(gguf, .fini = close_file);

static bool open_file(const char *path)
{
    close_file();
    return (file = gguf_open(path, &err)) && gguf_read_tensors(file, &set, &err) &&
           tensor_set_finish(&set, path, &err);
}

static bool open_patched(const char *landmark, int distance, uint64_t value, size_t bytes)
{
    const char *path = scratch_copy(TYPES_FILE, "patched");
    patch_after(path, landmark, distance, &value, bytes);
    return open_file(path);
}

Test(gguf, keys_are_read_as_their_own_kind_only)
{
    cr_assert(open_file(TYPES_FILE), "%s", err.message);
    int64_t integer;
    double number;
    bool flag = false;
    struct gguf_string text;
    struct gguf_array array;
    cr_assert(gguf_integer(file, "small", &integer) && integer == -3);
    cr_assert(gguf_number(file, "large", &number) && number == 0x1p40);
    cr_assert(gguf_number(file, "real", &number) && number == 0.1);
    cr_assert(gguf_flag(file, "flag", &flag) && flag);
    cr_assert(gguf_string(file, "general.architecture", &text) && gguf_string_is(text, "test"));
    cr_assert(gguf_array(file, "words", &array) && array.count == 3);
    cr_assert_not(gguf_next_number(&array, &number));
    for (int i = 0; i < 3; i++)
        cr_assert(gguf_next_string(&array, &text) &&
                  gguf_string_is(text, (const char *[]){"a", "", "ü"}[i]));
    cr_assert_not(gguf_next_string(&array, &text));
    cr_assert(gguf_array(file, "numbers", &array) && gguf_next_number(&array, &number) &&
              number == 1.5);
    cr_assert_not(gguf_integer(file, "real", &integer) || gguf_integer(file, "flag", &integer) ||
                  gguf_string(file, "words", &text) || gguf_number(file, "absent", &number));
}

/* The stored tensor of a type, and what the gguf package decodes it to. */
static const struct tensor *sample_of(enum tensor_type type, float expected[MAX_VALUES])
{
    char name[32];
    snprintf(name, sizeof name, "%s.decoded", tensor_formats[type].name);
    const struct tensor *t = tensor_set_find(&set, tensor_formats[type].name);
    const struct tensor *decoded = tensor_set_find(&set, name);
    cr_assert(t && decoded && t->type == type, "%s", name);
    memcpy(expected, decoded->data, decoded->bytes);
    return t;
}

static void assert_same(const float *values, const float *expected, size_t count, const char *name)
{
    size_t i = 0; /* a fused multiply and add may round once less */
    while (i < count && fabsf(values[i] - expected[i]) <= 1e-6F * fabsf(expected[i]))
        i++;
    cr_assert_eq(i, count, "%s, value %zu: %g, not %g", name, i, values[i], expected[i]);
}

Test(gguf, every_type_decodes_as_the_gguf_package_does)
{
    cr_assert(open_file(TYPES_FILE), "%s", err.message);
    for (enum tensor_type type = TENSOR_F16; type <= TENSOR_MXFP4; type++) {
        if (type > TENSOR_BF16 && !tensor_type_is_quantized(type))
            continue;
        float values[MAX_VALUES], expected[MAX_VALUES];
        const struct tensor *t = sample_of(type, expected);
        tensor_decode(type, t->data, tensor_values(t), values);
        assert_same(values, expected, tensor_values(t), t->name);
    }
}

/* The second row of two, from each of its blocks on. */
static void assert_moves(struct view v, const float *expected)
{
    enum weight_type ours = repack_type(v.type);
    for (int first = 0; first < v.width; first += tensor_formats[v.type].block_values) {
        struct view rest = view_of_columns(v, first, v.width - first);
        uint8_t row[MAX_VALUES];
        float values[MAX_VALUES];
        memset(row, 0x5a, sizeof row);
        cr_assert(view_move_row(&rest, 1, row));
        cr_assert_eq(row[row_bytes(ours, rest.width)], 0x5a);
        row_decode(ours, row, rest.width, values);
        assert_same(values, expected + v.width + first, rest.width, v.name);
        view_read(&rest, 1, 1, values, 0);
        assert_same(values, expected + v.width + first, rest.width, v.name);
    }
}

static struct view two_rows(const struct tensor *t, int width)
{
    return (struct view){t->name,   t->data,       .type = t->type, .line_values = width,
                         .rows = 2, .width = width};
}

Test(gguf, every_type_moves_into_ours_with_its_values_and_at_its_size)
{
    cr_assert(open_file(TYPES_FILE), "%s", err.message);
    for (enum tensor_type type = TENSOR_Q4_0; type <= TENSOR_MXFP4; type++) {
        float expected[MAX_VALUES];
        const struct tensor *t = sample_of(type, expected);
        assert_moves(two_rows(t, (int)t->sizes[1]), expected);
        double growth = (double)row_bytes(repack_type(type), 512) / tensor_type_bytes(type, 512);
        cr_expect_leq(growth, type == TENSOR_IQ1_S ? 1.17 : 1.04, "%s", t->name);
    }
}

Test(gguf, a_folders_mxfp4_is_read_as_transformers_reads_it)
{
    enum { WIDTH = 288 };
    cr_assert(open_file(TYPES_FILE), "%s", err.message);
    float expected[2 * WIDTH];
    memcpy(expected, tensor_set_find(&set, "apart.decoded")->data, sizeof expected);
    struct view v = two_rows(tensor_set_find(&set, "apart"), WIDTH);
    v.type = TENSOR_MXFP4_APART;
    v.exponents = v.data + WIDTH;
    assert_moves(v, expected);

    uint8_t row[WIDTH], exponents[WIDTH / 32] = {[8] = 255};
    v.exponents = exponents;
    cr_expect_not(view_move_row(&v, 0, row));
}

/* Two bytes of all ones are a NaN wherever they fall on a scale, and harmless anywhere else. */
Test(gguf, a_row_is_refused_just_when_a_weight_is_not_a_number)
{
    cr_assert(open_file(TYPES_FILE), "%s", err.message);
    for (enum tensor_type type = TENSOR_Q4_0; type <= TENSOR_MXFP4; type++) {
        const struct tensor_format *f = &tensor_formats[type];
        float values[MAX_VALUES];
        const struct tensor *t = sample_of(type, values);
        int refused = 0;
        for (int at = 0; at < f->block_bytes; at += 2) {
            uint8_t block[MAX_VALUES], row[MAX_VALUES];
            memcpy(block, t->data, f->block_bytes);
            memset(block + at, 0xff, 2);
            bool moved = repack_row(type, block, f->block_values, row), finite = true;
            row_decode(repack_type(type), row, f->block_values, values);
            for (int i = 0; i < f->block_values; i++)
                finite &= isfinite(values[i]) != 0;
            cr_expect_eq(moved, finite, "%s, at %d", t->name, at);
            refused += !moved;
        }
        cr_expect(refused || type == TENSOR_IQ1_M, "%s", t->name); /* whose f16 is scattered */
    }
}

Test(gguf, quantised_matrices_are_read_by_columns_too)
{
    cr_assert(open_file(TYPES_FILE), "%s", err.message);
    for (enum tensor_type type = TENSOR_Q4_0; type <= TENSOR_MXFP4; type++) {
        float values[MAX_VALUES], expected[MAX_VALUES], turned[MAX_VALUES];
        const struct tensor *t = sample_of(type, expected);
        int rows = (int)t->sizes[1];
        struct view v = {.data = t->data,
                         .type = type,
                         .line_values = rows,
                         .rows = rows,
                         .width = 2,
                         .transposed = true};
        for (int first = 0, tile = view_tile_rows(&v); first < rows; first += tile)
            view_read(&v, first, rows - first < tile ? rows - first : tile, values + 2 * first, 2);
        for (int i = 0; i < 2 * rows; i++)
            turned[i] = expected[i % 2 * rows + i / 2];
        assert_same(values, turned, 2 * rows, t->name);
    }
}

Test(gguf, versions_2_and_3_are_read_and_others_named)
{
    cr_assert(open_patched("GGUF", 0, 2, 4), "%s", err.message);
    assert_fails(open_patched("GGUF", 0, 1, 4), "version 1");
    assert_fails(open_patched("GGUF", 0, 3 << 24, 4), "big-endian");
}

Test(gguf, a_file_cut_anywhere_says_so)
{
    struct buffer bytes = bytes_of(TYPES_FILE);
    const char *path = scratch_path("cut");
    for (size_t size = bytes.size - 1; size > 0; size -= size > 2000 ? 997 : size > 40 ? 7 : 1) {
        put_bytes(path, bytes.data, size);
        assert_fails(open_file(path), "cut short");
    }
    buffer_free(&bytes);
}

Test(gguf, other_files_are_told_apart)
{
    assert_fails(open_file(scratch_file("a", "")), "is empty");
    assert_fails(open_file(scratch_file("a", "version https://git-lfs.github.com/spec/v1\n")),
                 "Git LFS pointer");
    assert_fails(open_file(scratch_file("a", "\n<!DOCTYPE html><title>404</title>")), "web page");
    assert_fails(open_file(scratch_file("a", "tjgg and then much more")), "old GGML format");
    assert_fails(open_file(scratch_file("a", "a list of things to buy")), "not a GGUF file");
    cr_assert_not(gguf_is_file(scratch_path("a")) || gguf_is_file("tests"));
    cr_assert(gguf_is_file(scratch_copy(TYPES_FILE, "sha256-0123")));
}

Test(gguf, counts_and_places_beyond_the_file_are_refused)
{
    assert_fails(open_patched("GGUF", 4, UINT64_MAX / 2, 8), "table of tensors is longer");
    assert_fails(open_patched("GGUF", 12, UINT64_MAX, 8), "the limit is 65536");
    assert_fails(open_patched("words", 8, UINT64_MAX / 8 + 2, 8), "cut short");
    assert_fails(open_patched("numbers", 8, UINT64_MAX / 4 + 2, 8), "cut short");
    assert_fails(open_patched("flag", 0, 13, 4), "unknown kind of value");
    assert_fails(open_patched("general.alignment", 4, 0, 4), "general.alignment is 0");
    assert_fails(open_patched("Q8_0", 0, 1000, 4), "impossible shape");        /* its rank */
    assert_fails(open_patched("Q8_0", 4, 33, 8), "impossible shape");          /* its width */
    assert_fails(open_patched("Q8_0", 12, 1ULL << 59, 8), "impossible shape"); /* its rows */
    assert_fails(open_patched("Q8_0", 24, UINT64_MAX - 100, 8), "cut short");  /* its offset */
}

/* A file of 8 GiB, all holes after its one key, which holds arrays this deep of empty strings. */
static bool open_hollow(uint64_t tensors, int depth, uint64_t strings)
{
    enum { STRING = 8, ARRAY = 9 };
    struct buffer bytes = {0};
    buffer_append(&bytes, "GGUF\3\0\0\0", 8);
    buffer_append(&bytes, (uint64_t[]){tensors, 1, 0}, 24); /* the key's name is empty */
    buffer_append(&bytes, &(uint32_t){ARRAY}, 4);
    for (int level = 0; level <= depth; level++) {
        buffer_append(&bytes, &(uint32_t){level < depth ? ARRAY : STRING}, 4);
        buffer_append(&bytes, &(uint64_t){level < depth ? 1 : strings}, 8);
    }
    const char *path = scratch_path("hollow");
    put_bytes(path, bytes.data, bytes.size);
    buffer_free(&bytes);
    cr_assert_eq(truncate(path, 8LL << 30), 0);
    return open_file(path);
}

Test(gguf, a_count_that_fits_a_large_file_still_meets_a_limit)
{
    cr_assert(open_hollow(0, 4, 1000), "%s", err.message);
    assert_fails(open_hollow(0, 5, 1), "limit of 4 levels");
    assert_fails(open_hollow(0, 0, 1000000000), "metadata is over the limit of 256 MiB");
    assert_fails(open_hollow(300000000, 0, 0), "300000000 tensors, and the limit is 262144");
}

Test(gguf, a_name_may_come_only_once)
{
    const char *path = scratch_copy(TYPES_FILE, "twice");
    patch_text(path, "Q4_1", "Q4_0");
    assert_fails(open_file(path), "Q4_0 twice");
    patch_text(path, "large", "small");
    assert_fails(open_file(path), "small comes twice");
}
