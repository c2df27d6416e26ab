#include "app/evaluate/questions.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/base/json.h"

#define BLANKS " \t\n"

bool questions_recognize(const char *name, const char *text)
{
    const char *dot = strrchr(name, '.');
    if (dot &&
        (!strcasecmp(dot, ".jsonl") || !strcasecmp(dot, ".ndjson") || !strcasecmp(dot, ".json")))
        return true;
    text += strspn(text, BLANKS);
    size_t size = strnlen(text, 1 << 16);
    return (*text == '{' || *text == '[') &&
           (memmem(text, size, "\"choices\"", 9) || memmem(text, size, "\"query\"", 7));
}

static bool is_filled(const json_t *string)
{
    const char *text = json_string_value(string);
    return text && text[strspn(text, BLANKS)];
}

/* NULL if nothing is wrong. */
static const char *find_fault(const json_t *object)
{
    const json_t *choices = json_object_get(object, "choices");
    size_t count = json_array_size(choices);
    int64_t gold;
    if (!json_is_object(object))
        return "should be one object, such as {\"query\": \"2 + 2 =\", \"choices\": [\"4\", "
               "\"5\"], \"gold\": 0}";
    if (!is_filled(json_object_get(object, "query")))
        return "needs a \"query\": a string that is not blank";
    if (count < 2 || count > MAX_CHOICES)
        return "needs \"choices\": a list of 2 to 64 strings";
    for (size_t i = 0; i < count; i++)
        if (!is_filled(json_array_get(choices, i)))
            return "has a choice that is blank, or is not a string";
    if (!json_get_integer(object, "gold", &gold) || gold < 0 || (size_t)gold >= count)
        return "needs \"gold\": the number of the right choice, counting from 0";
    return NULL;
}

static void add_text(struct questions *q, const json_t *string)
{
    const char *text = json_string_value(string);
    buffer_append(&q->texts, text, strlen(text) + 1);
}

/* `object` has no fault. */
static bool keep_question(struct questions *q, const json_t *object, int line, struct error *err)
{
    if (!array_reserve(&q->items, &q->capacity, q->count + 1, sizeof *q->items))
        return fail_memory(err);
    const json_t *query = json_object_get(object, "query");
    const json_t *choices = json_object_get(object, "choices");
    size_t count = json_array_size(choices);
    int gold = (int)json_number_value(json_object_get(object, "gold"));
    q->items[q->count++] = (struct question){q->texts.size, (int)count, gold, line};
    q->choices_in_all += count;
    add_text(q, query);
    for (size_t i = 0; i < count; i++) {
        const json_t *choice = json_array_get(choices, i);
        add_text(q, choice);
        q->answered_bytes += json_string_length(query) + json_string_length(choice);
    }
    return !q->texts.failed || fail_memory(err);
}

static bool check_size(const struct questions *q, const char *name, struct error *err)
{
    int line = q->items[q->count - 1].line;
    if (q->choices_in_all > MAX_CHOICES_IN_ALL)
        return fail(err, "%s has over %d choices by line %d; take fewer questions with --limit",
                    name, MAX_CHOICES_IN_ALL, line);
    if (q->answered_bytes > MAX_ANSWERED_BYTES)
        return fail(err,
                    "%s: by line %d the choices, each with its query, come to over %d MiB; take "
                    "fewer questions with --limit",
                    name, line, MAX_ANSWERED_BYTES >> 20);
    return true;
}

static bool add_question(struct questions *q, const char *text, size_t size, const char *name,
                         int line, struct error *err)
{
    char place[32];
    snprintf(place, sizeof place, "line %d", line);
    json_t *object = json_parse(text, size, place, err);
    if (!object)
        return fail(err, "%s: %s; each question needs a line of its own", name, err->message);
    const char *fault = find_fault(object);
    bool ok = fault ? fail(err, "%s: %s %s", name, place, fault)
                    : keep_question(q, object, line, err) && check_size(q, name, err);
    json_decref(object);
    return ok;
}

bool questions_parse(struct questions *q, const char *text, const char *name, int limit,
                     struct error *err)
{
    if (text[strspn(text, BLANKS)] == '[')
        return fail(err,
                    "%s starts a JSON list, but each question needs a line of its own; convert it "
                    "with `jq -c '.[]'`",
                    name);
    for (int line = 1; *text && (!limit || q->count < limit); line++) {
        size_t size = strcspn(text, "\n");
        if (strspn(text, " \t") < size && !add_question(q, text, size, name, line, err))
            return false;
        text += size + (text[size] == '\n');
    }
    return q->count || fail(err, "%s holds no questions", name);
}

void questions_free(struct questions *q)
{
    buffer_free(&q->texts);
    free(q->items);
    *q = (struct questions){0};
}
