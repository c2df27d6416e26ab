#include "engine/base/unicode.h"

#include <string.h>
#include <utf8proc.h>

#include "engine/base/file.h"

/* The bytes in a character that starts with `lead`; 0 if none does. */
static size_t announced_size(uint8_t lead)
{
    if (lead < 0xc2)
        return lead < 0x80;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
}

size_t utf8_next(const char *text, size_t size, int32_t *code)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t wanted = announced_size(bytes[0]);
    *code = wanted == 1 ? bytes[0] : UTF8_BROKEN;
    if (wanted < 2)
        return 1;
    /* The second byte's range rules out long forms, surrogates and codes past U+10FFFF. */
    uint8_t low = bytes[0] == 0xe0 ? 0xa0 : bytes[0] == 0xf0 ? 0x90 : 0x80;
    uint8_t high = bytes[0] == 0xed ? 0x9f : bytes[0] == 0xf4 ? 0x8f : 0xbf;
    int32_t value = bytes[0] & 0x7f >> wanted;
    for (size_t i = 1; i < wanted; i++, low = 0x80, high = 0xbf) {
        if (i == size || bytes[i] < low || bytes[i] > high)
            return i;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    *code = value;
    return wanted;
}

bool utf8_is_valid(const char *text, size_t size)
{
    int32_t code = 0;
    for (size_t at = 0; at < size && code != UTF8_BROKEN;)
        at += utf8_next(text + at, size - at, &code);
    return code != UTF8_BROKEN;
}

size_t utf8_whole_size(const char *text, size_t size)
{
    for (size_t tail = 1; tail <= 3 && tail <= size; tail++) {
        const char *start = text + size - tail;
        int32_t code;
        if (announced_size(*start) > tail && utf8_next(start, tail, &code) == tail)
            return size - tail;
    }
    return size;
}

void utf8_append(struct buffer *out, int32_t code)
{
    uint8_t bytes[4];
    int32_t valid = utf8proc_codepoint_valid(code) ? code : UTF8_REPLACEMENT;
    buffer_append(out, bytes, utf8proc_encode_char(valid, bytes));
}

void utf8_mend(struct buffer *out, const char *text, size_t size)
{
    size_t copied = 0;
    for (size_t at = 0, step; at < size; at += step) {
        int32_t code;
        step = utf8_next(text + at, size - at, &code);
        if (code == UTF8_BROKEN) {
            buffer_append(out, text + copied, at - copied);
            utf8_append(out, UTF8_REPLACEMENT);
            copied = at + step;
        }
    }
    buffer_append(out, size ? text + copied : "", size - copied);
}

bool unicode_is_space(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool unicode_is_control(int32_t code)
{
    if (code < 0xa0)
        return code >= 0x7f || (code >= 0 && code < ' ' && code != '\n' && code != '\t');
    return code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

void unicode_make_inert(struct buffer *out, const char *text, size_t size)
{
    for (size_t at = 0; at < size;) {
        int32_t code;
        at += utf8_next(text + at, size - at, &code);
        if (code == '\r' && at < size && text[at] == '\n')
            continue;
        if (!unicode_is_control(code))
            utf8_append(out, code);
        else if (code < 0x80)
            buffer_printf(out, "^%c", code ^ 0x40);
        else
            buffer_printf(out, "<U+%04X>", code);
    }
}

enum encoding { ENCODING_UTF8, ENCODING_UTF16_LITTLE, ENCODING_UTF16_BIG };

/* With no BOM, UTF-16 shows by the zero halves of its Latin letters and spaces. */
static enum encoding guess_encoding(const uint8_t *bytes, size_t size)
{
    if (size >= 2 && !memcmp(bytes, "\xff\xfe", 2))
        return ENCODING_UTF16_LITTLE;
    if (size >= 2 && !memcmp(bytes, "\xfe\xff", 2))
        return ENCODING_UTF16_BIG;
    size_t zeros[2] = {0};
    for (size_t i = 0; i < size; i++)
        zeros[i % 2] += !bytes[i];
    for (int half = 0; half < 2 && size % 2 == 0; half++)
        if (zeros[half] > size / 4 && zeros[!half] <= zeros[half] / 16)
            return half ? ENCODING_UTF16_LITTLE : ENCODING_UTF16_BIG;
    return ENCODING_UTF8;
}

static size_t utf16_next(const uint8_t *bytes, size_t size, bool big, int32_t *code)
{
    *code = UTF8_BROKEN;
    if (size < 2)
        return size;
    int32_t first = bytes[!big] << 8 | bytes[big];
    int32_t second = size < 4 ? 0 : bytes[2 + !big] << 8 | bytes[2 + big];
    if (first >> 10 == 0x36 && second >> 10 == 0x37) {
        *code = 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
        return 4;
    }
    if (first >> 11 != 0x1b)
        *code = first;
    return 2;
}

static int32_t from_windows_1252(uint8_t byte)
{
    static const uint16_t from_0x80[32] = {
        0x20ac, 0xfffd, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xfffd, 0x017d, 0xfffd, 0xfffd, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0xfffd, 0x017e, 0x0178};
    return byte < 0xa0 ? from_0x80[byte - 0x80] : byte;
}

/* A control that is at home in neither prose nor a terminal's log. */
static bool is_foreign_to_text(int32_t code)
{
    return code < ' ' && (code < '\a' || code > '\r') && code != 0x1b;
}

bool text_decode(const void *bytes, size_t size, const char *name, struct buffer *out,
                 struct error *err)
{
    const uint8_t *data = bytes;
    enum encoding encoding = guess_encoding(data, size);
    size_t start = out->size, oddities = 0, step;
    int32_t code = ' ';
    buffer_append(out, "", 0);
    for (size_t at = 0; at < size && code; at += step) {
        bool after_return = code == '\r';
        step = encoding == ENCODING_UTF8
                   ? utf8_next((const char *)data + at, size - at, &code)
                   : utf16_next(data + at, size - at, encoding == ENCODING_UTF16_BIG, &code);
        oddities += is_foreign_to_text(code);
        if (code == UTF8_BROKEN && encoding == ENCODING_UTF8) {
            code = from_windows_1252(data[at]);
            step = 1;
        }
        if (!(code == '\n' && after_return) && !(code == 0xfeff && out->size == start))
            utf8_append(out, code == '\r' ? '\n' : code);
    }
    if (!code || oddities > 2 + size / 5) {
        buffer_truncate(out, start);
        return fail(err, "%s is binary, or text in an old encoding; give text in UTF-8 or UTF-16",
                    name);
    }
    return !out->failed || fail_memory(err);
}

char *text_plain_spaces(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        bool no_break = strncmp(in, "\u00a0", 2) == 0;
        *out++ = no_break ? ' ' : *in;
        in += no_break;
    }
    *out = '\0';
    return text;
}

bool text_read(const char *path, size_t limit_bytes, struct buffer *out, struct error *err)
{
    struct buffer raw = {0};
    bool ok = file_read(path, limit_bytes, &raw, err) &&
              text_decode(raw.data, raw.size, path ? path : "standard input", out, err);
    buffer_free(&raw);
    return ok;
}
