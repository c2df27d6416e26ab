/* Turning one part's rows from the source's form into the pack's, on all threads. */
#pragma once

#include "engine/base/pool.h"
#include "engine/import/binding.h"

struct conversion {
    const struct bound_part *part;
    struct matrix target;    /* only its type, width and stride are used */
    const float *importance; /* [width], or NULL */
    const int32_t *place;    /* [rows]: where each row is stored; NULL keeps the order */
    /* Only the places from `first` to before `end` are made. `out` is where the first goes. */
    int first, end;
    uint8_t *out;
    float *lengths; /* [places]: gets each row's length; or NULL */
};

/* Fails on weights that are not finite. `path` is for messages. */
bool convert_rows(const struct conversion *c, struct pool *pool, const char *path,
                  struct error *err);
/* Reads a norm or a bias, in the order that `place` gives if it is not NULL. */
bool convert_vector(const struct view *v, const int32_t *place, float *values, const char *path,
                    struct error *err);
