/* The screen while its own thread waits for the chats, or works through an import: it says so, a
 * reply goes on arriving, the draft takes text, and Ctrl-C or Escape gives up. Other keys and
 * events could need the chats themselves, so they keep their turn. */
#include <string.h>

#include "app/screen/state.h"
#include "engine/base/clock.h"

static const double NOTICEABLE_S = 0.15, FRAME_S = 0.05;

static bool is_named(const struct stroke *stroke, const char *name)
{
    return stroke->kind == STROKE_NAMED && strcmp(stroke->name, name) == 0;
}

static bool only_edits(const struct screen *s, const struct stroke *stroke)
{
    return s->mode == MODE_CHAT && (stroke->kind == STROKE_CHARACTER ||
                                    stroke->kind == STROKE_PASTE || is_named(stroke, "Backspace"));
}

/* False if the user gives up. */
static bool take_keys(struct screen *s)
{
    struct waiting *w = &s->waiting;
    size_t unread = s->input.pending.size - s->input.used;
    if (w->holds_stroke) { /* a Ctrl-C behind it counts now, and harmlessly again later */
        s->reply_ended_s = clock_seconds();
        return !memchr(buffer_text(&s->input.pending) + s->input.used, '\3', unread);
    }
    while (!w->holds_stroke && input_next(&s->input, clock_seconds(), &w->stroke)) {
        if (is_named(&w->stroke, "Ctrl-C") || is_named(&w->stroke, "Escape"))
            return false;
        w->holds_stroke = !only_edits(s, &w->stroke);
        if (!w->holds_stroke)
            dispatch_stroke(s, &w->stroke);
    }
    return true;
}

static void take_tokens(struct screen *s)
{
    struct waiting *w = &s->waiting;
    for (struct event *event; !w->event && (event = client_next(s->client));)
        if (event->kind == EVENT_DONE || event->kind == EVENT_MODEL)
            w->event = event;
        else
            hear_event(s, event);
}

static bool attend(void *screen, const char *stage, double done, double total)
{
    struct screen *s = screen;
    struct waiting *w = &s->waiting;
    double now = clock_seconds();
    if (!w->next_frame_s)
        w->next_frame_s = now + NOTICEABLE_S;
    if (now < w->next_frame_s || !s->terminal)
        return true;
    w->next_frame_s = now + FRAME_S;
    screen_read(s, 0, false);
    bool going = take_keys(s);
    take_tokens(s);
    activity_set(&w->activity, stage, done, total);
    if (!s->hung_up && !(screen_shows_list(s) && s->chooser.stale)) /* which would read the chats */
        view_show(s, true);
    return going;
}

/* Leaving is no reason to drop what was being stored. */
static bool attend_for_chats(void *screen, const char *stage, double seconds, double total)
{
    enum { LEAVING_WAIT_S = 60 };
    const struct screen *s = screen;
    return attend(screen, stage, seconds, total) && !(s->leaving && seconds > LEAVING_WAIT_S);
}

static bool attend_for_work(void *screen, const char *stage, double done, double total)
{
    return attend(screen, stage, done, total) && !((const struct screen *)screen)->leaving;
}

void waiting_open(struct screen *s)
{
    s->waiting.for_chats = (struct progress){attend_for_chats, s};
    s->waiting.for_work = (struct progress){attend_for_work, s};
    chats_watch_waits(s->db, &s->waiting.for_chats);
}

void waiting_end(struct screen *s)
{
    s->waiting.next_frame_s = 0;
    activity_set(&s->waiting.activity, "", 0, 0);
}
