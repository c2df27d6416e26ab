/* Which weight type each matrix of a pack gets, and which matrices lie together. */
#pragma once

#include "engine/import/source_parts.h"

/* A run of equal records, each with one row of every member. It starts on a page. */
struct region {
    struct member {
        enum part part;
        size_t offset;        /* within a record */
        struct matrix matrix; /* without data */
    } members[3];
    int member_count;
    int rows;
    size_t stride;
};

/* Fills `regions` with a layer's, and returns how many there are. */
int layout_layer(const struct source *s, enum precision precision, int layer,
                 struct region regions[PART_COUNT]);
