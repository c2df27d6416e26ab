#include "data/transfer.h"

#include <stdlib.h>

#include "engine/base/random.h"
#include "engine/base/unicode.h"
#include "tests/unit/data/common.h"

TestSuite(transfer, .init = open_own_database, .fini = close_own_database);

static bool import(const char *text)
{
    struct imported done;
    return chats_import(db, text, strlen(text), "in.json", NULL, &done, &err);
}

static char *random_text(uint64_t *seed)
{
    static const int32_t awkward[] = {'"', '\\', '{', '}', ']', '\n', '\r', 0x1b, 0xfeff, 0x1f600};
    struct buffer text = {0};
    for (uint64_t left = random_next(seed) % 20; left > 0; left--) {
        uint64_t pick = random_next(seed);
        utf8_append(&text,
                    pick % 2 ? awkward[pick / 2 % COUNT_OF(awkward)] : 1 + (int)(pick % 3000));
    }
    return buffer_take(&text);
}

static void add_random_chat(uint64_t *seed)
{
    char *system = random_next(seed) % 2 ? random_text(seed) : NULL;
    struct chat_settings settings = {"owner/repo", system, CHAT_SAMPLING_UNSET, !system};
    settings.sampling.temperature = random_unit(seed);
    settings.sampling.think = 0;
    int64_t chat, ids[13] = {0};
    must(chats_create(db, &settings, &chat, &err));
    size_t count = 1 + random_next(seed) % (COUNT_OF(ids) - 1);
    for (size_t i = 1; i <= count; i++) {
        char *text = random_text(seed);
        ids[i] = add(chat, ids[random_next(seed) % i], random_next(seed) % 2, text);
        struct chat_message reply = {ids[i], .content = text, .model = text, .stop = "end",
                                     .figures = {7, random_unit(seed), 0, 1e-9, 3, 1, NAN}};
        reply.thinking = i % 2 ? "Is </think> a tag?" : NULL;
        must(i % 3 || chats_save_reply(db, &reply, &err));
        free(text);
    }
    must(chats_select(db, ids[1 + random_next(seed) % count], &err));
    free(system);
}

Test(transfer, export_then_import_is_the_identity)
{
    uint64_t seed = 11;
    for (int i = 0; i < 25; i++)
        add_random_chat(&seed);
    const char *file = scratch_path("all.json"), *copy = scratch_path("copy.db");
    must(chats_export_file(db, 0, EXPORT_JSON, file, &err));
    struct chats *other = chats_open(copy, &err);
    struct imported done;
    must(chats_import_file(other, file, NULL, &done, &err));
    chats_close(other);
    cr_assert_eq(done.chats, 25);
    char *differences = string_format(
        "ATTACH '%s' AS copy; SELECT"
        " (SELECT count(*) FROM (SELECT * FROM main.chats EXCEPT SELECT * FROM copy.chats)) +"
        " (SELECT count(*) FROM (SELECT * FROM main.messages EXCEPT SELECT * FROM copy.messages))",
        copy);
    cr_assert_eq(plain_sql(scratch_path("data/hearth/chats.db"), differences), 0);
    free(differences);
}

Test(transfer, markdown_has_the_current_branch_and_closes_an_open_code_block)
{
    must(import(
        "{\"title\": \"Loops\", \"messages\": [{\"role\": \"system\", \"content\": \"Be brief.\"},"
        "{\"role\": \"User\", \"content\": [{\"type\": \"text\", \"text\": \"```a```?\"}]},"
        "{\"role\": \"assistant\", \"content\": \"dropped\"}]}"));
    add(1, 1, CHAT_ASSISTANT, "~~~\nx\n~~~\n````c\n```\nfor (;;)");
    must(chats_export_file(db, 1, EXPORT_MARKDOWN, scratch_path("out.md"), &err));
    struct buffer text = file_contents(scratch_path("out.md"));
    cr_assert_str_eq(text.data, "# Loops\n\n## System\n\nBe brief.\n\n## You\n\n```a```?\n\n"
                                "## Assistant\n\n~~~\nx\n~~~\n````c\n```\nfor (;;)\n````\n");
    buffer_free(&text);
}

Test(transfer, a_bom_crlf_or_utf16_reads_as_a_clean_file)
{
    must(import("\xef\xbb\xbf[\r\n{\"role\": \"user\", \"content\": \"é\"}\r\n]\r\n"));
    static const uint16_t wide[] = u"\ufeff[{\"role\": \"user\", \"content\": \"é\"}]";
    struct imported done;
    must(chats_import(db, (const char *)wide, sizeof wide - 2, "wide", NULL, &done, &err));
    expect_branch(1, "é");
    expect_branch(2, "é");
}

#define OWN(chats) "{\"format\": \"hearth-chats\", \"version\": 1, \"chats\": [" chats "]}"
#define GOOD "{\"messages\": [{\"id\": 1, \"role\": \"user\", \"content\": \"Hi\"}]}"

Test(transfer, a_malformed_import_names_the_cause_and_adds_nothing)
{
    static const char *const cases[][2] = {
        {"", "is empty"},
        {"[\n{\"role\": \"user\",\n", "in.json"},
        {"{\"a\": 1}", "neither"},
        {"[]", "has no text"},
        {"[{\"role\": \"user\", \"content\": \"a\"}]\n[]\n[5]", "chat 3, message 1"},
        {"PK\3\4", "unzip"},
        {"[{\"role\": \"user\",\n\"content\": \"\xc8\xe2\"}]", "line 2; convert it with `iconv"},
        {"{\"role\": \"user\", \"content\": \"a\"}\n\n{\"role\": oops}\n", "line 3"},
        {"[{\"role\": \"user\", \"content\": \"a\"}, {\"role\": \"usr\", \"content\": \"b\"}]",
         "message 2: \"usr\" is not a role"},
        {"[{\"role\": \"user\", \"content\": 5}]", "\"content\""},
        {"{\"format\": \"hearth-chats\", \"version\": 2, \"chats\": []}", "newer Hearth"},
        {OWN(GOOD ", 5"), "only objects"},
        {OWN(GOOD ", {\"messages\": [{\"id\": 1, \"parent\": 1, \"role\": \"user\", \"content\": "
                  "\"\"}]}"),
         "chat 2, message 1: \"parent\""},
        {OWN(GOOD
             ", {\"leaf\": 4, \"messages\": [{\"id\": 1, \"role\": \"user\", \"content\": \"\"}]}"),
         "\"leaf\""},
        {OWN(GOOD ", {\"sampling\": {\"top_k\": 1e300}}"), "\"top_k\""},
        {OWN(GOOD ",\n{oops}"), "in.json is not valid JSON: line 2"},
        {OWN(GOOD ",\n"), "line 2"},
        {OWN("," GOOD), "not valid JSON"},
        {OWN(GOOD GOOD), "not valid JSON"},
        {OWN(GOOD) "]", "not valid JSON"},
        {"[{\"role\": \"user\", \"content\": \"a\"},\n{\"role\": \"user, \"content\": \"b\"}\n]",
         "line 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        must_fail(import(cases[i][0]), cases[i][1]);
    int64_t id;
    must_fail(chats_find(db, NULL, &id, &err), "no chats");
    must(import(OWN(GOOD)));
}

Test(transfer, members_may_come_in_any_order_and_strings_may_look_like_structure)
{
    must(import("{\"chats\": [{\"leaf\": 5, \"note\": \"\\\"messages\\\": [\\\\\", \"messages\": ["
                "{\"id\": 5, \"role\": \"user\", \"content\": \"],\\\"}\\\\\"},"
                "{\"id\": 9, \"role\": \"user\", \"content\": \"other\"}], \"more\": [1]}],"
                "\"extra\": {\"chats\": []}, \"format\": \"hearth-chats\"}"));
    expect_branch(1, "],\"}\\ 1/2");
}

static bool stop_half_way(void *context, const char *stage, double done, double total)
{
    (void)context, (void)stage;
    return done < total / 2;
}

Test(transfer, an_interrupted_import_adds_nothing)
{
    const char *text = OWN(GOOD "," GOOD "," GOOD "," GOOD);
    struct imported done;
    struct progress progress = {stop_half_way, NULL};
    cr_assert(!chats_import(db, text, strlen(text), "in", &progress, &done, &err) && err.cancelled);
    must_fail(chats_find(db, NULL, &done.last_chat, &err), "no chats");
}

Test(transfer, a_failed_export_says_so)
{
    chat_saying("Hi");
    FILE *full = fopen("/dev/full", "w");
    must_fail(chats_export(db, 0, EXPORT_JSON, full, &err), "free some disk space");
    fclose(full);
}
