#include "app/screen/screen.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "app/output/console.h"
#include "app/screen/state.h"
#include "data/recent.h"
#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "tui/keys/editor.h"

/* A key is answered at once. The engine's news is drawn no more often than these allow, which
 * leaves the processor to the model and the line to a slow connection. */
static const double FRAME_S = 0.05, DRAWING_SHARE = 0.05, BURST_S = 0.5, LONGEST_REST_S = 0.75;
static const double CHAT_BYTES_PER_S = 8000, NEURON_BYTES_PER_S = 100000;

struct pace {
    double next_frame_s;
    double sent_until_s; /* when a line of that speed will have carried what was drawn */
};

static void draw(struct screen *s, struct pace *pace, bool for_user)
{
    double start = clock_thread_seconds();
    size_t bytes = view_show(s, pace->sent_until_s > clock_seconds() - BURST_S / 2);
    double now = clock_seconds(), cost = clock_thread_seconds() - start;
    if (for_user)
        return;
    double rate = s->mode == MODE_NEURONS ? NEURON_BYTES_PER_S : CHAT_BYTES_PER_S;
    pace->sent_until_s = fmax(pace->sent_until_s, now - BURST_S) + (double)bytes / rate;
    double rest = fmax(fmax(FRAME_S, cost / DRAWING_SHARE), pace->sent_until_s - now);
    pace->next_frame_s = now + fmin(rest, LONGEST_REST_S);
    pace->sent_until_s = fmin(pace->sent_until_s, pace->next_frame_s);
}

static void read_terminal(struct screen *s)
{
    char bytes[1 << 16];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (size > 0)
        input_feed(&s->input, bytes, (size_t)size, clock_seconds());
    else if (size == 0 || (errno != EINTR && errno != EAGAIN))
        s->leaving = s->hung_up = true; /* the connection has dropped */
}

static void read_signal(struct screen *s)
{
    struct signalfd_siginfo info;
    if (read(s->signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGWINCH)
        terminal_reset(s->terminal);
    else if (info.ssi_signo == SIGCONT)
        terminal_enter(s->terminal);
    else if (info.ssi_signo == SIGTSTP)
        outside_suspend(s);
    else if (info.ssi_signo == SIGHUP)
        s->leaving = s->hung_up = true;
    else if (info.ssi_signo != SIGINT)
        s->leaving = true;
    else if (info.ssi_code != SI_KERNEL) /* the terminal's own were typed into an editor */
        input_feed(&s->input, "\3", 1, clock_seconds());
}

bool screen_read(struct screen *s, double seconds, bool for_events)
{
    struct pollfd watched[] = {
        {.fd = s->hung_up ? -1 : STDIN_FILENO, .events = POLLIN},
        {.fd = s->signals, .events = POLLIN},
        {.fd = for_events ? client_descriptor(s->client) : -1, .events = POLLIN}};
    poll(watched, COUNT_OF(watched), isinf(seconds) ? -1 : (int)ceil(fmax(seconds, 0) * 1000));
    if (watched[0].revents)
        read_terminal(s);
    if (watched[1].revents)
        read_signal(s);
    return watched[1].revents;
}

/* However fast events come, keys get their turn. */
static bool hear_all(struct screen *s)
{
    bool heard = false;
    for (double until = clock_seconds() + FRAME_S; !s->failed && hear_next(s);) {
        heard = true;
        if (clock_seconds() > until)
            break;
    }
    return heard;
}

static bool next_stroke(struct screen *s, struct stroke *stroke)
{
    if (!s->waiting.holds_stroke)
        return input_next(&s->input, clock_seconds(), stroke);
    s->waiting.holds_stroke = false;
    *stroke = s->waiting.stroke;
    return true;
}

static bool press_all(struct screen *s)
{
    bool pressed = false;
    for (struct stroke stroke; !s->leaving && next_stroke(s, &stroke); pressed = true)
        dispatch_stroke(s, &stroke);
    return pressed;
}

/* Not while a bad model could still end the program: the answer would be typed into the shell. */
static void ask_background(struct screen *s)
{
    if (s->asked_background || s->chosen_background || (s->model.essential && s->model.request))
        return;
    terminal_ask_background(s->terminal);
    s->asked_background = true;
}

/* With nothing to wait for but descriptors, this sleeps for ever. */
static void run(struct screen *s)
{
    struct pace pace = {0};
    draw(s, &pace, true);
    while (!s->leaving) {
        ask_background(s);
        double now = clock_seconds(), wake = input_deadline(&s->input);
        bool resting = now < pace.next_frame_s;
        wake = fmin(wake, resting ? pace.next_frame_s : s->waiting.event ? now : INFINITY);
        bool signalled = screen_read(s, wake - now, !resting);
        bool heard = !resting && hear_all(s);
        bool for_user = press_all(s) || signalled;
        waiting_end(s);
        if ((heard || for_user) && !s->leaving)
            draw(s, &pace, !heard);
    }
}

/* Before any thread starts, so that only the descriptor ever gets them. */
static int catch_signals(void)
{
    static const int caught[] = {SIGWINCH, SIGCONT, SIGTSTP, SIGINT, SIGTERM, SIGHUP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&set, caught[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

/* With --no-save, a chat that is continued is copied to a database that stores nothing. */
static bool open_chats(struct screen *s)
{
    int64_t id = s->settings.continue_chat;
    chats_watch_waits(s->db, NULL);
    if (!id)
        return chat_new(s);
    if (id < 0 && !chats_find(s->db, NULL, &id, &s->error))
        return false;
    if (!s->settings.no_save)
        return chat_open(s, id);
    struct chat tree = {0};
    s->copied_chat = id;
    bool ok = chats_load_tree(s->db, id, &tree, &s->error);
    chats_close(s->db);
    s->db = ok ? chats_open(":memory:", &s->error) : NULL;
    ok = s->db && chats_restore(s->db, &tree, &s->error) && chat_open(s, id);
    chat_free(&tree);
    return ok;
}

static bool open_screen(struct screen *s, const struct settings *settings)
{
    bool ascii = !terminal_choose_locale() || settings->ascii;
    if (!editor_open())
        return fail_errno(&s->error, "cannot start the line editor");
    if (!open_chats(s) || !(settings->no_save || (s->saver = saver_open(s->db, &s->error))) ||
        !(s->client = client_open(&s->settings, true, &s->error)) ||
        !(s->terminal = terminal_open(ascii, settings->mouse, &s->error)))
        return false;
    waiting_open(s);
    s->detected_background = background_from_variable(getenv("COLORFGBG"));
    draft_load_history(s);
    if (settings_origin(settings, "panel") == ORIGIN_DEFAULT)
        s->settings.panel = recent_panel(s->db);
    if (settings->config_problems)
        notify(s, TONE_WARNING, "%s", settings->config_problems);
    s->chosen_background = background_named(settings->theme);
    tune_apply_theme(s);
    return models_start(s);
}

/* Nothing that the user wrote is lost: neither a message that was waiting, nor a draft. */
static void save_all(struct screen *s)
{
    bool server_goes_on =
        s->reply.joined || (s->hung_up && s->saver && client_is_attached(s->client));
    if (!server_goes_on && !s->failed && s->reply.request) {
        char *queued = s->draft.queued.size ? buffer_take(&s->draft.queued) : NULL;
        reply_stop(s);
        if (queued && !chat_add(s, s->chat.stored.leaf, CHAT_USER, queued))
            draft_remember(s, queued);
        free(queued);
    }
    draft_unqueue(s);
    draft_stop_editing(s);
    draft_put_away(s);
}

/* Leaving takes the chat off the screen, which could look like losing it. */
static void say_how_to_return(const struct screen *s)
{
    if (s->saver && s->chat.stored.count && !s->failed)
        console_notice("Saved. To go on: hearth -c %" PRId64, s->chat.stored.id);
}

static void close_screen(struct screen *s)
{
    bool was_shown = s->terminal != NULL;
    terminal_close(s->terminal);
    s->terminal = NULL;
    if (was_shown) {
        draft_rescue(s);
        say_how_to_return(s);
    }
    /* From here on Ctrl-C can end a wait for the chats. */
    console_catch_signals();
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    client_close(s->client);
    free(s->waiting.event);
    editor_close();
    saver_close(s->saver);
    chats_close(s->db);
    chat_close(&s->chat);
    reply_forget(&s->reply);
    draft_close(&s->draft);
    offers_clear(&s->offers);
    chooser_close(&s->chooser);
    meter_free(&s->meter);
    input_free(&s->input);
    transcript_free(&s->page.transcript);
    while (s->deleted_count)
        chat_free(&s->deleted[--s->deleted_count]);
    free(s->deleted);
    free(s->model.name);
}

bool screen_run(const struct settings *settings, struct error *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail_usage(err, "the chat needs a terminal; without one, use 'hearth ask'");
    /* While Ctrl-C still ends the program. */
    const char *path = settings->no_save && !settings->continue_chat ? ":memory:" : NULL;
    struct chats *db = chats_open_watched(path, console_progress(), err);
    console_progress_end();
    if (!db)
        return false;
    int signals = catch_signals();
    if (signals < 0) {
        fail_errno(err, "cannot watch for signals");
        chats_close(db);
        return false;
    }
    struct screen s = {.settings = *settings,
                       .db = db,
                       .signals = signals,
                       .mode = MODE_CHAT,
                       .page.draft_width = 1};
    bool opened = open_screen(&s, settings);
    if (opened)
        run(&s);
    *err = s.error;
    if (opened)
        save_all(&s);
    close_screen(&s);
    close(signals);
    return opened && !s.failed;
}
