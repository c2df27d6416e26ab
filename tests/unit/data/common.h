/* What the tests of stored chats share. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "data/chats.h"
#include "engine/base/buffer.h"
#include "tests/support/scratch.h"

extern struct error err;
extern struct chats *db; /* the user's own database, in this test's scratch folder */

#define must(call) cr_assert(call, "%s", err.message)
#define must_fail(call, words)                                                                     \
    cr_assert(!(call) && strstr(err.message, words), "expected \"%s\", got \"%s\"", words,         \
              err.message)

void open_own_database(void);
void close_own_database(void);

int64_t new_chat(void);
int64_t add(int64_t chat, int64_t parent, enum chat_role role, const char *content);
bool save_partial(int64_t reply, const char *content);
/* A new chat titled "~" with this one message. */
int64_t chat_saying(const char *content);
/* Asserts the current branch, as in "Hi|Hello 2/3": siblings are counted where there are any. */
void expect_branch(int64_t id, const char *expected);
/* Runs SQL through a plain connection of its own. Returns the first row's first integer. */
int64_t plain_sql(const char *path, const char *sql);
struct buffer file_contents(const char *path);
