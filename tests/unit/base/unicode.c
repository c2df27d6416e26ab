#include <criterion/criterion.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/base/random.h"
#include "engine/base/unicode.h"

Test(unicode, validity_agrees_with_utf8proc)
{
    static const uint8_t edges[] = {0x00, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0,
                                    0xc1, 0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5};
    uint64_t state = 1;
    int disagreements = 0;
    for (int trial = 0; trial < 200000; trial++) {
        uint8_t bytes[4];
        for (int i = 0; i < 4; i++)
            bytes[i] = edges[random_next(&state) % sizeof edges];
        int32_t ours, theirs;
        ssize_t size = (ssize_t)utf8_next((char *)bytes, 4, &ours),
                wanted = utf8proc_iterate(bytes, 4, &theirs);
        disagreements += wanted < 0 ? ours != UTF8_BROKEN : ours != theirs || size != wanted;
    }
    cr_assert_eq(disagreements, 0);
}

Test(unicode, each_broken_part_becomes_one_replacement)
{
    struct buffer out = {0};
    const char broken[] = "a\xe4\xbd!\xc0\x80\xed\xa0\x80é\xf0\x9f";
    utf8_mend(&out, broken, strlen(broken));
    cr_assert_str_eq(out.data, "a\ufffd!\ufffd\ufffd\ufffd\ufffd\ufffdé\ufffd");
    cr_assert_eq(utf8_whole_size(broken, strlen(broken)), strlen(broken) - 2);
    cr_assert_eq(utf8_whole_size("é\xff", 3), 3);
    buffer_free(&out);
}

Test(unicode, nothing_is_left_for_a_terminal_to_obey)
{
    struct buffer out = {0};
    const char text[] = "\x1b[2J\ra\b\x7f\xc2\x9b\xe2\x80\xae\xe2\x81\xa6\r\n\té\x9b";
    unicode_make_inert(&out, text, strlen(text));
    cr_assert_str_eq(out.data, "^[[2J^Ma^H^?<U+009B><U+202E><U+2066>\n\té\ufffd");
    buffer_free(&out);
}

#define BYTES(literal)                                                                             \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }

struct bytes {
    const char *data;
    size_t size;
};

Test(unicode, every_way_to_save_a_text_reads_the_same)
{
    static const struct bytes files[] = {
        BYTES("one é\nz🦙"),
        BYTES("\xef\xbb\xbfone é\r\nz🦙"),
        BYTES("one é\rz🦙"),
        BYTES("\xff\xfeo\0n\0e\0 \0\xe9\0\r\0\n\0z\0\x3e\xd8\x99\xdd"),
        BYTES("\xfe\xff\0o\0n\0e\0 \0\xe9\0\n\0z\xd8\x3e\xdd\x99"),
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct buffer out = {0};
        cr_assert(text_decode(files[i].data, files[i].size, "f", &out, &(struct error){0}), "%zu",
                  i);
        cr_assert_str_eq(out.data, "one é\nz🦙", "%zu", i);
        buffer_free(&out);
    }
}

Test(unicode, anything_else_is_refused_with_the_place)
{
    static const struct {
        struct bytes file;
        const char *place;
    } cases[] = {
        {BYTES("\x89PNG\r\n\x1a\n\0\0\0\rIHDR"), "line 1, column 1"},
        {BYTES("id,name\r\n1,\xc8\xe2\xe0\xed\xee\xe2"), "line 2, column 3"},
        {BYTES("é and one stray \xe9 in a long line"), "line 1, column 17"},
        {BYTES("o\0n\0e\0"), "line 1, column 2"},
        {BYTES("\xff\xfeo\0\x3e\xd8o\0"), "line 1, column 2"},
        {BYTES("cut \xe4\xb8"), "line 1, column 5"},
        {BYTES("\xed\xa0\x80"), "line 1, column 1"},
        {BYTES("\xf4\x90\x80\x80"), "line 1, column 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct buffer out = {0};
        struct bytes file = cases[i].file;
        cr_assert_not(text_decode(file.data, file.size, "notes", &out, &err), "%zu", i);
        cr_assert(out.size == 0 && strstr(err.message, cases[i].place) &&
                      strstr(err.message, "iconv -f"),
                  "%zu: %s", i, err.message);
        buffer_free(&out);
    }
}
