/* How text looks, by what it means. The theme turns these into a terminal's colours. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { HEAT_LEVELS = 10 };

enum ink {
    INK_PLAIN, /* the terminal's own colour */
    INK_FAINT,
    INK_RULE,
    INK_ACCENT,
    INK_USER,
    INK_GOOD,
    INK_WARNING,
    INK_ERROR,
    INK_HOT,
    INK_COLD,
    INK_CODE,
    INK_LINK,
    INK_KEYWORD,
    INK_TYPE,
    INK_STRING,
    INK_NUMBER,
    INK_COMMENT,
    INK_CODE_PAPER, /* the two papers are plain unless the terminal's background is known */
    INK_CHOSEN_PAPER,
    INK_HEAT, /* the first of HEAT_LEVELS */
    INK_COUNT = INK_HEAT + HEAT_LEVELS,
};

enum { BOLD = 1, ITALIC = 2, UNDERLINE = 4, REVERSE = 8 };

struct style {
    uint8_t ink, flags, paper;
};

#define PLAIN ((struct style){0})
#define INK(name) ((struct style){.ink = INK_##name})
#define STRONG(name) ((struct style){.ink = INK_##name, .flags = BOLD})

static inline bool style_equals(struct style a, struct style b)
{
    return a.ink == b.ink && a.flags == b.flags && a.paper == b.paper;
}
