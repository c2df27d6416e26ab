#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "app/cli/arguments.h"
#include "app/output/console.h"
#include "engine/base/buffer.h"
#include "tests/support/scratch.h"

static struct settings s;
static struct invocation invocation;
static struct error err;

static void use_scratch_folders(void)
{
    setenv("HOME", scratch_path("home"), 1);
    unsetenv("XDG_CACHE_HOME");
}

TestSuite(arguments, .init = use_scratch_folders);

/* Words are separated by spaces; "_" stands for a space within one. */
static bool parse(const char *line)
{
    static char text[512], *words[64];
    int count = 0;
    snprintf(text, sizeof text, "%s", line);
    for (char *word = strtok(text, " "); word; word = strtok(NULL, " ")) {
        words[count++] = word;
        while ((word = strchr(word, '_')))
            *word = ' ';
    }
    settings_init(&s);
    return arguments_parse(words, count, &s, &invocation, &err);
}

Test(arguments, options_stand_anywhere_in_any_form)
{
    cr_assert(parse("-m a/b ask one --top-k=5 two -t4 --json -- --three"), "%s", err.message);
    cr_assert_str_eq(invocation.command->name, "ask");
    cr_assert_str_eq(s.model, "a/b");
    cr_assert(s.sampling.top_k == 5 && s.threads == 4 && s.json && s.operand_count == 3);
    cr_assert_str_eq(s.operands[2], "--three");
    cr_assert_eq(settings_origin(&s, "top-k"), ORIGIN_USER);
    cr_assert_eq(settings_origin(&s, "top-p"), ORIGIN_DEFAULT);
}

Test(arguments, a_prompt_may_look_like_an_option_or_a_command)
{
    cr_assert(parse("ask -5_plus_3 -_a_list --foo_means_what? help plan"), "%s", err.message);
    cr_assert(s.operand_count == 5 && !s.help);
    cr_assert(parse("ask --system --help --stop=a_b hi") && !s.help);
    cr_assert_str_eq(s.stops.texts[0], "a b");
}

Test(arguments, a_model_operand_becomes_the_model)
{
    cr_assert(parse("owner/repo:Q8") && !invocation.named);
    cr_assert_str_eq(s.model, "owner/repo:Q8");
    cr_assert(parse("pull a/b"));
    cr_assert_str_eq(s.model, "a/b");
    cr_assert(parse("pull -m a/b") && !parse("pull"));
    cr_assert(parse("compare a/b c/d") && !s.model);
    cr_assert(parse("models rm a/b") && !s.model);
    cr_assert(!parse("a/b -m c/d") && err.usage);
}

Test(arguments, continue_takes_only_what_can_name_a_chat)
{
    cr_assert(parse("-c") && s.continue_chat == -1 && !s.chat_name);
    cr_assert(parse("-c 12") && s.continue_chat == 12);
    cr_assert(parse("-c Trip_to_Lviv"));
    cr_assert_str_eq(s.chat_name, "Trip to Lviv");
    cr_assert(parse("-c a/b") && s.model && !s.chat_name);
    cr_assert(parse("-c --ascii") && s.ascii && !s.chat_name);
    cr_assert(parse("-c ask why") && s.operand_count == 1 && !s.chat_name);
    cr_assert(parse("ask -c why") && s.operand_count == 1 && s.continue_chat == -1);
    cr_assert(parse("ask -c 3 why") && s.operand_count == 1 && s.continue_chat == 3);
    cr_assert_not(parse("-c 0"));
}

Test(arguments, slips_get_a_suggestion)
{
    static const char *const slips[][2] = {
        {"bnech", "'bench'"},
        {"model", "'models'"},
        {"tokenise", "'tokenize'"},
        {"evaluate x", "'eval'"},
        {"hlep", "'help'"},
        {"ask --temp 1", "--temperature?"},
        {"ask -model x", "--model?"},
        {"ask --nosave", "--no-save?"},
        {"--sparisty=off", "--sparsity?"},
        {"ask --max-token 1", "--max-tokens?"},
    };
    for (size_t i = 0; i < COUNT_OF(slips); i++)
        cr_expect(!parse(slips[i][0]) && err.usage && strstr(err.message, slips[i][1]), "%s: %s",
                  slips[i][0], err.message);
    cr_assert(!parse("ask --zebra") && !strstr(err.message, "did you mean"));
}

Test(arguments, sizes)
{
    static const struct {
        const char *text;
        int64_t bytes;
    } sizes[] = {{"0", 0},
                 {"4096", 4096},
                 {"700M", 700000000},
                 {"1.5g", 1500000000},
                 {"6 GB", 6000000000},
                 {"8GiB", 8589934592},
                 {"2Ki", 2048},
                 {"auto", -1}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        cr_expect(settings_set(&s, "vram", sizes[i].text, &err) && s.vram == sizes[i].bytes, "%s",
                  sizes[i].text);
}

Test(arguments, a_bad_value_changes_nothing)
{
    static const char *const bad[][2] = {{"vram", "-1G"},
                                         {"vram", "1.5"},
                                         {"vram", "6X"},
                                         {"vram", "1e30G"},
                                         {"vram", "1,5G"},
                                         {"threads", "0"},
                                         {"threads", "2.5"},
                                         {"threads", "0x10"},
                                         {"top-p", "1.1"},
                                         {"temperature", "nan"},
                                         {"temperature", ""},
                                         {"seed", "-3"},
                                         {"sparsity", "-0.1"},
                                         {"sparsity", "saf"},
                                         {"gpu", "on"},
                                         {"stop", ""},
                                         {"weights", "q4|q8"},
                                         {"model", ""},
                                         {"ascii", "maybe"},
                                         {"seed", "99999999999999999999"},
                                         {"context", "4294967298"}};
    struct settings before;
    settings_init(&s);
    memcpy(&before, &s, sizeof s);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        cr_expect(!settings_set(&s, bad[i][0], bad[i][1], &err), "%s %s", bad[i][0], bad[i][1]);
        cr_expect(strstr(err.message, bad[i][0]) &&
                  memcmp((char *)&s, (char *)&before, sizeof s) == 0);
    }
}

Test(arguments, stops_are_limited)
{
    settings_init(&s);
    for (int i = 0; i < MAX_STOPS; i++)
        cr_assert(settings_set(&s, "stop", "x", &err));
    cr_assert_not(settings_set(&s, "stop", "x", &err));
}

Test(console, figures_for_people)
{
    cr_expect_str_eq(format_bytes(999).text, "999 B");
    cr_expect_str_eq(format_bytes(999700).text, "1.0 MB");
    cr_expect_str_eq(format_bytes(271000000).text, "271 MB");
    cr_expect_str_eq(format_bytes(UINT64_MAX).text, "18.4 EB");
    cr_expect_str_eq(format_duration(59.7).text, "1 min 0 s");
    cr_expect_str_eq(format_duration(7500).text, "2 h 5 min");
    cr_expect_str_eq(format_share(0.966).text, "97%");
    cr_expect_str_eq(format_share(0.997).text, ">99%");
    cr_expect_str_eq(format_share(NAN).text, "-");
}
