#include "app/service/conversation.h"

#include <stdlib.h>

static bool chat_decides(const struct settings *settings, const char *option, bool chat_has_one)
{
    return chat_has_one && settings_origin(settings, option) != ORIGIN_USER;
}

static double choose(const struct settings *settings, const char *option, double ours, double chats)
{
    return chat_decides(settings, option, !isnan(chats)) ? chats : ours;
}

static struct reply_request choose_all(const struct chat *chat, const struct settings *s)
{
    const struct chat_sampling *own = &chat->settings.sampling;
    const struct sampling *ours = &s->sampling;
    struct reply_request request = {
        .sampling = {(float)choose(s, "temperature", ours->temperature, own->temperature),
                     (int)choose(s, "top-k", ours->top_k, own->top_k),
                     (float)choose(s, "top-p", ours->top_p, own->top_p),
                     (float)choose(s, "min-p", ours->min_p, own->min_p),
                     (float)choose(s, "repeat-penalty", ours->repeat_penalty, own->repeat_penalty),
                     ours->seed},
        .max_tokens = (int)choose(s, "max-tokens", s->max_tokens, own->max_tokens),
        .stops = s->stops,
        .think = s->think,
        .chat_id = chat->id,
    };
    if (chat_decides(s, "think", !isnan(own->think)))
        request.think = own->think > 0 ? "on" : "off";
    return request;
}

bool conversation_request(const struct chat *chat, size_t count, const char *draft,
                          const struct settings *settings, struct reply_request *request,
                          struct error *err)
{
    *request = choose_all(chat, settings);
    struct turn *turns = calloc(count + 2, sizeof *turns), *next = turns;
    if (!turns)
        return fail_memory(err);
    const char *system = chat_decides(settings, "system", chat->settings.system)
                             ? chat->settings.system
                             : settings->system;
    if (system)
        *next++ = (struct turn){"system", system};
    for (const struct chat_message *m = chat->messages; count > 0; m++, count--)
        if (*m->content) /* a reply can be cut off before its first word */
            *next++ = (struct turn){chat_role_name(m->role), m->content};
    if (draft)
        *next++ = (struct turn){"user", draft};
    request->turns = turns;
    request->turn_count = (int)(next - turns);
    return true;
}

void conversation_request_free(struct reply_request *request)
{
    free((void *)request->turns);
    *request = (struct reply_request){0};
}

struct stored_figures conversation_figures(const struct reply_figures *figures)
{
    return (struct stored_figures){.tokens = figures->tokens,
                                   .tokens_per_s = figures->tokens_per_s,
                                   .prompt_tokens = figures->prompt_tokens,
                                   .prompt_tokens_per_s = figures->prompt_tokens_per_s,
                                   .first_token_s = figures->first_token_s,
                                   .computed = figures->computed,
                                   .recall = figures->recall};
}
