#include "app/cli/answer.h"

#include <string.h>

#include "app/output/console.h"
#include "engine/base/clock.h"

static const double FRAME_S = 0.05;

void answer_open(struct answer *a, const struct settings *s)
{
    *a = (struct answer){.form = s->json ? ANSWER_SILENT : s->code ? ANSWER_CODE : ANSWER_PLAIN};
    if (a->form == ANSWER_PLAIN && !s->raw && !s->schema_path && !s->ascii &&
        printer_open(&a->printer, background_named(s->theme)))
        a->form = ANSWER_RENDERED;
}

static bool ends_line(const struct buffer *text)
{
    return !text->size || text->data[text->size - 1] == '\n';
}

/* Thinking stands between tags, by which a script can tell it from the answer. */
static void change_part(struct answer *a, bool thinking)
{
    if (a->form == ANSWER_RENDERED) {
        printer_show(&a->printer, buffer_text(&a->text), a->text.size, true);
        printer_end(&a->printer);
    }
    if (a->form == ANSWER_RENDERED || a->form == ANSWER_PLAIN)
        printf(thinking                                            ? "<think>\n"
               : a->form == ANSWER_RENDERED || ends_line(&a->text) ? "</think>\n\n"
                                                                   : "\n</think>\n\n");
    buffer_free(&a->text);
    a->thinking = thinking;
}

bool answer_add(struct answer *a, const char *text, bool thinking, struct error *err)
{
    if (a->form == ANSWER_SILENT || !*text)
        return true;
    console_progress_end();
    if (thinking != a->thinking)
        change_part(a, thinking);
    buffer_add(&a->text, text);
    if (a->text.failed)
        return fail_memory(err);
    if (a->form == ANSWER_PLAIN)
        console_write(stdout, text);
    if (a->form == ANSWER_RENDERED && clock_seconds() - a->shown_s >= FRAME_S) {
        printer_show(&a->printer, a->text.data, a->text.size, false);
        a->shown_s = clock_seconds();
    }
    if (fflush(stdout) == 0)
        return true;
    return console_output_closed() ? fail_cancelled(err)
                                   : fail_errno(err, "cannot write the reply");
}

/* A model that was asked for code alone often gives it with no fence. */
static void print_code(const struct buffer *text)
{
    struct buffer code = {0};
    int taken = markdown_find_code(text->data, text->size, MAIN_CODE, &code);
    if (taken && taken < markdown_find_code(text->data, text->size, 0, &code))
        console_notice("Only the blocks in the reply's main language are printed.");
    if (!taken) {
        console_notice("The reply has no code block, so this is all of it.");
        buffer_add(&code, text->data);
    }
    buffer_add(&code, ends_line(&code) ? "" : "\n");
    console_write(stdout, buffer_text(&code));
    buffer_free(&code);
}

void answer_close(struct answer *a)
{
    if (a->form == ANSWER_RENDERED && a->text.size)
        printer_show(&a->printer, a->text.data, a->text.size, true);
    else if (a->form == ANSWER_CODE && a->text.size && !a->thinking)
        print_code(&a->text);
    else if (a->form == ANSWER_PLAIN && !ends_line(&a->text))
        putchar('\n');
    fflush(stdout);
    printer_end(&a->printer);
    buffer_free(&a->text);
}
