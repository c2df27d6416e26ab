/* One repository on the Hugging Face hub: its list of files, and their bytes. */
#pragma once

#include "data/folder.h"
#include "data/models/http.h"
#include "engine/base/buffer.h"
#include "engine/base/progress.h"

struct hub {
    char *endpoint, *repository, *token;
    const char *token_source; /* for messages */
    char revision[80];        /* as named, until the first file names its commit for all the rest */
    bool token_refused, ignores_ranges;
    struct http *http;
    const struct progress *progress;
    double done_bytes, total_bytes; /* what is reported meanwhile */
};

/* Makes no request. Close it, whatever happens. */
bool hub_open(struct hub *hub, const char *name, const struct progress *progress,
              struct error *err);
void hub_close(struct hub *hub);

bool hub_list(struct hub *hub, struct listing *files, struct error *err);

/* Takes the bytes of a file, across as many requests as it needs. */
struct hub_sink {
    /* `offset` goes back to 0 if the server cannot resume. */
    bool (*write)(void *context, uint64_t offset, const char *bytes, size_t size,
                  struct error *err);
    void *context;
    uint64_t size; /* how much it has; at first, from an earlier attempt */
};

/* Fetches the rest of `file`, retrying while that helps. If the list gave it no hash, fills in the
 * one that came with it, if any. */
bool hub_fetch(struct hub *hub, struct listed_file *file, struct hub_sink *sink, struct error *err);
/* The same up to `end`, unchecked. Fails, and sets `ignores_ranges`, rather than read much of what
 * comes before. */
bool hub_fetch_part(struct hub *hub, const struct listed_file *file, uint64_t end,
                    struct hub_sink *sink, struct error *err);
/* Appends a small file to `out`, unchecked. */
bool hub_read(struct hub *hub, const struct listed_file *file, size_t limit_bytes,
              struct buffer *out, struct error *err);
