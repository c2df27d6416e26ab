/* Holds every kernel of every instruction set to arithmetic in doubles. It needs no library, so
 * that it can also be built for another processor and run under qemu. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/kernels/checks.h"

/* The AVX-512 source over emulated instructions, where it is linked in. */
extern const struct kernels kernels_avx512_emulated __attribute__((weak));

static const struct {
    const char *name;
    void (*run)(struct check *check);
} checks[] = {
    {"dot", check_dot},
    {"add", check_add},
    {"row panels", check_rows},
    {"column panels", check_columns},
    {"attend", check_attend},
    {"activate", check_activate},
    {"normalize", check_normalize},
    {"scale", check_scale},
    {"read", check_read},
};

static int check_level(const struct kernels *k, const char *note, uint64_t seed)
{
    int failed = 0;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct check check = {.kernels = k, .name = checks[i].name, .random = seed};
        checks[i].run(&check);
        failed += check.failures > 0 || check.compared == 0;
    }
    printf("kernels, %s%s: %d passed, %d failed\n", k->name, note, (int)COUNT_OF(checks) - failed,
           failed);
    return failed;
}

int main(int argc, char **argv)
{
    uint64_t seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    printf("kernels: seed %llu; sets that this processor lacks are not listed\n",
           (unsigned long long)seed);
    int failed = 0;
    for (int level = 0; kernels_available(level); level++)
        failed += check_level(kernels_available(level), "", seed);
    if (&kernels_avx512_emulated)
        failed += check_level(&kernels_avx512_emulated, " (emulated)", seed);
    return failed > 0;
}
