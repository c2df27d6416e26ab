#include "tui/views/footer.h"

#include <string.h>

enum { MOST_HINTS = 16, HINT_GAP_CELLS = 2 };
static const double NEARLY_FULL = 0.85;

/* The most wanted first. The last is shown however narrow the row is. */
struct hints {
    enum mode mode;
    struct hint {
        struct binding_label key;
        const char *label;
    } items[MOST_HINTS];
    int count;
};

/* An arrow stands for its opposite too. */
static struct binding_label short_key(struct binding_label key)
{
    return strcmp(key.text, "Left") == 0         ? (struct binding_label){"←→"}
           : strcmp(key.text, "Shift-Left") == 0 ? (struct binding_label){"Shift-←→"}
           : strcmp(key.text, "Up") == 0         ? (struct binding_label){"↑↓"}
                                                 : key;
}

static void hint(struct hints *h, enum action action, const char *label)
{
    h->items[h->count++] = (struct hint){short_key(action_key(h->mode, action)), label};
}

static void hint_if(struct hints *h, bool applies, enum action action, const char *label)
{
    if (applies)
        hint(h, action, label);
}

static bool last_turn_has_branches(const struct transcript_view *t)
{
    return (t->count > 0 && t->messages[t->count - 1].branches > 1) ||
           (t->count > 1 && t->messages[t->count - 2].branches > 1);
}

static void hint_chatting(struct hints *h, const struct page *page, const struct page_view *v)
{
    bool begun = v->transcript.count > 0;
    hint_if(h, v->busy, ACTION_STOP, "stop");
    hint_if(h, !*v->model, ACTION_MODEL, "choose a model");
    hint_if(h, page->transcript.detached, ACTION_BOTTOM, "latest");
    hint_if(h, !v->busy && last_turn_has_branches(&v->transcript), ACTION_PREVIOUS_BRANCH,
            "branch");
    hint_if(h, !v->busy, ACTION_NEW_LINE, "new line");
    hint(h, ACTION_CHATS, "chats");
    hint(h, ACTION_PANEL, "panel");
    hint(h, ACTION_NEURONS, "neurons");
    hint_if(h, !v->busy && begun, ACTION_RETRY, "retry");
    hint_if(h, !v->busy && *v->model, ACTION_MODEL, "models");
    hint_if(h, !v->busy && begun, ACTION_NEW, "new chat");
    hint_if(h, !v->busy && begun, ACTION_SELECT, "select");
    hint(h, ACTION_HELP, "help");
}

static void hint_view(struct hints *h, const struct page_view *v)
{
    if (v->mode == MODE_CHAT) {
        hint(h, ACTION_SEND, "send as a new branch");
        hint(h, ACTION_NEW_LINE, "new line");
    } else if (v->mode == MODE_SELECT) {
        hint(h, ACTION_EDIT, "edit");
        hint(h, ACTION_RETRY, "retry");
        hint(h, ACTION_COPY, "copy");
        hint(h, ACTION_UP, "move");
        hint(h, ACTION_PREVIOUS_BRANCH, "branch");
    } else if (v->mode == MODE_CHATS && !v->renaming) {
        hint(h, ACTION_CHOOSE, "open");
        hint(h, ACTION_RENAME, "rename");
        hint(h, ACTION_DELETE, "remove");
        hint(h, ACTION_NEW, "new chat");
    } else if (v->mode == MODE_NEURONS) {
        hint(h, ACTION_FREEZE, v->neurons.frozen ? "follow" : "freeze");
        hint(h, ACTION_LEFT, "token");
        hint(h, ACTION_UP, "layer");
        hint(h, ACTION_CHOOSE, v->neurons.opened ? "close" : "open");
        hint(h, ACTION_REPLAY, "prompt");
        hint(h, ACTION_SPARSITY, "sparsity");
        hint(h, ACTION_MEASURE, "fired/computed");
        hint(h, ACTION_LEGEND, "legend");
        hint(h, ACTION_RETRY, "retry");
    } else if (v->mode & (MODE_HELP | MODE_LEGEND)) {
        hint(h, ACTION_PAGE_DOWN, "more");
    } else {
        hint(h, ACTION_CHOOSE, "accept");
        hint_if(h, v->mode == MODE_MODELS, ACTION_COMPLETE, "complete");
        hint_if(h, v->mode == MODE_MODELS && !*v->model, ACTION_QUIT, "leave");
    }
    hint(h, ACTION_BACK, v->mode == MODE_CHAT ? "give up" : "back");
}

static int hint_cells(const struct hint *hint)
{
    return string_width(hint->key.text) + 1 + string_width(hint->label);
}

static void draw_hints(struct area line, const struct hints *h)
{
    const struct hint *last = &h->items[h->count - 1];
    for (const struct hint *hint = h->items; hint <= last; hint++) {
        if (hint_cells(hint) + (hint < last ? HINT_GAP_CELLS + hint_cells(last) : 0) > line.width)
            continue;
        put(&line, PLAIN, hint->key.text);
        put_format(&line, INK(FAINT), " %s", hint->label);
        cut_left(&line, HINT_GAP_CELLS);
    }
}

static void draw_context(struct area *line, const struct page_view *v)
{
    double share = (double)v->context_used / v->context;
    struct style style = share > NEARLY_FULL ? INK(WARNING) : INK(FAINT);
    put_right(line, style, " %d/%d", v->context_used, v->context);
    if (line->width > 110) {
        struct area bar = cut_right(line, 10);
        put_bar(&bar, share > NEARLY_FULL ? style : INK(ACCENT), bar.width, share);
        cut_right(line, 1);
    }
    if (line->width > 36)
        put_right(line, style, " context");
    cut_right(line, 2);
}

void footer_draw(struct area line, const struct page *page, const struct page_view *v)
{
    struct hints hints = {.mode = v->mode};
    if (v->mode == MODE_CHAT && !v->editing)
        hint_chatting(&hints, page, v);
    else
        hint_view(&hints, v);
    if (v->context && v->mode & (MODE_CHAT | MODE_SELECT))
        draw_context(&line, v);
    draw_hints(line, &hints);
}
