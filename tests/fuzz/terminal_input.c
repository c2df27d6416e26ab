/* Whatever a terminal sends, cut up and delayed at will, through to the draft or a field. */
#include <assert.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <readline/readline.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "tests/screen/library_leaks.h"
#include "tui/keys/actions.h"
#include "tui/keys/editor.h"
#include "tui/keys/field.h"
#include "tui/text/draft.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Readline's kill ring outlives an input, so killing and yanking would multiply a draft for ever.
 */
enum { MOST_DRAFT_BYTES = 1 << 12 };

/* A count of several digits repeats work without bound, at the user's own wish. */
static bool repeats_work(const struct stroke *stroke)
{
    const char *last = stroke->bytes + (*stroke->bytes == '\033');
    return *last >= '1' && *last <= '9' && RL_ISSTATE(RL_STATE_NUMERICARG);
}

static void press_in_draft(const struct stroke *stroke)
{
    enum action action = action_for_key(MODE_CHAT, stroke->name);
    if (stroke->kind == STROKE_PASTE) {
        editor_insert(stroke->text);
    } else if (action == ACTION_STOP || strlen(editor_text()) > MOST_DRAFT_BYTES) {
        editor_set("");
    } else if (!repeats_work(stroke) && editor_press(stroke, 20) == EDITOR_ACCEPTED) {
        char *sent = strdup(editor_text());
        editor_set("");
        editor_remember(sent);
        free(sent);
    }
    assert(editor_cursor() <= strlen(editor_text()));
    struct draft_place place = draft_locate(editor_text(), editor_cursor(), 20);
    assert(place.row < place.rows && string_width(editor_prompt()) > 0);
}

/* Into `field`, or into the draft if that is NULL. */
static void press(const struct stroke *stroke, struct field *field)
{
    assert(utf8_is_valid(stroke->name, strlen(stroke->name)));
    if (stroke->kind == STROKE_PASTE)
        assert(utf8_is_valid(stroke->text, strlen(stroke->text)) && !strchr(stroke->text, '\r'));
    if (!field) {
        press_in_draft(stroke);
    } else if (stroke->kind != STROKE_BACKGROUND) {
        field_press(field, stroke);
        assert(utf8_is_valid(field->text, field->cursor) && field->cursor <= strlen(field->text));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool opened;
    if (!opened) {
        setenv("LC_ALL", "C.UTF-8", 1);
        setenv("INPUTRC", "/dev/null", 1);
        opened = setlocale(LC_CTYPE, "") && editor_open();
    }
    rl_variable_bind("editing-mode", size && data[0] & 32 ? "vi" : "emacs");
    struct input in = {0};
    /* Readline costs two switches of thread for each key, so half of the inputs go without it. */
    struct field *field = size && data[0] & 128 ? &(struct field){0} : NULL;
    struct stroke stroke;
    double now = 0;
    for (size_t at = 1, piece; at < size; at += piece) {
        piece = MIN(size - at, 1U + data[0] % 16);
        input_feed(&in, data + at, piece, now);
        now += data[0] & 16 ? 0.5 : 0;
        while (input_next(&in, now, &stroke))
            press(&stroke, field);
    }
    while (input_next(&in, now + 60, &stroke))
        press(&stroke, field);
    assert(isinf(input_deadline(&in)));
    input_free(&in);
    if (!field) {
        editor_set("");
        editor_forget_all();
    }
    return 0;
}
