/* Imports the input as chats, and searches them for its last bytes. What was accepted must export
 * to something that is accepted again. */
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
        ok = ok && chats_import(db, text, size, "export", &again, &err) &&
             again.messages == first->messages;
    assert(ok);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct imported done;
    struct chat_list list;
    struct chats *db = chats_open(":memory:", &err);
    if (chats_import(db, (const char *)data, size, "input", &done, &err)) {
        round_trip(db, EXPORT_MARKDOWN, &done);
        round_trip(db, EXPORT_JSON, &done);
    }
    char words[SEARCH_BYTES + 1] = "";
    memcpy(words, data + size - MIN(size, SEARCH_BYTES), MIN(size, SEARCH_BYTES));
    int64_t chat;
    bool ok = chats_create(db, &(struct chat_settings){0}, &chat, &err) &&
              chats_add(db, chat, 0, CHAT_USER, words, NULL, &err) &&
              chats_search(db, words, 0, &list, &err);
    assert(ok && list.count > 0);
    chat_list_free(&list);
    chats_close(db);
    return 0;
}
