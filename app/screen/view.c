/* Gathers the screen's state into the plain view that tui/ draws. */
#include <stdio.h>
#include <string.h>

#include "app/screen/state.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "tui/keys/editor.h"

/* Work that is over sooner would only make the screen flicker. */
static const double NOTICEABLE_S = 0.15;

/* The reply being written is ahead of the stored one. */
static struct transcript_view describe_transcript(struct screen *s)
{
    struct open_chat *chat = &s->chat;
    int count = (int)chat->stored.count;
    struct message_view *last = count ? &chat->views[count - 1] : NULL;
    if (last && last->id == s->reply.so_far.message) {
        last->text = buffer_text(&s->reply.so_far.text);
        last->size = s->reply.so_far.text.size;
        last->thinking = buffer_text(&s->reply.so_far.thinking);
        last->thinking_size = s->reply.so_far.thinking.size;
        last->author = model_label(meter_model(&s->meter)->name);
        last->growing = s->reply.request;
        last->ending = last->growing ? NULL : "not saved";
        last->remedy = "/copy";
    } else if (last && last->from_user) {
        last->ending = s->reply.wanted ? "waiting for the model" : "not answered";
        last->remedy = s->reply.wanted ? NULL : "/retry";
    } else if (last) {
        last->remedy = "/continue";
    }
    return (struct transcript_view){
        .messages = chat->views,
        .count = count,
        .selected = s->mode == MODE_SELECT || s->draft.set_aside ? chat->selected : -1,
        .copied = excerpt_source(s),
        .dropped = chat->dropped,
        .unfolded = chat->unfolded,
        .marked = chat->marked,
    };
}

static struct draft_view describe_draft(const struct screen *s, const struct buffer *status)
{
    return (struct draft_view){
        .prompt = editor_prompt(),
        .text = editor_text(),
        .cursor = editor_cursor(),
        .placeholder =
            s->chat.stored.count || editor_is_busy() ? "" : "Write a message; Enter sends it",
        .status = status->size ? status->data + strlen(" · ") : "",
        .offers = s->offers.items,
        .offer_count = (int)s->offers.count,
        .offered = s->offers.chosen,
    };
}

static struct list_view describe_list(struct screen *s)
{
    const struct chooser *c = &s->chooser;
    chooser_refresh(s);
    const struct field *field = c->renaming ? &c->new_title : &c->query;
    struct list_view view = {.typed = field->text,
                             .cursor = field->cursor,
                             .items = c->items,
                             .item_count = (int)c->count,
                             .has_more = c->count == c->limit,
                             .chosen = c->chosen};
    if (s->mode == MODE_CHATS)
        chat_list_describe(s, &view);
    else
        models_describe(s, &view);
    return view;
}

static struct activity describe_activity(const struct screen *s)
{
    if (*s->waiting.activity.view.stage)
        return s->waiting.activity.view;
    bool brief = s->reply.request && clock_seconds() - s->foreground.start_s < NOTICEABLE_S;
    return brief ? (struct activity){0} : s->foreground.view;
}

static struct activity describe_background(const struct screen *s)
{
    struct activity behind = s->background.view;
    const struct model_facts *model = meter_model(&s->meter);
    if (*behind.stage && model && model->budget > 0)
        snprintf(behind.stage, sizeof behind.stage, "Dense for now. %.100s",
                 s->background.view.stage);
    if (s->reply.request)
        snprintf(behind.detail, sizeof behind.detail, "paused");
    return behind;
}

/* A count can pass the context: a reply's last token is never read, and a chat may have been held
 * with a larger one. */
static int describe_context_used(const struct screen *s)
{
    const struct model_facts *model = meter_model(&s->meter);
    bool live = s->reply.request && s->meter.token_count;
    int used = live ? s->meter.real.context_used : s->chat.context_used;
    return model ? MIN(used, model->context) : used;
}

size_t view_show(struct screen *s, bool thrifty)
{
    const struct model_facts *model = meter_model(&s->meter);
    char heading[sizeof model->title + sizeof model->weights] = "";
    if (model && !strcasestr(model->title, model->weights))
        snprintf(heading, sizeof heading, "%s %s", model->title, model->weights);
    else if (model || s->model.request)
        snprintf(heading, sizeof heading, "%s", model ? model->title : model_label(s->model.name));
    struct buffer status = {0};
    draft_describe(&s->draft, &status);
    struct page_view view = {
        .mode = s->mode,
        .title = s->chat.stored.count  ? s->chat.stored.title
                 : s->settings.no_save ? "Not saved"
                                       : "New chat",
        .model = heading,
        .busy = reply_is_pending(s) || s->model.request,
        .editing = s->draft.set_aside != NULL,
        .renaming = s->chooser.renaming,
        .shows_panel = s->settings.panel && s->meter.real.layer_count,
        .context_used = describe_context_used(s),
        .context = model ? model->context : 0,
        .engine = s->meter.preview ? &s->meter.predicted : &s->meter.real,
        .activity = describe_activity(s),
        .background = describe_background(s),
        .transcript = describe_transcript(s),
        .draft = describe_draft(s, &status),
    };
    if (screen_shows_list(s))
        view.list = describe_list(s);
    if (s->mode == MODE_NEURONS)
        view.neurons = neuron_view_describe(s);
    view.transcript.strides = thrifty;
    view.notices = s->notices;
    view.notice_count = s->notice_count;

    struct canvas *canvas = terminal_begin_frame(s->terminal);
    if (canvas)
        page_draw(&s->page, canvas, &view);
    buffer_free(&status);
    return canvas ? terminal_end_frame(s->terminal) : 0;
}
