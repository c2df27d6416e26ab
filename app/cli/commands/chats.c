/* hearth chats: list, show, search, export, import and remove stored chats. */

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "app/cli/commands.h"
#include "app/cli/suggest.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "data/transfer.h"
#include "engine/base/buffer.h"

struct request {
    const struct settings *settings;
    struct chats *db;
    const char *operand; /* the words after the action, joined; NULL if there are none */
};

static struct short_text format_time(int64_t seconds)
{
    struct short_text out = {"?"};
    struct tm local;
    if (localtime_r(&(time_t){seconds}, &local))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M", &local);
    return out;
}

/* A title may hold line breaks, which would pass for further rows. */
static void print_on_one_line(const char *text)
{
    char *line = strndup(text, strcspn(text, "\n"));
    console_write(stdout, line ? line : "");
    putchar('\n');
    free(line);
}

static json_t *list_json(const struct chat_list *list)
{
    json_t *chats = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const struct chat_summary *c = &list->items[i];
        json_array_append_new(
            chats, json_pack("{sI so sI so so sb}", "id", (json_int_t)c->id, "title",
                             output_string(c->title), "updated", (json_int_t)c->updated, "model",
                             output_string(*c->model ? c->model : NULL), "preview",
                             output_string(c->preview), "scripted", c->scripted));
    }
    return json_pack("{so}", "chats", chats);
}

static void print_list(const struct chat_list *list, bool searched)
{
    if (list->count == 0)
        console_notice(searched ? "No chat has those words."
                                : "No chats yet: `hearth` starts one.");
    for (size_t i = 0; i < list->count; i++) {
        const struct chat_summary *c = &list->items[i];
        if (!searched && i > 0 && c->scripted && !c[-1].scripted)
            printf("\nFrom scripts:\n");
        printf("%6" PRId64 "  %s  ", c->id, format_time(c->updated).text);
        print_on_one_line(c->title);
        if (c->message) {
            printf("%8s", "");
            print_on_one_line(c->preview);
        }
    }
}

static bool list(const struct request *r, struct error *err)
{
    struct chat_list found;
    size_t limit = r->settings->limit;
    bool ok = r->settings->json && !r->operand
                  ? chats_list(r->db, limit, &found, err)
                  : chats_search(r->db, r->operand ? r->operand : "", limit, &found, err);
    if (ok && r->settings->json)
        ok = output_print(list_json(&found), err);
    else if (ok)
        print_list(&found, r->operand);
    chat_list_free(&found);
    return ok;
}

static void print_turn(const char *speaker, const struct chat_message *m)
{
    printf("\n%s", speaker);
    if (m->branches > 1)
        printf(" (%d of %d)", m->branch, m->branches);
    printf(":\n");
    if (m->thinking) {
        printf("<think>");
        console_write(stdout, m->thinking);
        printf("</think>\n");
    }
    console_write(stdout, m->content);
    putchar('\n');
}

static void print_chat(const struct chat *chat)
{
    printf("%" PRId64 "  %s  ", chat->id, format_time(chat->updated).text);
    print_on_one_line(chat->title);
    if (chat->settings.system)
        print_turn("system", &(struct chat_message){.content = chat->settings.system});
    for (size_t i = 0; i < chat->count; i++)
        print_turn(chat_role_name(chat->messages[i].role), &chat->messages[i]);
}

static bool show(const struct request *r, struct error *err)
{
    int64_t id;
    struct chat chat = {0};
    bool ok = chats_find(r->db, r->operand, &id, err) && chats_load(r->db, id, &chat, err);
    if (ok && r->settings->json)
        ok = output_print(chat_json(&chat), err);
    else if (ok)
        print_chat(&chat);
    chat_free(&chat);
    return ok;
}

static bool export_inert(struct chats *db, int64_t id, enum export_format format, struct error *err)
{
    char *text = NULL;
    size_t size;
    FILE *memory = open_memstream(&text, &size);
    if (!memory)
        return fail_memory(err);
    bool ok = chats_export(db, id, format, memory, err);
    fclose(memory);
    if (ok)
        console_write(stdout, text);
    free(text);
    return ok;
}

static bool export(const struct request *r, struct error *err)
{
    const char *asked = r->settings->format;
    bool markdown = asked && strcmp(asked, "markdown") == 0 && !r->settings->json;
    enum export_format format = markdown ? EXPORT_MARKDOWN : EXPORT_JSON;
    int64_t id = 0;
    if (r->operand && !chats_find(r->db, r->operand, &id, err))
        return false;
    if (isatty(STDOUT_FILENO))
        return export_inert(r->db, id, format, err);
    return chats_export(r->db, id, format, stdout, err) || console_output_closed();
}

static json_t *omissions_json(const struct imported *done)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < COUNT_OF(done->left_out) && done->left_out[i].count; i++)
        json_object_set_new(counts, done->left_out[i].what,
                            json_integer((json_int_t)done->left_out[i].count));
    return counts;
}

static bool import(const struct request *r, struct error *err)
{
    struct imported done;
    const char *path = strcmp(r->operand, "-") == 0 ? NULL : r->operand;
    if (!chats_import_file(r->db, path, console_progress(), &done, err))
        return false;
    console_progress_end();
    struct buffer omissions = {0};
    imported_describe_omissions(&done, &omissions);
    if (omissions.size)
        console_notice("%s", omissions.data);
    buffer_free(&omissions);
    if (r->settings->json)
        return output_print(json_pack("{sI sI so so}", "chat_count", (json_int_t)done.chats,
                                      "message_count", (json_int_t)done.messages, "chat_id",
                                      done.chats ? json_integer(done.last_chat) : json_null(),
                                      "left_out", omissions_json(&done)),
                            err);
    printf("Imported %zu message%s ", done.messages, done.messages == 1 ? "" : "s");
    if (done.chats == 1)
        printf("as chat %" PRId64 ".\n", done.last_chat);
    else
        printf("in %zu chats.\n", done.chats);
    return true;
}

/* Only by id: the start of a title is too loose for what cannot be undone. */
static bool find_all(const struct request *r, json_t *ids, struct error *err)
{
    for (int i = 1; i < r->settings->operand_count; i++) {
        const char *word = r->settings->operands[i];
        int64_t id;
        if (word[strspn(word, "0123456789")])
            return fail_usage(err, "rm takes the ids of chats, which `hearth chats list` shows");
        if (!chats_find(r->db, word, &id, err))
            return false;
        bool repeated = false;
        for (size_t j = 0; j < json_array_size(ids); j++)
            repeated |= json_integer_value(json_array_get(ids, j)) == id;
        if (!repeated && json_array_append_new(ids, json_integer(id)) != 0)
            return fail_memory(err);
    }
    return true;
}

/* One wrong id removes nothing. */
static bool remove_chats(const struct request *r, struct error *err)
{
    json_t *ids = json_array();
    bool ok = find_all(r, ids, err);
    for (size_t i = 0; ok && i < json_array_size(ids); i++) {
        int64_t id = json_integer_value(json_array_get(ids, i));
        ok = console_interrupted() ? fail_cancelled(err) : chats_delete(r->db, id, NULL, err);
        console_progress_end();
        if (ok && !r->settings->json)
            printf("Removed chat %" PRId64 ".\n", id);
    }
    if (ok && r->settings->json)
        ok = output_print(json_pack("{sO sO}", "removed", json_array_get(ids, 0), "ids", ids), err);
    json_decref(ids);
    return ok;
}

static const struct action {
    const char *name;
    bool (*run)(const struct request *r, struct error *err);
    const char *needs;
} actions[] = {
    {"list", list, NULL},     {"show", show, NULL},         {"search", list, "some text"},
    {"export", export, NULL}, {"import", import, "a file"}, {"rm", remove_chats, "a chat's id"},
};

static const struct action *find_action(const char *name, struct error *err)
{
    struct suggestion nearest = suggestion_for(name, strlen(name));
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(actions[i].name, name) == 0)
            return &actions[i];
        suggestion_offer(&nearest, actions[i].name);
    }
    if (nearest.word)
        fail_usage(err, "chats has no action '%s'; did you mean '%s'?", name, nearest.word);
    else
        fail_usage(err, "chats has no action '%s'", name);
    return NULL;
}

bool command_chats(const struct settings *settings, struct error *err)
{
    const struct action *action =
        find_action(settings->operand_count ? settings->operands[0] : "list", err);
    if (!action)
        return false;
    if (action->needs && settings->operand_count < 2)
        return fail_usage(err, "chats %s needs %s", action->name, action->needs);
    struct buffer words = {0};
    for (int i = 1; i < settings->operand_count; i++)
        buffer_printf(&words, "%s%s", i > 1 ? " " : "", settings->operands[i]);
    struct request request = {settings, chats_open_watched(NULL, console_progress(), err),
                              words.data};
    bool ok = request.db && (!words.failed || fail_memory(err)) && action->run(&request, err);
    chats_close(request.db);
    buffer_free(&words);
    return ok;
}
