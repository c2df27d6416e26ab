/* hearth prepare: pack a model, profile it and fit its selectors, then say what they achieve. */
#include <string.h>

#include "app/cli/commands.h"
#include "app/model/loader.h"
#include "app/model/prepare_child.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "data/chats.h"

/* Far more than a profile reads, so that what it reads is a sample of many chats. */
enum { CHATS_ENOUGH_BYTES = 16 << 20 };

static bool gather_chats(struct chats *db, struct buffer *text, struct error *err)
{
    struct chat_list list = {0};
    bool ok = chats_list(db, 0, &list, err);
    for (size_t i = 0; ok && i < list.count && text->size < CHATS_ENOUGH_BYTES; i++) {
        struct chat chat = {0};
        ok = chats_load(db, list.items[i].id, &chat, err);
        for (size_t m = 0; m < chat.count && text->size < CHATS_ENOUGH_BYTES; m++)
            buffer_printf(text, "%s\n\n", chat.messages[m].content);
        chat_free(&chat);
    }
    chat_list_free(&list);
    return ok && (!text->failed || fail_memory(err));
}

static bool corpus_from_chats(struct corpus *corpus, struct error *err)
{
    struct buffer text = {0};
    struct chats *db = chats_open(NULL, err);
    bool ok = db && gather_chats(db, &text, err);
    if (ok && text.size < CORPUS_MIN_BYTES)
        ok = fail(err,
                  "your chats hold %zu bytes of text, and a profile needs %d; chat some more, "
                  "or leave out --from-chats",
                  text.size, CORPUS_MIN_BYTES);
    ok = ok && corpus_from_text(corpus, "chats", text.data, text.size, err);
    chats_close(db);
    buffer_free(&text);
    return ok;
}

static bool open_corpus(struct corpus *corpus, const struct settings *s, struct error *err)
{
    if (s->corpus_path && s->from_chats)
        return fail_usage(err, "give --corpus or --from-chats, not both");
    if (s->from_chats)
        return corpus_from_chats(corpus, err);
    if (strcmp(s->corpus_path, "bundled") == 0 && !file_exists(s->corpus_path))
        return corpus_bundled(corpus, err);
    return corpus_from_file(corpus, s->corpus_path, err);
}

static struct loaded_model *prepare(const struct settings *given, struct error *err)
{
    struct settings own = *given, *s = &own;
    s->template_path = NULL; /* none is needed, so a broken one must not matter */
    const struct listener *listener = s->report ? prepare_child_reporter() : NULL;
    if (!s->corpus_path && !s->from_chats)
        return loader_open(s, NEED_CHAT, listener, err);
    struct corpus corpus;
    if (!open_corpus(&corpus, s, err))
        return NULL;
    struct loaded_model *m = loader_open_fitted_to(s, &corpus, listener, err);
    corpus_close(&corpus);
    return m;
}

static json_t *level_object(const struct loaded_model *m, double budget)
{
    if (m->prepared < PREPARED_SELECTORS)
        return json_null();
    struct forecast f = preparation_forecast(m->preparation, budget);
    return json_pack("{sf so so so}", "budget", budget, "kl", output_number(f.kl), "kl_p99",
                     output_number(f.kl_p99), "ffn_share", output_number(f.ffn_share));
}

static bool print_json(struct loaded_model *m, double sparsity, struct error *err)
{
    const struct profile *profile = m->preparation ? preparation_profile(m->preparation) : NULL;
    /* clang-format off */
    return output_print(json_pack("{so ss sI so so so so}",
        "model", output_string(m->name),
        "weights", m->weights,
        "pack_bytes", (json_int_t)m->model->file.size,
        "corpus", output_string(profile ? profile->corpus_name : NULL),
        "safe", level_object(m, SPARSITY_SAFE),
        "fast", level_object(m, SPARSITY_FAST),
        "layers", output_layers(m->model, NULL, loader_selectors(m, sparsity), NULL)), err);
    /* clang-format on */
}

static void print_level(const struct loaded_model *m, double budget)
{
    struct forecast f = preparation_forecast(m->preparation, budget);
    if (!isnan(f.kl))
        printf("  %s: reads %s of the FFN, at a KL of about %.2g from dense on held-back text\n",
               sparsity_name(budget), format_share(f.ffn_share).text, f.kl);
}

static void print_summary(const struct loaded_model *m)
{
    console_write(stdout, m->title);
    printf(" is ready: %s weights, %s", m->weights, format_bytes(m->model->file.size).text);
    if (!m->preparation) {
        puts(model_kind_is_mixture(m->kind) ? "." : ", for dense use.");
        return;
    }
    const struct profile *profile = preparation_profile(m->preparation);
    printf(", profiled on %d tokens (", profile->tokens);
    console_write(stdout, profile->corpus_name);
    printf(").\n");
    print_level(m, SPARSITY_SAFE);
    print_level(m, SPARSITY_FAST);
}

bool command_prepare(const struct settings *settings, struct error *err)
{
    struct loaded_model *m = prepare(settings, err);
    bool ok = m && (!settings->json || print_json(m, settings->sparsity, err));
    if (ok && !settings->json && !settings->report)
        print_summary(m);
    loader_close(m);
    return ok;
}
