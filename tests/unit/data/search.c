#include "engine/base/random.h"
#include "tests/unit/data/common.h"

TestSuite(search, .init = open_own_database, .fini = close_own_database);

static size_t count_hits(const char *words)
{
    struct chat_list list;
    must(chats_search(db, words, 0, &list, &err));
    size_t count = list.count;
    chat_list_free(&list);
    return count;
}

Test(search, finds_punctuation_accents_and_unspaced_scripts)
{
    static const struct {
        const char *message, *words, *hit, *miss;
    } cases[] = {
        {"Use the foo-bar flag", "foo-bar", "foo-bar", "bar-foo"},
        {"I write C++ daily", "c++", "C++", "c+++"},
        {"Please don’t go", "don't", "don’t", "dont"},
        {"She said \"maybe\"", "\"", "\"", "\"\""},
        {"我明天要去北京开会", "北京", "北京", "京北"},
        {"Un café à Genève", "GENEVE cafe", "Genève", "neve"},
        {"Привіт, СВІТЕ", "світ", "СВІТ", "віте"},
        {"Die Straße", "strasse", "Straße", "strase"},
        {"x NEAR(y) OR z*", "near( OR z*", "NEAR(", "z**"},
        {"set max_tokens=5", "tokens=5", "tokens=5", "maxtokens"},
        {"ship it🚀now", "🚀", "🚀", "🚀🚀"},
        {"abcdefghijklmnopqrstuvwxyz0123456789END", "abcdefghijklmnopqrstuvwxyz0123456789e",
         "abcdefghijklmnopqrstuvwxyz0123456789E", "abcdefghijklmnopqrstuvwxyz0123456789x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t chat = chat_saying(cases[i].message);
        struct chat_list list;
        must(chats_search(db, cases[i].words, 0, &list, &err));
        cr_assert(list.count == 1 && list.items[0].id == chat, "%s", cases[i].words);
        const struct chat_summary *hit = &list.items[0];
        size_t size = strlen(cases[i].hit);
        cr_assert_eq(hit->match_end - hit->match_start, size, "%s", cases[i].words);
        cr_assert_arr_eq(hit->preview + hit->match_start, cases[i].hit, size);
        cr_assert_arr_eq(cases[i].message + hit->message_offset, cases[i].hit, size);
        cr_assert_eq(count_hits(cases[i].miss), 0, "%s", cases[i].miss);
        chat_list_free(&list);
    }
}

Test(search, lists_titles_first_then_the_newest_hit_once_for_each_chat)
{
    int64_t titled = chat_saying("nothing"), old = new_chat(), young = chat_saying("a pear");
    must(chats_rename(db, titled, "Pears", &err));
    int64_t question = add(old, 0, CHAT_USER, "Fruit?");
    add(old, question, CHAT_ASSISTANT, "pear");
    int64_t hidden = add(old, question, CHAT_ASSISTANT, "pear again");
    add(old, question, CHAT_ASSISTANT, "apple");
    struct chat_list list;
    must(chats_search(db, "pear", 0, &list, &err));
    cr_assert(list.count == 3 && list.items[0].id == titled && list.items[0].message == 0);
    cr_assert(list.items[1].message == hidden && list.items[2].id == young);
    chat_list_free(&list);
    must(chats_search(db, "pear", 2, &list, &err));
    cr_assert_eq(list.count, 2);
    chat_list_free(&list);
    cr_assert_eq(count_hits(" \t"), 3);
}

Test(search, follows_a_growing_reply)
{
    int64_t chat = new_chat(), reply = add(chat, add(chat, 0, CHAT_USER, "Q"), CHAT_ASSISTANT, "");
    must(save_partial(reply, "The ans"));
    must(save_partial(reply, "The answer"));
    cr_assert_eq(count_hits("the answer"), 1);
}

Test(search, an_index_built_under_other_rules_is_rebuilt)
{
    chat_saying("needle");
    plain_sql(scratch_path("data/hearth/chats.db"), "UPDATE sqlite_sequence SET seq = 8191");
    chat_saying("needles in the next part");
    close_own_database();
    plain_sql(scratch_path("data/hearth/chats.db"),
              "INSERT INTO search_0 (search_0) VALUES ('delete-all');"
              "UPDATE remembered SET value = '0/1.0' WHERE name = 'index'");
    open_own_database();
    cr_assert_eq(count_hits("needle"), 2);
}

static void random_text(char *text, size_t limit, const char *alphabet, uint64_t *seed)
{
    size_t size = 1 + random_next(seed) % limit;
    for (size_t i = 0; i < size; i++)
        text[i] = alphabet[random_next(seed) % strlen(alphabet)];
    text[size] = '\0';
}

static bool plainly_holds(const char *text, const char *word)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        if (at == text || !strchr("ab1", at[-1]) || !strchr("ab1", at[0]))
            return true;
    return false;
}

Test(search, agrees_with_a_plain_scan)
{
    uint64_t seed = 7;
    char texts[60][32], word[8];
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        random_text(texts[i], 30, "aab1-+\"* ", &seed);
        chat_saying(texts[i]);
    }
    for (int round = 0; round < 500; round++) {
        random_text(word, 4, "aab1-+\"*", &seed);
        size_t expected = 0;
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            expected += plainly_holds(texts[i], word);
        cr_assert_eq(count_hits(word), expected, "searching for %s", word);
    }
}
