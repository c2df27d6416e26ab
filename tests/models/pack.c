/* Packs one model and prints what that took, as JSON, for the checks in this folder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "engine/base/clock.h"
#include "engine/pack/pack.h"

static enum precision precision_named(const char *name)
{
    return !strcmp(name, "q4")    ? PRECISION_Q4
           : !strcmp(name, "q8")  ? PRECISION_Q8
           : !strcmp(name, "f16") ? PRECISION_F16
                                  : PRECISION_DEFAULT;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: %s SOURCE PACK [q4|q8|f16]\n", argv[0]);
        return 2;
    }
    struct error err;
    struct pack_settings settings = {.precision = precision_named(argc > 3 ? argv[3] : "")};
    double start = clock_seconds();
    struct source *source = source_open(argv[1], &err);
    struct pool *pool = source ? pool_open(0, &err) : NULL;
    bool packed = pool && pack_write(source, &settings, argv[2], pool, NULL, &err);
    double written = clock_seconds();
    struct model *model = packed ? model_open(argv[2], &err) : NULL;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (model)
        printf("{\"source_bytes\": %llu, \"pack_bytes\": %zu, \"parameters\": %llu, "
               "\"pack_seconds\": %.2f, \"open_seconds\": %.4f, \"peak_resident_bytes\": %ld}\n",
               (unsigned long long)source_info(source)->bytes, model->file.size,
               (unsigned long long)source_info(source)->parameters, written - start,
               clock_seconds() - written, usage.ru_maxrss * 1024);
    else
        fprintf(stderr, "%s\n", err.message);
    int status = model ? EXIT_SUCCESS : EXIT_FAILURE;
    model_close(model);
    pool_close(pool);
    source_close(source);
    return status;
}
