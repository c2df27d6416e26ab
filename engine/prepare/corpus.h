/* The text that a model is prepared on: some to fit to, and some held back to check the fit. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/tokenizer.h"

enum { CORPUS_MIN_BYTES = 8000, CORPUS_MAX_BYTES = 256 << 20 };

struct corpus {
    char name[256];    /* for people: "bundled", a file's name, "chats" */
    char identity[33]; /* hex; a hash of the text that was kept */
    bool bundled;
    struct buffer fitting, held_back; /* any start of either is a fair sample of the whole */
};

/* Each leaves `c` needing corpus_close() only on success. */
bool corpus_bundled(struct corpus *c, struct error *err);
/* Samples the whole of `text`, which is valid UTF-8. Refuses one that is too short. */
bool corpus_from_text(struct corpus *c, const char *name, const char *text, size_t size,
                      struct error *err);
/* The same for a file in any encoding that text_read() takes. Refuses binary data. */
bool corpus_from_file(struct corpus *c, const char *path, struct error *err);
/* Accepts {0}. */
void corpus_close(struct corpus *c);

/* Bundled text that nothing is fitted to: about 3,000 tokens of prose, dialogue and code. */
const char *corpus_benchmark_text(void);

/* Sequences of equal length, each starting with the model's BOS if it has one. */
struct sample {
    int32_t *tokens; /* [sequences][length] */
    int sequences, length;
};

/* Cuts `sequences` of `length` tokens from the start of `text`, one of the corpus's two. A short
 * text gives fewer, or one shorter one. `s` needs sample_close() only on success. */
bool sample_open(struct sample *s, const struct corpus *c, const struct buffer *text,
                 const struct tokenizer *tokenizer, int sequences, int length, struct error *err);
/* Accepts {0}. */
void sample_close(struct sample *s);
