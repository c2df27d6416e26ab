/* Turning rows from the source's form into the pack's, on all threads. */
#pragma once

#include "engine/base/pool.h"
#include "engine/import/binding.h"

struct conversion {
    struct view source;
    struct matrix target;    /* only its type, width and stride are used */
    const float *importance; /* [width], or NULL */
    const int32_t *place;    /* [rows]: where each row is stored; NULL keeps the order */
    /* Only the places from `first` to before `end` are made. `out` is where the first goes. */
    int first, end;
    uint8_t *out;
    float *lengths; /* [places]: gets each row's length; or NULL */
};

enum { CONVERT_MAX_AT_ONCE = 192 };

/* The weight type that holds the view's rows exactly, or WEIGHT_TYPE_COUNT. */
enum weight_type convert_exact_type(const struct view *v);

/* Fails on weights that are not finite. `path` is for messages. */
bool convert_rows(const struct conversion *list, int count, struct pool *pool, const char *path,
                  struct error *err);
/* Reads a norm, a bias or a vector as [width][rows], with its rows in the order that `place` gives
 * if that is not NULL. */
bool convert_vector(const struct view *v, struct adjustment adjustment, const int32_t *place,
                    float *values, const char *path, struct error *err);
