#include "engine/import/source_parts.h"

#include <openssl/sha.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/import/adapter.h"

enum { MAX_CONFIG_BYTES = 4 << 20, SAMPLE_BYTES = 4096, SMALL_PARAMETERS = 1000000000 };

/* What users call a GGUF, by general.file_type, where that says more than its commonest type. */
static const char *const mixture_names[] = {
    [10] = "Q2_K",   [11] = "Q3_K_S", [12] = "Q3_K_M", [13] = "Q3_K_L",  [14] = "Q4_K_S",
    [15] = "Q4_K_M", [16] = "Q5_K_S", [17] = "Q5_K_M", [18] = "Q6_K",    [19] = "IQ2_XXS",
    [20] = "IQ2_XS", [21] = "Q2_K_S", [22] = "IQ3_XS", [23] = "IQ3_XXS", [24] = "IQ1_S",
    [26] = "IQ3_S",  [27] = "IQ3_M",  [28] = "IQ2_S",  [29] = "IQ2_M",   [30] = "IQ4_XS",
    [31] = "IQ1_M",
};

static bool read_gguf(struct source *s, struct buffer *evidence, struct error *err)
{
    s->gguf = gguf_open(s->location.gguf, err);
    if (!s->gguf || !adapter_refuse_gguf(s->gguf, err))
        return false;
    const char *path = s->info.path = gguf_path(s->gguf);
    s->info.format = gguf_is_powerinfer(s->gguf) ? "PowerInfer" : "GGUF";
    if (!gguf_read_tensors(s->gguf, &s->tensors, err) ||
        !tensor_set_finish(&s->tensors, path, err) ||
        !blueprint_read_gguf(&s->blueprint, s->gguf, &s->tensors, err) ||
        !binding_open(&s->binding, &s->blueprint, &s->tensors, path, err))
        return false;
    if (!gguf_is_powerinfer(s->gguf))
        return true;
    double threshold = 0;
    gguf_number(s->gguf, "powerinfer.sparse_threshold", &threshold);
    s->predictor_threshold = isfinite((float)threshold) ? (float)threshold : 0;
    int layers = s->blueprint.shape.layers, neurons = blueprint_common_neurons(&s->blueprint);
    if (neurons &&
        !folder_read_activations(s->location.folder, layers, neurons, &s->activation_counts, err))
        return false;
    if (s->activation_counts)
        buffer_append(evidence, s->activation_counts, sizeof(float) * layers * neurons);
    return true;
}

static bool read_config(struct source *s, struct buffer *evidence, struct error *err)
{
    json_t *config = json_read(s->location.config, MAX_CONFIG_BYTES, err);
    bool ok = config && blueprint_read(&s->blueprint, config, s->location.config, err);
    char *text = ok ? json_dumps(config, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    ok = ok && (text || fail_memory(err));
    buffer_add(evidence, text ? text : "");
    free(text);
    json_decref(config);
    return ok;
}

static bool read_folder(struct source *s, bool shape_only, struct buffer *evidence,
                        struct error *err)
{
    const char *folder = s->info.path = s->location.folder;
    if (!read_config(s, evidence, err))
        return false;
    if (shape_only) {
        s->info.format = "config.json";
        return binding_open(&s->binding, &s->blueprint, NULL, folder, err);
    }
    if (!folder_read_tensors(folder, &s->tensors, &s->info.format, err))
        return false;
    if (!s->info.format)
        return fail(err,
                    "%s has no weights: neither model.safetensors nor pytorch_model.bin is "
                    "there, nor an index of their parts; download them",
                    folder);
    return tensor_set_finish(&s->tensors, folder, err) &&
           binding_open(&s->binding, &s->blueprint, &s->tensors, folder, err);
}

/* A slice should be large enough to be read at full speed, and small enough to be a fine cut
 * between devices. */
static void cut_slices(struct source *s)
{
    int width = s->blueprint.shape.width;
    for (int layer = 0; layer < s->binding.layer_count; layer++) {
        struct ffn *f = &s->blueprint.layers[layer].ffn;
        if (!f->neurons)
            continue;
        int block = tensor_formats[source_part(s, layer, PART_DOWN)->pieces->type].block_values;
        int wanted = width >= 2048 ? 1024 : width >= 512 ? 512 : MAX(block, GROUP_WEIGHTS);
        f->slice_neurons = MIN(wanted, f->neurons);
    }
}

static void count_views(const struct view *views, int count, uint64_t of_type[TENSOR_TYPE_COUNT])
{
    for (int i = 0; views && i < count; i++)
        if (views[i].name)
            of_type[views[i].type] += (uint64_t)views[i].rows * views[i].width;
}

static void count_parameters(struct source *s)
{
    uint64_t of_type[TENSOR_TYPE_COUNT] = {0};
    for (int layer = 0; layer < s->blueprint.shape.layers; layer++) {
        for (enum part part = 0; part < PART_COUNT; part++) {
            const struct bound_part *bound = source_part(s, layer, part);
            if (part == PART_PROJECT || part == PART_SCORE || part_is_multi_token(part))
                continue;
            count_views(bound->pieces, bound->piece_count, of_type);
            count_views(bound->biases, bound->piece_count, of_type);
        }
    }
    enum tensor_type commonest = TENSOR_F32;
    for (enum tensor_type type = 0; type < TENSOR_TYPE_COUNT; type++) {
        s->info.parameters += of_type[type];
        commonest = of_type[type] > of_type[commonest] ? type : commonest;
    }
    s->info.stored_type = tensor_formats[commonest].name;
    s->info.quantized = tensor_type_is_quantized(commonest);
    int64_t mixture = 0;
    if (s->info.quantized && s->gguf && gguf_integer(s->gguf, "general.file_type", &mixture) &&
        (uint64_t)mixture < COUNT_OF(mixture_names) && mixture_names[mixture])
        s->info.stored_type = mixture_names[mixture];
}

/* Hashing whole files would take as long as packing them. Their sizes, times and a few samples
 * tell them apart, and still match after the folder is moved. */
static bool take_fingerprint(struct source *s, struct buffer *evidence, struct error *err)
{
    buffer_add(evidence, PACK_KIND);
    EACH_LAYER (l, &s->blueprint)
        buffer_printf(evidence, " %d", layer_divisible(l)->activation);
    for (size_t i = 0; i < s->tensors.file_count; i++) {
        const struct tensor_file *file = &s->tensors.files[i];
        size_t size = file->mapping.size, sample = MIN(size, (size_t)SAMPLE_BYTES);
        buffer_printf(evidence, " %zu %lld.%ld", size, (long long)file->status.st_mtime,
                      file->status.st_mtim.tv_nsec);
        for (int halves = 0; halves <= 2; halves++)
            buffer_append(evidence, file->mapping.data + (size - sample) / 2 * halves, sample);
        s->info.bytes += size;
    }
    uint8_t hash[SHA256_DIGEST_LENGTH];
    if (evidence->failed || !SHA256((const uint8_t *)evidence->data, evidence->size, hash))
        return fail_memory(err);
    string_hex(s->info.fingerprint, hash, sizeof s->info.fingerprint / 2);
    return true;
}

static struct source *open_source(const char *path, bool shape_only, const char *activation,
                                  struct error *err)
{
    struct source *s = calloc(1, sizeof *s);
    if (s)
        s->blueprint.asked_activation = activation;
    struct buffer evidence = {0};
    bool ok = (s || fail_memory(err)) && location_find(&s->location, path, shape_only, err) &&
              (s->location.gguf ? read_gguf(s, &evidence, err)
                                : read_folder(s, shape_only, &evidence, err));
    if (ok) {
        s->info.family = s->blueprint.family->name;
        s->info.shape = s->blueprint.shape;
        s->info.layers = s->blueprint.layers;
        cut_slices(s);
        count_parameters(s);
        ok = take_fingerprint(s, &evidence, err);
        tensor_set_release(&s->tensors);
    }
    buffer_free(&evidence);
    if (ok)
        return s;
    source_close(s);
    return NULL;
}

struct source *source_open(const char *path, struct error *err)
{
    return open_source(path, false, NULL, err);
}

struct source *source_open_as(const char *path, const char *activation, struct error *err)
{
    return open_source(path, false, activation, err);
}

struct source *source_open_shape(const char *path, struct error *err)
{
    struct source *s = open_source(path, true, NULL, err);
    if (!s || s->gguf || strcmp(basename(s->location.config), "config.json") != 0)
        return s;
    struct error unused; /* weights say more than a config does, where they are whole */
    struct source *whole = open_source(path, false, NULL, &unused);
    source_close(whole ? s : NULL);
    return whole ? whole : s;
}

void source_close(struct source *s)
{
    if (!s)
        return;
    free(s->activation_counts);
    binding_close(&s->binding);
    tensor_set_free(&s->tensors);
    gguf_close(s->gguf);
    location_free(&s->location);
    free(s);
}

const struct source_info *source_info(const struct source *s)
{
    return &s->info;
}

enum precision source_precision(const struct source *s, enum precision asked)
{
    if (s->info.quantized)
        return PRECISION_DEFAULT;
    if (asked != PRECISION_DEFAULT)
        return asked;
    return s->info.parameters < SMALL_PARAMETERS ? PRECISION_Q8 : PRECISION_Q4;
}

const char *source_precision_name(const struct source *s, enum precision asked)
{
    const char *const names[] = {
        [PRECISION_DEFAULT] = s->info.stored_type,
        [PRECISION_Q4] = "q4",
        [PRECISION_Q8] = "q8",
        [PRECISION_F16] = "f16",
    };
    return names[source_precision(s, asked)];
}
