/* Compiles the input as a template, and renders a chat with it twice: the same both times. */
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "engine/text/jinja.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void mark_all(const void *context, const json_t *object, const char *key, char *marks)
{
    (void)context;
    memset(marks, 1, json_string_length(json_object_get(object, key)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct jinja *template = jinja_compile((const char *)data, size, &err);
    if (!template)
        return 0;
    json_t *variables =
        json_pack("{s:[{s:s,s:s},{s:s,s:s}],s:[i,f,b,n]}", "messages", "role", "system", "content",
                  "", "role", "user", "content", " é <think>🦙\n", "tools", 7, 0.5, true);
    struct jinja_input input = {variables, .mark = mark_all};
    struct jinja_output first, second = {0};
    if (jinja_render(template, &input, &first, &err)) {
        bool again = jinja_render(template, &input, &second, &err);
        assert(again && first.size == second.size && !memcmp(first.text, second.text, first.size));
    }
    jinja_output_free(&first);
    jinja_output_free(&second);
    json_decref(variables);
    jinja_free(template);
    return 0;
}
