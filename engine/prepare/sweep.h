/* A sweep runs some text through a model a layer at a time, and makes one record of each layer.
 *
 * Memory holds one layer's weights and the text's residuals, however deep the model is. Each layer
 * may leave a checkpoint, from which a sweep with the same key goes on. */
#pragma once

#include "engine/prepare/steps.h"

/* What an observer is shown, and where its tokens lie in the sweep. */
struct sighting {
    enum tap tap;
    int layer;
    const float *values;
    size_t stride;
    int tokens;
    int first, position;      /* of the first token: in the sweep, and in its sequence */
    const float *layer_input; /* their residual as the layer met it: [token][width] */
};

struct sweep {
    const struct recipe *recipe; /* with its corpus */
    const struct model *model;
    const char *stage;
    const char *checkpoints;      /* how the paths of its own files start; NULL for none */
    const struct sample *samples; /* run one after the other */
    int sample_count;

    void (*see)(void *context, const struct sighting *sighting);
    /* Ends a layer by writing its record. `residual` is the layer's result, [token][width]. */
    bool (*finish)(void *context, int layer, const float *residual, struct buffer *record,
                   struct error *err);
    void *context;
    /* Is told a token's experts in a layer, after its sightings. May be NULL. */
    void (*route)(void *context, int layer, int token, int position, const struct route *routes);
};

/* Adds every layer's record to `out`, and returns the last residual for the caller to free. NULL
 * on failure. */
float *sweep_run(const struct sweep *s, struct archive_writer *out, struct error *err);

/* A record in an archive that a sweep added to. NULL, with `err` set, if there is none. */
const void *sweep_record(const struct archive *a, int layer, size_t *size, struct error *err);

/* Opens a session for preparing, and checks that the model knows every token of `sample`. */
struct session *sweep_open_session(const struct recipe *r, const struct model *model,
                                   const struct sample *sample, bool one_layer_at_a_time,
                                   struct error *err);
/* Accepts NULL. */
void sweep_close_session(const struct recipe *r, struct session *session);
