/* What every test of the suite starts from: the emulator, loaded in place of a driver. */
#pragma once

#include <criterion/criterion.h>

#include "engine/run/session.h"
#include "tests/emulator/emulator.h"
#include "tests/gpu/compare.h"

struct emulator *rig_emulator(void);
struct pool *rig_pool(void);
/* Opens the card, which must work. */
struct gpu *rig_gpu(void);
/* Closes it, which must leave nothing behind. */
void rig_close(struct gpu *g);
/* Queues one of the emulator's bad kernels, in `rows` blocks. Returns the driver's answer. */
int rig_launch(struct gpu *g, const char *name, unsigned rows, unsigned threads, void *address);

/* The case whose name starts so. */
struct gpu_case rig_case(const char *name);
/* A model of two small layers, for tests that run it hundreds of times. */
struct gpu_case rig_tiny_case(void);
struct subject *rig_subject(struct gpu_case c);
/* A state for all the layers on one device, good until the next call. */
struct state *rig_state(struct device *d, const struct gpu_job *job);
/* A session as the subject is placed. */
struct session *rig_session(struct device *d, const struct subject *s);
