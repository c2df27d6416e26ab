#include "engine/text/jinja.h"

#include <stdlib.h>
#include <string.h>

#include "engine/text/jinja/interpreter.h"

struct jinja {
    struct machine machine; /* holds the tree */
    struct text source;     /* only while compiling */
    const struct node *statements;
};

static void compile(struct machine *m, void *context)
{
    struct jinja *template = context;
    template->statements = parse_template(m, lex(m, template->source));
}

struct jinja *jinja_compile(const char *source, size_t size, struct error *err)
{
    if (size > JINJA_MAX_SOURCE_BYTES) {
        fail(err, "it is longer than the limit of %d bytes", JINJA_MAX_SOURCE_BYTES);
        return NULL;
    }
    struct jinja *template = malloc(sizeof *template);
    if (!template) {
        fail_memory(err);
        return NULL;
    }
    *template = (struct jinja){.machine.err = err, .source = {source, size, NULL}};
    if (machine_run(&template->machine, compile, template))
        return template;
    jinja_free(template);
    return NULL;
}

void jinja_free(struct jinja *template)
{
    if (template)
        machine_free(&template->machine);
    free(template);
}

struct rendering {
    const struct jinja *template;
    const struct jinja_input *input;
    struct text result;
};

static void render(struct machine *m, void *context)
{
    struct rendering *r = context;
    struct value variables = value_from_json(m, r->input->variables, r->input);
    r->result = interpret(m, r->template->statements, *variables.entries);
}

static bool copy_out(struct text text, struct jinja_output *output, struct error *err)
{
    if (!(output->text = calloc(2, text.size + 1)))
        return fail_memory(err);
    output->marks = output->text + text.size + 1;
    output->size = text.size;
    if (text.size) {
        memcpy(output->text, text.data, text.size);
        memcpy(output->marks, text_marks(text), text.size);
    }
    return true;
}

bool jinja_render(const struct jinja *template, const struct jinja_input *input,
                  struct jinja_output *output, struct error *err)
{
    struct machine m = {.line = 1, .now = input->now, .err = err};
    struct rendering rendering = {template, input, {0}};
    *output = (struct jinja_output){0};
    bool ok = machine_run(&m, render, &rendering) && copy_out(rendering.result, output, err);
    output->refused = m.refused;
    machine_free(&m);
    return ok;
}

void jinja_output_free(struct jinja_output *output)
{
    free(output->text);
    *output = (struct jinja_output){0};
}
