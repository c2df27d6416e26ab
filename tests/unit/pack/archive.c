#include "engine/pack/archive.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/model_files.h"
#include "tests/support/scratch.h"

static struct error err;
static struct archive archive;

static void close_archive(void)
{
    archive_close(&archive);
}

TestSuite(archive, .fini = close_archive);

static bool reopen(const char *path)
{
    archive_close(&archive);
    return archive_open(&archive, path, "test 1", &err);
}

/* The matrix is two rows of 32 halves, taken from records of twice that size. */
static const char *write_archive(const char *word, size_t spare_bytes)
{
    static const uint16_t records[128] = {[0] = 0x3c00, [32] = 0x7777, [64] = 0x4000};
    const struct matrix m = {(const uint8_t *)records, 128, WEIGHT_F16, 2, 32};
    const char *path = scratch_path("archive");
    struct archive_writer *w = archive_create(path, "test 1", &err);
    json_t *metadata = json_pack("{s:i}", "answer", 42);
    cr_assert(w && archive_add_blob(w, "word", word, strlen(word), &err) &&
              archive_add_blob(w, "nothing", NULL, 0, &err) &&
              archive_add_matrix(w, "matrix", &m, &err));
    archive_reserve(w, spare_bytes);
    cr_assert(archive_commit(w, metadata, &err), "%s", err.message);
    archive_writer_close(w);
    json_decref(metadata);
    return path;
}

Test(archive, what_is_written_is_read_back_by_name_and_size)
{
    cr_assert(reopen(write_archive("hello", 0)), "%s", err.message);
    cr_assert_eq(json_integer_value(json_object_get(archive.metadata, "answer")), 42);
    cr_assert_arr_eq(archive_blob(&archive, "word", 5, &err), "hello", 5);
    cr_assert_not_null(archive_blob(&archive, "nothing", 0, &err));
    struct matrix m;
    float row[32];
    cr_assert(archive_matrix(&archive, "matrix", 0, 32, &m, &err) && m.rows == 2 && m.stride == 64);
    cr_assert_eq((uintptr_t)m.data % ARCHIVE_PAGE_BYTES, 0);
    row_decode(m.type, matrix_row(&m, 1), m.width, row);
    cr_assert_eq(row[0], 2);
    assert_fails(archive_blob(&archive, "word", 4, &err), "word is missing or has the wrong size");
    assert_fails(archive_matrix(&archive, "matrix", 3, 32, &m, &err), "matrix");
    assert_fails(archive_matrix(&archive, "word", 0, 0, &m, &err), "word");
}

Test(archive, blobs_may_be_of_any_length)
{
    const size_t sizes[] = {(2 << 20) - 128, 1, (5 << 20) + 3, 70};
    const char *const names[] = {"a", "b", "c", "d"};
    uint8_t *bytes = malloc(sizes[2]);
    for (size_t i = 0; i < sizes[2]; i++)
        bytes[i] = (uint8_t)(i % 251 + 1);
    struct archive_writer *w = archive_create(scratch_path("long"), "test 1", &err);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        cr_assert(archive_add_blob(w, names[i], bytes, sizes[i], &err));
    cr_assert(archive_commit(w, NULL, &err) && reopen(scratch_path("long")), "%s", err.message);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        cr_assert_arr_eq(archive_blob(&archive, names[i], sizes[i], &err), bytes, sizes[i]);
    archive_writer_close(w);
    free(bytes);
}

Test(archive, the_identity_follows_the_contents)
{
    char first[sizeof archive.identity];
    cr_assert(reopen(write_archive("hello", 0)));
    memcpy(first, archive.identity, sizeof first);
    cr_assert(reopen(write_archive("hello", 0)));
    cr_assert_str_eq(archive.identity, first);
    cr_assert(reopen(write_archive("hellp", 0)));
    cr_assert_str_neq(archive.identity, first);
}

Test(archive, damage_is_found_in_small_and_large_files)
{
    for (size_t spare = 0; spare <= 20 << 20; spare += 20 << 20) {
        const char *path = write_archive("hello", spare);
        int descriptor = open(path, O_WRONLY);
        cr_assert_eq(pwrite(descriptor, "!", 1, ARCHIVE_PAGE_BYTES + 70), 1);
        close(descriptor);
        assert_fails(reopen(path), "its contents have changed");
    }
    const char *path = write_archive("hello", 0);
    patch_text(path, "\"answer\":42", "\"answer\":43");
    assert_fails(reopen(path), "its table of contents has changed");
    patch_text(path, "test 1", "test 2");
    assert_fails(reopen(path), "another version");
}

Test(archive, a_cut_file_is_refused)
{
    const char *path = write_archive("hello", 0);
    struct stat status;
    cr_assert_eq(stat(path, &status), 0);
    const off_t sizes[] = {status.st_size - 1, status.st_size / 2, 24, 3, 0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        cr_assert_eq(truncate(path, sizes[i]), 0);
        assert_fails(reopen(path), "is damaged");
    }
}

Test(archive, a_touched_file_is_checked_once_and_sealed_again)
{
    const char *path = write_archive("hello", 20 << 20);
    struct stat sealed, after;
    cr_assert(stat(path, &sealed) == 0 && utimensat(AT_FDCWD, path, NULL, 0) == 0);
    cr_assert(reopen(path), "%s", err.message);
    cr_assert(stat(path, &after) == 0 && after.st_mtim.tv_nsec == sealed.st_mtim.tv_nsec);
}
