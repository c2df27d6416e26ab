#include <criterion/criterion.h>
#include <string.h>

#include "app/planning/machine_file.h"
#include "tests/support/scratch.h"

static bool parse(const char *text, struct rating *r, struct error *err)
{
    return machine_file_parse(text, strlen(text), "some/box.ini", r, err);
}

Test(machine_file, is_read_as_people_write_it)
{
    struct rating r;
    struct error err;
    cr_assert(
        parse("\xef\xbb\xbf# mine\r\n[machine]\r\nName = \"Box\u00a0#2\"\r\n\r\n  RAM: 32 GiB\r\n"
              "ram_speed=51.2 GB/s ; dual channel\r\nvram =\u00a012G\r\nvram speed = 360\r\n",
              &r, &err),
        "%s", err.message);
    cr_assert_str_eq(r.name, "Box #2");
    cr_assert(r.ram_bytes == 32ULL << 30 && r.vram_bytes == 12000000000);
    cr_assert(r.ram_gb_per_s == 51.2 && r.vram_gb_per_s == 360);
}

Test(machine_file, may_start_from_a_preset)
{
    struct rating r;
    cr_assert(parse("like = pc-low\nvram = 0", &r, &(struct error){0}));
    cr_assert(r.ram_gb_per_s == 38.4 && r.vram_bytes == 0);
    cr_assert_str_eq(r.name, "box.ini");
}

Test(machine_file, mistakes_are_named_with_their_lines)
{
    static const char *const cases[][2] = {
        {"ram = 8G\nram-sped = 3", "line 2: unknown key 'ram-sped'; did you mean ram-speed?"},
        {"ram = 64", "line 1: ram takes a size with its unit"},
        {"\n\nram-speed = 38,4", "line 3: ram-speed takes a number"},
        {"ram-speed = 3200 MB/s", "not '3200 MB/s'"},
        {"ram-speed = nan", "takes a number"},
        {"ram = 8G\nram = 9G", "line 2: ram is given twice"},
        {"ram = 8G\nlike = a100", "must come before"},
        {"like = pc", "pc-high, pc-low, a100 or a card"},
        {"ram 8G", "line 1: write it as key = value"},
        {"", "does not give ram;"},
        {"ram = 8G\nram-speed = 20\nvram = 4G", "does not give vram-speed"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct error err;
        cr_assert_not(parse(cases[i][0], &(struct rating){0}, &err), "%s", cases[i][0]);
        cr_assert_not_null(strstr(err.message, cases[i][1]), "%s", err.message);
    }
}

Test(machine_file, a_name_cannot_steer_the_terminal)
{
    struct rating r;
    cr_assert(parse("like = a100\nname = a\x1b[2Jb", &r, &(struct error){0}));
    cr_assert_null(strchr(r.name, '\x1b'));
}

Test(machine_file, an_unknown_name_and_an_endless_file_are_refused)
{
    struct error err;
    cr_assert_not(machine_file_find("pc-middle", &(struct rating){0}, &err));
    cr_assert(err.usage && strstr(err.message, "pc-high pc-low a100 rtx3060"));
    cr_assert_not(machine_file_find("/dev/zero", &(struct rating){0}, &err));
    cr_assert_not_null(strstr(err.message, "too large"));
}
