#include <stdio.h>
#include <stdlib.h>

#include "engine/text/jinja.h"
#include "tests/support/scratch.h"
#include "tests/unit/text/support.h"

/* The output's text is NULL on failure. */
static struct jinja_output render(const char *source, struct jinja_input input, struct error *err)
{
    struct jinja_output output = {0};
    struct jinja *template = jinja_compile(source, strlen(source), err);
    if (template)
        jinja_render(template, &input, &output, err);
    jinja_free(template);
    return output;
}

Test(jinja, snippets_render_or_fail_as_in_jinja2)
{
    json_t *document = read_document(FIXTURES "rendered.json");
    const json_t *expected = json_object_get(document, "snippets");
    struct jinja_input input = {.variables = json_array_get(json_object_get(document, "chats"), 1)};
    struct buffer snippets = bytes_of(FIXTURES "snippets.jinja");
    size_t count = 0;
    for (char *source = snippets.data, *end; source; source = end ? end + 6 : NULL) {
        if ((end = strstr(source, "\n====\n")))
            *end = '\0';
        struct error err;
        struct jinja_output output = render(source, input, &err);
        const char *wanted = json_string_value(json_array_get(expected, count++));
        cr_expect(wanted && output.text ? !strcmp(output.text, wanted) : !wanted && !output.text,
                  "%s\n got: %s\nwant: %s", source, output.text ? output.text : err.message,
                  wanted ? wanted : "a failure");
        jinja_output_free(&output);
    }
    cr_assert_eq(count, json_array_size(expected));
    buffer_free(&snippets);
    json_decref(document);
}

Test(jinja, real_templates_render_byte_for_byte)
{
    const char *folder = shared_data_path("templates"), *name;
    json_t *document = read_document(FIXTURES "rendered.json"), *digests, *chat;
    time_t now = json_integer_value(json_object_get(document, "now"));
    setenv("TZ", "UTC", 1);
    tzset();
    json_object_foreach (json_object_get(document, "templates"), name, digests) {
        char *path = string_format("%s/%s", folder, name);
        struct buffer source = bytes_of(path);
        size_t i;
        json_array_foreach (json_object_get(document, "chats"), i, chat) {
            struct error err = {0};
            struct jinja_output output =
                render(source.data, (struct jinja_input){chat, .now = now}, &err);
            const char *wanted = json_string_value(json_array_get(digests, i));
            cr_expect(wanted && output.text
                          ? !strcmp(digest_of(output.text, output.size).hex, wanted)
                          : !wanted && !output.text,
                      "%s, chat %zu: %s", name, i, err.message);
            jinja_output_free(&output);
        }
        buffer_free(&source);
        free(path);
    }
    json_decref(document);
}

static void mark_all(const void *context, const json_t *object, const char *key, char *marks)
{
    (void)context;
    memset(marks, 1, json_string_length(json_object_get(object, key)));
}

/* The marked words are made of x and <, and the template's own text of anything else. */
Test(jinja, marks_follow_bytes_through_every_operation)
{
    json_t *variables = json_pack("{s:s}", "w", "x<xx");
    struct error err;
    struct jinja_output output = render(
        "a{{ 'b' + w ~ 'c' }}{{ w[1:] }}{{ w[::-1] }}{{ w * 2 }}{{ ('d' + w) | upper | lower | "
        "trim }}"
        "{{ w.split('<') | join('e') }}{{ w | replace('xx', 'f') }}{{ [w] | tojson }}{{ [w] }}"
        "{{ 'g{}'.format(w) }}{{ 'h%s' % w }}{% for c in w %}{{ c }}i{% endfor %}"
        "{% macro m(v) %}j{{ v }}{% endmacro %}{{ m(w) | indent }}{{ w.rsplit('<', 1)[0] }}",
        (struct jinja_input){variables, .mark = mark_all}, &err);
    cr_assert_not_null(output.text, "%s", err.message);
    for (size_t i = 0; i < output.size; i++)
        cr_assert_eq(output.marks[i], output.text[i] == 'x' || output.text[i] == '<',
                     "byte %zu of %s", i, output.text);
    jinja_output_free(&output);
    json_decref(variables);
}

static void expect_failure(const char *source, const char *words)
{
    struct error err;
    json_t *variables = json_object();
    cr_assert_null(render(source, (struct jinja_input){.variables = variables}, &err).text, "%.80s",
                   source);
    assert_mentions(err.message, words);
    json_decref(variables);
}

Test(jinja, failures_name_the_line_and_the_cause)
{
    expect_failure("a\r\n{# \n #}\n{{ tool.name }}", "line 4: 'tool' is undefined");
    expect_failure("{% if true %}\n\n{% endfor %}", "line 3: expected endif");
    expect_failure("{{ 2 ** 64 }}", "too large");
}

Test(jinja, runaway_templates_meet_a_limit, .timeout = 200)
{
    expect_failure(
        "{% set r = range(100000) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
        "steps");
    expect_failure("{% set n = namespace(s='x') %}{% for i in range(99) %}{% set n.s = n.s + n.s "
                   "%}{% endfor %}",
                   "more text");
    expect_failure("{{ 'x' * 10 ** 15 }}", "limit");
    expect_failure("{{ [0] * 20000000 }}", "limit");
    expect_failure("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests");
    expect_failure("{% set n = namespace() %}{% set n.me = n %}{{ n }}", "nests");
}

Test(jinja, deep_or_long_sources_meet_a_limit)
{
    static const char *const shapes[][3] = {
        {"{{", "(", "}}"},
        {"{{", "-", "1}}"},
        {"{{", "not ", "1}}"},
        {"{{1", "+1", "}}"},
        {"{{x", "|d", "}}"},
        {"", "{%if 1%}", ""},
        {"{{", "1 if 1 else ", "1}}"},
        {"", "just over one mebibyte ", ""},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct buffer source = {0};
        buffer_add(&source, shapes[i][0]);
        for (int n = 0; n < 50000; n++)
            buffer_add(&source, shapes[i][1]);
        buffer_add(&source, shapes[i][2]);
        expect_failure(source.data, "limit");
        buffer_free(&source);
    }
}

Test(jinja, output_gathered_in_a_namespace_grows_in_linear_space)
{
    struct error err;
    json_t *variables = json_object();
    struct jinja_output output =
        render("{% set n = namespace(s='', l=[]) %}{% for i in range(50000) %}{% set n.s = n.s + "
               "'0123456789' %}"
               "{% set n.l = n.l + [i] %}{% endfor %}{{ n.s | length + n.l | length }}",
               (struct jinja_input){.variables = variables}, &err);
    cr_assert_not_null(output.text, "%s", err.message);
    cr_assert_str_eq(output.text, "550000");
    jinja_output_free(&output);
    json_decref(variables);
}
