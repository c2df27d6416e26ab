/* Times the list and searches over synthetic chats of 20 messages: bench-chats FILE CHATS.
 *
 * Words are drawn by Zipf's law from 50,000, the commonest being English. FILE is built once. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "data/transfer.h"
#include "engine/base/buffer.h"
#include "engine/base/clock.h"
#include "engine/base/random.h"

enum { MESSAGES = 20, VOCABULARY = 50000, SCREEN_ROWS = 200, ROUNDS = 7 };

static void add_word(struct buffer *text, uint64_t *seed)
{
    static const char *const common[] = {"the", "to",   "and", "of",   "a",     "in",    "that",
                                         "is",  "this", "it",  "with", "there", "don't", "c++"};
    uint64_t rank = (uint64_t)pow(VOCABULARY, random_unit(seed)) - 1;
    if (rank < COUNT_OF(common)) {
        buffer_add(text, common[rank]);
        return;
    }
    static const char letters[] = "eeeettttaaaoooiiinnnssshhrrddllcumwfgypbvk";
    for (uint64_t left = 3 + random_next(&rank) % 7; left > 0; left--)
        buffer_append(text, &letters[random_next(&rank) % strlen(letters)], 1);
}

/* A question averages 20 words and a reply 130. */
static void add_message(struct buffer *json, int number, uint64_t *seed)
{
    bool question = number % 2;
    buffer_printf(json, "%s{\"id\": %d, \"parent\": %d, \"role\": \"%s\", \"content\": \"",
                  number > 1 ? "," : "", number, number - 1, question ? "user" : "assistant");
    for (uint64_t left = 5 + random_next(seed) % (question ? 30 : 250); left > 0; left--) {
        add_word(json, seed);
        buffer_add(json, random_next(seed) % 12 ? " " : ". ");
    }
    buffer_add(json, "\"}");
}

static bool fill(struct chats *db, long chats, struct error *err)
{
    uint64_t seed = 1;
    struct buffer json = {0};
    buffer_add(&json, "{\"format\": \"hearth-chats\", \"chats\": [");
    for (int chat = 0; chat < chats; chat++) {
        buffer_printf(&json, "%s{\"messages\": [", chat ? "," : "");
        for (int number = 1; number <= MESSAGES; number++)
            add_message(&json, number, &seed);
        buffer_add(&json, "]}");
    }
    buffer_add(&json, "]}");
    struct imported done;
    double start = clock_seconds();
    bool ok = chats_import(db, json.data, json.size, "the synthetic chats", NULL, &done, err);
    printf("import of %.0f MB: %.1f s\n", (double)json.size / 1e6, clock_seconds() - start);
    buffer_free(&json);
    return ok;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool time_search(struct chats *db, const char *words, size_t limit, struct error *err)
{
    double seconds[ROUNDS];
    size_t count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct chat_list list;
        double start = clock_seconds();
        if (!chats_search(db, words, limit, &list, err))
            return false;
        seconds[round] = clock_seconds() - start;
        count = list.count;
        chat_list_free(&list);
    }
    qsort(seconds, ROUNDS, sizeof *seconds, by_size);
    printf("%9.1f ms %6zu", seconds[ROUNDS / 2] * 1e3, count);
    return true;
}

static bool time_searches(struct chats *db, struct error *err)
{
    static const char *const searches[] = {"",    "t",        "th", "the",       "there", "c++",
                                           "eat", "don't th", "vk", "tea hat o", "bvka",  "zebra"};
    printf("median of %d %14s %d %19s\n", ROUNDS, "the first", SCREEN_ROWS, "all chats");
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        printf("%-11s", i ? searches[i] : "(the list)");
        if (!time_search(db, searches[i], SCREEN_ROWS, err) ||
            !time_search(db, searches[i], 0, err))
            return false;
        putchar('\n');
    }
    return true;
}

static bool time_deleting(struct chats *db, struct error *err)
{
    struct chat undo;
    double start = clock_seconds();
    bool ok = chats_delete(db, 1, &undo, err);
    printf("deleting a chat: %.0f ms\n", (clock_seconds() - start) * 1e3);
    ok = ok && chats_restore(db, &undo, err);
    chat_free(&undo);
    return ok;
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: bench-chats FILE CHATS"};
    struct chats *db = argc == 3 ? chats_open(argv[1], &err) : NULL;
    int64_t last;
    bool ok = db &&
              (chats_find(db, NULL, &last, &err) || fill(db, strtol(argv[2], NULL, 10), &err)) &&
              time_searches(db, &err) && time_deleting(db, &err);
    chats_close(db);
    struct stat status;
    if (ok && stat(argv[1], &status) == 0)
        printf("file: %.0f MB\n", (double)status.st_size / 1e6);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return !ok;
}
