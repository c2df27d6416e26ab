#include "engine/base/unicode.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/base/file.h"

enum { DECODED_AT_ONCE = 1024 };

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
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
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

/* `before` is the text up to the fault. */
static bool refuse_encoding(const char *name, const char *before, struct error *err)
{
    size_t line = 1, column = 1;
    for (const char *c = before; *c; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + ((*c & 0xc0) != 0x80);
    }
    return fail(err,
                "%s is binary, or not in UTF-8, at line %zu, column %zu. If it is text, convert it "
                "with `iconv -f ENCODING -t UTF-8`, where ENCODING is such as CP1252, CP1251 or "
                "UTF-16LE",
                name, line, column);
}

/* False at a code that no text has. `last` is the one before them. */
static bool append_codes(struct buffer *out, const wchar_t *codes, const wchar_t *end,
                         wchar_t *last)
{
    uint8_t bytes[4 * DECODED_AT_ONCE];
    size_t size = 0;
    for (; codes < end && *codes && utf8proc_codepoint_valid(*codes); *last = *codes++)
        if (!(*codes == '\n' && *last == '\r') && !(*codes == 0xfeff && !*last))
            size += utf8proc_encode_char(*codes == '\r' ? '\n' : *codes, bytes + size);
    buffer_append(out, bytes, size);
    return codes == end;
}

bool text_decode(const void *bytes, size_t size, const char *name, struct buffer *out,
                 struct error *err)
{
    bool wide = size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
    iconv_t decoder = iconv_open("WCHAR_T", wide ? "UTF-16" : "UTF-8");
    if ((intptr_t)decoder == -1)
        return fail_errno(err, "cannot decode %s", name);
    size_t start = out->size;
    wchar_t codes[DECODED_AT_ONCE], last = 0;
    bool ok = true;
    buffer_append(out, "", 0);
    for (char *in = (char *)bytes; ok && size;) {
        char *end = (char *)codes;
        ok = iconv(decoder, &in, &size, &end, &(size_t){sizeof codes}) == 0 || errno == E2BIG;
        ok &= append_codes(out, codes, (wchar_t *)end, &last);
    }
    iconv_close(decoder);
    if (out->failed)
        return fail_memory(err);
    if (!ok) {
        refuse_encoding(name, out->data + start, err);
        buffer_truncate(out, start);
    }
    return ok;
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
