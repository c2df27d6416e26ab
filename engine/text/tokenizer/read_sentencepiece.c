/* SentencePiece's tokenizer.model, which is a protocol buffer. */
#include "engine/base/numbers.h"
#include "engine/base/reader.h"
#include "engine/text/tokenizer/parts.h"

/* The numbers of the fields that we read, by message. */
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum { TRAINER_ALGORITHM = 3, TRAINER_SPACE_LAST = 24, TRAINER_BOS = 41, TRAINER_EOS = 42 };
enum { NORMALIZER_TABLE = 2, NORMALIZER_ADDS_SPACE = 3, NORMALIZER_SQUEEZES_SPACES = 4 };
enum { ALGORITHM_BPE = 2 };

struct field {
    uint64_t number, value;
    struct span bytes;
};

struct model_settings {
    uint64_t algorithm, bos, eos;
    bool space_last, has_table, adds_space, squeezes_spaces;
};

static uint64_t read_varint(struct reader *r)
{
    uint64_t value = 0, byte = 0x80;
    for (int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
        byte = reader_unsigned(r, 1);
        value |= (byte & 0x7f) << shift;
    }
    r->failed |= byte >> 7;
    return value;
}

/* False at the message's end, or with `failed` set. */
static bool next_field(struct reader *r, struct field *field)
{
    if (r->failed || !reader_left(r))
        return false;
    uint64_t key = read_varint(r), form = key & 7;
    *field = (struct field){.number = key >> 3, .bytes = {"", 0}};
    if (form == 0) {
        field->value = read_varint(r);
    } else if (form == 1 || form == 5) {
        field->value = reader_unsigned(r, form == 1 ? 8 : 4);
    } else if (form == 2) {
        field->bytes.size = read_varint(r);
        field->bytes.data = (const char *)reader_take(r, field->bytes.size);
    } else {
        r->failed = true;
    }
    return !r->failed;
}

static bool read_piece(struct tokenizer *t, struct reader *r, struct error *err)
{
    struct span text = {"", 0};
    float score = 0;
    int type = TYPE_NORMAL;
    for (struct field field; next_field(r, &field);) {
        if (field.number == PIECE_TEXT)
            text = field.bytes;
        else if (field.number == PIECE_SCORE)
            score = float_from_bits((uint32_t)field.value);
        else if (field.number == PIECE_TYPE)
            type = (int)(field.value & 0xff);
    }
    return tokenizer_add_typed(t, t->lexicon.count, text, type, score, err);
}

static void read_trainer(struct reader *r, struct model_settings *s)
{
    for (struct field field; next_field(r, &field);) {
        if (field.number == TRAINER_ALGORITHM)
            s->algorithm = field.value;
        else if (field.number == TRAINER_SPACE_LAST)
            s->space_last = field.value;
        else if (field.number == TRAINER_BOS)
            s->bos = field.value;
        else if (field.number == TRAINER_EOS)
            s->eos = field.value;
    }
}

static void read_normalizer(struct reader *r, struct model_settings *s)
{
    for (struct field field; next_field(r, &field);) {
        if (field.number == NORMALIZER_TABLE)
            s->has_table = field.bytes.size;
        else if (field.number == NORMALIZER_ADDS_SPACE)
            s->adds_space = field.value;
        else if (field.number == NORMALIZER_SQUEEZES_SPACES)
            s->squeezes_spaces = field.value;
    }
}

static bool apply_settings(struct tokenizer *t, const struct model_settings *s, struct error *err)
{
    const char *refused = s->algorithm != ALGORITHM_BPE ? "a model_type other than BPE"
                          : s->space_last               ? "treat_whitespace_as_suffix"
                          : s->has_table                ? "a normalization rule other than identity"
                          : s->squeezes_spaces          ? "remove_extra_whitespaces"
                                                        : NULL;
    if (refused)
        return fail(err, "it uses %s, which is not supported", refused);
    uint64_t count = t->lexicon.count;
    t->roles[ROLE_BOS] = s->bos < count ? (int32_t)s->bos : NO_TOKEN;
    t->roles[ROLE_EOS] = s->eos < count ? (int32_t)s->eos : NO_TOKEN;
    t->leading_space = s->adds_space ? SPACE_AFTER_ADDED : SPACE_NEVER;
    t->emits_unknown = t->adds_bos = true;
    return lexicon_index(&t->lexicon, 0, err);
}

bool tokenizer_read_sentencepiece(struct tokenizer *t, struct span file, struct error *err)
{
    struct model_settings settings = {
        .bos = 1, .eos = 2, .adds_space = true, .squeezes_spaces = true};
    struct reader r = reader_over(file.data, file.size);
    bool whole = false; /* the normalizer comes after the pieces */
    t->lexicon.spelling = SPELLING_SENTENCEPIECE;
    for (struct field field; next_field(&r, &field);) {
        struct reader message = reader_over(field.bytes.data, field.bytes.size);
        if (field.number == MODEL_PIECE && !read_piece(t, &message, err))
            return false;
        if (field.number == MODEL_TRAINER)
            read_trainer(&message, &settings);
        if (field.number == MODEL_NORMALIZER)
            read_normalizer(&message, &settings);
        whole |= field.number == MODEL_NORMALIZER;
        r.failed |= message.failed;
    }
    if (r.failed || !whole)
        return fail(err, "it is cut short, or is no SentencePiece model; download it again");
    return apply_settings(t, &settings, err);
}
