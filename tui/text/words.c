#include "tui/text/words.h"

#include <string.h>
#include <strings.h>

static bool find(const char *list, const char *word, size_t size,
                 int (*compare)(const char *, const char *, size_t))
{
    while (list && *list) {
        size_t length = strcspn(list, " ");
        if (length == size && compare(list, word, size) == 0)
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

bool words_hold(const char *list, const char *word, size_t size)
{
    return find(list, word, size, strncmp);
}

bool words_hold_any_case(const char *list, const char *word, size_t size)
{
    return find(list, word, size, strncasecmp);
}
