/* Reads the input as the body of a request in every dialect, and answers any that is accepted. */
#include <assert.h>
#include <string.h>

#include "app/server/exchange.h"
#include "engine/base/unicode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void answer(struct exchange *x)
{
    const struct request *r = &x->query.request;
    for (const struct chat_turn *turn = r->turns; turn < r->turns + r->turn_count; turn++)
        assert(turn->role && utf8_is_valid(turn->content, strlen(turn->content)));
    const struct event events[] = {
        {EVENT_PROMPT, .text = ""},
        {EVENT_TOKEN, .text = "é", .thinking = "a",
         .calls = r->tools ? "[{\"name\":\"f\",\"arguments\":{}}]" : NULL},
        {EVENT_DONE, .text = "", .figures.stop = r->stops.count ? STOP_TEXT : STOP_END},
    };
    for (size_t i = 0; i < COUNT_OF(events); i++)
        exchange_hear(x, &events[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct dialect *const dialects[] = {&dialect_chat, &dialect_completions,
                                                     &dialect_responses, &dialect_messages,
                                                     &dialect_count_tokens};
    struct settings settings;
    settings_init(&settings);
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        struct exchange x;
        exchange_open(&x, dialects[i], &settings, (const char *)data, size);
        if (!x.ended)
            answer(&x);
        json_t *response =
            x.fault.status ? x.dialect->error(&x.fault) : x.dialect->whole(&x.answer);
        assert(x.ended && response && !x.answer.stream.failed);
        json_decref(response);
        exchange_close(&x);
    }
    return 0;
}
