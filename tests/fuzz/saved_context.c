/* Saved contexts: whatever is restored must be safe to decode on from. An input is a length, then
 * changes to a good file, whose sum is made right again; no other file would get past its header.
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/pack/archive_format.h"
#include "engine/run/session.h"
#include "tests/support/synthetic.h"

enum { SUM_AT = 56, HEADER_BYTES = 64, MOST_BYTES = 1 << 12, VOCABULARY = 32 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct session *open_session(struct buffer *good)
{
    struct error err;
    struct synthetic spec = {
        .shape = {.layers = 1, .width = 32, .vocabulary = VOCABULARY}, .heads = 2, .neurons = 32};
    struct session_options options = {.context = 20, .kv = KV_Q8, .pool = pool_open(1, &err)};
    struct session *s = session_open(synthetic_open(&spec, &err), &options, &err);
    char path[] = "/tmp/hearth-context-XXXXXX";
    close(mkstemp(path));
    if (!s || !session_sync(s, (int32_t[]){1, 2, 3}, 3, NULL, &err) ||
        !session_save(s, path, NULL, &err) || !file_read(path, MOST_BYTES, good, &err))
        abort();
    unlink(path);
    return s;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct buffer good;
    static struct session *s;
    s = s ? s : open_session(&good);
    if (size < 2)
        return 0;
    size_t length = data[0] & 0x80 ? (data[0] << 8 | data[1]) % MOST_BYTES : good.size;
    uint8_t bytes[MOST_BYTES] = {0};
    memcpy(bytes, good.data, good.size);
    for (const uint8_t *change = data + 2; change + 3 <= data + size; change += 3)
        bytes[(change[0] << 8 | change[1]) % good.size] = change[2];
    if (length >= HEADER_BYTES) {
        uint64_t sum = archive_sum(HEADER_BYTES, bytes + HEADER_BYTES, length - HEADER_BYTES);
        memcpy(bytes + SUM_AT, &sum, sizeof sum);
    }
    int file = memfd_create("context", 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct error err;
    if (write(file, bytes, length) >= 0 && session_restore(s, path, &err)) {
        int count;
        const int32_t *tokens = session_tokens(s, &count);
        for (int i = 0; i < count; i++)
            assert(tokens[i] >= 0 && tokens[i] < VOCABULARY);
        session_decode(s, 4, &err);
    }
    close(file);
    return 0;
}
