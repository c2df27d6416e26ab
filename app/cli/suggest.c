#include "app/cli/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "engine/base/numbers.h"

enum { LONGEST_WORD = 32 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (int i = 0; i <= a_length; i++)
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[a_length][b_length];
}

struct suggestion suggestion_for(const char *typed, size_t length)
{
    /* A word is near if it is under this distance: one slip in a short word, two in others. */
    return (struct suggestion){.typed = typed, .length = length, .distance = length <= 4 ? 2 : 3};
}

void suggestion_offer(struct suggestion *s, const char *word)
{
    size_t length = strlen(word), shared = MIN(length, s->length);
    if (s->length > LONGEST_WORD || length > LONGEST_WORD)
        return;
    int distance = edit_distance(s->typed, (int)s->length, word, (int)length);
    if (shared >= 3 && strncasecmp(s->typed, word, shared) == 0) /* "temp", "evaluate" */
        distance = MIN(distance, 1);
    if (distance < s->distance) {
        s->distance = distance;
        s->word = word;
    }
}
