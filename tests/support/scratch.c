#include "tests/support/scratch.h"

#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/file.h"

static char folder[] = "/tmp/hearth-test-XXXXXX";
static bool folder_made;
static char **paths; /* kept so that leak checkers see them as reachable */
static size_t path_count, path_capacity;

static const char *join(const char *parent, const char *name)
{
    cr_assert(array_reserve(&paths, &path_capacity, path_count + 1, sizeof *paths));
    paths[path_count] = string_format("%s/%s", parent, name);
    cr_assert_not_null(paths[path_count]);
    return paths[path_count++];
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
    if (!folder_made) {
        cr_assert_not_null(mkdtemp(folder));
        folder_made = true;
        atexit(remove_folder);
    }
    return join(folder, name);
}

const char *scratch_file(const char *name, const char *text)
{
    struct error err;
    const char *path = scratch_path(name);
    cr_assert(file_write(path, text, strlen(text), &err), "%s", err.message);
    return path;
}

void __lsan_disable(void) __attribute__((weak));

/* Criterion's runner leaks its record of a skipped test. Tests have processes of their own. */
ReportHook(PRE_ALL)(struct criterion_test_set *tests)
{
    (void)tests;
    if (__lsan_disable)
        __lsan_disable();
}

static const char *present_or_skip(const char *path)
{
    if (!file_exists(path)) {
        fprintf(stderr, "skipped: %s is absent\n", path); /* a logged warning fails the run */
        cr_skip_test("%s is absent", path);
    }
    return path;
}

const char *shared_data_path(const char *name)
{
    return present_or_skip(join("../shared/data", name));
}

const char *real_model_path(const char *name)
{
    const char *models = getenv("HEARTH_TEST_MODELS");
    return present_or_skip(join(models ? models : "build/models", name));
}
