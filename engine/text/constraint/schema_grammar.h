/* From a JSON Schema to a grammar, all of whose texts pass it. Not all that pass are in the
 * grammar: properties come in the schema's order, and with `properties` there are no others. */
#pragma once

#include "engine/base/json.h"
#include "engine/text/constraint/grammar.h"

/* How values are written: as JSON, or as some models write a tool's arguments. All is markup. */
struct notation {
    const char *open, *comma, *close;              /* of an object */
    const char *key_open, *key_close, *member_end; /* NULL for JSON's */
    const char *quote;                             /* around a string; NULL for JSON's */
    const char *string_end;                        /* what such a string cannot hold */
    const struct notation *inner;                  /* for members and items */
};

extern const struct notation notation_json;

/* Sets `*start` to the node for one value, which `only_objects` limits further, and then `next`. */
bool schema_grammar(struct grammar *g, json_t *schema, const struct notation *notation,
                    bool only_objects, int next, int *start, struct error *err);
