#include "tui/keys/field.h"

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "tui/text/words.h"

static void insert(struct field *f, const char *text)
{
    size_t room = FIELD_LIMIT_BYTES - strlen(f->text);
    size_t size = utf8_whole_size(text, MIN(strcspn(text, "\n"), room));
    char *at = f->text + f->cursor;
    memmove(at + size, at, strlen(at) + 1);
    memcpy(at, text, size);
    f->cursor += size;
}

void field_set(struct field *f, const char *text)
{
    *f = (struct field){0};
    insert(f, text);
}

static size_t previous_character(const struct field *f)
{
    return f->cursor ? utf8_whole_size(f->text, f->cursor - 1) : 0;
}

static size_t next_character(const struct field *f)
{
    const char *rest = f->text + f->cursor;
    int32_t code;
    return f->cursor + (*rest ? utf8_next(rest, strlen(rest), &code) : 0);
}

static size_t previous_word(const struct field *f)
{
    size_t at = previous_character(f);
    while (at && (f->text[at] == ' ' || f->text[at - 1] != ' '))
        at--;
    return at;
}

static size_t start(const struct field *f)
{
    (void)f;
    return 0;
}

static size_t end(const struct field *f)
{
    return strlen(f->text);
}

/* Each place has keys that move there, and keys that erase up to there. */
static const struct {
    size_t (*find)(const struct field *f);
    const char *moves, *erases;
} places[] = {
    {previous_character, "Left Ctrl-B", "Backspace"},
    {next_character, "Right Ctrl-F", "Delete"},
    {previous_word, "Ctrl-Left Alt-b", "Ctrl-W Alt-Backspace"},
    {start, "Home Ctrl-A", "Ctrl-U"},
    {end, "End Ctrl-E", "Ctrl-K"},
};

bool field_press(struct field *f, const struct stroke *stroke)
{
    size_t before = strlen(f->text), name_size = strlen(stroke->name);
    if (stroke->kind != STROKE_NAMED)
        insert(f, stroke->kind == STROKE_PASTE ? stroke->text : stroke->bytes);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        size_t place = places[i].find(f), last = MAX(place, f->cursor);
        if (words_hold(places[i].moves, stroke->name, name_size)) {
            f->cursor = place;
        } else if (words_hold(places[i].erases, stroke->name, name_size)) {
            f->cursor = MIN(place, f->cursor);
            memmove(f->text + f->cursor, f->text + last, before - last + 1);
        }
    }
    return strlen(f->text) != before;
}
