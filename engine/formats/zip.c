#include "engine/formats/zip.h"

enum {
    LOCAL_SIGNATURE = 0x04034b50,
    MEMBER_SIGNATURE = 0x02014b50,
    END_SIGNATURE = 0x06054b50,
    END64_SIGNATURE = 0x06064b50,
    LOCATOR64_SIGNATURE = 0x07064b50,
    END_BYTES = 22,
    LOCATOR64_BYTES = 20,
    MAX_COMMENT_BYTES = 65535,
    EXTRA_ZIP64 = 1,
};

static struct reader at(const struct zip_cursor *zip, uint64_t offset)
{
    struct reader r = zip->file;
    reader_take(&r, offset);
    return r;
}

/* A file of 4 GiB or more has a second, wider end record, and a locator just before the first. */
static bool read_end(struct zip_cursor *zip, size_t end_offset)
{
    struct reader r = at(zip, end_offset - LOCATOR64_BYTES);
    bool wide = reader_unsigned(&r, 4) == LOCATOR64_SIGNATURE;
    if (wide) {
        reader_take(&r, 4);
        r = at(zip, reader_unsigned(&r, 8));
        if (reader_unsigned(&r, 4) != END64_SIGNATURE)
            return false;
        reader_take(&r, 28);
    } else {
        r = at(zip, end_offset + 10);
    }
    zip->members_left = reader_unsigned(&r, wide ? 8 : 2);
    reader_take(&r, wide ? 8 : 4); /* the directory's size */
    zip->directory = at(zip, reader_unsigned(&r, wide ? 8 : 4));
    return !r.failed && !zip->directory.failed;
}

bool zip_start(struct zip_cursor *zip, const void *bytes, size_t size)
{
    *zip = (struct zip_cursor){.file = reader_over(bytes, size)};
    for (size_t back = END_BYTES; back <= size && back <= END_BYTES + MAX_COMMENT_BYTES; back++) {
        struct reader r = at(zip, size - back);
        if (reader_unsigned(&r, 4) == END_SIGNATURE)
            return read_end(zip, size - back);
    }
    return false;
}

/* Numbers too large for their 32 bits are in an extra field, in this order. */
static void widen(struct reader extras, uint64_t *const numbers[3])
{
    while (reader_left(&extras)) {
        uint64_t kind = reader_unsigned(&extras, 2), size = reader_unsigned(&extras, 2);
        const uint8_t *start = reader_take(&extras, size);
        if (!start || kind != EXTRA_ZIP64)
            continue;
        struct reader field = reader_over(start, size);
        for (int i = 0; i < 3; i++)
            if (*numbers[i] == UINT32_MAX)
                *numbers[i] = reader_unsigned(&field, 8);
    }
}

bool zip_next(struct zip_cursor *zip, struct zip_member *member)
{
    struct reader *r = &zip->directory;
    zip->members_left--;
    if (reader_unsigned(r, 4) != MEMBER_SIGNATURE)
        return false;
    reader_take(r, 6); /* versions and flags */
    member->compressed = reader_unsigned(r, 2) != 0;
    reader_take(r, 8); /* date and checksum */
    uint64_t stored_bytes = reader_unsigned(r, 4), full_bytes = reader_unsigned(r, 4);
    member->name_bytes = reader_unsigned(r, 2);
    uint64_t extra_bytes = reader_unsigned(r, 2), comment_bytes = reader_unsigned(r, 2);
    reader_take(r, 8); /* disk and attributes */
    uint64_t offset = reader_unsigned(r, 4);
    member->name = (const char *)reader_take(r, member->name_bytes);
    const uint8_t *extras = reader_take(r, extra_bytes);
    if (!reader_take(r, comment_bytes))
        return false;
    widen(reader_over(extras, extra_bytes), (uint64_t *[]){&full_bytes, &stored_bytes, &offset});

    struct reader local = at(zip, offset);
    if (reader_unsigned(&local, 4) != LOCAL_SIGNATURE)
        return false;
    reader_take(&local, 22);
    uint64_t local_name_bytes = reader_unsigned(&local, 2);
    reader_take(&local, local_name_bytes + reader_unsigned(&local, 2));
    member->data = reader_take(&local, stored_bytes);
    member->size = stored_bytes;
    return member->data != NULL;
}
