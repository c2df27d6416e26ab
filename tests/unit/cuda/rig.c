#include "tests/unit/cuda/rig.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/card.h"

struct emulator *rig_emulator(void)
{
    const char *build = getenv("HEARTH_BUILD");
    char path[4096];
    snprintf(path, sizeof path, "%s/emulator/libcuda.so.1", build ? build : "build");
    /* Once it is loaded, it answers to its soname. */
    void *library = dlopen(path, RTLD_NOW);
    cr_assert(library, "%s", dlerror());
    unsetenv("CUDA_VISIBLE_DEVICES");
    return ((struct emulator * (*)(void)) dlsym(library, "emulator_get"))();
}

struct pool *rig_pool(void)
{
    static struct pool *pool; /* each test is a process */
    struct error err;
    pool = pool ? pool : pool_open(1, &err);
    cr_assert(pool, "%s", err.message);
    return pool;
}

struct gpu *rig_gpu(void)
{
    rig_emulator();
    struct error err;
    enum gpu_fault fault;
    struct gpu *g = gpu_open(0, NULL, &fault, &err);
    cr_assert(g, "%s", err.message);
    return g;
}

void rig_close(struct gpu *g)
{
    gpu_close(g);
    cr_assert_eq(rig_emulator()->error, 0);
    cr_assert_eq(rig_emulator()->leaks, 0);
}

int rig_launch(struct gpu *g, const char *name, unsigned rows, unsigned threads, void *address)
{
    struct CUfunc_st *kernel;
    cr_assert_eq(g->driver.cuModuleGetFunction(&kernel, g->module, name), DRIVER_SUCCESS);
    return g->driver.cuLaunchKernel(kernel, 1, rows, 1, threads, 1, 1, 0, g->work,
                                    (void *[]){&address}, NULL);
}

struct gpu_case rig_case(const char *name)
{
    struct gpu_case c;
    for (int i = 0; gpu_case_get(i, &c); i++)
        if (strncmp(c.name, name, strlen(name)) == 0)
            return c;
    cr_assert_fail("there is no case %s", name);
    return c;
}

struct gpu_case rig_tiny_case(void)
{
    struct gpu_case c = rig_case("as Llama");
    c.spec.shape.width = 32;
    c.spec.heads = 2;
    c.spec.neurons = 128;
    c.spec.shape.vocabulary = 40;
    c.depth = 1;
    c.batch = 4;
    return c;
}

struct subject *rig_subject(struct gpu_case c)
{
    struct error err;
    struct subject *s = subject_open(&c, rig_pool(), &err);
    cr_assert(s, "%s", err.message);
    return s;
}

struct state *rig_state(struct device *d, const struct gpu_job *job)
{
    static uint8_t *layers[8];
    static struct state state;
    size_t bytes = 0;
    for (int i = 0; i < job->model->shape.layers; i++)
        bytes += gpu_state_bytes(job, i);
    struct error err;
    uint8_t *memory = d->ops->state_memory(d, bytes, &err);
    cr_assert(memory, "%s", err.message);
    for (int i = 0; i < job->model->shape.layers; memory += gpu_state_bytes(job, i++))
        layers[i] = memory;
    state = (struct state){{job->kv, job->context, job->batch}, layers, 0};
    return &state;
}

struct session *rig_session(struct device *d, const struct subject *s)
{
    struct session_options options = {.context = s->job.context,
                                      .batch = s->job.batch,
                                      .pool = s->job.pool,
                                      .placement = &s->placement,
                                      .gpu = d};
    struct error err;
    struct session *session = session_open(s->model, &options, &err);
    cr_assert(session, "%s", err.message);
    return session;
}
