/* gpu-check: all that a first meeting with a card should tell. Usage: gpu-check [CARD]
 *
 * It needs only an NVIDIA driver. The exit status says whether the results were right; speeds
 * decide nothing. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/clock.h"
#include "tests/gpu/compare.h"
#include "tests/gpu/speed.h"

static const struct {
    bool (*compare)(struct comparison *c);
    double share;
    bool one_layer_at_a_time;
} checks[] = {
    {compare_stages, 1, false},  {compare_passes, 0.5, false},      {compare_passes, 1, false},
    {compare_steps, 0.5, false}, {compare_observations, 0.5, true},
};

static bool check_case(struct trial *t, const struct gpu_case *description)
{
    struct comparison c = {.gpu = t->gpu};
    printf("  %-26s", description->name);
    bool ok = (c.subject = subject_open(description, t->pool, &c.err));
    for (size_t i = 0; ok && i < COUNT_OF(checks); i++) {
        c.subject->job.one_layer_at_a_time = checks[i].one_layer_at_a_time;
        subject_place(c.subject, 0, checks[i].share, !checks[i].one_layer_at_a_time);
        ok = checks[i].compare(&c);
    }
    if (ok && !t->small) {
        c.subject->job.one_layer_at_a_time = false;
        subject_place(c.subject, 0, 0.5, true);
        ok = compare_repeats(&c, 5, NULL);
    }
    if (ok)
        printf("ok, within %.0f%% of the tolerance\n", 100 * c.worst);
    else
        printf("FAILED: %s\n", c.err.message);
    subject_close(c.subject);
    return ok;
}

/* Goes on past a wrong result, since which cases fail says where the fault is. */
static bool check_results(struct trial *t)
{
    printf("\nAgainst the CPU: every stage, whole passes, steps of several tokens and observers\n");
    int failures = 0;
    struct gpu_case description;
    for (int i = 0; gpu_last_fault(t->gpu) == GPU_FINE && gpu_case_get(i, &description); i++)
        failures += !check_case(t, &description);
    for (int i = 0; !t->small && gpu_case_get_large(i, &description); i++)
        failures += gpu_last_fault(t->gpu) == GPU_FINE && !check_case(t, &description);
    double start = clock_seconds();
    if (!gpu_self_check(t->gpu, t->pool, UINT64_MAX, NULL, &t->err))
        return false;
    printf("  %-26sok, in %.2f s\n", "the self-check", clock_seconds() - start);
    return !failures || fail(&t->err, "%d cases differ from the CPU", failures);
}

static bool measure_card(struct trial *t)
{
    struct gpu_rates *r = &t->rates;
    if (!gpu_available_bytes(t->gpu, &t->vram_bytes, &t->err) ||
        !gpu_measure(t->gpu, t->small ? 1 << 20 : t->vram_bytes, r, &t->err))
        return false;
    printf("\nThe card%s\n", t->small ? " (emulated: these speeds mean nothing)" : "");
    printf("  tensor cores      %8s\n", gpu_facts(t->gpu)->uses_tensor_cores ? "in use" : "unused");
    printf("  a plain read      %8.1f GB/s\n", r->read_bytes_per_s / 1e9);
    printf("  one long q4 dot   %8.1f GB/s\n", r->decode_bytes_per_s / 1e9);
    printf("  a pinned upload   %8.1f GB/s\n", r->upload_bytes_per_s / 1e9);
    printf("  an empty layer    %8.1f us\n", r->launch_seconds * 1e6);
    printf("  a hand-off        %8.1f us\n", r->handoff_seconds * 1e6);
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static bool run(struct trial *t)
{
    const struct gpu_facts *f = gpu_facts(t->gpu);
    printf("%s: sm_%d, %d multiprocessors, %.1f GB, a driver for CUDA %d.%d\n", f->name,
           f->capability, f->processors, (double)f->total_bytes / 1e9, f->driver / 1000,
           f->driver % 1000 / 10);
    t->small = strcmp(f->name, "Emulated GPU") == 0;
    char folder[] = "/tmp/gpu-check-XXXXXX";
    t->cache_folder = mkdtemp(folder);
    bool ok = check_results(t) && measure_card(t) && speed_of_kernels(t) &&
              speed_of_dense_decoding(t) && speed_of_a_hybrid(t) && speed_of_placements(t);
    if (t->cache_folder)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    t->cache_folder = NULL;
    return ok;
}

int main(int count, char **words)
{
    if (count > 2 || (count == 2 && strspn(words[1], "0123456789") != strlen(words[1]))) {
        fprintf(stderr, "usage: gpu-check [CARD'S NUMBER]\n");
        return 2;
    }
    setvbuf(stdout, NULL, _IONBF, 0);
    double start = clock_seconds();
    struct trial t = {0};
    enum gpu_fault fault;
    t.gpu = gpu_open(count == 2 ? (int)strtol(words[1], NULL, 10) : 0, NULL, &fault, &t.err);
    bool ok = t.gpu && (t.pool = pool_open(0, &t.err)) && run(&t);
    if (ok)
        printf("\nPassed, in %.0f s.\n", clock_seconds() - start);
    else
        fprintf(stderr, "gpu-check: %s\n", t.err.message);
    pool_close(t.pool);
    gpu_close(t.gpu);
    return !ok;
}
