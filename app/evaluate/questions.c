#include "app/evaluate/questions.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/base/buffer.h"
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

static bool add_question(struct questions *q, const char *text, size_t size, const char *name,
                         int line, struct error *err)
{
    if (!array_reserve(&q->items, &q->capacity, q->count + 1, sizeof *q->items))
        return fail_memory(err);
    char place[32];
    snprintf(place, sizeof place, "line %d", line);
    json_t *object = json_parse(text, size, place, err);
    if (!object)
        return fail(err, "%s: %s; each question needs a line of its own", name, err->message);
    q->items[q->count++] = (struct question){object, line};
    const char *fault = find_fault(object);
    return !fault || fail(err, "%s: %s %s", name, place, fault);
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
    for (int i = 0; i < q->count; i++)
        json_decref(q->items[i].object);
    free(q->items);
    *q = (struct questions){0};
}
