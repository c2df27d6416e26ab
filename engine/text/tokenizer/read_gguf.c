/* The tokenizer in a GGUF file's metadata. */
#include <string.h>

#include "engine/base/numbers.h"
#include "engine/formats/gguf.h"
#include "engine/text/tokenizer/parts.h"

#define KEY(name) "tokenizer.ggml." name

/* Qwen3.5 counts combining marks as letters. The ids that are published for its GGUF leave them
 * uncomposed, though its tokenizer.json composes them. */
#define SPLIT_MARKED_WORDS                                                                         \
    SPLIT_CONTRACTION "|" SPLIT_WORD_START                                                         \
                      "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" SPLIT_SPACES

/* DeepSeek's. The first lists the letters that have a case, less those of some scripts. */
#define DEEPSEEK_CASED                                                                             \
    "\\s?[^\\P{L&}\\x{560}-\\x{588}\\x{10c7}-\\x{10ff}\\x{1c80}-\\x{1c88}\\x{2d00}-\\x{2d2d}"      \
    "\\x{a790}-\\x{a7fa}\\x{ab30}-\\x{ab68}\\x{10570}-\\x{105bc}\\x{16e40}-\\x{1df1e}]+"
#define DEEPSEEK_SIGNS                                                                             \
    "\\s?[!-/:-~\\x{ff01}-\\x{ff0f}\\x{ff1a}-\\x{ff5e}\\x{2018}-\\x{201f}\\x{3000}-\\x{3002}]+"
#define DEEPSEEK_EASTERN "[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}]+"
#define DEEPSEEK3_EASTERN "[\\x{3040}-\\x{30ff}\\x{4e00}-\\x{9fa5}]+"
#define DEEPSEEK3_WORDS                                                                            \
    "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| "                      \
    "?[\\p{P}\\p{S}]+[\\r\\n]*" SPLIT_SPACES

/* A GGUF only names its pre-tokenizer. */
static const struct pre_tokenizer {
    const char *names; /* each between spaces */
    const char *patterns[6];
    bool whole_words, adds_bos, composes;
} pre_tokenizers[] = {
    {" gpt-2 phi-2 ", .patterns = {SPLIT_GPT2}},
    {" mpt olmo ", {SPLIT_GPT2}, .composes = true},
    {" smollm starcoder refact command-r ", .patterns = {SPLIT_DIGIT, SPLIT_GPT2}},
    {" falcon ", .patterns = {SPLIT_PUNCTUATION "+", SPLIT_GPT2, "[0-9]+", "[0-9][0-9][0-9]"}},
    {" llama3 llama-v3 llama-bpe falcon3 pixtral ",
     {SPLIT_WORDS("\\p{N}{1,3}")},
     true,
     .adds_bos = true},
    {" dbrx ", .patterns = {SPLIT_WORDS("\\p{N}{1,3}")}},
    {" smaug-bpe glm4 ", {SPLIT_WORDS("\\p{N}{1,3}")}, .whole_words = true},
    {" qwen35 ", .patterns = {SPLIT_MARKED_WORDS}},
    {" deepseek-llm ", .patterns = {"[\\r\\n]", (DEEPSEEK_CASED), DEEPSEEK_SIGNS, "\\s+$",
                                    DEEPSEEK_EASTERN, "\\p{N}+"}},
    {" deepseek-coder ",
     .patterns = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_EASTERN, SPLIT_DIGIT}},
    {" deepseek-v3 ", .patterns = {"\\p{N}{1,3}", DEEPSEEK3_EASTERN, DEEPSEEK3_WORDS}},
    {" qwen2 deepseek-r1-qwen ", {SPLIT_WORDS("\\p{N}")}, .composes = true},
    {" stablelm2 ", .patterns = {SPLIT_WORDS("\\p{N}")}},
    {" tekken ", {SPLIT_CASED_WORDS("", "\\p{N}")}, true, .adds_bos = true},
    {" gpt-4o ", .patterns = {SPLIT_CASED_WORDS(SPLIT_CONTRACTION "?", "\\p{N}{1,3}")}},
};

static bool is_named(const char *names, struct gguf_string name)
{
    for (const char *at = names; at[1]; at = strchr(at + 1, ' '))
        if (strcspn(at + 1, " ") == name.size && !memcmp(at + 1, name.data, name.size))
            return true;
    return false;
}

static bool architecture_is(const struct gguf *g, const char *names)
{
    struct gguf_string architecture;
    return gguf_string(g, "general.architecture", &architecture) && is_named(names, architecture);
}

/* Files from before April 2024 name none. These families have only ever had one. */
static const char *implied_pre_tokenizer(const struct tokenizer *t, const struct gguf *g)
{
    static const char llama3_bos[] = "<|begin_of_text|>";
    if (architecture_is(g, " gpt2 opt "))
        return "gpt-2";
    if (architecture_is(g, " falcon "))
        return "falcon";
    if (architecture_is(g, " qwen2 qwen3 qwen3moe "))
        return "qwen2";
    if (lexicon_find(&t->lexicon, llama3_bos, sizeof llama3_bos - 1) == 128000)
        return "llama3";
    return NULL;
}

static bool read_pre_tokenizer(struct tokenizer *t, const struct gguf *g, struct error *err)
{
    struct gguf_string name;
    if (!gguf_string(g, KEY("pre"), &name) || gguf_string_is(name, "default")) {
        if (!(name.data = implied_pre_tokenizer(t, g)))
            return fail(err, "it names no pre-tokenizer; get a newer conversion of the model");
        name.size = strlen(name.data);
    }
    for (size_t i = 0; i < COUNT_OF(pre_tokenizers); i++) {
        const struct pre_tokenizer *pre = &pre_tokenizers[i];
        if (!is_named(pre->names, name))
            continue;
        t->whole_words = pre->whole_words;
        t->adds_bos = pre->adds_bos || architecture_is(g, " opt ");
        t->composes = pre->composes;
        for (size_t stage = 0; stage < COUNT_OF(pre->patterns) && pre->patterns[stage]; stage++)
            if (!splitter_add(&t->splitter, pre->patterns[stage], false, err))
                return false;
        return true;
    }
    return fail(err,
                "its pre-tokenizer \"%.*s\" is not supported; use the model's Hugging Face "
                "folder, which spells it out",
                (int)MIN(name.size, 64), name.data);
}

/* Some converters leave a template's markers as normal pieces. */
static bool looks_like_marker(struct gguf_string text)
{
    return (text.size > 4 && !memcmp(text.data, "<|", 2) &&
            !memcmp(text.data + text.size - 2, "|>", 2)) ||
           gguf_string_is(text, "<start_of_turn>");
}

static bool read_pieces(struct tokenizer *t, const struct gguf *g, struct error *err)
{
    struct gguf_array tokens, scores = {0}, types = {0};
    if (!gguf_array(g, KEY("tokens"), &tokens))
        return fail(err, "it has no tokens");
    if ((gguf_array(g, KEY("scores"), &scores) && scores.count != tokens.count) ||
        (gguf_array(g, KEY("token_type"), &types) && types.count != tokens.count))
        return fail(err, "its lists of tokens, scores and types differ in length");
    struct gguf_string text;
    for (int32_t id = 0; gguf_next_string(&tokens, &text); id++) {
        double score = 0, number = TYPE_NORMAL;
        gguf_next_number(&scores, &score);
        gguf_next_number(&types, &number);
        int type = number >= TYPE_NORMAL && number <= TYPE_BYTE ? (int)number : TYPE_NORMAL;
        if (type == TYPE_NORMAL && looks_like_marker(text))
            type = TYPE_CONTROL;
        if (!tokenizer_add_typed(t, id, (struct span){text.data, text.size}, type, (float)score,
                                 err))
            return false;
    }
    return true;
}

static bool read_pieces_and_merges(struct tokenizer *t, const struct gguf *g, struct error *err)
{
    struct gguf_array merges = {0};
    gguf_array(g, KEY("merges"), &merges);
    if (!read_pieces(t, g, err) || !lexicon_index(&t->lexicon, merges.count, err))
        return false;
    /* Converters respell or drop some pieces, so a merge may name one that is gone. */
    for (struct gguf_string line; gguf_next_string(&merges, &line);)
        lexicon_add_merge_line(&t->lexicon, (struct span){line.data, line.size});
    return t->lexicon.merge_count || fail(err, "it has no merges");
}

static bool read_byte_level(struct tokenizer *t, const struct gguf *g, struct error *err)
{
    bool ok = read_pieces_and_merges(t, g, err) && read_pre_tokenizer(t, g, err);
    gguf_flag(g, KEY("add_bos_token"), &t->adds_bos);
    return ok;
}

/* SentencePiece's spelling, with merges. It needs its BOS, though early files say otherwise. */
static bool read_gemma4(struct tokenizer *t, const struct gguf *g, struct error *err)
{
    t->lexicon.spelling = SPELLING_SENTENCEPIECE;
    t->emits_unknown = t->adds_bos = true;
    return read_pieces_and_merges(t, g, err);
}

/* Phi-3's markers swallow the newline that its template writes after them. GGUF cannot say so. */
static void restore_phi3_stripping(struct tokenizer *t)
{
    for (size_t i = 0; i < t->added.count; i++) {
        struct added_token *token = &t->added.tokens[i];
        token->strips_right =
            !is_named(" <unk> <s> <|endoftext|> ", (struct gguf_string){token->text, token->size});
    }
}

static bool read_sentencepiece(struct tokenizer *t, const struct gguf *g, struct error *err)
{
    t->lexicon.spelling = SPELLING_SENTENCEPIECE;
    if (!read_pieces(t, g, err) || !lexicon_index(&t->lexicon, 0, err))
        return false;
    if (architecture_is(g, " phi3 "))
        restore_phi3_stripping(t);
    if (!architecture_is(g, " gemma gemma2 gemma3 "))
        t->leading_space = SPACE_AFTER_ADDED;
    if (t->lexicon.count > 2) {
        t->roles[ROLE_BOS] = 1;
        t->roles[ROLE_EOS] = 2;
    }
    t->emits_unknown = t->adds_bos = true;
    gguf_flag(g, KEY("add_bos_token"), &t->adds_bos);
    bool spaced;
    if (gguf_flag(g, KEY("add_space_prefix"), &spaced))
        t->leading_space = spaced ? SPACE_AFTER_ADDED : SPACE_NEVER;
    return true;
}

static bool read_roles(struct tokenizer *t, const struct gguf *g, struct error *err)
{
    static const char *const keys[] = {
        [ROLE_BOS] = KEY("bos_token_id"),         [ROLE_EOS] = KEY("eos_token_id"),
        [ROLE_UNKNOWN] = KEY("unknown_token_id"), [ROLE_PADDING] = KEY("padding_token_id"),
        [ROLE_COUNT] = KEY("eot_token_id"),       KEY("eom_token_id"),
    };
    for (size_t role = 0; role < COUNT_OF(keys); role++) {
        int64_t id;
        if (!gguf_integer(g, keys[role], &id) || id == -1 || id == UINT32_MAX)
            continue;
        if (id < 0 || id >= t->lexicon.count)
            return fail(err, "%s is %lld, but there are only %d tokens", keys[role], (long long)id,
                        t->lexicon.count);
        if (role < ROLE_COUNT)
            t->roles[role] = (int32_t)id;
        else
            tokenizer_mark_end(t, id);
    }
    struct gguf_array ends = {0};
    gguf_array(g, KEY("eos_token_ids"), &ends);
    for (double id; gguf_next_number(&ends, &id);)
        tokenizer_mark_end(t, id >= 0 && id <= INT32_MAX ? (int64_t)id : NO_TOKEN);
    return true;
}

bool tokenizer_read_gguf(struct tokenizer *t, const struct gguf *g, struct error *err)
{
    struct gguf_string model;
    if (!gguf_string(g, KEY("model"), &model))
        return fail(err, "there is none");
    static const struct {
        const char *name;
        bool (*read)(struct tokenizer *t, const struct gguf *g, struct error *err);
    } kinds[] = {{"gpt2", read_byte_level}, {"llama", read_sentencepiece}, {"gemma4", read_gemma4}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (gguf_string_is(model, kinds[i].name))
            return kinds[i].read(t, g, err) && read_roles(t, g, err);
    return fail(err, "its kind, \"%.*s\", is not supported", (int)MIN(model.size, 64), model.data);
}
