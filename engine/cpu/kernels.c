#include "engine/cpu/kernels.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

const struct kernels *kernels_available(int index)
{
    const struct kernels *found[3] = {&kernels_portable};
    int count = 1;
#if defined(__x86_64__)
    unsigned a, b, c = 0, d;
    __get_cpuid(1, &a, &b, &c, &d);
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (c & bit_F16C))
        found[count++] = &kernels_avx2;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni"))
        found[count++] = &kernels_avx512;
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        found[count++] = &kernels_neon;
#endif
    return index < count ? found[index] : NULL;
}

static bool names_a_level(const char *name)
{
    static const char *const levels[] = {"portable", "avx2", "avx512", "neon"};
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (strcmp(name, levels[i]) == 0)
            return true;
    return false;
}

const struct kernels *kernels_choose(struct error *err)
{
    const char *cap = getenv("HEARTH_CPU");
    if (cap && *cap && !names_a_level(cap)) {
        fail(err, "HEARTH_CPU must be portable, avx2, avx512 or neon, or be left unset");
        return NULL;
    }
    const struct kernels *best = NULL, *next;
    for (int i = 0; (next = kernels_available(i)); i++) {
        best = next;
        if (cap && strcmp(cap, best->name) == 0)
            break;
    }
    return best;
}

/* From Zen 4 on, one stream that is prefetched far ahead is a fifth faster than any other way. On
 * Zen 3 software prefetches reach only 0.6 of memory's rate, and two streams that are prefetched a
 * little way keep its own prefetchers at work too. Other makers' processors are unmeasured. */
struct prefetching kernels_prefetching(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_is("amd") && !__builtin_cpu_supports("avx512f"))
        return (struct prefetching){true, 2048};
#endif
    return (struct prefetching){false, 10240};
}
