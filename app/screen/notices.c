/* What the screen tells the user: notices, and the progress of work. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "app/output/console.h"
#include "app/screen/state.h"
#include "engine/base/clock.h"

static const double SETTLED_S = 2; /* before which a rate says little */

bool notify(struct screen *s, enum tone tone, const char *format, ...)
{
    struct notice notice = {.tone = tone};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(notice.text, sizeof notice.text, format, arguments);
    va_end(arguments);
    if (s->notice_count && strcmp(s->notices[s->notice_count - 1].text, notice.text) == 0)
        return true;
    if (s->notice_count == MOST_NOTICES)
        memmove(s->notices, s->notices + 1, (size_t)--s->notice_count * sizeof *s->notices);
    s->notices[s->notice_count++] = notice;
    return true;
}

void notices_withdraw(struct screen *s, const char *start)
{
    int kept = 0;
    for (int i = 0; i < s->notice_count; i++)
        if (strncmp(s->notices[i].text, start, strlen(start)) != 0)
            s->notices[kept++] = s->notices[i];
    s->notice_count = kept;
}

void notify_too_long(struct screen *s, int tokens, const char *remedy)
{
    notices_withdraw(s, "That takes ");
    notify(s, TONE_WARNING,
           "That takes %d tokens, and the context holds %d. %s; /context raises the limit.", tokens,
           meter_model(&s->meter)->context, remedy);
}

bool report(struct screen *s, bool ok)
{
    if (!ok && !s->error.cancelled)
        notify(s, TONE_ERROR, "%s", s->error.message);
    return ok;
}

void activity_set(struct timed_activity *a, const char *stage, double done, double total)
{
    struct activity view = {.share = total > 0 ? done / total : NAN};
    snprintf(view.stage, sizeof view.stage, "%s", stage);
    view.stage[0] = (char)toupper((unsigned char)view.stage[0]);
    double now = clock_seconds();
    if (strcmp(view.stage, a->view.stage) != 0 || done < a->start_done) {
        a->start_s = now;
        a->start_done = done;
    }
    int size = 0;
    if (total > 0 && strncmp(view.stage, "Downloading", strlen("Downloading")) == 0)
        size = snprintf(view.detail, sizeof view.detail, "%s of %s  ",
                        format_bytes((uint64_t)done).text, format_bytes((uint64_t)total).text);
    double rate = (done - a->start_done) / (now - a->start_s);
    if (now - a->start_s > SETTLED_S && rate > 0 && total > done)
        snprintf(view.detail + size, sizeof view.detail - (size_t)size, "%s left",
                 format_duration((total - done) / rate).text);
    a->view = view;
}
