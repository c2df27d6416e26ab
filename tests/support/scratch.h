/* Temporary folders and optional data for tests, which run from the repository's root. */
#pragma once

/* A path inside this test's own folder. Both last until the test's process ends. */
const char *scratch_path(const char *name);
/* Writes `text` to scratch_path(name), and returns that path. */
const char *scratch_file(const char *name, const char *text);
/* A file of the public test data in ../shared/data. Skips the test, visibly, if it is absent. */
const char *shared_data_path(const char *name);
/* A downloaded model's folder under $HEARTH_TEST_MODELS. Skips the test if it is absent. */
const char *real_model_path(const char *name);
