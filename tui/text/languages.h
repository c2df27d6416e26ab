/* What highlighting needs to know of each programming language. */
#pragma once

enum language_trait {
    ANY_CASE = 1,       /* keywords may be in either case */
    TRIPLE_QUOTES = 2,  /* three quotes open a string of several lines */
    DIRECTIVES = 4,     /* #include */
    SIGILS = 8,         /* $name */
    KEYS = 16,          /* a word or string before a colon is a key */
    TAGS = 32,          /* <name> */
    PATCH = 64,         /* lines that start with + and - */
    CAPITAL_TYPES = 128 /* a Capitalised word is a type */
};

/* Lists are words with a space between. What a language lacks is NULL. */
struct language {
    const char *names;
    const char *comment, *comment_open, *comment_close;
    const char *quotes; /* the characters that open a string */
    unsigned traits;
    const char *keywords, *types;
};

/* By the first word of a code fence's label, in any case. NULL if it is not known. */
const struct language *language_find(const char *label);
