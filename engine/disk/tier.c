#include "engine/disk/tier.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/disk/queue.h"
#include "engine/disk/recent.h"
#include "engine/model/shape.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* Records that lie end to end in the pack: a layer's neurons, or a window of the head's rows. */
struct extent {
    uint64_t offset;
    size_t stride;
    int first, end; /* those that are on disk */
    struct recent recent;
};

struct disk_tier {
    const struct model *model;
    const struct placement *placement;
    bool warmed[MAX_LAYERS + 1];
    struct disk_queue *queue;
    struct extent *extents; /* the layers, then the windows */
    int extent_count, window_rows;
    struct layer *views; /* [layers] */
    uint8_t *buffer;

    /* Of the fetch in hand, if `extent` is not NULL. */
    struct extent *extent;
    bool *missing;           /* [neurons]: wanted, and not among the recent ones */
    struct disk_read *reads; /* [most_reads()], in the file's order */
    int read_count, arrived;
};

static size_t largest_extent_bytes(const struct model *model)
{
    size_t bytes = model->head.matrix.stride * GROUP_WEIGHTS;
    for (int i = 0; i < model->shape.layers; i++)
        bytes = MAX(bytes, model->layers[i].up.matrix.stride * (size_t)model->shape.neurons);
    return bytes;
}

static size_t buffer_bytes(const struct model *model)
{
    return round_up(largest_extent_bytes(model) + WEIGHT_SLACK_BYTES, DISK_MOST_ALIGNMENT) +
           DISK_MOST_ALIGNMENT;
}

/* Neighbours share a read, so at most every other record starts one. */
static size_t most_reads(const struct model *model)
{
    return (size_t)model->shape.neurons / 2 + buffer_bytes(model) / DISK_LONGEST_READ_BYTES + 1;
}

bool disk_tier_is_needed(const struct model *model, const struct placement *placement)
{
    for (int i = 0; placement && i < model->shape.layers; i++)
        if (placement->layers[i].disk_neurons)
            return true;
    return placement && placement->disk_head;
}

uint64_t disk_tier_buffer_bytes(const struct model *model)
{
    return buffer_bytes(model) + most_reads(model) * sizeof(struct disk_read) +
           (size_t)model->shape.neurons + (size_t)model->shape.layers * sizeof(struct layer);
}

static uint64_t offset_of(const struct extent *e, int record)
{
    return e->offset + (uint64_t)record * e->stride;
}

/* Where a byte of the extent is mirrored. Its alignment carries over. */
static uint8_t *mirror_of(const struct disk_tier *t, const struct extent *e, uint64_t offset)
{
    return t->buffer + (offset - e->offset / DISK_MOST_ALIGNMENT * DISK_MOST_ALIGNMENT);
}

static uint64_t place_in_file(const struct disk_tier *t, const uint8_t *mapped)
{
    return (uint64_t)(mapped - t->model->file.data);
}

static void add_layer(struct disk_tier *t, int index, int disk_neurons)
{
    const struct shape *shape = &t->model->shape;
    struct layer *view = &t->views[index];
    *view = t->model->layers[index];
    struct matrix *parts[] = {&view->gate.matrix, &view->up.matrix, &view->down.matrix};
    int first_part = shape_has_gate_in_record(shape) ? 0 : 1;
    struct extent *e = &t->extents[t->extent_count++];
    *e = (struct extent){.offset = place_in_file(t, parts[first_part]->data),
                         .stride = view->up.matrix.stride,
                         .first = shape->neurons - disk_neurons,
                         .end = shape->neurons};
    for (int i = first_part; i < 3; i++)
        parts[i]->data = mirror_of(t, e, place_in_file(t, parts[i]->data));
}

static void add_windows(struct disk_tier *t)
{
    const struct matrix *head = &t->model->head.matrix;
    for (int first = 0; t->window_rows && first < head->rows; first += t->window_rows)
        t->extents[t->extent_count++] =
            (struct extent){.offset = place_in_file(t, matrix_row(head, first)),
                            .stride = head->stride,
                            .end = MIN(t->window_rows, head->rows - first)};
}

/* Reading ahead, and huge pages, would fill the page cache with what is to stay on disk.
 * So a fault reads only its own page, and disk_tier_warm() asks for what is to be resident. */
static void fence_mapping(const struct disk_tier *t)
{
    const struct mapping *pack = &t->model->file;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    mapping_scatter(pack->data, pack->size, true);
    for (const struct extent *e = t->extents; e < t->extents + t->extent_count; e++) {
        const uint8_t *start = pack->data + offset_of(e, e->first);
        size_t size = (size_t)(e->end - e->first) * e->stride;
        if (!size)
            continue;
        /* This advice makes it a mapping apart, which faults nearby do not reach into. */
        size_t lead = -(uintptr_t)start % page;
        if (size > lead)
            madvise((void *)(start + lead), (size - lead) / page * page, MADV_DONTDUMP);
        /* A huge page that is already cached can only go whole. */
        uint64_t from = offset_of(e, e->first) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        uint64_t to = MIN(round_up(offset_of(e, e->end), HUGE_PAGE_BYTES), pack->size);
        mapping_release(pack->data + from, to - from);
        disk_queue_evict(t->queue, from, to);
    }
}

static bool open_extents(struct disk_tier *t, const struct placement *placement,
                         uint64_t cache_bytes)
{
    for (int i = 0; i < t->model->shape.layers; i++)
        add_layer(t, i, placement->layers[i].disk_neurons);
    add_windows(t);
    uint64_t sharers = 0;
    for (const struct extent *e = t->extents; e < t->extents + t->extent_count; e++)
        sharers += e->first < e->end;
    for (struct extent *e = t->extents; e < t->extents + t->extent_count; e++)
        if (!recent_open(&e->recent, cache_bytes / sharers, e->stride, e->end - e->first))
            return false;
    return true;
}

/* The pack's name may have gone to another file since it was mapped. Each starts with its hash. */
static bool check_file(struct disk_tier *t, struct error *err)
{
    uint32_t size = MIN(DISK_MOST_ALIGNMENT, t->model->file.size);
    t->reads[0] =
        (struct disk_read){.into = t->buffer, .size = DISK_MOST_ALIGNMENT, .needed = size};
    disk_queue_start(t->queue, t->reads, 1);
    return disk_queue_wait(t->queue, 1, err) &&
           (memcmp(t->buffer, t->model->file.data, size) == 0 ||
            fail(err, "%s was replaced while in use; start again", t->model->path));
}

static bool allocate(struct disk_tier *t, bool disk_head)
{
    const struct model *model = t->model;
    size_t layers = (size_t)model->shape.layers, neurons = (size_t)model->shape.neurons;
    size_t rows = MIN(largest_extent_bytes(model) / model->head.matrix.stride, neurons);
    t->window_rows = disk_head ? (int)rows / GROUP_WEIGHTS * GROUP_WEIGHTS : 0;
    size_t windows = disk_head ? divide_up((size_t)model->shape.vocabulary, t->window_rows) : 0;
    void *buffer =
        mmap(NULL, buffer_bytes(model), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        return false;
    /* A fork must not split a page that the disk is writing to. */
    madvise(buffer, buffer_bytes(model), MADV_DONTFORK);
    t->buffer = buffer;
    t->extents = calloc(layers + windows, sizeof *t->extents);
    t->views = calloc(layers, sizeof *t->views);
    t->missing = calloc(neurons, sizeof *t->missing);
    t->reads = calloc(most_reads(model), sizeof *t->reads);
    return t->extents && t->views && t->missing && t->reads;
}

struct disk_tier *disk_tier_open(const struct model *model, const struct placement *placement,
                                 uint64_t cache_bytes, struct error *err)
{
    if (!model->path) {
        fail(err, "a model that is not in a file cannot be read from disk");
        return NULL;
    }
    struct disk_tier *t = calloc(1, sizeof *t);
    if (t)
        *t = (struct disk_tier){.model = model, .placement = placement};
    bool ok = t && allocate(t, placement->disk_head) && open_extents(t, placement, cache_bytes);
    if ((ok || fail_memory(err)) && (t->queue = disk_queue_open(model->path, 0, err)) &&
        check_file(t, err)) {
        fence_mapping(t);
        return t;
    }
    disk_tier_close(t);
    return NULL;
}

void disk_tier_close(struct disk_tier *t)
{
    if (!t)
        return;
    disk_queue_close(t->queue);
    for (int i = 0; i < t->extent_count; i++)
        recent_close(&t->extents[i].recent);
    mapping_scatter(t->model->file.data, t->model->file.size, false);
    if (t->buffer)
        munmap(t->buffer, buffer_bytes(t->model));
    free(t->extents);
    free(t->views);
    free(t->missing);
    free(t->reads);
    free(t);
}

static void warm_rows(const struct matrix *m, int first, int end)
{
    if (m->data)
        mapping_prefetch(matrix_row(m, first), (size_t)(end - first) * m->stride);
}

void disk_tier_warm(struct disk_tier *t, int layer)
{
    const struct model *model = t->model;
    if (t->warmed[layer])
        return;
    t->warmed[layer] = true;
    if (layer == model->shape.layers) {
        warm_rows(&model->head.matrix, 0, t->window_rows ? 0 : model->shape.vocabulary);
        return;
    }
    const struct layer *l = &model->layers[layer];
    struct layer_placement place = t->placement->layers[layer];
    const struct matrix *attention[] = {&l->q.matrix, &l->k.matrix, &l->v.matrix, &l->output.matrix,
                                        &l->router};
    for (size_t i = 0; !place.gpu_attention && i < COUNT_OF(attention); i++)
        warm_rows(attention[i], 0, attention[i]->rows);
    bool gates_apart = !shape_has_gate_in_record(&model->shape);
    if (gates_apart)
        warm_rows(&l->gate.matrix, place.gpu_neurons, model->shape.neurons);
    warm_rows(gates_apart ? &l->up.matrix : &l->gate.matrix, place.gpu_neurons,
              t->extents[layer].first);
}

int disk_tier_first(const struct disk_tier *t, int layer)
{
    return t->extents[layer].first;
}

const struct layer *disk_tier_view(const struct disk_tier *t, int layer)
{
    return &t->views[layer];
}

int disk_tier_window_rows(const struct disk_tier *t)
{
    return t->window_rows;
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
        if (!last || start > last->offset + last->size || last->size == DISK_LONGEST_READ_BYTES) {
            last = &t->reads[t->read_count++];
            *last = (struct disk_read){.offset = start, .into = mirror_of(t, t->extent, start)};
        }
        last->needed = (uint32_t)MIN(end - last->offset, DISK_LONGEST_READ_BYTES);
        last->size = (uint32_t)round_up(last->needed, sector);
        start = last->offset + last->size;
    }
}

static void fetch(struct disk_tier *t, struct extent *e, const uint8_t *wanted)
{
    t->extent = e;
    for (int i = e->first; i < e->end; i++)
        t->missing[i] = !wanted || wanted[i];
    recent_supply(&e->recent, mirror_of(t, e, e->offset), t->missing);
    t->read_count = t->arrived = 0;
    for (int i = e->first; i < e->end; i++)
        if (t->missing[i])
            add_bytes(t, offset_of(e, i), offset_of(e, i + 1));
    disk_queue_start(t->queue, t->reads, t->read_count);
}

void disk_tier_fetch(struct disk_tier *t, int layer, const uint8_t *wanted)
{
    fetch(t, &t->extents[layer], wanted);
}

struct linear disk_tier_fetch_window(struct disk_tier *t, int first, const uint8_t *wanted)
{
    struct extent *e = &t->extents[t->model->shape.layers + first / t->window_rows];
    fetch(t, e, wanted);
    struct linear window = t->model->head;
    window.matrix.data = mirror_of(t, e, e->offset);
    window.matrix.rows = e->end;
    window.bias = window.bias ? window.bias + first : NULL;
    return window;
}

int disk_tier_await(struct disk_tier *t, int end, struct error *err)
{
    const struct extent *e = t->extent;
    int needed = t->arrived;
    while (end > e->first && needed < t->read_count && t->reads[needed].offset < offset_of(e, end))
        needed++;
    disk_queue_poll(t->queue);
    if (!disk_queue_wait(t->queue, needed, err))
        return -1;
    for (t->arrived = needed; t->arrived < t->read_count && t->reads[t->arrived].done;)
        t->arrived++;
    if (t->arrived == t->read_count)
        return e->end;
    uint64_t pending = MAX(t->reads[t->arrived].offset, offset_of(e, e->first));
    return (int)((pending - e->offset) / e->stride);
}

uint64_t disk_tier_finish(struct disk_tier *t)
{
    struct extent *e = t->extent;
    if (!e)
        return 0;
    t->extent = NULL;
    disk_queue_stop(t->queue);
    if (t->arrived == t->read_count)
        recent_keep(&e->recent, mirror_of(t, e, e->offset), t->missing, e->first, e->end);
    uint64_t bytes = 0;
    for (int i = 0; i < t->read_count; i++)
        bytes += t->reads[i].done ? t->reads[i].size : 0;
    return bytes;
}
