/* The input picks a sound pack and lists changes to it. Its hash and sum are then put right, so
 * that the changes reach every check behind them. */
#include <openssl/sha.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/reader.h"
#include "engine/pack/archive.h"
#include "engine/pack/archive_format.h"
#include "tests/support/fuzz_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

enum change {
    SET_NUMBER,
    ADD_TO_NUMBER,
    DROP_ENTRY,
    COPY_ENTRY,
    SET_WORD,
    SET_HEADER,
    SET_TYPE,
    SET_FIELD, /* of the shape, or of a layer */
    CHANGES,
};

static const char *const fixtures[] = {
    "tests/fixtures/families/phi3-longrope",  "tests/fixtures/families/qwen3-moe",
    "tests/fixtures/families/powerinfer-opt", "tests/fixtures/families/powerinfer-bamboo",
    "tests/fixtures/families/qwen3-next",     "tests/fixtures/families/nemotron-h",
    "tests/fixtures/families/gemma4-e",       "tests/fixtures/families/gemma4-moe",
    "tests/fixtures/families/gpt-oss",
};

static const struct buffer *sound_pack(size_t index)
{
    static struct buffer packs[COUNT_OF(fixtures)];
    struct error err;
    if (!packs[index].size &&
        !(fuzz_pack(fixtures[index], PRECISION_Q4, index % 2 ? FORM_RECORDS : FORM_MATRICES) &&
          file_read(fuzz_path("pack"), 1 << 20, &packs[index], &err)))
        abort();
    return &packs[index];
}

/* The integer that comes after `skip` others in a walk of the value. */
static json_t *find_integer(json_t *value, size_t *skip)
{
    if (json_is_integer(value))
        return (*skip)-- == 0 ? value : NULL;
    json_t *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(value); i++)
        found = find_integer(json_array_get(value, i), skip);
    for (void *at = json_object_iter(value); at && !found; at = json_object_iter_next(value, at))
        found = find_integer(json_object_iter_value(at), skip);
    return found;
}

static const char *key_at(json_t *object, size_t index)
{
    void *at = json_object_iter(object);
    for (index %= json_object_size(object); index > 0; index--)
        at = json_object_iter_next(object, at);
    return json_object_iter_key(at);
}

/* It may take a field's name from another layer, since those that are zero are left out. */
static void set_field(json_t *metadata, size_t where, int32_t value)
{
    json_t *layers = json_object_get(metadata, "layers");
    size_t count = json_array_size(layers), layer = where % (count + 1);
    json_t *fields =
        layer < count ? json_array_get(layers, layer) : json_object_get(metadata, "shape");
    json_t *named = layer < count ? json_array_get(layers, (where >> 12) % count) : fields;
    json_t *number = json_real(value & 1 ? (double)(value >> 1) : float_from_bits(value));
    if (number)
        json_object_set_new(fields, key_at(named, where / (count + 1)), number);
}

static void change_table(json_t *table, enum change change, size_t where, int32_t value)
{
    json_t *entries = json_object_get(table, "entries");
    size_t skip = where % 300;
    json_t *number = find_integer(table, &skip);
    if (change == SET_NUMBER || change == ADD_TO_NUMBER)
        json_integer_set(
            number, value + (change == SET_NUMBER ? 0 : json_integer_value(number) % INT32_MAX));
    else if (change == DROP_ENTRY && json_object_size(entries) > 1)
        json_object_del(entries, key_at(entries, where));
    else if (change == COPY_ENTRY)
        json_object_set_new(
            entries, key_at(entries, where),
            json_deep_copy(json_object_get(entries, key_at(entries, (uint32_t)value))));
    else if (change == SET_TYPE)
        json_array_set_new(json_object_get(entries, key_at(entries, where)), 2,
                           json_string(weight_formats[(uint32_t)value % WEIGHT_TYPE_COUNT].name));
    else if (change == SET_FIELD)
        set_field(json_object_get(table, "metadata"), where, value);
}

static void seal(struct buffer *pack, json_t *table, struct archive_header *header)
{
    static const uint8_t zeros[ARCHIVE_PAGE_BYTES];
    uint64_t sum =
        archive_sum(sizeof *header, pack->data + sizeof *header, pack->size - sizeof *header);
    json_object_set_new(table, "sum", json_integer((json_int_t)sum));
    char *text = json_dumps(table, JSON_COMPACT);
    header->table_bytes = strlen(text);
    SHA256((const uint8_t *)text, header->table_bytes, header->table_hash);
    buffer_add(pack, text);
    buffer_append(pack, zeros, round_up(pack->size, sizeof zeros) - pack->size);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct reader r = reader_over(bytes, size);
    const struct buffer *sound = sound_pack(reader_unsigned(&r, 1) % COUNT_OF(fixtures));
    struct archive_header header;
    uint8_t header_noise[sizeof header] = {0};
    memcpy(&header, sound->data, sizeof header);
    json_t *table = json_loadb(sound->data + header.table_offset, header.table_bytes, 0, NULL);
    struct buffer pack = {0};
    buffer_append(&pack, sound->data, header.table_offset);
    for (int i = 0; i < 16 && reader_left(&r); i++) {
        enum change change = reader_unsigned(&r, 1) % CHANGES;
        size_t where = reader_unsigned(&r, 2);
        int32_t value = (int32_t)reader_signed(&r, 4);
        if (change == SET_WORD)
            memcpy(pack.data + where * sizeof value % pack.size, &value, sizeof value);
        else if (change == SET_HEADER)
            header_noise[where % sizeof header] = (uint8_t)value;
        else
            change_table(table, change, where, value);
    }
    seal(&pack, table, &header);
    for (size_t i = 0; i < sizeof header; i++)
        pack.data[i] = (char)(((const uint8_t *)&header)[i] ^ header_noise[i]);
    fuzz_write("pack", pack.data, pack.size, 0);
    fuzz_run_pack();
    buffer_free(&pack);
    json_decref(table);
    return 0;
}
