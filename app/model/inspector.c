#include "app/model/inspector.h"

#include "engine/formats/gguf.h"
#include "engine/import/source.h"
#include "engine/text/tokenizer.h"

static bool read_header(const char *path, uint64_t size, uint64_t spans[STORE_MAX_SPANS][2],
                        int *count, struct error *err)
{
    return gguf_find_settings(path, size, spans, STORE_MAX_SPANS, count, err);
}

static bool accepts(const char *path, struct error *err)
{
    struct source *source = source_open_shape(path, err);
    struct tokenizer *tokenizer = source ? tokenizer_open(path, err) : NULL;
    bool ok = tokenizer;
    tokenizer_close(tokenizer);
    source_close(source);
    return ok;
}

const struct store_inspector model_inspector = {read_header, accepts};
