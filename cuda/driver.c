#include "cuda/driver.h"

#include <dlfcn.h>
#include <string.h>

#include "engine/base/buffer.h"

#define DRIVER_SYMBOL(name, parameters) {#name, offsetof(struct driver, name)},
static const struct symbol {
    const char *name;
    size_t offset;
} symbols[] = {DRIVER_CALLS(DRIVER_SYMBOL)};

enum driver_state driver_load(struct driver *d, struct error *err)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fail(err, "no NVIDIA driver was found (%s)", dlerror());
        return DRIVER_ABSENT;
    }
    for (const struct symbol *s = symbols; s < symbols + COUNT_OF(symbols); s++) {
        void *function = dlsym(library, s->name);
        if (!function) {
            fail(err, "the NVIDIA driver is too old: it lacks %s; install version 450 or later",
                 s->name);
            return DRIVER_INCOMPLETE;
        }
        memcpy((char *)d + s->offset, &function, sizeof function);
    }
    return DRIVER_LOADED;
}
