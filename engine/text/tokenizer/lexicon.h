/* A tokenizer's pieces and merges. Pieces are kept as the bytes that they stand for. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/tokenizer.h"

enum {
    LEXICON_MAX_PIECES = 1 << 21,
    LEXICON_MAX_MERGES = 1 << 22,
    PIECE_MAX_BYTES = 4096,
};

/* How a model's files write their pieces. */
enum spelling {
    SPELLING_BYTE_LEVEL,    /* one printable character for each byte, as GPT-2 does */
    SPELLING_SENTENCEPIECE, /* as text, with U+2581 for a space */
};

#define SENTENCEPIECE_SPACE "\xe2\x96\x81"

enum piece_kind {
    PIECE_UNUSED,
    PIECE_NORMAL,
    PIECE_ADDED,   /* written as it is in text, and found there before merging starts */
    PIECE_CONTROL, /* the same, and it stands for no text */
    PIECE_BYTE,    /* "<0x0A>", for characters that have no piece */
};

struct piece {
    uint32_t offset;
    uint16_t size;
    uint8_t kind;
    bool reserved; /* plain text never turns into it */
    bool ends_reply;
    float score; /* where there are no merges, the piece with the highest is made first */
};

struct merge {
    int32_t left, right, result, rank; /* the rank starts at 1; 0 is an empty slot */
};

/* Filled in three steps: the spelling, then the pieces, then lexicon_index and the merges. */
struct lexicon {
    enum spelling spelling;
    struct piece *pieces;
    int count;
    size_t capacity;
    struct buffer bytes, scratch;
    int32_t byte_tokens[256];
    uint8_t neighbours[256][32]; /* bit [a][b]: some piece has byte b right after byte a */

    /* Two hash tables. A seed of the moment keeps a file from arranging collisions. */
    uint64_t seed;
    struct piece_slot *slots;
    struct merge *merges;
    size_t slot_mask, merge_mask;
    int merge_count;
};

struct span {
    const char *data;
    size_t size;
};

void lexicon_free(struct lexicon *l);

/* Ids may come in any order, and a later call replaces an earlier one. */
bool lexicon_set(struct lexicon *l, int64_t id, struct span spelt, enum piece_kind kind,
                 struct error *err);
/* Makes the pieces findable, and room for `merge_count` merges. */
bool lexicon_index(struct lexicon *l, size_t merge_count, struct error *err);
/* Earlier merges apply first. False if it names a piece that there is not, or there is no room. */
bool lexicon_add_merge(struct lexicon *l, struct span left, struct span right);
/* The same for "left right". */
bool lexicon_add_merge_line(struct lexicon *l, struct span line);

struct span lexicon_bytes(const struct lexicon *l, int32_t id);
/* NO_TOKEN if no piece stands for these bytes. */
int32_t lexicon_find(const struct lexicon *l, const char *bytes, size_t size);
/* NULL if the two do not merge. */
const struct merge *lexicon_find_merge(const struct lexicon *l, int32_t left, int32_t right);

static inline bool lexicon_may_join(const struct lexicon *l, uint8_t before, uint8_t after)
{
    return l->neighbours[before][after / 8] >> after % 8 & 1;
}

/* Appends `text` with a space for each U+2581. */
void sentencepiece_unspell(struct buffer *out, struct span text);
