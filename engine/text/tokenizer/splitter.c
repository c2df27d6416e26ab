#include "engine/text/tokenizer/splitter.h"

#include "engine/base/unicode.h"

bool splitter_add(struct splitter *s, const char *pattern, bool literal, struct error *err)
{
    if (s->count == SPLITTER_MAX_STAGES)
        return fail(err, "it has more than %d pre-tokenizer steps", SPLITTER_MAX_STAGES);
    int problem;
    size_t offset;
    uint32_t options = literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | options, &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(problem, reason, sizeof reason);
        return fail(err, "its pre-tokenizer's pattern cannot be used: %s", (char *)reason);
    }
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* where that fails, matching is only slower */
    s->stages[s->count++] = code;
    return true;
}

void splitter_free(struct splitter *s)
{
    while (s->count)
        pcre2_code_free(s->stages[--s->count]);
}

struct splitting {
    const struct splitter *splitter;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    word_function *take;
    void *context;
    struct error *err;
};

static bool split(const struct splitting *s, int stage, const char *text, size_t size)
{
    if (!size)
        return true;
    if (stage == s->splitter->count)
        return s->take(s->context, (struct span){text, size}, s->err);
    const size_t *found = pcre2_get_ovector_pointer(s->match);
    size_t at = 0;
    while (at < size) {
        /* Real patterns go back over a run a few times at most; a runaway one is stopped. */
        pcre2_set_match_limit(s->limits, 10000 + 16 * (size - at));
        int status = pcre2_match(s->splitter->stages[stage], (PCRE2_SPTR)text, size, at,
                                 PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, s->match, s->limits);
        if (status == PCRE2_ERROR_NOMATCH)
            break;
        size_t start = found[0], end = found[1];
        if (status < 0 || start < at || end <= start)
            return fail(s->err, "the tokenizer's splitting pattern cannot cope with this text; "
                                "its files may be damaged");
        if (!split(s, stage + 1, text + at, start - at) ||
            !split(s, stage + 1, text + start, end - start))
            return false;
        at = end;
    }
    return split(s, stage + 1, text + at, size - at);
}

/* The length of the run of whole characters, or of broken ones, that starts `text`. */
static size_t run_size(const char *text, size_t size, bool broken)
{
    size_t at = 0;
    while (at < size) {
        int32_t code;
        size_t step = utf8_next(text + at, size - at, &code);
        if ((code == UTF8_BROKEN) != broken)
            break;
        at += step;
    }
    return at;
}

bool splitter_run(const struct splitter *s, struct span text, word_function *take, void *context,
                  struct error *err)
{
    struct splitting splitting = {
        s, pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL), take, context, err};
    bool ok = (splitting.match && splitting.limits) || fail_memory(err);
    bool broken = false;
    for (size_t at = 0; ok && at < text.size; broken = !broken) {
        size_t size = run_size(text.data + at, text.size - at, broken);
        ok = split(&splitting, broken ? s->count : 0, text.data + at, size);
        at += size;
    }
    pcre2_match_data_free(splitting.match);
    pcre2_match_context_free(splitting.limits);
    return ok;
}
