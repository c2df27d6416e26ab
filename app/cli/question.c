#include "app/cli/question.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/cli/attachments.h"
#include "app/output/console.h"
#include "engine/base/unicode.h"

enum { PIPED_LIMIT_BYTES = 16 << 20, SILENT_INPUT_MS = 3000 };

static bool add_files(const struct settings *s, struct buffer *question, struct error *err)
{
    struct attachments files = {0};
    struct buffer notes = {0};
    bool ok = attachments_add(&files, s->files, s->file_count, true, &notes, err);
    if (ok && notes.size)
        console_notice("%s", notes.data);
    attachments_write(&files, question);
    attachments_free(&files);
    buffer_free(&notes);
    return ok;
}

static bool add_words(const struct settings *s, struct buffer *question, struct error *err)
{
    struct buffer words = {0};
    for (int i = 0; i < s->operand_count; i++)
        buffer_printf(&words, "%s%s", i > 0 ? " " : "", s->operands[i]);
    bool ok = !words.failed || fail_memory(err);
    if (utf8_is_valid(words.data, words.size))
        buffer_add(question, buffer_text(&words)); /* with its line ends as they are, for --raw */
    else
        ok = text_decode(words.data, words.size, "the prompt", question, err);
    buffer_free(&words);
    return ok;
}

static bool has_piped_input(void)
{
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 && !S_ISCHR(status.st_mode);
}

static bool add_piped_input(const struct settings *s, struct buffer *question, struct error *err)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, SILENT_INPUT_MS) == 0)
        console_notice("Waiting for standard input; add --no-stdin if there is none.");
    struct buffer piped = {0};
    bool ok = console_interrupted() ? fail_cancelled(err)
                                    : text_read(NULL, PIPED_LIMIT_BYTES, &piped, err);
    while (!s->raw && piped.size > 0 && piped.data[piped.size - 1] == '\n')
        buffer_truncate(&piped, piped.size - 1);
    if (ok && question->size && strspn(piped.data, " \t\n") == piped.size)
        console_notice("Standard input is empty, so the model gets only the prompt.");
    if (piped.size > 0)
        buffer_printf(question, "%s%s", s->operand_count && question->size ? "\n\n" : "",
                      piped.data);
    buffer_free(&piped);
    return ok;
}

bool question_read(const struct settings *s, struct buffer *question, struct error *err)
{
    if (!add_files(s, question, err) || !add_words(s, question, err) ||
        (!s->no_stdin && has_piped_input() && !add_piped_input(s, question, err)))
        return false;
    if (question->failed)
        return fail_memory(err);
    return question->size > 0 ||
           fail_usage(err, "ask needs a prompt, as an argument or on standard input");
}
