#include <criterion/criterion.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/base/json.h"

Test(json, what_python_writes_is_read)
{
    const char text[] = "\xef\xbb\xbf{\"huge\": 1000000000000000019884624838656, \"n\": 7, "
                        "\"half\": 0.5, \"top\": -Infinity, \"word\": \"NaN \\\" [\"}";
    json_t *root = json_parse(text, strlen(text), "f", &(struct error){0});
    int64_t n = 0;
    cr_assert(json_get_integer(root, "n", &n));
    cr_assert_not(json_get_integer(root, "huge", &n) || json_get_integer(root, "half", &n) ||
                  json_get_integer(root, "word", &n));
    cr_assert_eq(n, 7);
    cr_assert(!json_has(root, "top") && json_member_is(root, "word", "NaN \" ["));
    json_decref(root);
    root = json_parse("\xff\xfe[\0001\0]\0", 8, "f", &(struct error){0});
    cr_assert_eq(json_array_size(root), 1);
    json_decref(root);
}

static void expect_refusal(const char *text, const char *words)
{
    struct error err;
    cr_assert_null(json_parse(text, strlen(text), "f", &err));
    cr_assert_not_null(strstr(err.message, words), "%s", err.message);
}

Test(json, a_mistake_is_placed_and_a_limit_is_named)
{
    expect_refusal("{\n\"a\": 1,\n}", "line 3");
    expect_refusal("{\"a\": [", "cut short");
    struct buffer text = {0};
    while (text.size <= JSON_MAX_DEPTH)
        buffer_add(&text, "[");
    expect_refusal(text.data, "nested too deeply");
    buffer_truncate(&text, 1);
    for (int i = 0; i < JSON_MAX_VALUES / 4; i++)
        buffer_add(&text, "0,0,0,0,");
    expect_refusal(text.data, "too many values");
    buffer_free(&text);
}
