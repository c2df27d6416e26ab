#include <criterion/criterion.h>
#include <pthread.h>
#include <string.h>

#include "engine/base/file.h"
#include "tests/support/scratch.h"

Test(file, an_abandoned_write_keeps_the_old_contents)
{
    struct error err;
    const char *path = scratch_file("notes", "old");
    struct new_file f;
    cr_assert(new_file_open(&f, path, &err) && new_file_append(&f, "new", 3, &err));
    new_file_close(&f);
    struct buffer text = {0};
    cr_assert(file_read(path, 3, &text, &err));
    cr_assert_str_eq(text.data, "old");
    buffer_free(&text);
}

Test(file, an_endless_file_is_refused_at_the_limit)
{
    struct error err;
    struct buffer text = {0};
    cr_assert_not(file_read("/dev/zero", 100000, &text, &err));
    cr_assert_not_null(strstr(err.message, "too large"));
    buffer_free(&text);
}

static void *open_new_file(void *file)
{
    return new_file_open(file, scratch_path("name"), &(struct error){0}) ? file : NULL;
}

Test(file, two_threads_that_write_one_file_stage_it_apart)
{
    struct new_file ours, theirs;
    pthread_t thread;
    void *opened;
    cr_assert(open_new_file(&ours) && !pthread_create(&thread, NULL, open_new_file, &theirs));
    cr_assert(!pthread_join(thread, &opened) && opened);
    cr_assert_str_neq(ours.partial_path, theirs.partial_path);
    new_file_close(&ours);
    new_file_close(&theirs);
}
