#include "engine/disk/tier.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "engine/base/numbers.h"
#include "engine/disk/queue.h"
#include "engine/disk/recent.h"
#include "engine/model/shape.h"

enum {
    LONGEST_READ_BYTES = 256 << 10,
    /* First touches of a layer's neighbours make the kernel read ahead into its cold part. */
    EVICTIONS = 3,
};

/* A layer's records, end to end in the pack. */
struct records {
    uint64_t offset;
    size_t stride;
};

struct cold_layer {
    struct records records;
    int first;
    struct layer view;
    struct recent recent;
    int evictions;
};

struct disk_tier {
    const struct model *model;
    struct disk_queue *queue;
    struct cold_layer *layers;
    uint8_t *buffer;
    size_t buffer_bytes;

    /* Of the fetch in hand, if `layer` is not NULL. */
    struct cold_layer *layer;
    bool *missing;           /* [neurons]: wanted, and not among the recent ones */
    struct disk_read *reads; /* [most_reads()], in the file's order */
    int read_count, arrived;
};

static struct records records_of(const struct model *model, const struct layer *l)
{
    const struct matrix *first =
        shape_has_gate_in_record(&model->shape) ? &l->gate.matrix : &l->up.matrix;
    return (struct records){(uint64_t)(first->data - model->file.data), first->stride};
}

static size_t mirror_bytes(const struct model *model)
{
    size_t widest = 0;
    for (int i = 0; i < model->shape.layers; i++)
        widest = MAX(widest, model->layers[i].up.matrix.stride);
    return round_up(widest * (size_t)model->shape.neurons + WEIGHT_SLACK_BYTES,
                    DISK_MOST_ALIGNMENT) +
           DISK_MOST_ALIGNMENT;
}

static size_t most_reads(const struct model *model)
{
    return (size_t)model->shape.neurons / 2 + mirror_bytes(model) / LONGEST_READ_BYTES + 1;
}

bool disk_tier_is_needed(const struct model *model, const struct placement *placement)
{
    for (int i = 0; placement && i < model->shape.layers; i++)
        if (placement->layers[i].disk_neurons)
            return true;
    return false;
}

uint64_t disk_tier_buffer_bytes(const struct model *model)
{
    return mirror_bytes(model) + most_reads(model) * sizeof(struct disk_read) +
           (size_t)model->shape.neurons + (size_t)model->shape.layers * sizeof(struct cold_layer);
}

/* Where a byte of the layer's part of the file is mirrored. Alignment carries over. */
static uint8_t *mirror_of(const struct disk_tier *t, const struct cold_layer *l, uint64_t offset)
{
    return t->buffer + (offset - l->records.offset / DISK_MOST_ALIGNMENT * DISK_MOST_ALIGNMENT);
}

static uint64_t offset_of(const struct cold_layer *l, int neuron)
{
    return l->records.offset + (uint64_t)neuron * l->records.stride;
}

static void make_view(const struct disk_tier *t, struct cold_layer *l)
{
    struct matrix *parts[] = {&l->view.down.matrix, &l->view.up.matrix, &l->view.gate.matrix};
    for (int i = 0; i < 2 + shape_has_gate_in_record(&t->model->shape); i++)
        parts[i]->data = mirror_of(t, l, (uint64_t)(parts[i]->data - t->model->file.data));
}

/* Keeps a layer's cold part out of the mapping's resident pages, or lets it in again. */
static void set_aside(const struct disk_tier *t, const struct cold_layer *l, bool aside)
{
    const uint8_t *start = t->model->file.data + offset_of(l, l->first);
    size_t size = (size_t)(t->model->shape.neurons - l->first) * l->records.stride;
    mapping_scatter(start, size, aside);
    if (aside)
        mapping_release(start, size);
}

static bool open_layers(struct disk_tier *t, const struct placement *placement,
                        uint64_t cache_bytes)
{
    const struct shape *shape = &t->model->shape;
    uint64_t cold_layers = 0;
    for (int i = 0; i < shape->layers; i++)
        cold_layers += placement->layers[i].disk_neurons > 0;
    for (int i = 0; i < shape->layers; i++) {
        int count = placement->layers[i].disk_neurons;
        struct cold_layer *l = &t->layers[i];
        l->view = t->model->layers[i];
        l->records = records_of(t->model, &l->view);
        l->first = shape->neurons - count;
        make_view(t, l);
        if (count && !recent_open(&l->recent, cache_bytes / cold_layers, l->records.stride, count))
            return false;
        set_aside(t, l, true);
    }
    return true;
}

/* The pack's name may have gone to another file since it was mapped. Its first page has its hash.
 */
static bool check_file(struct disk_tier *t, struct error *err)
{
    size_t size = MIN(DISK_MOST_ALIGNMENT, t->model->file.size);
    t->reads[0] =
        (struct disk_read){.into = t->buffer, .size = DISK_MOST_ALIGNMENT, .needed = size};
    disk_queue_start(t->queue, t->reads, 1);
    return disk_queue_wait(t->queue, 1, err) &&
           (memcmp(t->buffer, t->model->file.data, size) == 0 ||
            fail(err, "%s was replaced while in use; start again", t->model->path));
}

static bool allocate(struct disk_tier *t)
{
    t->buffer_bytes = mirror_bytes(t->model);
    void *buffer =
        mmap(NULL, t->buffer_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        return false;
    t->buffer = buffer;
    madvise(buffer, t->buffer_bytes,
            MADV_DONTFORK); /* a fork must not split pages being read into */
    t->layers = calloc((size_t)t->model->shape.layers, sizeof *t->layers);
    t->missing = calloc((size_t)t->model->shape.neurons, sizeof *t->missing);
    t->reads = calloc(most_reads(t->model), sizeof *t->reads);
    return t->layers && t->missing && t->reads;
}

struct disk_tier *disk_tier_open(const struct model *model, const struct placement *placement,
                                 uint64_t cache_bytes, struct error *err)
{
    if (!model->path) {
        fail(err, "a model that is not in a file cannot have neurons on disk");
        return NULL;
    }
    struct disk_tier *t = calloc(1, sizeof *t);
    if (t)
        t->model = model;
    if (((t && allocate(t) && open_layers(t, placement, cache_bytes)) || fail_memory(err)) &&
        (t->queue = disk_queue_open(model->path, 0, err)) && check_file(t, err))
        return t;
    disk_tier_close(t);
    return NULL;
}

void disk_tier_close(struct disk_tier *t)
{
    if (!t)
        return;
    disk_queue_close(t->queue);
    for (int i = 0; t->layers && i < t->model->shape.layers; i++) {
        set_aside(t, &t->layers[i], false);
        recent_close(&t->layers[i].recent);
    }
    if (t->buffer)
        munmap(t->buffer, t->buffer_bytes);
    free(t->layers);
    free(t->missing);
    free(t->reads);
    free(t);
}

int disk_tier_first(const struct disk_tier *t, int layer)
{
    return t->layers[layer].first;
}

const struct layer *disk_tier_view(const struct disk_tier *t, int layer)
{
    return &t->layers[layer].view;
}

/* Adds the sectors that hold some bytes, to the last read if they touch it and it is not full. */
static void add_bytes(struct disk_tier *t, uint64_t start, uint64_t end)
{
    size_t sector = disk_queue_alignment(t->queue);
    struct disk_read *last = t->read_count ? &t->reads[t->read_count - 1] : NULL;
    start = MAX(start / sector * sector, last ? last->offset + last->size : 0);
    if (last && end <= start)
        last->needed = (uint32_t)(end - last->offset);
    while (start < end) {
        if (!last || start > last->offset + last->size || last->size == LONGEST_READ_BYTES) {
            last = &t->reads[t->read_count++];
            *last = (struct disk_read){.offset = start, .into = mirror_of(t, t->layer, start)};
        }
        last->needed = (uint32_t)MIN(end - last->offset, LONGEST_READ_BYTES);
        last->size = (uint32_t)round_up(last->needed, sector);
        start = last->offset + last->size;
    }
}

void disk_tier_fetch(struct disk_tier *t, int layer, const uint8_t *wanted)
{
    struct cold_layer *l = t->layer = &t->layers[layer];
    int neurons = t->model->shape.neurons;
    for (int n = l->first; n < neurons; n++)
        t->missing[n] = !wanted || wanted[n];
    recent_supply(&l->recent, mirror_of(t, l, l->records.offset), t->missing);
    t->read_count = t->arrived = 0;
    for (int n = l->first; n < neurons; n++)
        if (t->missing[n])
            add_bytes(t, offset_of(l, n), offset_of(l, n + 1));
    disk_queue_start(t->queue, t->reads, t->read_count);
}

int disk_tier_await(struct disk_tier *t, int end, struct error *err)
{
    const struct cold_layer *l = t->layer;
    int needed = t->arrived;
    while (end > l->first && needed < t->read_count && t->reads[needed].offset < offset_of(l, end))
        needed++;
    disk_queue_poll(t->queue);
    if (!disk_queue_wait(t->queue, needed, err))
        return -1;
    for (t->arrived = needed; t->arrived < t->read_count && t->reads[t->arrived].done;)
        t->arrived++;
    if (t->arrived == t->read_count)
        return t->model->shape.neurons;
    uint64_t pending = MAX(t->reads[t->arrived].offset, offset_of(l, l->first));
    return (int)((pending - l->records.offset) / l->records.stride);
}

uint64_t disk_tier_finish(struct disk_tier *t)
{
    struct cold_layer *l = t->layer;
    int neurons = t->model->shape.neurons;
    if (!l)
        return 0;
    t->layer = NULL;
    disk_queue_stop(t->queue);
    if (t->arrived == t->read_count)
        recent_keep(&l->recent, mirror_of(t, l, l->records.offset), t->missing, l->first, neurons);
    if (l->evictions < EVICTIONS) {
        l->evictions++;
        disk_queue_evict(t->queue, offset_of(l, l->first), offset_of(l, neurons));
    }
    uint64_t bytes = 0;
    for (int i = 0; i < t->read_count; i++)
        bytes += t->reads[i].done ? t->reads[i].size : 0;
    return bytes;
}
