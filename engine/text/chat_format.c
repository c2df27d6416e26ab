#include "engine/text/chat_format.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/json.h"
#include "engine/base/unicode.h"
#include "engine/text/jinja.h"
#include "engine/text/model_notes.h"

/* A base model knows no chat, but has read many transcripts. */
static const char plain_dialogue[] =
    "{% if messages[0].role != 'system' %}"
    "A conversation between a user and a helpful, knowledgeable assistant.\n\n"
    "{% endif %}"
    "{% for m in messages %}"
    "{{ m.content ~ '\\n' if m.role == 'system' else m.role | capitalize ~ ': ' ~ m.content }}\n"
    "{% endfor %}"
    "Assistant:";
static const char plain_stop[] = "\nUser:";

/* On the bytes of a turn's content, which are encoded as plain text. */
enum { MARK_WORDS = 1, MARK_SYSTEM_WORDS };

struct chat_format {
    const struct tokenizer *tokenizer;
    struct model_notes notes;
    struct jinja *template; /* NULL if it does not compile, and then `problem` says why */
    struct error problem;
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
    struct chat_format *f = calloc(1, sizeof *f);
    if (!f) {
        fail_memory(err);
        return NULL;
    }
    f->tokenizer = tokenizer;
    if (!model_notes_read(&f->notes, model_path, template_path != NULL, err) ||
        !load_template(f, template_path, err)) {
        chat_format_close(f);
        return NULL;
    }
    tokenizer_reserve_markers(tokenizer, buffer_text(&f->notes.template));
    return f;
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

/* The tags around a reply's thinking are the model's own, and go back to it as it wrote them. */
static void mark_reply(const char *text, char *marks)
{
    static const char *const tags[] = {THINK_OPEN, THINK_CLOSE};
    memset(marks, MARK_WORDS, strlen(text));
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        const char *tag = strstr(text, tags[i]);
        if (tag)
            memset(marks + (tag - text), 0, strlen(tags[i]));
    }
}

static void mark_content(const json_t *message, const char *key, char *marks)
{
    const char *text;
    if (strcmp(key, "content") != 0 || !json_get_string(message, key, &text))
        return;
    if (json_member_is(message, "role", "assistant"))
        mark_reply(text, marks);
    else
        memset(marks, json_member_is(message, "role", "system") ? MARK_SYSTEM_WORDS : MARK_WORDS,
               strlen(text));
}

/* Ways to fit a chat to a strict template, from the least change to the most. */
enum fitting {
    FIT_AS_IT_IS,
    FIT_MERGED,    /* turns of one role in a row become one */
    FIT_NO_SYSTEM, /* and the system's words become the user's */
    FIT_COUNT,
};

static const char *fitted_role(const struct chat_turn *turn, enum fitting fitting)
{
    return fitting == FIT_NO_SYSTEM && !strcmp(turn->role, "system") ? "user" : turn->role;
}

static json_t *fitted_messages(const struct chat_turn *turns, int count, enum fitting fitting)
{
    json_t *messages = json_array();
    struct buffer content = {0};
    bool ok = messages;
    for (int i = 0; ok && i < count; i++) {
        const char *role = fitted_role(&turns[i], fitting);
        buffer_add(&content, content.size ? "\n\n" : "");
        utf8_mend(&content, turns[i].content, strlen(turns[i].content));
        if (fitting != FIT_AS_IT_IS && i + 1 < count &&
            !strcmp(role, fitted_role(&turns[i + 1], fitting)))
            continue;
        ok = !content.failed &&
             !json_array_append_new(messages,
                                    json_pack("{s:s,s:s}", "role", role, "content", content.data));
        buffer_truncate(&content, 0);
    }
    buffer_free(&content);
    if (!ok)
        json_decref(messages);
    return ok ? messages : NULL;
}

static json_t *template_variables(const struct chat_format *f, const struct chat_request *request,
                                  enum fitting fitting)
{
    static const char *const names[] = {"bos_token", "eos_token", "unk_token", "pad_token"};
    json_t *variables = json_pack("{s:o,s:b,s:n,s:n}", "messages",
                                  fitted_messages(request->turns, request->count, fitting),
                                  "add_generation_prompt", true, "tools", "documents");
    for (size_t i = 0; variables && i < COUNT_OF(names); i++) {
        const char *text = tokenizer_named_token(f->tokenizer, names[i]);
        if (text)
            json_object_set_new(variables, names[i], json_string(text));
    }
    if (variables && request->thinking != THINKING_DEFAULT)
        json_object_set_new(variables, "enable_thinking",
                            json_boolean(request->thinking == THINKING_ON));
    return variables;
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
        json_t *variables = template_variables(f, request, fitting);
        if (!variables)
            return fail_memory(err);
        jinja_output_free(output);
        bool ok = jinja_render(
            f->template, &(struct jinja_input){variables, mark_content, time(NULL)}, output, err);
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

/* A prompt in the making. */
struct draft {
    struct buffer text, marks;
};

static void draft_add(struct draft *d, const char *text)
{
    size_t start = d->text.size;
    utf8_mend(&d->text, text, strlen(text));
    while (!d->marks.failed && start++ < d->text.size)
        buffer_append(&d->marks, "", 1);
}

/* The length of the <think> and white space that the template ended with, or 0. */
static size_t thinking_opening_size(const struct draft *d)
{
    size_t end = d->text.size, tag = strlen(THINK_OPEN);
    while (end && strchr(" \n", d->text.data[end - 1]))
        end--;
    bool opens =
        end >= tag && !memcmp(d->text.data + end - tag, THINK_OPEN, tag) && !d->marks.data[end - 1];
    return opens ? d->text.size - (end - tag) : 0;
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
static void open_reply(const struct chat_format *f, const struct chat_request *request,
                       struct draft *d, struct chat_prompt *prompt)
{
    const char *reply = request->continue_last ? request->turns[request->count - 1].content : "";
    size_t opening = thinking_opening_size(d);
    /* After a marker or a line's end, encoding gives back the space that the reply lost. */
    bool spaced = f->plain || tokenizer_adds_space(f->tokenizer);
    bool lost_space = spaced && d->text.size && !strchr(" \n>", d->text.data[d->text.size - 1]);
    if (opening && !strncmp(reply, THINK_OPEN, strlen(THINK_OPEN))) {
        buffer_truncate(&d->text, d->text.size - opening);
        buffer_truncate(&d->marks, d->text.size);
    } else if (opening && (request->thinking == THINKING_OFF || *reply)) {
        draft_add(d, "\n" THINK_CLOSE "\n\n"); /* for templates with no switch of their own */
    } else {
        prompt->opens_thinking = opening;
    }
    prompt->drops_space = spaced && !*reply;
    prompt->stop = f->plain ? plain_stop : NULL;
    draft_add(d, *reply && lost_space ? " " : "");
    size_t start = d->text.size;
    draft_add(d, reply);
    if (!d->text.failed && !d->marks.failed)
        mark_reply(d->text.data + start, d->marks.data + start);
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
    if (!check_turns(&finished, err) || !run_template(f, &finished, &output, err))
        return false;
    struct draft d = {0};
    buffer_append(&d.text, output.text, output.size);
    buffer_append(&d.marks, output.marks, output.size);
    jinja_output_free(&output);
    if (!d.text.failed && !d.marks.failed)
        open_reply(f, request, &d, prompt);
    return encode_draft(f, &d, prompt, err);
}

bool chat_format_raw(const struct chat_format *f, const char *text, struct chat_prompt *prompt,
                     struct error *err)
{
    chat_prompt_free(prompt);
    struct draft d = {0};
    draft_add(&d, text);
    return encode_draft(f, &d, prompt, err);
}

void chat_prompt_free(struct chat_prompt *prompt)
{
    free(prompt->text);
    token_list_free(&prompt->tokens);
    *prompt = (struct chat_prompt){0};
}
