#include <criterion/criterion.h>

#include "app/service/conversation.h"

Test(conversation, the_command_line_beats_the_chat_which_beats_the_defaults)
{
    struct error err;
    struct settings settings;
    settings_init(&settings);
    cr_assert(settings_set(&settings, "top-k", "3", &err));
    struct chat chat = {.settings.sampling = CHAT_SAMPLING_UNSET};
    chat.settings.sampling.top_k = 9;
    chat.settings.sampling.max_tokens = INT32_MAX; /* the most that an import may hold */
    struct request request;
    cr_assert(conversation_request(&chat, "Hi", &settings, &request, &err));
    cr_assert(request.sampling.top_k == 3 && request.sampling.top_p < 0);
    cr_assert_eq(request.max_tokens, INT32_MAX);
    conversation_request_free(&request);
}
