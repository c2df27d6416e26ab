#include "app/output/console.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

enum { BAR_CELLS = 20, REPEAT_MS = 300 };

#define BAR_DELAY_S 0.4
#define BAR_PERIOD_S 0.1
#define LINE_DELAY_S 3.0
#define LINE_PERIOD_S 15.0

/* A process has one set of signals and one standard error, so their state is here. */
static atomic_llong interrupted_at_ms;
static struct meter {
    char stage[128];
    double started, first_done, last_done, next_draw;
    bool on_terminal;
    int drawn_columns;
} meter;

static void on_signal(int number)
{
    (void)number;
    long long now = (long long)(clock_seconds() * 1000) + 1, first = 0;
    /* timeout(1) and shells send one signal twice: that is not the user insisting. */
    if (!atomic_compare_exchange_strong(&interrupted_at_ms, &first, now) && now - first > REPEAT_MS)
        _exit(130);
}

void console_catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

bool console_interrupted(void)
{
    return atomic_load(&interrupted_at_ms) != 0;
}

bool console_output_closed(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && output.revents & (POLLERR | POLLHUP);
}

bool console_hung_up(void)
{
    return !isatty(STDERR_FILENO) && errno == EIO;
}

static int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

static void describe_progress(struct buffer *line, double done, double total, double seconds)
{
    if (total <= 0) {
        buffer_printf(line, "  %s", format_duration(seconds).text);
        return;
    }
    double share = fmin(fmax(done / total, 0), 1), gained = done - meter.first_done;
    int filled = (int)(share * BAR_CELLS);
    if (meter.on_terminal)
        buffer_printf(line, " [%.*s%*s]", filled, "####################", BAR_CELLS - filled, "");
    buffer_printf(line, " %d%%", (int)(share * 100));
    if (strncmp(meter.stage, "downloading", strlen("downloading")) == 0)
        buffer_printf(line, " of %s", format_bytes((uint64_t)total).text);
    if (gained > 0 && seconds > 1 && share < 1)
        buffer_printf(line, ", %s left", format_duration(seconds * (total - done) / gained).text);
}

static void draw_progress(double done, double total, double seconds)
{
    struct buffer figures = {0}, line = {0};
    describe_progress(&figures, done, total, seconds);
    unicode_make_inert(&line, meter.stage, strlen(meter.stage));
    size_t columns = meter.on_terminal ? (size_t)terminal_columns() - 1 : SIZE_MAX;
    if (line.size + figures.size > columns) /* a long name gives way to the figures */
        buffer_truncate(&line, utf8_whole_size(line.data, columns - MIN(columns, figures.size)));
    buffer_add(&line, buffer_text(&figures));
    buffer_truncate(&line, columns);
    if (meter.on_terminal) {
        fprintf(stderr, "\r%-*s", MIN(meter.drawn_columns, (int)columns), buffer_text(&line));
        meter.drawn_columns = (int)line.size;
    } else {
        fprintf(stderr, "%s\n", buffer_text(&line));
    }
    buffer_free(&figures);
    buffer_free(&line);
}

static bool report(void *context, const char *stage, double done, double total)
{
    (void)context;
    double now = clock_seconds();
    if (strncmp(stage, meter.stage, sizeof meter.stage - 1) != 0 || done < meter.last_done) {
        snprintf(meter.stage, sizeof meter.stage, "%s", stage);
        meter.on_terminal = isatty(STDERR_FILENO);
        meter.started = now;
        meter.first_done = done;
        if (!meter.drawn_columns)
            meter.next_draw = now + (meter.on_terminal ? BAR_DELAY_S : LINE_DELAY_S);
    }
    meter.last_done = done;
    if (now >= meter.next_draw) {
        draw_progress(done, total, now - meter.started);
        meter.next_draw = now + (meter.on_terminal ? BAR_PERIOD_S : LINE_PERIOD_S);
    }
    return !console_interrupted();
}

const struct progress *console_progress(void)
{
    static const struct progress progress = {report, NULL};
    return &progress;
}

static void erase_bar(void)
{
    if (meter.drawn_columns) /* the whole line, since a "^C" may have been echoed after it */
        fprintf(stderr, "\r%*s\r", terminal_columns() - 1, "");
    meter.drawn_columns = 0;
}

void console_progress_end(void)
{
    erase_bar();
    meter.stage[0] = '\0';
}

void console_notice(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct buffer line = {0};
    unicode_make_inert(&line, text, strlen(text));
    erase_bar();
    fprintf(stderr, "%s\n", line.failed ? "out of memory" : buffer_text(&line));
    buffer_free(&line);
}

void console_write(FILE *stream, const char *text)
{
    if (!isatty(fileno(stream))) {
        fputs(text, stream);
        return;
    }
    struct buffer inert = {0};
    unicode_make_inert(&inert, text, strlen(text));
    fputs(buffer_text(&inert), stream);
    buffer_free(&inert);
}

static bool hear(void *context, const struct event *event)
{
    if (event->kind == EVENT_PROGRESS && *event->text)
        return report(context, event->text, event->done, event->total);
    if (event->kind == EVENT_NOTICE)
        console_notice("%s", event->text);
    return !console_interrupted();
}

const struct listener *console_listener(void)
{
    static const struct listener listener = {hear, NULL};
    return &listener;
}

struct short_text format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 999.5; unit++)
        size /= 1000;
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0 && size < 99.95, size, units[unit]);
    return out;
}

struct short_text format_duration(double seconds)
{
    struct short_text out;
    int whole = (int)lround(fmin(fmax(seconds, 0), 1e9));
    if (whole < 60)
        snprintf(out.text, sizeof out.text, "%d s", whole);
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%d min %d s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%d h %d min", whole / 3600, whole / 60 % 60);
    return out;
}

struct short_text format_share(double share)
{
    struct short_text out = {"-"};
    if (share >= 0.995 && share < 1) /* nearly all is not all */
        return (struct short_text){">99%"};
    if (isfinite(share))
        snprintf(out.text, sizeof out.text, "%.0f%%", share * 100);
    return out;
}
