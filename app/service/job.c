#include "app/service/job.h"

#include <stdlib.h>
#include <string.h>

/* Calls `visit` on each of the job's strings. */
static void each_string(struct job *job, struct turn *turns,
                        void (*visit)(const char **string, void *context), void *context)
{
    visit(&job->text, context);
    visit(&job->reply.think, context);
    for (int i = 0; i < job->reply.stops.count; i++)
        visit(&job->reply.stops.texts[i], context);
    for (int i = 0; i < job->reply.turn_count; i++) {
        visit(&turns[i].role, context);
        visit(&turns[i].content, context);
    }
}

static void measure_string(const char **string, void *context)
{
    *(size_t *)context += *string ? strlen(*string) + 1 : 0;
}

static void move_string(const char **string, void *context)
{
    char **next = context, *start = *next;
    if (!*string)
        return;
    *next = stpcpy(start, *string) + 1;
    *string = start;
}

struct job *job_copy(const struct job *job)
{
    size_t turn_bytes = (size_t)job->reply.turn_count * sizeof(struct turn), string_bytes = 0;
    each_string((struct job *)job, (struct turn *)job->reply.turns, measure_string, &string_bytes);
    struct job *copy = malloc(sizeof *copy + turn_bytes + string_bytes);
    if (!copy)
        return NULL;
    *copy = *job;
    struct turn *turns = (struct turn *)(copy + 1);
    for (int i = 0; i < job->reply.turn_count; i++)
        turns[i] = job->reply.turns[i];
    copy->reply.turns = turns;
    char *strings = (char *)turns + turn_bytes;
    each_string(copy, turns, move_string, &strings);
    return copy;
}

void job_free(struct job *job)
{
    free(job);
}

bool job_is_quick(const struct job *job)
{
    return job->kind == JOB_SET_SPARSITY || job->kind == JOB_PREVIEW ||
           job->kind == JOB_COUNT_TOKENS;
}

bool job_run(const struct job *job, struct backend *b, struct event *done, struct error *err)
{
    switch (job->kind) {
    case JOB_LOAD:
        return b->ops->load(b, job->text, err);
    case JOB_REPLY:
        return b->ops->reply(b, &job->reply, &done->figures, err);
    case JOB_SET_VRAM:
        return b->ops->set_vram(b, job->bytes, err);
    case JOB_SET_SPARSITY:
        return b->ops->set_sparsity(b, job->budget, err);
    case JOB_PREVIEW:
        return b->ops->preview(b, job->text, err);
    case JOB_COUNT_TOKENS:
        return b->ops->count_tokens(b, job->text, &done->count, err);
    }
    return false;
}
