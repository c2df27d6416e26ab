/* The files themselves: versions, damage, privacy and saved contexts. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/contexts.h"
#include "data/folder.h"
#include "data/paths.h"
#include "data/recent.h"
#include "engine/base/file.h"
#include "tests/unit/data/common.h"

TestSuite(files, .init = open_own_database, .fini = close_own_database);

static void expect_refused_unchanged(const char *path, const char *words)
{
    struct buffer before = file_contents(path);
    must_fail(chats_open(path, &err), words);
    struct buffer after = file_contents(path);
    cr_assert(before.size == after.size && memcmp(before.data, after.data, after.size) == 0);
    buffer_free(&before);
    buffer_free(&after);
}

Test(files, a_newer_foreign_or_damaged_database_is_refused_unchanged)
{
    const char *own = scratch_path("data/hearth/chats.db"), *foreign = scratch_path("other.db");
    chat_saying("keep me");
    close_own_database();
    plain_sql(own, "PRAGMA user_version = 1000");
    expect_refused_unchanged(own, "newer version");
    plain_sql(foreign, "CREATE TABLE recipes (name)");
    expect_refused_unchanged(foreign, "another program's");
    expect_refused_unchanged(scratch_file("junk.db", "Dear diary, this is no database."), "aside");
}

static const char *save_context(int64_t chat, size_t size, time_t used)
{
    char *path = contexts_path(chat, &err), *zeros = calloc(size, 1);
    must(path && file_write(path, zeros, size, &err));
    utimensat(AT_FDCWD, path, (struct timespec[]){{used, 0}, {used, 0}}, 0);
    const char *kept = scratch_path(strstr(path, "cache/"));
    free(zeros);
    free(path);
    return kept;
}

static bool any_file_holds(const char *text)
{
    struct listing files = folder_files(scratch_path(""), 4);
    bool found = false;
    for (size_t i = 0; i < files.count; i++) {
        struct buffer bytes = file_contents(scratch_path(files.items[i].name));
        found |= memmem(buffer_text(&bytes), bytes.size, text, strlen(text)) != NULL;
        buffer_free(&bytes);
    }
    listing_free(&files);
    return found;
}

Test(files, deleting_a_chat_leaves_no_trace_even_while_another_handle_is_open)
{
    struct chats *other = chats_open(NULL, &err);
    int64_t chat = new_chat(), question = add(chat, 0, CHAT_USER, "My word is Xylophonist");
    plain_sql(scratch_path("data/hearth/chats.db"), /* on into another part of the index */
              "UPDATE sqlite_sequence SET seq = 100000 WHERE name = 'messages'");
    int64_t reply = add(chat, question, CHAT_ASSISTANT, "");
    must(recent_add_input(db, chat, "My word is Xylophonist", &err));
    for (int i = 0; i < 40; i++) {
        must(save_partial(reply, i % 2 ? "zzquetzalc" : "zzquetzalcoatl"));
        chat_saying("Harmless words");
    }
    const char *context = save_context(chat, 10, 1);
    cr_assert(any_file_holds("xylophon") || any_file_holds("lophonist"));
    must(chats_delete(db, chat, NULL, &err));
    cr_assert(!any_file_holds("lophon") && !any_file_holds("uetzal") && !file_exists(context));
    cr_assert(any_file_holds("Harmless"));
    chats_close(other);
}

Test(files, everything_is_for_its_owner_only)
{
    umask(0);
    close_own_database();
    cr_assert_eq(unlink(scratch_path("data/hearth/chats.db")), 0);
    open_own_database();
    const char *paths[] = {save_context(chat_saying("private"), 10, 1),
                           scratch_path("cache/hearth/contexts"),
                           scratch_path("data/hearth"),
                           scratch_path("data/hearth/chats.db"),
                           scratch_path("data/hearth/chats.db-wal"),
                           scratch_path("data/hearth/chats.db-shm")};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status;
        cr_assert(stat(paths[i], &status) == 0 && (status.st_mode & 077) == 0, "%s", paths[i]);
    }
}

Test(files, contexts_past_the_cap_go_least_recently_used_first)
{
    const char *used = save_context(1, 100, 10), *stale = save_context(2, 100, 20);
    const char *fresh = save_context(3, 100, 30), *giant = save_context(4, 1000, 40);
    free(contexts_path(1, &err));
    contexts_trim(250);
    cr_assert(file_exists(used) && file_exists(fresh) && !file_exists(stale) &&
              !file_exists(giant));
}

Test(files, a_relative_or_empty_xdg_folder_is_ignored)
{
    setenv("HOME", "/home/someone", 1);
    setenv("XDG_CONFIG_HOME", "relative", 1);
    setenv("XDG_CACHE_HOME", "", 1);
    char *config = paths_find(PLACE_CONFIG, "a", &err),
         *cache = paths_find(PLACE_CACHE, NULL, &err);
    cr_assert_str_eq(config, "/home/someone/.config/hearth/a");
    cr_assert_str_eq(cache, "/home/someone/.cache/hearth");
    free(config);
    free(cache);
}
