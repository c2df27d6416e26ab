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

static struct request choose_all(const struct chat *chat, const struct settings *s)
{
    const struct chat_sampling *own = &chat->settings.sampling;
    const struct sampling *ours = &s->sampling;
    struct request request = {
        .sampling = {(float)choose(s, "temperature", ours->temperature, own->temperature),
                     (int)choose(s, "top-k", ours->top_k, own->top_k),
                     (float)choose(s, "top-p", ours->top_p, own->top_p),
                     (float)choose(s, "min-p", ours->min_p, own->min_p),
                     (float)choose(s, "repeat-penalty", ours->repeat_penalty, own->repeat_penalty),
                     ours->seed},
        .max_tokens = (int)choose(s, "max-tokens", s->max_tokens, own->max_tokens),
        .stops = s->stops,
        .thinking = thinking_from_word(s->think),
        .raw = s->raw,
        .may_drop = true,
        .local = true,
        .chat = chat->id,
    };
    if (chat_decides(s, "think", !isnan(own->think)))
        request.thinking = own->think > 0 ? THINKING_ON : THINKING_OFF;
    return request;
}

bool conversation_request(const struct chat *chat, const char *draft,
                          const struct settings *settings, struct request *request,
                          struct error *err)
{
    *request = choose_all(chat, settings);
    struct chat_turn *turns = calloc(chat->count + 2, sizeof *turns), *next = turns;
    if (!turns)
        return fail_memory(err);
    const char *system = chat_decides(settings, "system", chat->settings.system)
                             ? chat->settings.system
                             : settings->system;
    if (system)
        *next++ = (struct chat_turn){"system", .content = system};
    for (size_t i = 0; i < chat->count; i++) {
        const struct chat_message *m = &chat->messages[i];
        if (*m->content || m->thinking) /* a reply can be cut off before its first word */
            *next++ = (struct chat_turn){chat_role_name(m->role), .content = m->content,
                                         .thinking = m->thinking};
    }
    if (draft)
        *next++ = (struct chat_turn){"user", .content = draft};
    request->turns = turns;
    request->turn_count = (int)(next - turns);
    return true;
}

void conversation_request_free(struct request *request)
{
    free((void *)request->turns);
    *request = (struct request){0};
}
