#include <stdlib.h>

#include "data/recent.h"
#include "tests/unit/data/common.h"

TestSuite(chats, .init = open_own_database, .fini = close_own_database);

Test(chats, regenerating_and_editing_add_branches)
{
    int64_t chat = new_chat(), question = add(chat, 0, CHAT_USER, "Q");
    int64_t first = add(chat, question, CHAT_ASSISTANT, "A");
    add(chat, first, CHAT_USER, "more");
    int64_t second = add(chat, question, CHAT_ASSISTANT, "B");
    int64_t third = add(chat, question, CHAT_ASSISTANT, "C");
    expect_branch(chat, "Q|C 3/3");
    must(chats_step_branch(db, third, 1, &err));
    expect_branch(chat, "Q|A 1/3|more");
    must(chats_step_branch(db, first, -5, &err));
    expect_branch(chat, "Q|B 2/3");
    must(chats_select(db, question, &err));
    expect_branch(chat, "Q|B 2/3");
    add(chat, 0, CHAT_USER, "edited");
    expect_branch(chat, "edited 2/2");
    must(chats_select(db, question, &err));
    expect_branch(chat, "Q 1/2|C 3/3");
    must(chats_select(db, second, &err));
    expect_branch(chat, "Q 1/2|B 2/3");
}

Test(chats, removing_the_leaf_falls_back_on_a_sibling_then_the_parent)
{
    int64_t chat = new_chat(), question = add(chat, 0, CHAT_USER, "Q");
    int64_t first = add(chat, question, CHAT_ASSISTANT, "A");
    must(chats_remove_message(db, add(chat, question, CHAT_ASSISTANT, ""), &err));
    expect_branch(chat, "Q|A");
    must_fail(chats_remove_message(db, question, &err), "below it");
    must(chats_remove_message(db, first, &err));
    expect_branch(chat, "Q");
    must(chats_remove_message(db, question, &err));
    expect_branch(chat, "");
}

Test(chats, a_reply_has_no_stop_until_it_ends)
{
    int64_t id = new_chat(), reply = add(id, add(id, 0, CHAT_USER, "Q"), CHAT_ASSISTANT, "");
    struct chat_message ending = {reply, .content = "Half done", .model = "m", .stop = "length",
                                  .figures = STORED_FIGURES_UNSET};
    ending.figures.recall = 0.97;
    must(chats_save_reply(db, &ending, &err));
    struct chat chat;
    must(chats_load(db, id, &chat, &err));
    cr_assert_str_eq(chat.messages[1].stop, "length");
    cr_assert(chat.messages[1].figures.recall == 0.97 && isnan(chat.messages[1].figures.tokens));
    chat_free(&chat);
    must(save_partial(reply, "Half done \xe4\xb8"));
    must(chats_load(db, id, &chat, &err));
    cr_assert_str_eq(chat.messages[1].content, "Half done \xef\xbf\xbd");
    cr_assert_null(chat.messages[1].stop);
    chat_free(&chat);
}

Test(chats, a_failed_change_changes_nothing)
{
    int64_t one = new_chat(), two = chat_saying("two"), id;
    int64_t foreign = add(one, 0, CHAT_USER, "one");
    must_fail(chats_add(db, two, foreign, CHAT_USER, "x", &id, &err), "not in chat");
    must_fail(chats_add(db, 99, 0, CHAT_USER, "x", &id, &err), "no chat 99");
    must_fail(save_partial(99, "x"), "deleted");
    char *huge = calloc(CHAT_MESSAGE_LIMIT_BYTES + 2, 1);
    memset(huge, 'a', CHAT_MESSAGE_LIMIT_BYTES + 1);
    must_fail(chats_add(db, two, 0, CHAT_USER, huge, &id, &err), "64 MiB");
    free(huge);
    expect_branch(two, "two");
}

Test(chats, titles_come_from_the_first_line_and_are_cut_between_words)
{
    static const char *const cases[][2] = {
        {"\n  Plan\ta  trip \r\nto Lviv", "Plan a trip"},
        {"'); DROP TABLE chats; --", "'); DROP TABLE chats; --"},
        {"one two three four five six seven eight nine ten eleven twelve thirteen",
         "one two three four five six seven eight nine ten eleven..."},
        {"a一二三四五六七八九十一二三四五六七八九十一二三",
         "a一二三四五六七八九十一二三四五六七八九十..."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t id = new_chat();
        add(id, add(id, 0, CHAT_USER, cases[i][0]), CHAT_ASSISTANT, "Something else");
        struct chat chat;
        must(chats_load(db, id, &chat, &err));
        cr_assert_str_eq(chat.title, cases[i][1], "got %s", chat.title);
        chat_free(&chat);
    }
}

Test(chats, are_found_by_id_title_or_time)
{
    int64_t found;
    must_fail(chats_find(db, NULL, &found, &err), "no chats yet");
    int64_t trip = new_chat(), longer = new_chat(), number = new_chat();
    int64_t message = add(trip, 0, CHAT_USER, "Trip");
    add(longer, 0, CHAT_USER, "Trip to Kraków");
    add(number, 0, CHAT_USER, "77 recipes");
    add(trip, message, CHAT_ASSISTANT, "Where?");
    new_chat();
    cr_assert(chats_find(db, NULL, &found, &err) && found == trip);
    cr_assert(chats_find(db, "trip", &found, &err) && found == trip);
    cr_assert(chats_find(db, "trip to krakow", &found, &err) && found == longer);
    cr_assert(chats_find(db, "3", &found, &err) && found == number);
    must_fail(chats_find(db, "Tri", &found, &err), "several");
    must_fail(chats_find(db, "77", &found, &err), "no chat");
    must_fail(chats_find(db, "", &found, &err), "no chat");
}

Test(chats, the_list_previews_the_answer_and_leaves_out_empty_chats)
{
    chat_saying("older");
    int64_t chat = new_chat();
    struct chat_message reply = {add(chat, add(chat, 0, CHAT_USER, "Q"), CHAT_ASSISTANT, ""),
                                 .content = "Yes,\nindeed.", .thinking = "hm"};
    must(chats_save_partial(db, &reply, &err));
    new_chat();
    struct chat_list list;
    must(chats_list(db, 0, &list, &err));
    cr_assert(list.count == 2 && list.items[0].id == chat);
    cr_assert_str_eq(list.items[0].preview, "Yes, indeed.");
    chat_list_free(&list);
}

Test(chats, a_deleted_chat_comes_back_whole_and_its_id_is_never_reused)
{
    int64_t chat = new_chat(), question = add(chat, 0, CHAT_USER, "Q");
    int64_t first = add(chat, question, CHAT_ASSISTANT, "A");
    add(chat, question, CHAT_ASSISTANT, "B");
    must(chats_select(db, first, &err));
    struct chat undo;
    must(chats_delete(db, chat, &undo, &err));
    cr_assert_gt(chat_saying("another"), chat);
    must(chats_restore(db, &undo, &err));
    chat_free(&undo);
    expect_branch(chat, "Q|A 1/2");
    must(chats_step_branch(db, first, 1, &err));
    expect_branch(chat, "Q|B 2/2");
}

static void gather(void *context, const char *text)
{
    buffer_printf(context, "%s,", text);
}

Test(chats, typed_lines_are_remembered_up_to_a_limit)
{
    int64_t chat = chat_saying("secret");
    for (int i = 0; i < RECENT_INPUT_LIMIT; i++)
        must(recent_add_input(db, 0, i == 0 ? "oldest" : i % 2 ? "a" : "b", &err));
    must(recent_add_input(db, 0, "last", &err) && recent_add_input(db, 0, "last", &err));
    must(recent_add_input(db, chat, "secret", &err) && chats_delete(db, chat, NULL, &err));
    struct buffer lines = {0};
    must(recent_inputs(db, gather, &lines, &err));
    cr_assert_eq(lines.size, 2 * (RECENT_INPUT_LIMIT - 2) + strlen("last,"));
    cr_assert_str_eq(lines.data + lines.size - strlen("a,last,"), "a,last,");
    buffer_free(&lines);
}
