#include "app/planning/measurements.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "cuda/gpu.h"
#include "engine/base/json.h"
#include "engine/cpu/bandwidth.h"
#include "engine/disk/rates.h"

#define FILE_NAME "measurements.json"
enum { FILE_LIMIT_BYTES = 1 << 20, MOST_FIGURES = 3, SPARE_BYTES = 64 << 20 };

/* Something that is measured as a whole. The file maps its key to an object of its figures. */
struct subject {
    char key[256];
    struct figure {
        const char *name;
        double *value;
    } figures[MOST_FIGURES + 1];
    /* What measuring would read now, where a budget decides that. Figures from much less are
     * measured again. */
    double read_bytes;
    /* NULL where measuring would break the budget. */
    bool (*measure)(const struct planning_request *request, struct machine *m, struct error *err);
};

static bool measure_ram(const struct planning_request *request, struct machine *m,
                        struct error *err)
{
    m->ram_bytes_per_s = bandwidth_measure(request->pool) * MACHINE_RAM_EFFICIENCY;
    return m->ram_bytes_per_s > 0 || fail_memory(err);
}

static bool measure_gpu(const struct planning_request *request, struct machine *m,
                        struct error *err)
{
    struct gpu_rates rates;
    if (!gpu_measure(request->gpu, m->vram_bytes, &rates, err))
        return false;
    m->vram_bytes_per_s = rates.decode_bytes_per_s;
    m->handoff_seconds = fmax(rates.handoff_seconds, 1e-9);
    m->launch_seconds = fmax(rates.launch_seconds, 1e-9);
    return true;
}

static bool measure_disk(const struct planning_request *request, struct machine *m,
                         struct error *err)
{
    struct disk_rates rates;
    if (!disk_rates_measure(request->model->path, &rates, err))
        return false;
    m->disk_bytes_per_s = rates.bytes_per_s;
    m->disk_reads_per_s = rates.reads_per_s;
    return true;
}

static bool recall(const json_t *known, const struct subject *s)
{
    const json_t *figures = json_object_get(known, s->key);
    if (json_number_value(json_object_get(figures, "read_bytes")) < s->read_bytes / 2)
        return false;
    for (const struct figure *f = s->figures; f->name; f++) {
        double value = json_number_value(json_object_get(figures, f->name));
        if (!(value >= 1e-9 && value <= 1e15))
            return false;
        *f->value = value;
    }
    return true;
}

/* A cache that cannot be written only costs measuring again. */
static void remember(json_t *known, const struct subject *s, const char *folder)
{
    json_t *figures = json_object();
    for (const struct figure *f = s->figures; f->name; f++)
        json_object_set_new(figures, f->name, json_real(*f->value));
    if (s->read_bytes > 0)
        json_object_set_new(figures, "read_bytes", json_real(s->read_bytes));
    json_object_set_new(known, s->key, figures);
    char *text = json_dumps(known, JSON_INDENT(2) | JSON_SORT_KEYS);
    char *path = string_format("%s/" FILE_NAME, folder);
    struct error ignored;
    if (text && path && folder_create(folder, &ignored))
        file_write(path, text, strlen(text), &ignored);
    free(text);
    free(path);
}

static bool take(const struct planning_request *request, const struct subject *s, struct machine *m,
                 struct error *err)
{
    const char *folder = request->cache_folder;
    struct error ignored;
    json_t *known =
        folder ? json_read_optional(folder, FILE_NAME, FILE_LIMIT_BYTES, &ignored) : NULL;
    if (!known)
        known = json_object();
    bool ok = recall(known, s);
    if (!ok && s->measure && (ok = s->measure(request, m, err)) && folder)
        remember(known, s, folder);
    json_decref(known);
    return ok || !s->measure;
}

bool measurements_take(const struct planning_request *request, bool with_disk, struct machine *m,
                       struct error *err)
{
    struct utsname host = {0}; /* a home folder may serve several computers */
    uname(&host);
    struct subject ram = {.figures = {{"bytes_per_s", &m->ram_bytes_per_s}},
                          .measure = measure_ram};
    snprintf(ram.key, sizeof ram.key, "%s: RAM, %d threads", host.nodename,
             pool_threads(request->pool));
    if (m->ram_bytes < bandwidth_buffer_bytes() + SPARE_BYTES)
        ram.measure = NULL;
    if (!take(request, &ram, m, err))
        return false;

    struct stat pack;
    if (with_disk && request->model->path && stat(request->model->path, &pack) == 0) {
        struct subject disk = {.figures = {{"bytes_per_s", &m->disk_bytes_per_s},
                                           {"reads_per_s", &m->disk_reads_per_s}},
                               .measure = measure_disk};
        snprintf(disk.key, sizeof disk.key, "%s: disk %jx", host.nodename, (uintmax_t)pack.st_dev);
        if (!take(request, &disk, m, err))
            return false;
    }

    if (!m->vram_bytes || !request->gpu)
        return true;
    struct subject gpu = {.figures = {{"bytes_per_s", &m->vram_bytes_per_s},
                                      {"handoff_seconds", &m->handoff_seconds},
                                      {"launch_seconds", &m->launch_seconds}},
                          .read_bytes = (double)gpu_measured_bytes(request->gpu, m->vram_bytes),
                          .measure = measure_gpu};
    snprintf(gpu.key, sizeof gpu.key, "%s: GPU %s", host.nodename,
             gpu_facts(request->gpu)->identity);
    return take(request, &gpu, m, err);
}
