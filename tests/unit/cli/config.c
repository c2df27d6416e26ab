#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "app/cli/config.h"

static struct settings s;
static struct config config;

static void close_config(void)
{
    config_close(&config);
}

TestSuite(config, .fini = close_config);

static void parse(const char *text)
{
    config_close(&config);
    settings_init(&s);
    config_parse(&config, text, strlen(text), "conf", &s);
}

Test(config, forms_that_people_write)
{
    setenv("HOME", "/home/user", 1);
    parse("# comment\n; comment\n\n[engine]\n  Top_K: 7\n\tthreads=3   # cores\n"
          "--vram = \"2 GB\" ; quoted\nmouse\u00a0=\u00a0No\nmodel = ~/my models/a#1.gguf\nascii = "
          "true");
    cr_assert_null(s.config_problems, "%s", s.config_problems);
    cr_assert(s.sampling.top_k == 7 && s.threads == 3 && s.vram == 2000000000);
    cr_assert(!s.mouse && s.ascii);
    cr_assert_str_eq(s.model, "/home/user/my models/a#1.gguf");
    cr_assert_eq(settings_origin(&s, "threads"), ORIGIN_CONFIG);
}

Test(config, a_system_prompt_is_kept_as_written)
{
    parse("system = Say \"hi\" ; use # freely\n  seed = 5\n\n  # A heading\n\nthreads = 2\n");
    cr_assert_str_eq(s.system, "Say \"hi\" ; use # freely\nseed = 5\n\n# A heading");
    cr_assert(s.threads == 2 && s.sampling.seed == SEED_RANDOM && !s.config_problems);
    parse("  system =\n    Below.\n  threads = 2");
    cr_assert_str_eq(s.system, "Below.");
    cr_assert_eq(s.threads, 2);
    parse("system = first\nsystem = second");
    cr_assert_str_eq(s.system, "second");
}

Test(config, long_lines)
{
    char *line = string_format("system = %05000d\n", 1);
    parse(line);
    free(line);
    cr_assert_eq(strlen(s.system), 5000);
    line = string_format("system = %0*d\nthreads = 2", CONFIG_MAX_LINE_BYTES, 1);
    parse(line);
    free(line);
    cr_assert(!s.system && s.threads == 2 && strstr(s.config_problems, "line 1: it is too long"));
}

Test(config, stops_add_up_until_the_command_line_gives_one)
{
    parse("stop = \"\\nUser: \"\nstop = ###\nstop = ' \\n'");
    cr_assert_eq(s.stops.count, 3);
    cr_assert_str_eq(s.stops.texts[0], "\nUser: ");
    cr_assert_str_eq(s.stops.texts[1], "###");
    cr_assert_str_eq(s.stops.texts[2], " \\n");
    cr_assert(settings_set(&s, "stop", "x", &(struct error){0}));
    cr_assert_eq(s.stops.count, 1);
}

Test(config, every_bad_line_is_reported_up_to_a_limit)
{
    parse("json = on\nzebra = 1\n[open\nthreads = 2\nkv = q4\n");
    cr_assert_str_eq(s.config_problems,
                     "conf, line 1: json is only for the command line\n"
                     "conf, line 2: unknown setting 'zebra'; see 'man hearth.conf'\n"
                     "conf, line 3: write it as name = value\n"
                     "conf, line 5: kv takes f16 or q8, not 'q4'");
    cr_assert(s.threads == 2 && !s.json);
    parse("a\na\na\na\na\na\na\na\na\na\na\na\n");
    cr_assert(strstr(s.config_problems, "line 10: write it as name = value\nconf has more"));
}
