#include "engine/prepare/algebra.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static bool find(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

bool algebra_open(struct algebra *a, int threads, struct error *err)
{
    *a = (struct algebra){0};
    void (*set_threads)(int);
    bool ok = (a->blas = dlopen("libopenblas.so.0", RTLD_NOW)) &&
              (a->lapack = dlopen("liblapacke.so.3", RTLD_NOW)) &&
              find(a->blas, "openblas_set_num_threads", &set_threads) &&
              find(a->blas, "cblas_sgemm", &a->sgemm) && find(a->blas, "cblas_ssyrk", &a->ssyrk) &&
              find(a->blas, "cblas_strmm", &a->strmm) && find(a->blas, "cblas_strsm", &a->strsm) &&
              find(a->lapack, "LAPACKE_spotrf", &a->spotrf) &&
              find(a->lapack, "LAPACKE_ssyevr", &a->ssyevr);
    if (!ok)
        return fail(err,
                    "fitting needs OpenBLAS and LAPACKE (%s); install libopenblas0 and "
                    "liblapacke",
                    dlerror());
    set_threads(threads);
    return true;
}

void algebra_close(struct algebra *a)
{
    if (a->lapack)
        dlclose(a->lapack);
    if (a->blas)
        dlclose(a->blas);
    *a = (struct algebra){0};
}

struct floats floats_new(int rows, int width)
{
    return (struct floats){calloc((size_t)rows * width, sizeof(float)), rows, width, width};
}

void floats_fill(struct floats f, const float *values)
{
    for (int row = 0; row < f.rows; row++)
        if (values)
            memcpy(floats_row(f, row), values, f.width * sizeof(float));
        else
            memset(floats_row(f, row), 0, f.width * sizeof(float));
}

void algebra_add_products(const struct algebra *a, struct floats left, struct floats right,
                          struct floats out)
{
    a->sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, left.rows, right.rows, left.width, 1,
             left.data, left.stride, right.data, right.stride, 1, out.data, out.stride);
}

void algebra_add_gram(const struct algebra *a, struct floats f, struct floats out)
{
    a->ssyrk(CblasRowMajor, CblasLower, CblasTrans, f.width, f.rows, 1, f.data, f.stride, 1,
             out.data, out.stride);
}
