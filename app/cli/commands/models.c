/* hearth models: what is on disk and how large it is, and removing what Hearth keeps for one. */

#include <string.h>

#include "app/cli/commands.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "data/catalog.h"

static json_t *catalog_json(const struct catalog *catalog)
{
    json_t *models = json_array();
    for (size_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *m = &catalog->items[i];
        json_array_append_new(
            models, json_pack("{so so ss sb sI sI}", "name", output_string(m->name), "label",
                              output_string(m->label), "origin", model_origin_name(m->origin),
                              "complete", m->complete, "source_bytes", (json_int_t)m->source_bytes,
                              "prepared_bytes", (json_int_t)m->prepared_bytes));
    }
    return json_pack("{so}", "models", models);
}

static struct short_text format_size(uint64_t bytes)
{
    return bytes ? format_bytes(bytes) : (struct short_text){"-"};
}

static void print_catalog(const struct catalog *catalog)
{
    if (catalog->count == 0) {
        console_notice("No models yet: `hearth pull " DEFAULT_MODEL "` gets one.");
        return;
    }
    uint64_t own_bytes = 0;
    printf("%9s %9s  %-12s %s\n", "size", "prepared", "kept by", "model");
    for (size_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *m = &catalog->items[i];
        bool downloaded = m->origin == ORIGIN_DOWNLOAD;
        printf("%9s %9s  %-12s ", format_size(m->source_bytes).text,
               format_size(m->prepared_bytes).text,
               m->origin == ORIGIN_FILE ? "you" : model_origin_name(m->origin));
        console_write(stdout, m->name);
        puts(m->complete ? "" : downloaded ? " (unfinished)" : " (gone)");
        own_bytes += m->prepared_bytes + (downloaded ? m->source_bytes : 0);
    }
    if (own_bytes)
        printf("Hearth's own files take %s; `hearth models rm MODEL` removes a model's.\n",
               format_bytes(own_bytes).text);
}

static bool list_models(bool json, struct error *err)
{
    struct catalog catalog;
    bool ok = catalog_list(&catalog, err) && (!json || output_print(catalog_json(&catalog), err));
    if (ok && !json)
        print_catalog(&catalog);
    catalog_free(&catalog);
    return ok;
}

static bool remove_model(const char *name, bool json, struct error *err)
{
    uint64_t freed;
    if (!catalog_remove(name, &freed, err))
        return false;
    if (json)
        return output_print(json_pack("{sI}", "freed_bytes", (json_int_t)freed), err);
    printf("Freed %s.\n", format_bytes(freed).text);
    return true;
}

bool command_models(const struct settings *settings, struct error *err)
{
    char **words = settings->operands;
    int count = settings->operand_count;
    if (count == 0 || (count == 1 && strcmp(words[0], "list") == 0))
        return list_models(settings->json, err);
    if (count == 2 && strcmp(words[0], "rm") == 0)
        return remove_model(words[1], settings->json, err);
    return fail_usage(err, "models takes nothing, or rm and a model's name");
}
