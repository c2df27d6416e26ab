#include "engine/text/constraint/number_grammar.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WHOLE_DIGITS = 16, DECIMALS = 15, ALL_DIGITS = WHOLE_DIGITS + DECIMALS };

/* A number, in units of its last decimal. */
__extension__ typedef __int128 fixed;

/* The numbers from `low` to `high`, both written with all their digits. */
struct span_of_digits {
    struct grammar *grammar;
    char low[ALL_DIGITS + 1], high[ALL_DIGITS + 1];
    int length, next;
    int unbounded[ALL_DIGITS + 1]; /* [digits written]: the rest, once neither bound matters */
};

static bool is_high_enough(const struct number_bounds *b, double number)
{
    return number >= b->least && number > b->above;
}

static bool is_too_high(const struct number_bounds *b, double number)
{
    return number > b->most || number >= b->below;
}

bool number_is_within(const struct number_bounds *bounds, double number)
{
    return is_high_enough(bounds, number) && !is_too_high(bounds, number);
}

static void write_digits(char *text, fixed magnitude, int length)
{
    text[length] = '\0';
    for (; length-- > 0; magnitude /= 10)
        text[length] = (char)('0' + magnitude % 10);
}

/* The first number in [-limit, limit] that passes the test once a reader has rounded it to a
 * double, or else limit + 1. */
static fixed first_that(bool (*test)(const struct number_bounds *, double),
                        const struct number_bounds *bounds, fixed limit, int decimals)
{
    fixed low = -limit, high = limit + 1;
    while (low < high) {
        fixed middle = low + (high - low) / 2;
        char text[ALL_DIGITS + 8] = {middle < 0 ? '-' : '+'};
        write_digits(text + 1, middle < 0 ? -middle : middle, ALL_DIGITS);
        memcpy(text + 1 + ALL_DIGITS, "e-", sizeof "e-");
        write_digits(text + 3 + ALL_DIGITS, decimals, 2);
        if (test(bounds, strtod(text, NULL)))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The digits from `at` on. `on_low` and `on_high` say that those before were a bound's own. */
static int digits(struct span_of_digits *s, int at, bool on_low, bool on_high)
{
    struct grammar *g = s->grammar;
    on_low = on_low && s->low[at + strspn(s->low + at, "0")];
    on_high = on_high && s->high[at + strspn(s->high + at, "9")];
    if (at == s->length)
        return s->next;
    if (!on_low && !on_high && s->unbounded[at])
        return s->unbounded[at];

    int low = on_low ? s->low[at] : '0', high = on_high ? s->high[at] : '9', node;
    if (low == high) {
        node = grammar_range(g, low, low, digits(s, at + 1, on_low, on_high));
    } else {
        node = grammar_range(g, low + on_low, high - on_high, digits(s, at + 1, false, false));
        if (on_low)
            node = grammar_either(g, node, grammar_range(g, low, low, digits(s, at + 1, 1, 0)));
        if (on_high)
            node = grammar_either(g, node, grammar_range(g, high, high, digits(s, at + 1, 0, 1)));
    }
    if (at == WHOLE_DIGITS)
        node = grammar_text(g, ".", node);
    if (at >= WHOLE_DIGITS && !on_low)
        node = grammar_either(g, node, s->next);
    if (!on_low && !on_high)
        s->unbounded[at] = node;
    return node;
}

/* Numbers that are not negative: one span for each count of whole digits, as none starts with 0. */
static int magnitudes(struct grammar *g, fixed low, fixed high, fixed one, int decimals, int next)
{
    struct span_of_digits s = {g, .length = WHOLE_DIGITS + decimals, .next = next};
    int any = GRAMMAR_NEVER;
    fixed first = 0, end = 10 * one;
    for (int count = 1; count <= WHOLE_DIGITS; count++, first = end, end *= 10) {
        if (low > high || low >= end || high < first)
            continue;
        write_digits(s.low, low > first ? low : first, s.length);
        write_digits(s.high, high < end ? high : end - 1, s.length);
        any = grammar_either(g, any, digits(&s, WHOLE_DIGITS - count, true, true));
    }
    return any;
}

/* With few enough digits that it always ends, and is finite as a double. */
static int any_number(struct grammar *g, int next)
{
    int digit = grammar_range(g, '0', '9', GRAMMAR_END);
    int power = grammar_repeat(g, digit, 1, 2, next);
    power = grammar_one_of(g, "eE", grammar_either(g, grammar_one_of(g, "+-", power), power));
    next = grammar_either(g, power, next);
    next = grammar_either(g, grammar_text(g, ".", grammar_repeat(g, digit, 1, 17, next)), next);
    int whole = grammar_range(g, '1', '9', grammar_repeat(g, digit, 0, WHOLE_DIGITS - 1, next));
    whole = grammar_either(g, grammar_text(g, "0", next), whole);
    return grammar_either(g, grammar_text(g, "-", whole), whole);
}

int number_grammar(struct grammar *g, const struct number_bounds *b, bool whole, int next)
{
    if (!whole && isinf(b->least) && isinf(b->most) && isinf(b->above) && isinf(b->below))
        return any_number(g, next);
    int decimals = whole ? 0 : DECIMALS;
    fixed one = whole ? 1 : 1000000000000000, limit = (((fixed)1 << 53) - 1) * one;
    fixed low = first_that(is_high_enough, b, limit, decimals);
    fixed high = first_that(is_too_high, b, limit, decimals) - 1;
    int negative = magnitudes(g, high < 0 ? -high : 1, -low, one, decimals, next);
    return grammar_either(g, grammar_text(g, "-", negative),
                          magnitudes(g, low > 0 ? low : 0, high, one, decimals, next));
}
