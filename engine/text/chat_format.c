#include "engine/text/chat_format.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/unicode.h"
#include "engine/text/messages.h"
#include "engine/text/modelfile.h"

/* A base model knows no chat, but has read many transcripts. */
static const char plain_dialogue[] =
    "{% if messages[0].role != 'system' %}"
    "A conversation between a user and a helpful, knowledgeable assistant.\n\n"
    "{% endif %}"
    "{% for m in messages %}"
    "{{ m.content ~ '\\n' if m.role == 'system' else m.role | capitalize ~ ': ' ~ m.content }}\n"
    "{% endfor %}"
    "Assistant:";

struct chat_format {
    const struct tokenizer *tokenizer;
    struct model_notes notes;
    const json_t *modelfile;
    struct jinja *template; /* NULL if it does not compile, and then `problem` says why */
    struct error problem;
    struct markers markers;
    bool plain;
};

/* A model's own broken template is reported only when it is needed: `eval` and --raw need none. */
static bool load_template(struct chat_format *f, const char *path, struct error *err)
{
    struct buffer *source = &f->notes.template;
    if (path) {
        buffer_truncate(source, 0);
        if (!text_read(path, JINJA_MAX_SOURCE_BYTES, source, err))
            return false;
        if (!strstr(source->data, "messages"))
            return fail(err, "%s is not a chat template: it should be Jinja that uses `messages`",
                        path);
    } else if (f->notes.template_problem.message[0]) {
        f->problem = f->notes.template_problem;
        return true;
    }
    if ((f->plain = !source->size))
        f->template = jinja_compile(plain_dialogue, sizeof plain_dialogue - 1, &f->problem);
    else
        f->template = jinja_compile(source->data, source->size, &f->problem);
    return f->template || !path ||
           fail(err, "cannot use the template %s: %s", path, f->problem.message);
}

struct chat_format *chat_format_open(const char *model_path, struct tokenizer *tokenizer,
                                     const char *template_path, struct error *err)
{
    return chat_format_open_with(model_path, tokenizer, template_path, NULL, err);
}

struct chat_format *chat_format_open_with(const char *model_path, struct tokenizer *tokenizer,
                                          const char *template_path, const json_t *modelfile,
                                          struct error *err)
{
    struct chat_format *f = calloc(1, sizeof *f);
    if (!f) {
        fail_memory(err);
        return NULL;
    }
    f->tokenizer = tokenizer;
    f->modelfile = modelfile;
    bool ok = model_notes_read(&f->notes, model_path, err);
    modelfile_amend_notes(modelfile, &f->notes);
    if (ok && load_template(f, template_path, err)) {
        tokenizer_reserve_markers(tokenizer, buffer_text(&f->notes.template));
        markers_learn(&f->markers, tokenizer, f->template, buffer_text(&f->notes.template));
        if (modelfile_add_stops(modelfile, &f->markers, tokenizer, err))
            return f;
    }
    chat_format_close(f);
    return NULL;
}

void chat_format_close(struct chat_format *f)
{
    if (!f)
        return;
    jinja_free(f->template);
    buffer_free(&f->notes.template);
    free(f);
}

enum thinking thinking_from_word(const char *word)
{
    return !word ? THINKING_DEFAULT : !strcmp(word, "on") ? THINKING_ON : THINKING_OFF;
}

bool chat_format_has_template(const struct chat_format *f)
{
    return !f->plain;
}

void chat_format_advise(const struct chat_format *f, struct sampling *sampling)
{
    model_notes_advise(&f->notes, sampling);
}

static bool has_system_words(const struct chat_request *request)
{
    for (int i = 0; i < request->count; i++) {
        const struct chat_turn *turn = &request->turns[i];
        if (!strcmp(turn->role, "system") && turn->content[strspn(turn->content, " \t\r\n")])
            return true;
    }
    return false;
}

static bool run_template(const struct chat_format *f, const struct chat_request *request,
                         struct jinja_output *output, struct error *err)
{
    if (!f->template)
        return fail(
            err, "the model's chat template cannot be read (%s); give another with --template FILE",
            f->problem.message);
    for (enum fitting fitting = 0; fitting < FIT_COUNT; fitting++) {
        json_t *variables = messages_variables(request, &f->markers, f->tokenizer, fitting);
        if (!variables)
            return fail_memory(err);
        jinja_output_free(output);
        bool ok = messages_render(f->template, variables, &f->markers, output, err);
        json_decref(variables);
        if (!ok && !output->refused)
            return fail(err, "the chat template failed (%s); give another with --template FILE",
                        err->message);
        if (ok && (fitting == FIT_NO_SYSTEM || !has_system_words(request) ||
                   memchr(output->marks, MARK_SYSTEM_WORDS, output->size)))
            return true;
    }
    return fail(err, "the chat template refuses this chat: %s", err->message);
}

/* A role goes into the template's own markers, so it cannot be just anything. */
static bool check_turns(const struct chat_request *request, struct error *err)
{
    static const char *const roles[] = {"system", "user", "assistant", "tool", "developer"};
    for (int i = 0; i < request->count; i++) {
        size_t known = 0;
        while (known < COUNT_OF(roles) && strcmp(request->turns[i].role, roles[known]) != 0)
            known++;
        if (known == COUNT_OF(roles))
            return fail(err, "message %d has the role \"%s\"; use system, user, assistant or tool",
                        i + 1, request->turns[i].role);
    }
    return request->count > 0 || fail(err, "there is no message to reply to");
}

static bool run_prefaced(const struct chat_format *f, struct chat_request request,
                         struct jinja_output *output, struct error *err)
{
    struct chat_turn *turns = modelfile_preface(f->modelfile, request.turns, &request.count);
    request.turns = turns;
    bool ok = turns ? run_template(f, &request, output, err) : fail_memory(err);
    free(turns);
    return ok;
}

/* A prompt in the making. */
struct draft {
    struct buffer text, marks;
};

static void draft_add(struct draft *d, const char *text, char mark)
{
    size_t start = d->text.size;
    utf8_mend(&d->text, text, strlen(text));
    while (!d->marks.failed && start++ < d->text.size)
        buffer_append(&d->marks, &mark, 1);
}

/* Whether the template's last words are `marker`, white space aside. */
static bool draft_ends_with(const struct draft *d, const char *marker)
{
    size_t end = d->text.size, size = strlen(marker);
    while (end && strchr(" \n", d->text.data[end - 1]))
        end--;
    while (size && strchr(" \n", marker[size - 1]))
        size--;
    return size && end >= size && !memcmp(d->text.data + end - size, marker, size) &&
           !d->marks.data[end - 1];
}

static bool draft_quotes_ends(const struct draft *d, const struct markers *m)
{
    const char *text = buffer_text(&d->text);
    for (int i = 0; i < m->end_count; i++)
        for (const char *at = text; (at = strstr(at, m->ends[i].text)); at++)
            if (d->marks.data[at - text])
                return true;
    return false;
}

static bool encode_draft(const struct chat_format *f, struct draft *d, struct chat_prompt *prompt,
                         struct error *err)
{
    struct token_list *tokens = &prompt->tokens;
    int32_t bos = tokenizer_bos(f->tokenizer);
    bool ok = (!d->text.failed && !d->marks.failed) || fail_memory(err);
    ok = ok && (bos == NO_TOKEN || token_list_add(tokens, &bos, 1, err)) &&
         tokenizer_encode_mixed(f->tokenizer, buffer_text(&d->text), d->marks.data, d->text.size,
                                tokens, err);
    if (ok && tokens->count > 1 && tokens->ids[1] == bos)
        memmove(tokens->ids, tokens->ids + 1, --tokens->count * sizeof *tokens->ids);
    prompt->text = buffer_take(&d->text);
    buffer_free(&d->marks);
    return ok && (prompt->text || fail_memory(err));
}

/* Takes the draft from the end of the template's output to where the model should go on. */
static void open_reply(const struct chat_format *f, bool may_think, const char *thinking,
                       const char *answer, struct draft *d, struct chat_prompt *prompt)
{
    const struct markers *m = &f->markers;
    bool harmony = m->body != NO_TOKEN;
    prompt->markers = m;
    prompt->quotes_ends = draft_quotes_ends(d, m);
    prompt->resumes = *thinking || *answer;
    prompt->start = draft_ends_with(d, m->opening)      ? START_IN_THINKING
                    : draft_ends_with(d, m->close.text) ? START_AFTER_THINKING
                                                        : START_FREE;
    /* After a marker or a line's end, encoding gives back the space that the reply lost. */
    bool spaced = f->plain || tokenizer_adds_space(f->tokenizer);
    if (prompt->resumes && spaced && d->text.size &&
        !strchr(" \n>", d->text.data[d->text.size - 1]))
        draft_add(d, " ", 0);
    prompt->drops_space = spaced && !prompt->resumes;

    if (prompt->start != START_IN_THINKING && (*thinking || (harmony && !may_think))) {
        draft_add(d, m->opening, 0);
        prompt->start = START_IN_THINKING;
    }
    draft_add(d, thinking, MARK_REPLY_WORDS);
    /* This is also how thinking is turned off under a template with no switch of its own. */
    if (prompt->start == START_IN_THINKING && (*answer || (!may_think && !*thinking))) {
        draft_add(d, harmony ? HARMONY_NEXT : m->closing, 0);
        prompt->start = START_AFTER_THINKING;
    }
    draft_add(d, harmony && *answer ? HARMONY_ANSWER : "", 0);
    draft_add(d, answer, MARK_REPLY_WORDS);
}

/* An unfinished reply does not go through the template. It follows the prompt that it began under,
 * so that the cached context still fits. */
bool chat_format_render(const struct chat_format *f, const struct chat_request *request,
                        struct chat_prompt *prompt, struct error *err)
{
    chat_prompt_free(prompt);
    struct chat_request finished = *request;
    finished.count -= request->continue_last;
    struct jinja_output output = {0};
    if (request->tools && !f->markers.tool_format)
        return fail(err, "this model's chat template takes no tools, or none in a form that Hearth "
                         "knows; leave them out, or use a model that calls tools");
    prompt->tools = request->tools;
    if (!check_turns(&finished, err) || !run_prefaced(f, finished, &output, err))
        return false;
    struct draft d = {0};
    buffer_append(&d.text, output.text, output.size);
    buffer_append(&d.marks, output.marks, output.size);
    jinja_output_free(&output);
    struct buffer thinking = {0}, answer = {0};
    if (request->continue_last)
        messages_split(&request->turns[finished.count], &f->markers, &thinking, &answer);
    d.text.failed |= thinking.failed || answer.failed;
    if (!d.text.failed && !d.marks.failed)
        open_reply(f, request->thinking != THINKING_OFF, buffer_text(&thinking),
                   buffer_text(&answer), &d, prompt);
    buffer_free(&thinking);
    buffer_free(&answer);
    return encode_draft(f, &d, prompt, err);
}

bool chat_format_raw(const struct chat_format *f, const char *text, struct chat_prompt *prompt,
                     struct error *err)
{
    chat_prompt_free(prompt);
    struct draft d = {0};
    draft_add(&d, text, 0);
    return encode_draft(f, &d, prompt, err);
}

void chat_prompt_free(struct chat_prompt *prompt)
{
    free(prompt->text);
    token_list_free(&prompt->tokens);
    *prompt = (struct chat_prompt){0};
}
