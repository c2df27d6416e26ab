/* Pre-tokenizing: regular expressions that cut text into words, which no token crosses. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "engine/text/tokenizer/lexicon.h"

enum { SPLITTER_MAX_STAGES = 8 };

/* Steps that tokenizer files name without spelling them out. */
#define SPLIT_GPT2                                                                                 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define SPLIT_DIGIT "\\p{N}"
#define SPLIT_PUNCTUATION "[\\p{P}!-/:-@\\[-`{-~]"

/* The patterns of Llama 3 and Qwen, and of Mistral's Tekken, as their tokenizer.json has them. */
#define SPLIT_CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define SPLIT_WORD_START "[^\\r\\n\\p{L}\\p{N}]?"
#define SPLIT_UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define SPLIT_LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SPLIT_SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define SPLIT_SIGNS_AND_SPACES(trailing) "| ?[^\\s\\p{L}\\p{N}]+[" trailing "]*" SPLIT_SPACES
#define SPLIT_WORDS(digits)                                                                        \
    SPLIT_CONTRACTION "|" SPLIT_WORD_START "\\p{L}+|" digits SPLIT_SIGNS_AND_SPACES("\\r\\n")
#define SPLIT_CASED_WORDS(ending, digits)                                                          \
    SPLIT_WORD_START SPLIT_UPPER "*" SPLIT_LOWER "+" ending "|" SPLIT_WORD_START SPLIT_UPPER       \
                                 "+" SPLIT_LOWER "*" ending                                        \
                                 "|" digits SPLIT_SIGNS_AND_SPACES("\\r\\n/")

/* Each stage cuts the parts that the one before made, at both ends of every match. */
struct splitter {
    pcre2_code *stages[SPLITTER_MAX_STAGES];
    int count;
    bool after_byte_level; /* while reading a tokenizer.json: its ByteLevel step has come */
};

bool splitter_add(struct splitter *s, const char *pattern, bool literal, struct error *err);
void splitter_free(struct splitter *s);

typedef bool word_function(void *context, struct span word, struct error *err);

/* Calls `take` on each word in order. A run of broken UTF-8 is a word of its own. */
bool splitter_run(const struct splitter *s, struct span text, word_function *take, void *context,
                  struct error *err);
