#include "engine/text/tokenizer/lexicon.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/random.h"

/* Loading a large lexicon is bound by cache misses, so a slot leads straight to its bytes. */
struct piece_slot {
    uint64_t offset : 29, size : 13, id : 22; /* empty if the size is 0 */
};

void lexicon_free(struct lexicon *l)
{
    free(l->pieces);
    free(l->slots);
    free(l->merges);
    buffer_free(&l->bytes);
    buffer_free(&l->scratch);
}

/* Printable bytes spell themselves, and the other 68 are U+0100 onwards. -1 for anything else. */
static int byte_of_letter(int code)
{
    if ((code > ' ' && code < 0x7f) || (code > 0xa0 && code < 0x100 && code != 0xad))
        return code;
    int other = code - 0x100;
    if (other < 0 || other > 67)
        return -1;
    return other <= ' ' ? other : other < 67 ? other - 33 + 0x7f : 0xad;
}

/* False, with nothing appended, if `text` is not in the byte-level alphabet. */
static bool byte_level_unspell(struct buffer *out, struct span text)
{
    size_t start = out->size, size = 0;
    buffer_append(out, text.data, text.size);
    if (out->failed)
        return false;
    const uint8_t *letters = (const uint8_t *)text.data;
    for (size_t at = 0; at < text.size; at++) {
        int code = letters[at];
        if (code >= 0x80)
            code =
                code >> 5 == 6 && ++at < text.size ? (code & 0x1f) << 6 | (letters[at] & 0x3f) : 0;
        int byte = byte_of_letter(code);
        if (byte < 0) {
            buffer_truncate(out, start);
            return false;
        }
        out->data[start + size++] = (char)byte;
    }
    buffer_truncate(out, start + size);
    return true;
}

void sentencepiece_unspell(struct buffer *out, struct span text)
{
    size_t copied = 0;
    for (size_t at = 0; at + 3 <= text.size; at++) {
        if (memcmp(text.data + at, SENTENCEPIECE_SPACE, 3) != 0)
            continue;
        buffer_append(out, text.data + copied, at - copied);
        buffer_append(out, " ", 1);
        copied = at + 3;
    }
    buffer_append(out, text.data + copied, text.size - copied);
}

/* False if no text could be spelt this way, in which case it is appended as it is. */
static bool unspell(const struct lexicon *l, struct buffer *out, struct span text)
{
    if (l->spelling == SPELLING_SENTENCEPIECE) {
        sentencepiece_unspell(out, text);
        return !memchr(text.data, ' ', text.size);
    }
    if (byte_level_unspell(out, text))
        return true;
    buffer_append(out, text.data, text.size);
    return false;
}

static bool parse_byte_piece(struct span text, char *byte)
{
    const char *s = text.data;
    if (text.size != 6 || memcmp(s, "<0x", 3) != 0 || !isxdigit((uint8_t)s[3]) ||
        !isxdigit((uint8_t)s[4]) || s[5] != '>')
        return false;
    *byte = (char)strtol((char[]){s[3], s[4], '\0'}, NULL, 16);
    return true;
}

static enum piece_kind store_bytes(struct lexicon *l, struct span spelt, enum piece_kind kind)
{
    bool byte_level = l->spelling == SPELLING_BYTE_LEVEL;
    char byte;
    if (kind == PIECE_CONTROL || (kind == PIECE_ADDED && byte_level)) {
        buffer_append(&l->bytes, spelt.data, spelt.size);
        return kind;
    }
    if (!byte_level && kind != PIECE_UNUSED && parse_byte_piece(spelt, &byte)) {
        buffer_append(&l->bytes, &byte, 1);
        return PIECE_BYTE;
    }
    bool spellable = unspell(l, &l->bytes, spelt);
    if (kind == PIECE_NORMAL || kind == PIECE_BYTE)
        return spellable ? PIECE_NORMAL : PIECE_ADDED;
    return kind;
}

bool lexicon_set(struct lexicon *l, int64_t id, struct span spelt, enum piece_kind kind,
                 struct error *err)
{
    if (id < 0 || id >= LEXICON_MAX_PIECES)
        return fail(err, "it has the token id %lld, and ids must be from 0 to %d", (long long)id,
                    LEXICON_MAX_PIECES - 1);
    if (spelt.size > PIECE_MAX_BYTES)
        return fail(err, "token %d is longer than the limit of %d bytes", (int)id, PIECE_MAX_BYTES);
    if (l->bytes.size > 256U << 20)
        return fail(err, "its tokens are longer than the limit of 256 MiB in all");
    if (!array_reserve(&l->pieces, &l->capacity, id + 1, sizeof *l->pieces))
        return fail_memory(err);
    while (l->count <= id)
        l->pieces[l->count++] = (struct piece){0};
    struct piece *piece = &l->pieces[id];
    piece->offset = l->bytes.size;
    piece->kind = store_bytes(l, spelt, kind);
    piece->size = l->bytes.size - piece->offset;
    piece->reserved = kind == PIECE_CONTROL;
    return !l->bytes.failed || fail_memory(err);
}

struct span lexicon_bytes(const struct lexicon *l, int32_t id)
{
    return (struct span){l->bytes.data + l->pieces[id].offset, l->pieces[id].size};
}

/* The slot that holds these bytes, or the empty one that would. */
static struct piece_slot *piece_slot(const struct lexicon *l, const char *bytes, size_t size)
{
    uint64_t hash = l->seed;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ hash >> 32 ^ (uint8_t)bytes[i]) * 0x9e3779b97f4a7c15U;
    for (size_t at = hash >> 32;; at++) {
        struct piece_slot *slot = &l->slots[at & l->slot_mask];
        if (!slot->size ||
            (slot->size == size && !memcmp(l->bytes.data + slot->offset, bytes, size)))
            return slot;
    }
}

int32_t lexicon_find(const struct lexicon *l, const char *bytes, size_t size)
{
    const struct piece_slot *slot = size > PIECE_MAX_BYTES ? NULL : piece_slot(l, bytes, size);
    return slot && slot->size ? (int32_t)slot->id : NO_TOKEN;
}

static void index_piece(struct lexicon *l, int32_t id)
{
    struct span piece = lexicon_bytes(l, id);
    const uint8_t *bytes = (const uint8_t *)piece.data;
    enum piece_kind kind = l->pieces[id].kind;
    bool byte_level = l->spelling == SPELLING_BYTE_LEVEL;
    if (kind == PIECE_BYTE || (byte_level && kind == PIECE_NORMAL && piece.size == 1))
        l->byte_tokens[bytes[0]] = id;
    if (kind == PIECE_BYTE || kind == PIECE_UNUSED || !piece.size)
        return;
    struct piece_slot *slot = piece_slot(l, piece.data, piece.size);
    if (!slot->size || (kind == PIECE_NORMAL && l->pieces[slot->id].kind != PIECE_NORMAL))
        *slot = (struct piece_slot){l->pieces[id].offset, piece.size, id};
    for (size_t i = 1; i < piece.size; i++)
        l->neighbours[bytes[i - 1]][bytes[i] / 8] |= 1 << bytes[i] % 8;
}

/* A power of two that leaves a third of the slots empty at least. */
static size_t table_size(size_t count)
{
    size_t size = 16;
    while (size < count + count / 2)
        size *= 2;
    return size;
}

bool lexicon_index(struct lexicon *l, size_t merge_count, struct error *err)
{
    if (!l->count)
        return fail(err, "it has no tokens");
    if (merge_count > LEXICON_MAX_MERGES)
        return fail(err, "it has more merges than the limit of %d", LEXICON_MAX_MERGES);
    l->seed = (uint64_t)(clock_seconds() * 1e9);
    l->seed = random_next(&l->seed);
    l->slot_mask = table_size(l->count) - 1;
    l->merge_mask = table_size(merge_count) - 1;
    l->slots = calloc(l->slot_mask + 1, sizeof *l->slots);
    l->merges = calloc(l->merge_mask + 1, sizeof *l->merges);
    if (!l->slots || !l->merges)
        return fail_memory(err);
    memset(l->byte_tokens, NO_TOKEN, sizeof l->byte_tokens);
    for (int32_t id = 0; id < l->count; id++)
        index_piece(l, id);
    return true;
}

static struct merge *merge_slot(const struct lexicon *l, int32_t left, int32_t right)
{
    uint64_t key = l->seed ^ ((uint64_t)(uint32_t)left << 32 | (uint32_t)right);
    for (size_t at = random_next(&key);; at++) {
        struct merge *slot = &l->merges[at & l->merge_mask];
        if (!slot->rank || (slot->left == left && slot->right == right))
            return slot;
    }
}

const struct merge *lexicon_find_merge(const struct lexicon *l, int32_t left, int32_t right)
{
    const struct merge *slot = merge_slot(l, left, right);
    return slot->rank ? slot : NULL;
}

bool lexicon_add_merge(struct lexicon *l, struct span left, struct span right)
{
    struct buffer *both = &l->scratch;
    buffer_truncate(both, 0);
    unspell(l, both, left);
    size_t middle = both->size;
    unspell(l, both, right);
    if (both->failed || (size_t)l->merge_count >= l->merge_mask)
        return false;
    struct merge merge = {
        .left = lexicon_find(l, both->data, middle),
        .right = lexicon_find(l, both->data + middle, both->size - middle),
        .result = lexicon_find(l, both->data, both->size),
    };
    if (merge.left == NO_TOKEN || merge.right == NO_TOKEN || merge.result == NO_TOKEN)
        return false;
    merge.rank = ++l->merge_count;
    *merge_slot(l, merge.left, merge.right) = merge;
    return true;
}

bool lexicon_add_merge_line(struct lexicon *l, struct span line)
{
    const char *space = line.size ? memchr(line.data + 1, ' ', line.size - 1) : NULL;
    if (!space)
        return false;
    size_t left = space - line.data;
    return lexicon_add_merge(l, (struct span){line.data, left},
                             (struct span){space + 1, line.size - left - 1});
}
