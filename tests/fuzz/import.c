/* Imports the input as chats, and searches them for its last bytes. What was accepted must
 * export to something that is accepted again. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "data/transfer.h"
#include "engine/base/numbers.h"

enum { SEARCH_BYTES = 24 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void round_trip(struct chats *db, enum export_format format, const struct imported *first)
{
    struct error err;
    struct imported again;
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    bool ok = chats_export(db, 0, format, out, &err);
    fclose(out);
    if (format == EXPORT_JSON)
        ok = ok && chats_import(db, text, size, "export", NULL, &again, &err) &&
             again.messages == first->messages;
    assert(ok);
    free(text);
}

static void search_for_own_words(struct chats *db, const uint8_t *data, size_t size)
{
    char words[SEARCH_BYTES + 1] = "";
    memcpy(words, data + size - MIN(size, SEARCH_BYTES), MIN(size, SEARCH_BYTES));
    struct error err;
    struct chat_list list;
    int64_t chat;
    bool ok = chats_create(db, &(struct chat_settings){0}, &chat, &err) &&
              chats_add(db, chat, 0, CHAT_USER, words, NULL, &err) &&
              chats_search(db, words, 0, &list, &err);
    assert(ok && list.count > 0);
    chat_list_free(&list);
}

/* A new database costs far more than a refused input, which leaves it empty and so can share it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct chats *db;
    struct error err;
    struct imported done;
    if (!db)
        db = chats_open(":memory:", &err);
    if (!chats_import(db, (const char *)data, size, "input", NULL, &done, &err))
        return 0;
    round_trip(db, EXPORT_MARKDOWN, &done);
    round_trip(db, EXPORT_JSON, &done);
    search_for_own_words(db, data, size);
    chats_close(db);
    db = NULL;
    return 0;
}
