#include "engine/text/constraint/grammar.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/buffer.h"

enum { LONGEST_MARKER = 32 };

static int add_node(struct grammar *g, struct grammar_node node)
{
    g->failed = g->failed || g->count == GRAMMAR_MAX_NODES ||
                !array_reserve(&g->nodes, &g->capacity, g->count + 1, sizeof node);
    if (g->failed)
        return GRAMMAR_NEVER;
    g->nodes[g->count] = node;
    return (int)g->count++;
}

void grammar_init(struct grammar *g, const struct tokenizer *tokenizer)
{
    *g = (struct grammar){tokenizer, .is_symbol = calloc(tokenizer_size(tokenizer), sizeof(bool))};
    g->failed = !g->is_symbol;
    add_node(g, (struct grammar_node){.kind = NODE_NEVER});
    add_node(g, (struct grammar_node){.kind = NODE_END, .finishes = true});
}

static bool can_finish(const struct grammar *g, const struct grammar_node *node)
{
    bool body = g->nodes[node->body].finishes, next = g->nodes[node->next].finishes;
    if (node->kind == NODE_EITHER)
        return body || next;
    return next && node->low <= node->high && (node->kind == NODE_SYMBOL || body || !node->low);
}

bool grammar_finish(struct grammar *g, struct error *err)
{
    if (g->failed)
        return g->count == GRAMMAR_MAX_NODES ? fail(err, "it is too large to enforce")
                                             : fail_memory(err);
    /* Only declared nodes point to later ones, so few passes are needed. */
    for (bool changed = true; changed;) {
        changed = false;
        for (struct grammar_node *node = g->nodes + g->finished; node < g->nodes + g->count; node++)
            if (!node->finishes && can_finish(g, node))
                changed = node->finishes = true;
    }
    g->finished = g->count;
    return true;
}

void grammar_free(struct grammar *g)
{
    free(g->is_symbol);
    free(g->nodes);
}

int grammar_range(struct grammar *g, int low, int high, int next)
{
    if (low > high || next == GRAMMAR_NEVER)
        return GRAMMAR_NEVER;
    return add_node(g, (struct grammar_node){NODE_SYMBOL, low, high, .next = next});
}

int grammar_one_of(struct grammar *g, const char *set, int next)
{
    int any = GRAMMAR_NEVER;
    for (const uint8_t *byte = (const uint8_t *)set; *byte; byte++)
        any = grammar_either(g, grammar_range(g, *byte, *byte, next), any);
    return any;
}

int grammar_text(struct grammar *g, const char *text, int next)
{
    for (size_t i = strlen(text); i-- > 0;)
        next = grammar_range(g, (uint8_t)text[i], (uint8_t)text[i], next);
    return next;
}

int grammar_token(struct grammar *g, int32_t token, int next)
{
    if (!g->failed)
        g->is_symbol[token] = true;
    return grammar_range(g, GRAMMAR_BYTES + token, GRAMMAR_BYTES + token, next);
}

int grammar_markup(struct grammar *g, const char *text, int next)
{
    if (!*text)
        return next;
    char marker[LONGEST_MARKER + 1] = "";
    size_t size = strcspn(text, ">]") + 1;
    if (strchr("<[", text[0]) && size > 2 && size <= LONGEST_MARKER && text[size - 1]) {
        int32_t token = tokenizer_marker(g->tokenizer, memcpy(marker, text, size));
        if (token != NO_TOKEN)
            return grammar_token(g, token, grammar_markup(g, text + size, next));
    }
    return grammar_range(g, (uint8_t)*text, (uint8_t)*text, grammar_markup(g, text + 1, next));
}

int grammar_either(struct grammar *g, int first, int second)
{
    if (first == GRAMMAR_NEVER || second == GRAMMAR_NEVER)
        return first == GRAMMAR_NEVER ? second : first;
    return add_node(g, (struct grammar_node){NODE_EITHER, .body = first, .next = second});
}

int grammar_repeat(struct grammar *g, int rule, int least, int most, int next)
{
    return add_node(g, (struct grammar_node){NODE_REPEAT, least, most, rule, .next = next});
}

int grammar_call(struct grammar *g, int rule, int next)
{
    return grammar_repeat(g, rule, 1, 1, next);
}

int grammar_declare(struct grammar *g)
{
    return add_node(g, (struct grammar_node){.kind = NODE_EITHER});
}

void grammar_define(struct grammar *g, int declared, int meaning)
{
    if (!g->failed)
        g->nodes[declared].body = meaning;
}

int grammar_wide_character(struct grammar *g, int next)
{
    /* Table 3-7 of the Unicode standard: no overlong forms, and no surrogates. */
    static const struct {
        uint8_t first_low, first_high, second_low, second_high, more;
    } forms[] = {
        {0xc2, 0xdf, 0x80, 0xbf, 0}, {0xe0, 0xe0, 0xa0, 0xbf, 1}, {0xe1, 0xec, 0x80, 0xbf, 1},
        {0xed, 0xed, 0x80, 0x9f, 1}, {0xee, 0xef, 0x80, 0xbf, 1}, {0xf0, 0xf0, 0x90, 0xbf, 2},
        {0xf1, 0xf3, 0x80, 0xbf, 2}, {0xf4, 0xf4, 0x80, 0x8f, 2},
    };
    int tails[3] = {next}, any = GRAMMAR_NEVER;
    for (int i = 1; i < 3; i++)
        tails[i] = grammar_range(g, 0x80, 0xbf, tails[i - 1]);
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        int rest =
            grammar_range(g, forms[i].second_low, forms[i].second_high, tails[forms[i].more]);
        any =
            grammar_either(g, grammar_range(g, forms[i].first_low, forms[i].first_high, rest), any);
    }
    return any;
}

/* Any ASCII character but NUL and two others. */
static int ascii_except(struct grammar *g, int one, int other, int next)
{
    int low = one < other ? one : other, high = one + other - low;
    int below = grammar_range(g, 1, low - 1, next);
    int between = grammar_range(g, low + 1, high - 1, next);
    return grammar_either(g, grammar_either(g, below, between),
                          grammar_range(g, high + 1, 0x7f, next));
}

int grammar_text_without(struct grammar *g, const char *marker, int next)
{
    /* A node for each length of the marker's start that the text now ends with. */
    int none = grammar_declare(g), one = grammar_declare(g), longer = GRAMMAR_NEVER;
    int anew = grammar_either(g, grammar_wide_character(g, none),
                              grammar_range(g, marker[0], marker[0], one));
    anew = grammar_either(g, anew, next);
    for (size_t length = strlen(marker); length-- > 0;) {
        int onward = length ? grammar_range(g, marker[length], marker[length], longer) : 0;
        longer = grammar_either(g, ascii_except(g, marker[0], marker[length], none),
                                grammar_either(g, onward, anew));
        if (length < 2)
            grammar_define(g, length ? one : none, longer);
    }
    return none;
}
