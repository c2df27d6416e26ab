#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/import/source_parts.h"
#include "engine/pack/convert.h"
#include "tests/support/families.h"
#include "tests/support/model_files.h"
#include "tests/support/scratch.h"

enum { MAX_ROW = 256 };

static struct error err;
static struct pool *pool;
static const struct pack_settings records = {.precision = PRECISION_F16, .form = FORM_RECORDS};

static void open_pool(void)
{
    pool = pool_open(3, &err);
    cr_assert_not_null(pool);
}

static void close_pool(void)
{
    pool_close(pool);
}

TestSuite(pack, .init = open_pool, .fini = close_pool);

/* Packs into a folder of its own, which a failure must leave empty. */
static bool try_packing(const char *path, struct pack_settings settings,
                        const struct progress *progress)
{
    struct source *source = source_open(path, &err);
    cr_assert(source && folder_create(scratch_path("out"), &err), "%s", err.message);
    bool ok = pack_write(source, &settings, scratch_path("out/pack"), pool, progress, &err);
    source_close(source);
    cr_assert(!ok || unlink(scratch_path("out/pack")) == 0);
    cr_assert_eq(rmdir(scratch_path("out")), 0, "something was left behind");
    return ok;
}

static void assert_same_part(struct model *a, struct model *b, int layer, enum part part)
{
    struct slot x = part_slot(a, layer, part), y = part_slot(b, layer, part);
    cr_assert(!x.bias || !*x.bias == !*y.bias);
    cr_assert(!x.weight || !*x.weight == !*y.weight);
    cr_assert(!x.matrix ||
                  (!x.matrix->data == !y.matrix->data && x.matrix->type == y.matrix->type &&
                   x.matrix->stride == y.matrix->stride && x.matrix->rows == y.matrix->rows &&
                   x.matrix->width == y.matrix->width),
              "%s", part_entry(layer, part).text);
}

Test(pack, an_outline_foretells_the_pack)
{
    const char *const names[] = {"llama",      "qwen3-moe",        "gemma3",
                                 "opt",        "powerinfer-llama", "qwen3-next",
                                 "gemma4-moe", "nemotron3",        "gpt-oss"};
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        struct family_case c = family_case_named(names[i / 2]);
        struct pack_settings settings = {PRECISION_Q4,
                                         .form = i % 2 ? FORM_RECORDS : FORM_MATRICES};
        struct source *source = source_open(c.path, &err);
        struct model *outline = pack_outline(source, PRECISION_Q4, settings.form, &err);
        struct model *model = pack_and_open(c.path, &settings, pool);
        cr_assert_eq(pack_bytes(source, PRECISION_Q4, settings.form), outline->file.size);
        cr_assert_leq(model->file.size, outline->file.size);
        cr_assert_leq(outline->file.size, model->file.size + 8192 + 4096U * model->shape.layers);
        for (int layer = 0; layer < model->shape.layers; layer++)
            for (enum part part = 0; part < PART_COUNT; part++)
                if (model->predictors || (part != PART_PROJECT && part != PART_SCORE))
                    assert_same_part(outline, model, layer, part);
        model_close(model);
        model_close(outline);
        source_close(source);
    }
}

Test(pack, the_gate_lies_in_the_record_only_where_it_can_be_skipped)
{
    const char *const names[] = {"llama", "relu-llama"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct model *m = pack_and_open(family_case_named(names[i]).path, &records, pool);
        const struct ffn *l = &m->layers[1].ffn;
        size_t row = row_bytes(WEIGHT_F16, m->shape.width);
        cr_assert_eq(l->down.matrix.data, l->up.matrix.data + row);
        cr_assert_eq(l->up.matrix.stride, row * (i == 0 ? 2 : 3));
        cr_assert_eq((uintptr_t)l->gate.matrix.data % 4096, 0);
        model_close(m);
    }
}

Test(pack, experts_are_matrices_in_either_form)
{
    struct model *a = pack_and_open(FAMILIES_FOLDER "mixtral", NULL, pool);
    struct model *b = pack_and_open(FAMILIES_FOLDER "mixtral", &records, pool);
    cr_assert_str_eq(a->identity, b->identity);
    cr_assert_eq(ffn_slice_count(&b->layers[1].experts.ffn), 3);
    model_close(a);
    model_close(b);
}

Test(pack, its_bytes_do_not_depend_on_the_threads)
{
    struct pack_settings settings = {.precision = PRECISION_Q4};
    struct pool *single = pool_open(1, &err);
    struct model *a = pack_and_open(FAMILIES_FOLDER "mixtral", &settings, single);
    struct model *b = pack_and_open(FAMILIES_FOLDER "mixtral", &settings, pool);
    cr_assert_eq(a->file.size, b->file.size);
    cr_assert_arr_eq(a->file.data, b->file.data, a->file.size);
    model_close(a);
    model_close(b);
    pool_close(single);
}

/* How far a stored matrix is from the source's, as a share of its size. */
static double relative_error(const struct matrix *m, const struct view *v)
{
    float all[MAX_ROW][MAX_ROW], stored[MAX_ROW];
    for (int first = 0, tile = view_tile_rows(v); first < v->rows; first += tile)
        view_read(v, first, MIN(tile, v->rows - first), all[first], MAX_ROW);
    double error = 0, size = 0;
    for (int row = 0; row < m->rows; row++) {
        row_decode(m->type, matrix_row(m, row), m->width, stored);
        for (int i = 0; i < m->width; i++) {
            error += (stored[i] - all[row][i]) * (stored[i] - all[row][i]);
            size += all[row][i] * all[row][i];
        }
    }
    return sqrt(error / size);
}

Test(pack, a_quantised_source_keeps_all_its_values_as_matrices)
{
    const char *path = FAMILIES_FOLDER "llama-q4_0.gguf";
    struct source *source = source_open(path, &err);
    struct model *m = pack_and_open(path, NULL, pool);
    const enum part parts[] = {PART_HEAD, PART_Q, PART_K, PART_V, PART_OUTPUT};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const struct matrix *stored = part_slot(m, 0, parts[i]).matrix;
        cr_expect_eq(relative_error(stored, source_part(source, 0, parts[i])->pieces), 0);
        cr_expect_eq(stored->type, WEIGHT_Q4);
    }
    cr_assert_eq(ffn_slice_count(&m->layers->ffn), 3);
    for (int i = 0; i < 3; i++) {
        struct slice s = ffn_slice(&m->layers->ffn, i);
        struct view gate = *source_part(source, 0, PART_GATE)->pieces;
        struct view up = *source_part(source, 0, PART_UP)->pieces;
        struct view down =
            view_of_columns(*source_part(source, 0, PART_DOWN)->pieces, s.first, s.neurons);
        gate.rows = up.rows = s.neurons;
        gate.stretches->first = up.stretches->first = s.first;
        cr_expect_eq(relative_error(&s.gate.matrix, &gate), 0);
        cr_expect_eq(relative_error(&s.up.matrix, &up), 0);
        cr_expect_eq(relative_error(&s.down, &down), 0);
        cr_expect_eq(s.down.type, WEIGHT_Q4);
    }
    model_close(m);
    source_close(source);
}

Test(pack, records_round_only_down_again)
{
    const char *path = FAMILIES_FOLDER "llama-q4_0.gguf";
    struct source *source = source_open(path, &err);
    struct model *m = pack_and_open(path, &records, pool);
    const struct ffn *f = &m->layers->ffn;
    struct view down = view_transposed(*source_part(source, 0, PART_DOWN)->pieces);
    cr_expect_eq(relative_error(&f->gate.matrix, source_part(source, 0, PART_GATE)->pieces), 0);
    cr_expect_eq(relative_error(&f->up.matrix, source_part(source, 0, PART_UP)->pieces), 0);
    /* 32 normal weights span about 4.2 deviations; a step of 1/31 of that errs by 0.04. */
    cr_expect(relative_error(&f->down.matrix, &down) <= 0.045);
    cr_expect_eq(f->down.matrix.type, WEIGHT_Q5);
    model_close(m);
    source_close(source);
}

/* Has a matrix of a GGUF's read as another type, of no more bytes. */
static void retype(const char *path, const char *tensor, uint32_t number)
{
    patch_after(path, tensor, 20, &number, sizeof number);
}

enum { GGUF_Q4_0 = 2, GGUF_IQ4_NL = 20 };

Test(pack, a_records_down_rows_are_never_of_an_imported_type)
{
    const char *path = scratch_copy(FAMILIES_FOLDER "powerinfer-llama/model.gguf", "model.gguf");
    retype(path, "blk.0.ffn_up.weight", GGUF_IQ4_NL);
    retype(path, "blk.0.ffn_down_t.weight", GGUF_IQ4_NL);
    struct source *source = source_open(path, &err);
    struct model *m = pack_and_open(path, &records, pool);
    const struct ffn *f = &m->layers->ffn;
    struct view down = view_transposed(*source_part(source, 0, PART_DOWN)->pieces);
    cr_expect_eq(f->up.matrix.type, WEIGHT_IQ4_NL);
    cr_expect_eq(relative_error(&f->up.matrix, source_part(source, 0, PART_UP)->pieces), 0);
    cr_expect_eq(f->down.matrix.type, WEIGHT_Q5M);
    cr_expect(relative_error(&f->down.matrix, &down) <= 0.045);
    model_close(m);
    source_close(source);
}

Test(pack, experts_keep_an_imported_type_only_if_all_have_it)
{
    const char *path = scratch_copy(FAMILIES_FOLDER "mixtral-early.gguf", "model.gguf");
    for (int i = 0; i < 6; i++) {
        char name[32];
        snprintf(name, sizeof name, "blk.0.ffn_%s.%d.weight", i < 3 ? "gate" : "up", i % 3);
        retype(path, name, i == 5 ? GGUF_Q4_0 : GGUF_IQ4_NL);
    }
    struct source *source = source_open(path, &err);
    struct model *m = pack_and_open(path, NULL, pool);
    for (int i = 0; i < 3; i++) {
        struct slice s = ffn_slice(&m->layers->experts.ffn, i);
        cr_expect_eq(s.gate.matrix.type, WEIGHT_IQ4_NL);
        cr_expect_eq(
            relative_error(&s.gate.matrix, source_part(source, 0, PART_EXPERT_GATE)->pieces + i),
            0);
        cr_expect(relative_error(&s.up.matrix,
                                 source_part(source, 0, PART_EXPERT_UP)->pieces + i) <= 0.045);
    }
    model_close(m);
    source_close(source);
}

/* Only a layer of over 256 MiB is made in pieces. */
Test(pack, shuffled_rows_made_in_pieces_equal_those_made_at_once)
{
    enum { ROWS = 96, STRIDE = 64, SPLIT = 41 };
    struct source *source = source_open(FAMILIES_FOLDER "llama", &err);
    int32_t place[ROWS];
    for (int n = 0; n < ROWS; n++)
        place[n] = (7 * n + 3) % ROWS;
    uint8_t whole[ROWS * STRIDE], pieces[ROWS * STRIDE] = {0};
    struct conversion c = {
        .source = view_transposed(*source_part(source, 1, PART_DOWN)->pieces),
        .target = {.type = WEIGHT_F16, .width = 32, .stride = STRIDE},
        .place = place,
        .end = ROWS,
        .out = whole,
    };
    cr_assert(convert_rows(&c, 1, pool, "", &err));
    c.end = SPLIT, c.out = pieces;
    cr_assert(convert_rows(&c, 1, pool, "", &err));
    c.first = SPLIT, c.end = ROWS, c.out += SPLIT * STRIDE;
    cr_assert(convert_rows(&c, 1, pool, "", &err));
    cr_assert_arr_eq(pieces, whole, sizeof whole);
    source_close(source);
}

/* The squared error of the first column, over all rows. */
static double first_column_error(const struct matrix *rounded, const struct matrix *exact)
{
    double sum = 0;
    for (int row = 0; row < exact->rows; row++) {
        float a[MAX_ROW], b[MAX_ROW];
        row_decode(rounded->type, matrix_row(rounded, row), rounded->width, a);
        row_decode(exact->type, matrix_row(exact, row), exact->width, b);
        sum += (a[0] - b[0]) * (a[0] - b[0]);
    }
    return sum;
}

static void expect_importance_everywhere(enum ffn_form form)
{
    const float first[MAX_ROW] = {1};
    struct pack_layer known = {NULL, first, first, first, first, first};
    struct pack_settings f16 = {PRECISION_F16, .form = form}, draft = {PRECISION_Q4, .form = form};
    struct pack_settings final = {PRECISION_Q4, form, (struct pack_layer[]){known, known}, first};
    struct model *exact = pack_and_open(FAMILIES_FOLDER "llama-biased", &f16, pool);
    struct model *before = pack_and_open(FAMILIES_FOLDER "llama-biased", &draft, pool);
    struct model *after = pack_and_open(FAMILIES_FOLDER "llama-biased", &final, pool);
    const enum part parts[] = {PART_HEAD,   PART_Q,    PART_K,  PART_V,
                               PART_OUTPUT, PART_GATE, PART_UP, PART_DOWN};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const struct matrix *truth = part_slot(exact, 1, parts[i]).matrix;
        cr_expect_lt(first_column_error(part_slot(after, 1, parts[i]).matrix, truth),
                     first_column_error(part_slot(before, 1, parts[i]).matrix, truth) / 2, "%s",
                     part_entry(1, parts[i]).text);
    }
    model_close(exact);
    model_close(before);
    model_close(after);
}

Test(pack, importance_reaches_every_matrix)
{
    expect_importance_everywhere(FORM_MATRICES);
    expect_importance_everywhere(FORM_RECORDS);
}

static void multiply(const struct matrix *m, const float *input, float *output)
{
    for (int row = 0; row < m->rows; row++) {
        float weights[MAX_ROW];
        row_decode(m->type, matrix_row(m, row), m->width, weights);
        output[row] = 0;
        for (int i = 0; i < m->width; i++)
            output[row] += weights[i] * input[i];
    }
}

Test(pack, powerinfers_predictors_score_the_stored_neurons)
{
    const char *const names[] = {"powerinfer-llama", "powerinfer-bamboo", "powerinfer-falcon",
                                 "powerinfer-opt"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct family_case c = family_case_named(names[i]);
        struct model *m = pack_and_open(c.path, &records, pool);
        int last = m->shape.layers - 1;
        const struct predictor *p = &m->predictors[last];
        cr_assert(p->rectified && p->reads_residual && m->predictor_threshold == -0.25F);
        float input[MAX_ROW], hidden[MAX_ROW], scores[MAX_ROW];
        row_decode(m->embedding.type, m->embedding.data, m->shape.width, input);
        multiply(&p->project.matrix, input, hidden);
        for (int r = 0; r < p->project.matrix.rows; r++)
            hidden[r] = fmaxf(hidden[r], 0);
        multiply(&p->score.matrix, hidden, scores);
        const json_t *expected = json_object_get(c.answer, "predictor_scores");
        for (int n = 0; n < m->layers[last].ffn.neurons; n++) {
            double want =
                json_number_value(json_array_get(expected, m->layers[last].ffn.source_index[n]));
            cr_assert(fabs(scores[n] - want) <= 1e-3, "%s, neuron %d", c.name, n);
        }
        model_close(m);
    }
}

Test(pack, activation_files_order_records_and_are_matched_by_number)
{
    struct model *m = pack_and_open(FAMILIES_FOLDER "powerinfer-llama", &records, pool);
    cr_assert(m->shape.layers == 12 && m->layers->ffn.neurons == 64);
    for (int layer = 0; layer < 12; layer++) {
        const struct ffn *l = &m->layers[layer].ffn;
        for (int n = 0; n < 64; n++) {
            float row[MAX_ROW], squares = 0;
            row_decode(l->down.matrix.type, matrix_row(&l->down.matrix, n), m->shape.width, row);
            for (int i = 0; i < m->shape.width; i++)
                squares += row[i] * row[i];
            cr_assert(m->activation_counts[layer * 64 + n] == 63 - n &&
                          (7 * l->source_index[n] + layer) % 64 == 63 - n &&
                          fabsf(l->down_norm[n] / sqrtf(squares) - 1) <= 1e-5F,
                      "layer %d, place %d", layer, n);
        }
    }
    model_close(m);
}

Test(pack, an_order_that_loses_a_neuron_is_refused)
{
    int32_t order[96];
    struct pack_settings settings = records;
    settings.layers = (struct pack_layer[]){{0}, {.order = order}};
    for (int n = 0; n < 96; n++)
        order[n] = MIN(n + 1, 95);
    assert_fails(try_packing(FAMILIES_FOLDER "llama", settings, NULL), "order for layer 1");
}

Test(pack, weights_that_are_not_numbers_are_refused)
{
    const char *const paths[] = {FAMILIES_FOLDER "llama.gguf",
                                 FAMILIES_FOLDER "powerinfer-llama/model.gguf"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct buffer bytes = bytes_of(paths[i]);
        memset(bytes.data + bytes.size / 2, 0xff, 64);
        put_bytes(scratch_path("spoilt.gguf"), bytes.data, bytes.size);
        buffer_free(&bytes);
        assert_fails(try_packing(scratch_path("spoilt.gguf"), (struct pack_settings){0}, NULL),
                     "not numbers");
    }
}

struct watcher {
    int reports, stop_at;
    double share;
};

static bool watch(void *context, const char *stage, double done, double total)
{
    struct watcher *w = context;
    cr_assert(strcmp(stage, "packing") == 0 && done / total >= w->share && done <= total);
    w->share = done / total;
    return ++w->reports != w->stop_at;
}

Test(pack, stopping_at_any_report_leaves_nothing)
{
    struct watcher whole = {0};
    cr_assert(try_packing(FAMILIES_FOLDER "llama", (struct pack_settings){0},
                          &(struct progress){watch, &whole}));
    cr_assert(whole.share == 1 && whole.reports > 10);
    for (int stop = 1; stop <= whole.reports; stop++) {
        struct progress progress = {watch, &(struct watcher){.stop_at = stop}};
        cr_assert_not(try_packing(FAMILIES_FOLDER "llama", (struct pack_settings){0}, &progress));
        cr_assert(err.cancelled);
    }
}

/* At the first report, moves the source if `new_path` is set, and cuts it unless `size` is 0. */
struct meddler {
    const char *path, *new_path;
    off_t size;
};

static bool meddle(void *context, const char *stage, double done, double total)
{
    (void)stage, (void)total;
    const struct meddler *m = context;
    if (done == 0 && m->size)
        cr_assert_eq(truncate(m->path, m->size), 0);
    if (done == 0 && m->new_path)
        cr_assert_eq(rename(m->path, m->new_path), 0);
    return true;
}

static bool pack_while_meddling(off_t size, const char *new_path)
{
    struct meddler m = {scratch_copy(FAMILIES_FOLDER "llama.gguf", "model.gguf"), new_path, size};
    return try_packing(m.path, (struct pack_settings){0}, &(struct progress){meddle, &m});
}

Test(pack, a_source_that_is_cut_meanwhile_is_reported)
{
    struct stat whole;
    cr_assert_eq(stat(FAMILIES_FOLDER "llama.gguf", &whole), 0);
    assert_fails(pack_while_meddling(100, NULL), "model.gguf changed while it was being read");
    assert_fails(pack_while_meddling(whole.st_size - 1, NULL), "changed"); /* no page is lost */
    assert_fails(pack_while_meddling(100, scratch_path("moved")), "can no longer be read");
    cr_assert(pack_while_meddling(0, scratch_path("moved")), "%s", err.message);
}

Test(pack, a_failed_write_leaves_nothing)
{
    struct rlimit usual;
    cr_assert(getrlimit(RLIMIT_FSIZE, &usual) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    bool ok = false;
    rlim_t limit = 0;
    for (; !ok; limit += 3000) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max});
        ok = try_packing(FAMILIES_FOLDER "llama", (struct pack_settings){0}, NULL);
        setrlimit(RLIMIT_FSIZE, &usual);
        cr_assert(ok || strstr(err.message, "cannot write"), "%s", err.message);
    }
    cr_assert_gt(limit, 60000);
}

/* A Llama of 14 GiB a layer, in a file of holes. With `shared`, all tensors have the same bytes. */
static const char *write_hollow_model(int layers, bool shared)
{
    const uint64_t width = 1 << 15;
    static const char *const names[] = {
        "input_layernorm",  "post_attention_layernorm", "self_attn.q_proj", "self_attn.k_proj",
        "self_attn.v_proj", "self_attn.o_proj",         "mlp.gate_proj",    "mlp.up_proj",
        "mlp.down_proj",
    };
    json_t *header = json_object();
    uint64_t end = 0, size = 0;
    for (int i = -2; i < 9 * layers; i++) {
        char name[64];
        if (i < 0)
            snprintf(name, sizeof name, "%s.weight", i == -1 ? "norm" : "embed_tokens");
        else
            snprintf(name, sizeof name, "layers.%d.%s.weight", i / 9, names[i % 9]);
        json_int_t start = shared ? 0 : end;
        end = start + 2 * width * (strstr(name, "norm") ? 1 : width);
        size = MAX(size, end);
        json_t *shape = json_pack(strstr(name, "norm") ? "[I]" : "[II]", width, width);
        json_object_set_new(header, name,
                            json_pack("{s:s, s:o, s:[II]}", "dtype", "F16", "shape", shape,
                                      "data_offsets", start, end));
    }
    char *text = json_dumps(header, 0);
    struct buffer bytes = {0};
    buffer_append(&bytes, &(uint64_t){strlen(text)}, 8);
    buffer_add(&bytes, text);
    put_bytes(scratch_path("model.safetensors"), bytes.data, bytes.size);
    cr_assert_eq(truncate(scratch_path("model.safetensors"), (off_t)(bytes.size + size)), 0);
    buffer_truncate(&bytes, 0);
    buffer_printf(
        &bytes,
        "{\"model_type\": \"llama\", \"num_hidden_layers\": %d, \"hidden_size\": 32768,"
        " \"intermediate_size\": 32768, \"vocab_size\": 32768, \"num_attention_heads\": 128,"
        " \"tie_word_embeddings\": true}",
        layers);
    const char *config = scratch_file("config.json", bytes.data);
    buffer_free(&bytes);
    free(text);
    json_decref(header);
    return config;
}

Test(pack, free_space_is_checked_before_any_work)
{
    struct statvfs disk;
    cr_assert_eq(statvfs(scratch_path(""), &disk), 0);
    uint64_t layers = (uint64_t)disk.f_bavail * disk.f_frsize / (14ULL << 30) + 2;
    if (layers > 256 || !disk.f_blocks)
        cr_skip_test("the disk has room for any model");
    struct watcher watcher = {.stop_at = 1};
    assert_fails(try_packing(write_hollow_model((int)layers, false),
                             (struct pack_settings){.precision = PRECISION_F16},
                             &(struct progress){watch, &watcher}),
                 "not enough disk space");
    cr_assert_eq(watcher.reports, 0);
}

Test(pack, a_small_file_cannot_ask_for_a_huge_pack)
{
    assert_fails(source_open(write_hollow_model(2, true), &err), "overlap");
}

Test(pack, the_source_is_left_as_it_was)
{
    const char *path = scratch_copy(FAMILIES_FOLDER "llama.gguf", "model.gguf");
    struct stat before, after;
    cr_assert(chmod(path, 0400) == 0 && stat(path, &before) == 0);
    cr_assert(try_packing(path, (struct pack_settings){0}, NULL), "%s", err.message);
    cr_assert(stat(path, &after) == 0 &&
              !memcmp(&before.st_ctim, &after.st_ctim, sizeof after.st_ctim));
    struct buffer original = bytes_of(FAMILIES_FOLDER "llama.gguf"), now = bytes_of(path);
    cr_assert(original.size == now.size && !memcmp(original.data, now.data, now.size));
    buffer_free(&original);
    buffer_free(&now);
}
