/* A file holds the key, then 32-bit words: whether the head is on the GPU, and three for each
 * layer. */
#include "app/planning/plan_cache.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/reader.h"

/* A plan's key picks its slot, so the folder never grows beyond this many files. */
enum { SLOTS = 64 };

#define ADD(buffer, field) buffer_append(buffer, &(field), sizeof(field))

/* Padding would make equal numbers hash differently. */
_Static_assert(sizeof(struct machine) == 8 * 8, "a machine is hashed whole");

static void describe_curve(struct buffer *b, const struct curve *c)
{
    ADD(b, c->pieces);
    ADD(b, c->ends);
    ADD(b, c->sums);
}

static void describe_layer(struct buffer *b, const struct layer_load *l)
{
    uint64_t sizes[] = {l->attention_bytes, l->predictor_bytes,  l->kv_bytes,
                        (uint64_t)l->steps, l->short_bytes,      l->step_bytes,
                        l->pinned_bytes,    (uint64_t)l->routed, l->tied};
    double reads[] = {l->attention_read_bytes, l->always_bytes, l->chosen_bytes, l->disk_bytes,
                      l->disk_reads};
    ADD(b, sizes);
    ADD(b, reads);
    describe_curve(b, &l->chosen);
    describe_curve(b, &l->firing);
    describe_curve(b, &l->fetched);
}

static bool find_key(const struct workload *w, const struct machine *m, enum plan_method method,
                     uint8_t key[SHA256_DIGEST_LENGTH])
{
    struct buffer b = {0};
    buffer_printf(&b, "%s %s", HEARTH_VERSION, plan_method_names[method]);
    uint64_t sizes[] = {w->head_bytes, w->ram_scratch_bytes, w->vram_scratch_bytes,
                        w->disk_scratch_bytes, w->ram_predictor_bytes};
    ADD(&b, *m);
    ADD(&b, sizes);
    for (int i = 0; i < w->layer_count; i++)
        describe_layer(&b, &w->layers[i]);
    bool ok = !b.failed && SHA256((const uint8_t *)b.data, b.size, key);
    buffer_free(&b);
    return ok;
}

static bool read_splits(struct reader *r, struct plan *p, const struct workload *w)
{
    p->gpu_head = reader_unsigned(r, 4);
    bool on_gpu = false;
    for (int i = 0; i < w->layer_count; i++) {
        bool attention = reader_unsigned(r, 4);
        uint64_t gpu = reader_unsigned(r, 4), disk = reader_unsigned(r, 4);
        if (gpu + disk > (uint64_t)w->layers[i].steps || (!attention && (gpu || on_gpu)) ||
            (w->layers[i].tied && attention != on_gpu))
            return false;
        on_gpu = attention;
        p->layers[i] = (struct layer_split){attention, (int)gpu, (int)disk};
    }
    return !r->failed && !reader_left(r) && (on_gpu || !p->gpu_head);
}

static bool load(const char *path, const uint8_t *key, struct plan *p, const struct workload *w)
{
    struct buffer file = {0};
    struct error ignored;
    bool ok =
        file_read(path, SHA256_DIGEST_LENGTH + 4 + 12 * (size_t)w->layer_count, &file, &ignored);
    struct reader r = reader_over(buffer_text(&file), file.size);
    const uint8_t *stored = reader_take(&r, SHA256_DIGEST_LENGTH);
    ok = ok && stored && memcmp(stored, key, SHA256_DIGEST_LENGTH) == 0 && read_splits(&r, p, w);
    buffer_free(&file);
    return ok;
}

static void save(const char *path, const uint8_t *key, const struct plan *p,
                 const struct workload *w)
{
    struct buffer file = {0};
    int32_t head = p->gpu_head;
    buffer_append(&file, key, SHA256_DIGEST_LENGTH);
    ADD(&file, head);
    for (const struct layer_split *s = p->layers; s < p->layers + w->layer_count; s++) {
        int32_t words[] = {s->gpu_attention, s->gpu_steps, s->disk_steps};
        ADD(&file, words);
    }
    struct error ignored;
    char *folder = strndup(path, (size_t)(strrchr(path, '/') - path));
    if (!file.failed && folder && folder_create(folder, &ignored))
        file_write(path, file.data, file.size, &ignored);
    free(folder);
    buffer_free(&file);
}

bool plan_cache_solve(const char *folder, struct plan *p, const struct workload *w,
                      const struct machine *m, enum plan_method method, struct error *err)
{
    uint8_t key[SHA256_DIGEST_LENGTH];
    char *path = folder && find_key(w, m, method, key)
                     ? string_format("%s/plans/%02d.plan", folder, key[0] % SLOTS)
                     : NULL;
    bool ok = path && load(path, key, p, w);
    if (ok)
        plan_evaluate(p, w, m);
    if (!ok || !plan_fits(p, m)) {
        ok = plan_solve(p, w, m, method, err);
        if (ok && path)
            save(path, key, p, w);
    }
    free(path);
    return ok;
}
