/* Saved contexts: whatever is restored must be safe to decode on from. Most inputs are laid over
 * a good file, since no other would get past its header. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/model/archive_format.h"
#include "engine/run/session.h"
#include "tests/support/synthetic.h"

enum { SUM_AT = 64, HEADER_BYTES = 72 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct session *open_session(struct buffer *good)
{
    struct error err;
    struct synthetic spec = {
        .shape = {.layers = 1, .width = 32, .vocabulary = 32, .heads = 2, .neurons = 32}};
    struct session_options options = {.context = 20, .kv = KV_Q8, .pool = pool_open(1, &err)};
    struct session *s = session_open(synthetic_open(&spec, &err), &options, &err);
    char path[] = "/tmp/hearth-context-XXXXXX";
    close(mkstemp(path));
    if (!s || !session_sync(s, (int32_t[]){1, 2, 3}, 3, NULL, &err) ||
        !session_save(s, path, NULL, &err) || !file_read(path, 1 << 20, good, &err))
        abort();
    unlink(path);
    return s;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct buffer good;
    static struct session *s;
    s = s ? s : open_session(&good);
    size_t length = size && data[0] % 4 ? good.size : size;
    uint8_t *bytes = calloc(MAX(good.size, size), 1);
    memcpy(bytes, good.data, good.size);
    for (size_t i = 1; i < MIN(size, length); i++)
        bytes[i - 1] ^= data[i];
    if (length >= HEADER_BYTES) {
        uint64_t sum = archive_sum(HEADER_BYTES, bytes + HEADER_BYTES, length - HEADER_BYTES);
        memcpy(bytes + SUM_AT, &sum, sizeof sum);
    }
    int file = memfd_create("context", 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct error err;
    if (write(file, bytes, length) >= 0 && session_restore(s, path, &err))
        session_decode(s, 4, &err);
    close(file);
    free(bytes);
    return 0;
}
