#include "engine/formats/pytorch.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/formats/diagnosis.h"
#include "engine/formats/pickle.h"
#include "engine/formats/zip.h"

enum { MAX_KEY_BYTES = 64, PLAIN_HEADER_PICKLES = 3 };

/* The fields of a storage's persistent id, and the arguments that rebuild a tensor. */
enum { ID_CLASS = 1, ID_KEY = 2 };
enum { ARGUMENT_STORAGE, ARGUMENT_OFFSET, ARGUMENT_SIZES, ARGUMENT_STRIDES };

static const struct element {
    const char *storage_class;
    enum tensor_type type;
    int bytes;
} elements[] = {
    {"FloatStorage", TENSOR_F32, 4},     {"HalfStorage", TENSOR_F16, 2},
    {"BFloat16Storage", TENSOR_BF16, 2}, {"DoubleStorage", TENSOR_F64, 8},
    {"IntStorage", TENSOR_I32, 4},       {"LongStorage", TENSOR_I64, 8},
    {"ShortStorage", TENSOR_UNKNOWN, 2}, {"CharStorage", TENSOR_UNKNOWN, 1},
    {"ByteStorage", TENSOR_UNKNOWN, 1},  {"BoolStorage", TENSOR_UNKNOWN, 1},
};

/* With the storage classes, these are all that a file may name. */
static const char *const known_globals[][2] = {
    {"collections", "OrderedDict"},         {"torch", "Tensor"},
    {"torch.nn.parameter", "Parameter"},    {"torch._tensor", "_rebuild_from_type_v2"},
    {"torch._utils", "_rebuild_parameter"}, {"torch._utils", "_rebuild_parameter_with_state"},
    {"torch._utils", "_rebuild_tensor"},    {"torch._utils", "_rebuild_tensor_v2"},
};

/* The numbers that tensors view. */
struct storage {
    const char *key;
    size_t key_bytes;
    const struct element *element;
    struct reader contents;
};

struct saved {
    const char *path;
    struct pickle pickle;
    uint32_t root;
    struct storage *storages; /* sorted by key */
    size_t storage_count, storage_capacity;
};

static const struct element *element_of(const struct pickle *p, uint32_t global)
{
    for (size_t i = 0; i < COUNT_OF(elements); i++)
        if (pickle_is_global(p, global, "torch", elements[i].storage_class))
            return &elements[i];
    return NULL;
}

static bool check_global(const struct saved *s, uint32_t global, struct error *err)
{
    const struct pickle *p = &s->pickle;
    for (size_t i = 0; i < COUNT_OF(known_globals); i++)
        if (pickle_is_global(p, global, known_globals[i][0], known_globals[i][1]))
            return true;
    if (element_of(p, global))
        return true;
    const struct pickle_value *module = &p->values[pickle_item(p, global, 0)];
    const struct pickle_value *name = &p->values[pickle_item(p, global, 1)];
    if (module->kind != PICKLE_STRING || name->kind != PICKLE_STRING)
        return fail_damaged(s->path, err, "its pickle names something that has no name");
    return fail(err,
                "%s asks for Python's %.*s.%.*s; Hearth reads only tensors and runs no code, "
                "so use a safetensors or GGUF copy of the model",
                s->path, (int)MIN(module->size, 80U), module->text, (int)MIN(name->size, 80U),
                name->text);
}

static int compare_keys(const void *left, const void *right)
{
    const struct storage *a = left, *b = right;
    if (a->key_bytes != b->key_bytes)
        return a->key_bytes < b->key_bytes ? -1 : 1;
    return memcmp(a->key, b->key, a->key_bytes);
}

static bool note_storage(struct saved *s, uint32_t persistent, struct error *err)
{
    const struct pickle *p = &s->pickle;
    uint32_t id = pickle_item(p, persistent, 0);
    const struct pickle_value *key = &p->values[pickle_item(p, id, ID_KEY)];
    const struct element *element = element_of(p, pickle_item(p, id, ID_CLASS));
    if (!element || key->kind != PICKLE_STRING || key->size > MAX_KEY_BYTES)
        return fail_damaged(s->path, err, "its pickle refers to something that is not a storage");
    if (!array_reserve(&s->storages, &s->storage_capacity, s->storage_count + 1,
                       sizeof *s->storages))
        return fail_memory(err);
    s->storages[s->storage_count++] =
        (struct storage){key->text, key->size, element, {.failed = true}};
    return true;
}

/* Reads the main pickle, checks every name in it, and lists each of its storages once. */
static bool read_objects(struct saved *s, struct reader *r, struct error *err)
{
    if (!pickle_read(&s->pickle, r, s->path, &s->root, err))
        return false;
    for (uint32_t i = 0; i < s->pickle.value_count; i++) {
        enum pickle_kind kind = s->pickle.values[i].kind;
        if ((kind == PICKLE_GLOBAL && !check_global(s, i, err)) ||
            (kind == PICKLE_PERSISTENT && !note_storage(s, i, err)))
            return false;
    }
    if (!s->storage_count)
        return fail(err, "%s holds no tensors; check the path, or download it again", s->path);
    qsort(s->storages, s->storage_count, sizeof *s->storages, compare_keys);
    size_t kept = 1;
    for (size_t i = 1; i < s->storage_count; i++)
        if (compare_keys(&s->storages[kept - 1], &s->storages[i]) != 0)
            s->storages[kept++] = s->storages[i];
    s->storage_count = kept;
    return true;
}

static struct storage *find_storage(const struct saved *s, const char *key, size_t key_bytes)
{
    struct storage wanted = {.key = key, .key_bytes = key_bytes};
    return bsearch(&wanted, s->storages, s->storage_count, sizeof wanted, compare_keys);
}

static struct storage *storage_keyed(const struct saved *s, uint32_t key)
{
    const struct pickle_value *v = &s->pickle.values[key];
    return v->kind == PICKLE_STRING ? find_storage(s, v->text, v->size) : NULL;
}

/* The plain form: three pickles of preamble, the objects, a list of the storages' keys, and then
 * each storage as a count and its elements. */
static bool read_plain(struct saved *s, struct reader r, struct error *err)
{
    uint32_t keys;
    for (int i = 0; i < PLAIN_HEADER_PICKLES; i++) {
        if (!pickle_read(&s->pickle, &r, s->path, &keys, err))
            return false;
        pickle_free(&s->pickle);
    }
    if (!read_objects(s, &r, err) || !pickle_read(&s->pickle, &r, s->path, &keys, err))
        return false;
    for (size_t i = 0; i < s->pickle.entry_count; i++) {
        if (s->pickle.entries[i].container != keys)
            continue;
        struct storage *storage = storage_keyed(s, s->pickle.entries[i].value);
        if (!storage)
            return fail_damaged(s->path, err, "it lists a storage that no tensor uses");
        uint64_t count = reader_unsigned(&r, 8);
        const uint8_t *data = reader_take_items(&r, count, storage->element->bytes);
        if (!data)
            return fail_cut_short(s->path, err);
        storage->contents = reader_over(data, count * storage->element->bytes);
    }
    return true;
}

/* Members lie under one folder of any name. If the name below it starts with `prefix`, this
 * leaves only the rest in the member. */
static bool strip_name(struct zip_member *member, const char *prefix)
{
    const char *slash = memchr(member->name, '/', member->name_bytes);
    size_t skipped = slash ? slash + 1 - member->name + strlen(prefix) : SIZE_MAX;
    if (skipped > member->name_bytes || memcmp(slash + 1, prefix, strlen(prefix)) != 0)
        return false;
    member->name += skipped;
    member->name_bytes -= skipped;
    return true;
}

static bool next_member(const struct saved *s, struct zip_cursor *zip, struct zip_member *member,
                        struct error *err)
{
    if (!zip_next(zip, member))
        return fail_damaged(s->path, err, "its zip directory points outside the file");
    return !member->compressed ||
           fail(err, "%s was compressed after PyTorch saved it; download the original", s->path);
}

/* The zip form: the objects are in data.pkl, and each storage in data/KEY. */
static bool read_zip(struct saved *s, const void *bytes, size_t size, struct error *err)
{
    struct zip_cursor start;
    struct zip_member member;
    struct reader objects = {.failed = true};
    if (!zip_start(&start, bytes, size))
        return fail_cut_short(s->path, err);
    for (struct zip_cursor zip = start; zip.members_left;) {
        if (!next_member(s, &zip, &member, err))
            return false;
        if (strip_name(&member, "data.pkl") && !member.name_bytes)
            objects = reader_over(member.data, member.size);
        else if (strip_name(&member, "byteorder") && member.size && member.data[0] == 'b')
            return fail(err, "%s is big-endian; download a little-endian copy", s->path);
    }
    if (objects.failed)
        return fail_not_a("a PyTorch file", s->path, bytes, size, err);
    if (!read_objects(s, &objects, err))
        return false;
    for (struct zip_cursor zip = start; zip.members_left && zip_next(&zip, &member);) {
        struct storage *storage =
            strip_name(&member, "data/") ? find_storage(s, member.name, member.name_bytes) : NULL;
        if (storage)
            storage->contents = reader_over(member.data, member.size);
    }
    return true;
}

/* The arguments that rebuild a tensor, through the wrappers of parameters and subclasses; 0 if
 * the value is no tensor. */
static uint32_t tensor_arguments(const struct pickle *p, uint32_t value)
{
    uint32_t function = pickle_item(p, value, 0), arguments = pickle_item(p, value, 1);
    if (pickle_is_global(p, function, "torch._utils", "_rebuild_parameter") ||
        pickle_is_global(p, function, "torch._utils", "_rebuild_parameter_with_state")) {
        function = pickle_item(p, pickle_item(p, arguments, 0), 0);
        arguments = pickle_item(p, pickle_item(p, arguments, 0), 1);
    }
    if (pickle_is_global(p, function, "torch._tensor", "_rebuild_from_type_v2")) {
        function = pickle_item(p, arguments, 0);
        arguments = pickle_item(p, arguments, 2);
    }
    bool rebuilds = pickle_is_global(p, function, "torch._utils", "_rebuild_tensor_v2") ||
                    pickle_is_global(p, function, "torch._utils", "_rebuild_tensor");
    return rebuilds ? arguments : 0;
}

/* UINT64_MAX, which no size can be, unless the item is an integer. */
static uint64_t integer_item(const struct pickle *p, uint32_t tuple, size_t index)
{
    const struct pickle_value *v = &p->values[pickle_item(p, tuple, index)];
    return v->kind == PICKLE_INTEGER ? (uint64_t)v->integer : UINT64_MAX;
}

/* False unless the tensor's elements lie side by side, by rows or by columns. */
static bool read_layout(const struct pickle *p, uint32_t arguments, struct tensor *t)
{
    uint32_t sizes = pickle_item(p, arguments, ARGUMENT_SIZES);
    uint32_t strides = pickle_item(p, arguments, ARGUMENT_STRIDES);
    if (p->values[sizes].kind != PICKLE_TUPLE || p->values[sizes].size > TENSOR_MAX_RANK)
        return false;
    t->rank = (int)p->values[sizes].size;
    bool row_major = true;
    uint64_t stride = 1;
    for (int i = t->rank - 1; i >= 0; i--) {
        t->sizes[i] = integer_item(p, sizes, i);
        row_major &= t->sizes[i] <= 1 || integer_item(p, strides, i) == stride;
        stride *= t->sizes[i];
    }
    t->column_major = !row_major && t->rank == 2 && integer_item(p, strides, 0) == 1 &&
                      integer_item(p, strides, 1) == t->sizes[0];
    return (row_major || t->column_major) && tensor_measure(t);
}

static bool add_tensor(const struct saved *s, uint32_t arguments, const char *name,
                       size_t name_bytes, struct tensor_set *set, struct error *err)
{
    const struct pickle *p = &s->pickle;
    uint32_t id = pickle_item(p, pickle_item(p, arguments, ARGUMENT_STORAGE), 0);
    const struct storage *storage = storage_keyed(s, pickle_item(p, id, ID_KEY));
    int shown = (int)MIN(name_bytes, 100U);
    struct tensor t = {.type = storage ? storage->element->type : TENSOR_UNKNOWN};
    if (!storage || !read_layout(p, arguments, &t))
        return fail_damaged(s->path, err, "the tensor %.*s has an impossible shape", shown, name);
    snprintf(t.unknown_type, sizeof t.unknown_type, "%s", storage->element->storage_class);
    struct reader r = storage->contents;
    reader_take_items(&r, integer_item(p, arguments, ARGUMENT_OFFSET), storage->element->bytes);
    const uint8_t *data = reader_take(&r, t.bytes);
    if (!data)
        return fail_damaged(s->path, err, "the tensor %.*s lies outside its storage", shown, name);
    t.data = t.type == TENSOR_UNKNOWN ? NULL : data;
    return tensor_set_add(set, &t, name, name_bytes, s->path, err);
}

static bool add_tensors(const struct saved *s, struct tensor_set *set, struct error *err)
{
    const struct pickle *p = &s->pickle;
    uint32_t arguments = tensor_arguments(p, s->root);
    if (arguments)
        return add_tensor(s, arguments, "", 0, set, err);
    for (size_t i = 0; i < p->entry_count; i++) {
        const struct pickle_value *name = &p->values[p->entries[i].key];
        arguments = tensor_arguments(p, p->entries[i].value);
        if (p->entries[i].container == s->root && name->kind == PICKLE_STRING && arguments &&
            !add_tensor(s, arguments, name->text, name->size, set, err))
            return false;
    }
    return true;
}

bool pytorch_read(const void *bytes, size_t size, const char *path, struct tensor_set *set,
                  struct error *err)
{
    static const char plain_magic[] = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    struct saved s = {.path = path};
    bool ok;
    if (size >= 4 && memcmp(bytes, "PK\3\4", 4) == 0)
        ok = read_zip(&s, bytes, size, err);
    else if (size && memmem(bytes, MIN(size, 32U), plain_magic, sizeof plain_magic - 1))
        ok = read_plain(&s, reader_over(bytes, size), err);
    else
        ok = fail_not_a("a PyTorch file", path, bytes, size, err);
    ok = ok && add_tensors(&s, set, err);
    pickle_free(&s.pickle);
    free(s.storages);
    return ok;
}
