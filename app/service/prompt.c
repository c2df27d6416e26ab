#include "app/service/prompt.h"

#include <stdlib.h>

#include "engine/base/numbers.h"

enum {
    RUNS_PER_CONTEXT = 3,
    TURN_OVERHEAD_TOKENS = 4,
    HOPELESS_BYTES_PER_TOKEN = 16, /* text this much longer than the context is not even tried */
    LONGEST_RESPELLING = 64,       /* in tokens */
};

struct fitter {
    struct prompt *prompt;
    const struct loaded_model *model;
    const struct request *request;
    int context, wanted;
    int oldest;              /* the first turn after the system prompt */
    struct chat_turn *turns; /* room for all of the request's */
};

static bool render_raw(struct fitter *f, int count, struct error *err)
{
    struct buffer text = {0};
    for (int i = 0; i < count; i++)
        buffer_printf(&text, "%s%s", f->turns[i].content, i < f->oldest ? "\n\n" : "");
    bool ok = text.failed ? fail_memory(err)
                          : chat_format_raw(f->model->format, buffer_text(&text),
                                            &f->prompt->rendered, err);
    buffer_free(&text);
    return ok;
}

/* Renders the system prompt, and the turns from `first` on. */
static bool render(struct fitter *f, int first, struct error *err)
{
    const struct request *request = f->request;
    struct chat_request chat = {.turns = f->turns, .continue_last = request->continuing};
    for (int i = 0; i < request->turn_count; i++)
        if (i < f->oldest || i >= first)
            f->turns[chat.count++] = request->turns[i];
    chat.thinking = request->thinking;
    chat.tools = request->tools;
    f->prompt->dropped = first - f->oldest;
    return request->raw ? render_raw(f, chat.count, err)
                        : chat_format_render(f->model->format, &chat, &f->prompt->rendered, err);
}

static bool is_hopeless(const struct fitter *f, size_t bytes)
{
    return bytes > (size_t)f->context * HOPELESS_BYTES_PER_TOKEN;
}

/* Sets `*fits` for a prompt that starts at the turn `first`, which is then rendered. */
static bool try_start(struct fitter *f, int first, bool *fits, struct error *err)
{
    size_t bytes = 0;
    for (int i = first; i < f->request->turn_count; i++)
        bytes += strlen(f->request->turns[i].content);
    *fits = false;
    if (is_hopeless(f, bytes))
        return true;
    bool ok = render(f, first, err);
    *fits = ok && f->prompt->rendered.tokens.count <= f->wanted;
    return ok;
}

static bool is_user(const struct chat_turn *turn)
{
    return strcmp(turn->role, "user") == 0;
}

/* Lists where a prompt may start: the oldest turn, the first user turn of each later run, and,
 * since those may all be too early, every user turn after the last of them. */
static bool list_starts(const struct fitter *f, int *starts, int *run_count, int *count,
                        struct error *err)
{
    const struct chat_turn *turns = f->request->turns;
    struct token_list scratch = {0};
    int run_tokens = f->context / RUNS_PER_CONTEXT;
    bool ok = true;
    *count = 0;
    for (int i = f->oldest, since_start = 0; ok && i < f->request->turn_count; i++) {
        if (i == f->oldest || (since_start >= run_tokens && is_user(&turns[i]))) {
            starts[(*count)++] = i;
            since_start = 0;
        }
        size_t bytes = strlen(turns[i].content);
        scratch.count = 0;
        if (is_hopeless(f, bytes))
            since_start += run_tokens;
        else
            ok = tokenizer_encode(f->model->tokenizer, turns[i].content, bytes, ENCODE_PLAIN,
                                  &scratch, err);
        since_start += scratch.count + TURN_OVERHEAD_TOKENS;
    }
    token_list_free(&scratch);
    *run_count = *count;
    for (int i = starts[*count - 1] + 1; i < f->request->turn_count; i++)
        if (is_user(&turns[i]))
            starts[(*count)++] = i;
    return ok;
}

/* From the last run, goes on to the first start that fits, or back to the earliest that does. */
static bool fit_latest(struct fitter *f, int *starts, struct error *err)
{
    int run_count, count;
    bool fits = false;
    bool ok = list_starts(f, starts, &run_count, &count, err) &&
              try_start(f, starts[run_count - 1], &fits, err);
    int at = run_count - 1;
    if (fits)
        while (at > 0 && (ok = try_start(f, starts[at - 1], &fits, err)) && fits)
            at--;
    else
        while (ok && !fits && at + 1 < count)
            ok = try_start(f, starts[++at], &fits, err);
    return ok && (fits || render(f, starts[at], err));
}

static bool fit(struct fitter *f, struct error *err)
{
    if (!f->request->may_drop || f->request->turn_count <= f->oldest + 1)
        return render(f, f->oldest, err);
    bool fits;
    if (!try_start(f, f->oldest, &fits, err) || fits)
        return fits;
    int *starts = calloc(f->request->turn_count, sizeof *starts);
    bool ok = starts ? fit_latest(f, starts, err) : fail_memory(err);
    free(starts);
    return ok;
}

bool prompt_fit(struct prompt *p, const struct loaded_model *model, const struct request *request,
                int context, int wanted, struct error *err)
{
    if (request->turn_count == 0)
        return fail(err, "there is no message to reply to");
    struct fitter f = {p,       model,  request,
                       context, wanted, .oldest = strcmp(request->turns[0].role, "system") == 0};
    f.turns = calloc(request->turn_count, sizeof *f.turns);
    bool ok = f.turns ? fit(&f, err) : fail_memory(err);
    free(f.turns);
    return ok;
}

/* Where the prompt of `other` parts from `p`; 0 if there is no such prompt. */
static int find_parting(const struct prompt *p, const struct loaded_model *model,
                        const struct request *other)
{
    struct prompt theirs = {0};
    const struct token_list *a = &p->rendered.tokens, *b = &theirs.rendered.tokens;
    bool ok = prompt_fit(&theirs, model, other, INT32_MAX, INT32_MAX, &(struct error){0});
    int shared = 0;
    while (ok && shared < MIN(a->count, b->count) && a->ids[shared] == b->ids[shared])
        shared++;
    prompt_free(&theirs);
    return shared;
}

void prompt_find_partings(struct prompt *p, const struct loaded_model *model,
                          const struct request *request)
{
    static const struct chat_turn question = {"user", .content = "~"};
    static const struct chat_turn answer = {"assistant", .content = "~"};
    int oldest = strcmp(request->turns[0].role, "system") == 0;
    int kept = request->turn_count - p->dropped - request->continuing;
    struct chat_turn *turns = calloc(request->turn_count + 2, sizeof *turns);
    if (!turns)
        return;
    struct request other = *request;
    other.turns = turns;
    other.continuing = other.may_drop = false;

    turns[0] = request->turns[0];
    turns[oldest] = question;
    other.turn_count = oldest + 1;
    p->partings[PARTING_SYSTEM] = find_parting(p, model, &other);

    for (int i = oldest; i < kept; i++)
        turns[i] = request->turns[i + p->dropped];
    turns[kept] = answer;
    turns[kept + 1] = question;
    other.turn_count = kept + 2;
    p->partings[PARTING_REPLY] = MAX(find_parting(p, model, &other), p->partings[PARTING_SYSTEM]);
    free(turns);
}

void prompt_free(struct prompt *p)
{
    chat_prompt_free(&p->rendered);
}

/* A place in the bytes that a run of tokens spells. */
struct spelling {
    const int32_t *tokens;
    int count, next;
    const char *bytes; /* what is left of the token before `next` */
    size_t left;
};

/* False at the end, and at a control token, which spells nothing. */
static bool spelling_refill(struct spelling *s, const struct tokenizer *tokenizer)
{
    if (s->left == 0 && s->next < s->count)
        s->bytes = tokenizer_bytes(tokenizer, s->tokens[s->next++], &s->left);
    return s->left > 0;
}

/* Moves both on to where they next end a token together, if they spell the same until then. */
static bool spell_alike(struct spelling *a, struct spelling *b, const struct tokenizer *tokenizer)
{
    int limit = a->next + LONGEST_RESPELLING;
    while (a->next < limit && spelling_refill(a, tokenizer) && spelling_refill(b, tokenizer)) {
        size_t shared = MIN(a->left, b->left);
        if (memcmp(a->bytes, b->bytes, shared) != 0)
            return false;
        a->bytes += shared;
        b->bytes += shared;
        a->left -= shared;
        b->left -= shared;
        if (a->left == 0 && b->left == 0)
            return true;
    }
    return false;
}

/* Returns how many of `cached` spell the start of `tokens`, of which `replaced` do the same. */
static int match(const struct token_list *tokens, const struct tokenizer *tokenizer,
                 const int32_t *cached, int cached_count, int *replaced)
{
    struct spelling old = {.tokens = cached, .count = cached_count};
    struct spelling fresh = {.tokens = tokens->ids, .count = tokens->count};
    int kept = *replaced = 0;
    while (old.next < old.count && fresh.next < fresh.count) {
        if (cached[old.next] == tokens->ids[fresh.next]) {
            old.next++;
            fresh.next++;
        } else if (!spell_alike(&old, &fresh, tokenizer)) {
            break;
        }
        kept = old.next;
        *replaced = fresh.next;
    }
    return kept;
}

int prompt_shared_tokens(const struct token_list *tokens, const struct tokenizer *tokenizer,
                         const int32_t *cached, int cached_count)
{
    return match(tokens, tokenizer, cached, cached_count, &(int){0});
}

void prompt_follow_cache(struct token_list *tokens, const struct tokenizer *tokenizer,
                         const int32_t *cached, int cached_count, int limit)
{
    int replaced, kept = match(tokens, tokenizer, cached, cached_count, &replaced);
    int rest = tokens->count - replaced;
    if (kept == 0 || kept + rest > limit ||
        !array_reserve(&tokens->ids, &tokens->capacity, kept + rest, sizeof *tokens->ids))
        return;
    memmove(tokens->ids + kept, tokens->ids + replaced, rest * sizeof *tokens->ids);
    memcpy(tokens->ids, cached, kept * sizeof *tokens->ids);
    tokens->count = kept + rest;
}
