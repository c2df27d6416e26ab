/* The Jinja template language, set up as transformers sets it up for chat templates. */
#pragma once

#include <jansson.h>
#include <time.h>

#include "engine/base/error.h"

enum {
    JINJA_MAX_SOURCE_BYTES = 1 << 20,
    JINJA_MAX_TEXT_BYTES = 32 << 20, /* of the output, and of any string on the way */
    JINJA_MAX_MEMORY_BYTES = 512 << 20,
    JINJA_MAX_STEPS = 30000000,
    JINJA_MAX_DEPTH = 500,
};

struct jinja;

/* NULL on failure, with a message that gives the line. */
struct jinja *jinja_compile(const char *source, size_t size, struct error *err);
void jinja_free(struct jinja *template);

/* Each byte of a string carries a mark, which follows it through slicing, joining and filters into
 * the output. So a caller can tell which bytes of the output were somebody's words. */
struct jinja_input {
    const json_t *variables; /* an object */
    /* Called for each string that is a member of an object, to set any of `marks` [its length],
     * which start as zero. May be NULL. */
    void (*mark)(const void *context, const json_t *object, const char *key, char *marks);
    time_t now;          /* for strftime_now */
    const void *context; /* for `mark` */
    /* A mark for every string under the key, however deep, and for every key there; or 0 to leave
     * them to `mark`. May be NULL. */
    char (*mark_all)(const char *key);
};

struct jinja_output {
    char *text, *marks; /* [size + 1] each; `text` is terminated */
    size_t size;
    bool refused; /* the failure was the template's own raise_exception */
};

bool jinja_render(const struct jinja *template, const struct jinja_input *input,
                  struct jinja_output *output, struct error *err);
void jinja_output_free(struct jinja_output *output);
