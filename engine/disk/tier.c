#include "engine/disk/tier.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/disk/ahead.h"
#include "engine/disk/recent.h"
#include "engine/model/parts.h"
#include "engine/model/shape.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* A layer's units, which lie end to end in the pack. The last slice may be short. */
struct extent {
    uint64_t offset, size;
    size_t stride;
    int first, end; /* those that may be on disk */
    struct recent recent;
};

struct disk_tier {
    const struct model *model;
    const struct placement *placement;
    int experts; /* the most in a layer */
    bool warmed[MAX_LAYERS + 1];
    bool *resident; /* [layers][experts] */
    struct disk_queue *queue;
    struct extent *extents; /* [layers] */
    struct ffn *views;      /* [layers] */
    uint8_t *buffer;
    struct ahead ahead;

    /* Of the fetch in hand, if `extent` is not NULL. */
    struct extent *extent;
    bool *missing;           /* [units]: wanted, and not among the recent ones */
    struct disk_read *reads; /* [most_reads()], in the file's order */
    int read_count, arrived;
    uint64_t ahead_bytes; /* that were read for it earlier, wanted or not */
};

static size_t buffer_bytes(const struct model *model)
{
    size_t bytes = 0;
    for (int i = 0; i < model->shape.layers; i++) {
        const struct ffn *f = layer_divisible(&model->layers[i]);
        bytes = MAX(bytes, ffn_stored_bytes(f, f->neurons));
    }
    return round_up(bytes + WEIGHT_SLACK_BYTES, DISK_MOST_ALIGNMENT) + DISK_MOST_ALIGNMENT;
}

/* Neighbours share a read, so at most every other unit starts one. */
static size_t most_reads(const struct model *model)
{
    return (size_t)model_extremes(model).units / 2 + buffer_bytes(model) / DISK_LONGEST_READ_BYTES +
           2;
}

static size_t largest_expert_bytes(const struct model *model)
{
    size_t bytes = 0;
    for (const struct layer *l = model->layers; l < model->layers + model->shape.layers; l++)
        bytes = MAX(bytes, ffn_stored_bytes(&l->experts.ffn, l->experts.ffn.slice_neurons));
    return bytes;
}

/* The likelier half of a token's experts are read ahead. */
static int ahead_places(const struct model *model)
{
    return (model_extremes(model).experts_used + 1) / 2;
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
    return buffer_bytes(model) + ahead_places(model) * largest_expert_bytes(model) +
           most_reads(model) * sizeof(struct disk_read) + (size_t)model_extremes(model).units +
           (size_t)model->shape.layers * sizeof(struct ffn);
}

static uint64_t offset_of(const struct extent *e, int unit)
{
    return e->offset + MIN((uint64_t)unit * e->stride, e->size);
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

static int unit_neurons(const struct ffn *f)
{
    return MAX(f->slice_neurons, 1);
}

static void add_layer(struct disk_tier *t, int index, int disk_neurons)
{
    const struct layer *l = &t->model->layers[index];
    struct ffn *view = &t->views[index];
    *view = *layer_divisible(l);
    if (!disk_neurons)
        return;
    struct extent *e = &t->extents[index];
    int unit = unit_neurons(view);
    *e = (struct extent){.offset = place_in_file(t, ffn_blob(view, 0)),
                         .size = ffn_stored_bytes(view, view->neurons),
                         .stride = ffn_stored_bytes(view, unit),
                         .first = l->experts.count ? 0 : (view->neurons - disk_neurons) / unit,
                         .end = (int)divide_up((size_t)view->neurons, (size_t)unit)};
    struct matrix *parts[] = {&view->gate.matrix, &view->up.matrix, &view->down.matrix};
    for (int i = parts[0]->data == ffn_blob(view, 0) ? 0 : 1; i < 3; i++)
        parts[i]->data = mirror_of(t, e, place_in_file(t, parts[i]->data));
}

static void evict(const struct disk_tier *t, uint64_t from, uint64_t to)
{
    mapping_release(t->model->file.data + from, to - from);
    disk_queue_evict(t->queue, from, to);
}

/* Reading ahead, and huge pages, would fill the page cache with what is to stay on disk.
 * So a fault reads only its own page, and disk_tier_warm() asks for what is to be resident. */
static void fence_mapping(const struct disk_tier *t)
{
    const struct mapping *pack = &t->model->file;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    mapping_scatter(pack->data, pack->size, true);
    for (const struct extent *e = t->extents; e < t->extents + t->model->shape.layers; e++) {
        const uint8_t *start = pack->data + offset_of(e, e->first);
        size_t size = offset_of(e, e->end) - offset_of(e, e->first);
        if (!size)
            continue;
        /* This advice makes it a mapping apart, which faults nearby do not reach into. */
        size_t lead = -(uintptr_t)start % page;
        if (size > lead)
            madvise((void *)(start + lead), (size - lead) / page * page, MADV_DONTDUMP);
        /* A huge page that is already cached can only go whole. */
        evict(t, offset_of(e, e->first) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
              MIN(round_up(offset_of(e, e->end), HUGE_PAGE_BYTES), pack->size));
    }
}

/* Only records are cached: every token wants each slice, and experts have slots in RAM. */
static bool open_extents(struct disk_tier *t, uint64_t cache_bytes)
{
    int layers = t->model->shape.layers, sharers = 0;
    for (int i = 0; i < layers; i++) {
        add_layer(t, i, t->placement->layers[i].disk_neurons);
        sharers += t->extents[i].end && ffn_has_records(&t->views[i]);
    }
    for (int i = 0; i < layers; i++) {
        struct extent *e = &t->extents[i];
        if (e->end && ffn_has_records(&t->views[i]) &&
            !recent_open(&e->recent, cache_bytes / sharers, e->stride, e->end - e->first))
            return false;
    }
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

static bool allocate(struct disk_tier *t)
{
    const struct model *model = t->model;
    size_t layers = (size_t)model->shape.layers;
    void *buffer =
        mmap(NULL, buffer_bytes(model), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        return false;
    /* A fork must not split a page that the disk is writing to. */
    madvise(buffer, buffer_bytes(model), MADV_DONTFORK);
    t->buffer = buffer;
    t->extents = calloc(layers, sizeof *t->extents);
    t->views = calloc(layers, sizeof *t->views);
    t->missing = calloc((size_t)model_extremes(model).units, sizeof *t->missing);
    t->resident = calloc(layers * t->experts + 1, sizeof *t->resident);
    t->reads = calloc(most_reads(model), sizeof *t->reads);
    return t->extents && t->views && t->missing && t->resident && t->reads;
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
        *t = (struct disk_tier){model, placement, .experts = model_extremes(model).experts};
    bool ok = t && allocate(t) && open_extents(t, cache_bytes);
    if ((ok || fail_memory(err)) && (t->queue = disk_queue_open(model->path, 0, err)) &&
        check_file(t, err) &&
        (!t->experts || ahead_open(&t->ahead, model->path, ahead_places(model),
                                   largest_expert_bytes(model), err))) {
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
    ahead_close(&t->ahead);
    disk_queue_close(t->queue);
    for (int i = 0; t->extents && i < t->model->shape.layers; i++)
        recent_close(&t->extents[i].recent);
    mapping_scatter(t->model->file.data, t->model->file.size, false);
    if (t->buffer)
        munmap(t->buffer, buffer_bytes(t->model));
    free(t->extents);
    free(t->views);
    free(t->missing);
    free(t->resident);
    free(t->reads);
    free(t);
}

static void warm_rows(const struct matrix *m, int first)
{
    if (m && m->data)
        mapping_prefetch(matrix_row(m, first), (size_t)(m->rows - first) * m->stride);
}

static void warm_neurons(const struct ffn *f, int first, int end)
{
    size_t from = ffn_stored_bytes(f, first);
    if (first < end)
        mapping_prefetch(ffn_blob(f, 0) + from, ffn_stored_bytes(f, end) - from);
}

static void warm_layer(struct disk_tier *t, int index)
{
    struct layer l = t->model->layers[index];
    struct layer_placement place = t->placement->layers[index];
    for (enum part part = PART_FIRST_OF_LAYER; !place.gpu_attention && part < PART_END_OF_PLAIN;
         part++)
        warm_rows(layer_slot(&l, part).matrix, 0);
    if (l.experts.count) {
        warm_neurons(&l.ffn, 0, place.gpu_attention ? 0 : l.ffn.neurons);
        return;
    }
    if (ffn_has_records(&l.ffn) && !ffn_has_gate_in_record(&l.ffn))
        warm_rows(&l.ffn.gate.matrix, place.gpu_neurons);
    warm_neurons(&l.ffn, place.gpu_neurons, l.ffn.neurons - place.disk_neurons);
}

/* An expert's slot in RAM is its own pages of the pack, so none can be in use half filled: a page
 * that has not come yet is waited for. */
static void follow_experts(struct disk_tier *t, int layer, const uint8_t *tiers)
{
    const struct experts *e = &t->model->layers[layer].experts;
    size_t bytes = ffn_stored_bytes(&e->ffn, e->ffn.slice_neurons);
    for (int i = 0, at = layer * t->experts; i < e->count; i++, at++) {
        if (t->resident[at] == (tiers[at] == TIER_RAM))
            continue;
        const uint8_t *blob = ffn_blob(&e->ffn, i);
        if ((t->resident[at] = !t->resident[at]))
            mapping_prefetch(blob, bytes);
        else
            evict(t, place_in_file(t, blob), place_in_file(t, blob) + bytes);
    }
}

void disk_tier_warm(struct disk_tier *t, int layer, const uint8_t *expert_tiers)
{
    bool is_head = layer == t->model->shape.layers;
    if (!t->warmed[layer] && is_head)
        warm_rows(&t->model->head.matrix, 0);
    else if (!t->warmed[layer])
        warm_layer(t, layer);
    t->warmed[layer] = true;
    if (!is_head)
        follow_experts(t, layer, expert_tiers);
}

const struct ffn *disk_tier_view(const struct disk_tier *t, int layer)
{
    return t->extents[layer].end ? &t->views[layer] : NULL;
}

int disk_tier_first_neuron(const struct disk_tier *t, int layer)
{
    return t->extents[layer].first * unit_neurons(&t->views[layer]);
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

void disk_tier_foresee(struct disk_tier *t, int layer, const int32_t *experts, int count)
{
    const struct extent *e = &t->extents[layer];
    ahead_finish(&t->ahead);
    for (int i = 0; i < count; i++)
        ahead_add(&t->ahead, offset_of(e, experts[i]), e->stride);
    ahead_start(&t->ahead);
}

static void take_foreseen(struct disk_tier *t, const struct extent *e)
{
    t->ahead_bytes = 0;
    for (int i = ahead_finish(&t->ahead); i-- > 0;) {
        const struct disk_read *read = &t->ahead.reads[i];
        uint64_t unit = (read->offset - e->offset) / e->stride;
        t->ahead_bytes += read->done ? read->size : 0;
        if (read->done && read->offset >= e->offset && unit < (uint64_t)e->end &&
            t->missing[unit]) {
            memcpy(mirror_of(t, e, read->offset), read->into, read->size);
            t->missing[unit] = false;
        }
    }
}

void disk_tier_fetch(struct disk_tier *t, int layer, const uint8_t *wanted)
{
    struct extent *e = t->extent = &t->extents[layer];
    for (int i = e->first; i < e->end; i++)
        t->missing[i] = !wanted || wanted[i];
    recent_supply(&e->recent, mirror_of(t, e, e->offset), t->missing);
    take_foreseen(t, e);
    t->read_count = t->arrived = 0;
    for (int i = e->first; i < e->end; i++)
        if (t->missing[i])
            add_bytes(t, offset_of(e, i), offset_of(e, i + 1));
    disk_queue_start(t->queue, t->reads, t->read_count);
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
    uint64_t bytes = t->ahead_bytes;
    for (int i = 0; i < t->read_count; i++)
        bytes += t->reads[i].done ? t->reads[i].size : 0;
    return bytes;
}
