/* Taking a message, or one of its code blocks, to the clipboard or to a file. */

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/screen/state.h"
#include "engine/base/file.h"
#include "engine/base/numbers.h"

int excerpt_source(const struct screen *s)
{
    return s->mode == MODE_SELECT ? s->chat.selected : chat_target(s, CHAT_ASSISTANT);
}

static const char *text_of(const struct screen *s, int index)
{
    const struct chat_message *m = &s->chat.stored.messages[index];
    return m->id == s->reply.so_far.message ? buffer_text(&s->reply.so_far.text) : m->content;
}

/* Appends the block whose number is the first `size` bytes of `block`; for none, the only one. */
static bool find_code(const char *text, const char *block, int size, struct buffer *code,
                      struct error *err)
{
    char *end = (char *)block;
    long number = size ? strtol(block, &end, 10) : 1;
    int count = markdown_find_code(text, strlen(text), (int)MAX(0, MIN(number, INT32_MAX)), code);
    if (!size && count != 1)
        return count ? fail(err, "That message has %d code blocks; give a number first.", count)
                     : fail(err, "That message has no code block.");
    if (end != block + size || number < 1 || number > count)
        return fail(err, "There is no code block %.*s: that message has %d.", size, block, count);
    return !code->failed || fail_memory(err);
}

bool excerpt_copy(struct screen *s, const char *block)
{
    int index = excerpt_source(s);
    if (index < 0)
        return fail(&s->error, "There is no reply to copy yet.");
    if (!*block)
        return outside_copy(s, s->chat.views[index].from_user ? "the message" : "the reply",
                            text_of(s, index));
    struct buffer code = {0};
    bool ok = find_code(text_of(s, index), block, (int)strlen(block), &code, &s->error) &&
              outside_copy(s, "the code", buffer_text(&code));
    buffer_free(&code);
    return ok;
}

/* Keeps its permissions and any link to it. A failure leaves it as it was. */
static bool replace_file(const char *path, const struct buffer *code, struct error *err)
{
    char real[PATH_MAX];
    struct stat status;
    struct new_file file = {0};
    if (!realpath(path, real) || stat(real, &status) != 0 || access(real, W_OK) != 0)
        return fail_errno(err, "cannot write %s", path);
    bool ok = outside_check_file(path, err) && new_file_open(&file, real, err) &&
              new_file_append(&file, code->data, code->size, err) &&
              (fchmod(file.descriptor, status.st_mode & 0777) == 0 ||
               fail_errno(err, "cannot write %s", path)) &&
              new_file_commit(&file, err);
    new_file_close(&file);
    return ok;
}

static bool create_file(const char *path, const struct buffer *code, struct error *err)
{
    FILE *file = fopen(path, "wxe");
    if (!file)
        return fail_errno(err, "cannot create %s", path);
    bool written = fputs(buffer_text(code), file) >= 0;
    if (fclose(file) == 0 && written)
        return true;
    fail_errno(err, "cannot write %s", path);
    unlink(path);
    return false;
}

bool excerpt_write(struct screen *s, const char *words)
{
    int index = excerpt_source(s);
    if (index < 0)
        return fail(&s->error, "There is no reply to take code from yet.");
    if (s->reply.request && s->chat.views[index].id == s->reply.so_far.message)
        return fail(&s->error, "That reply is still being written.");
    bool replaces = strncmp(words, "-f ", 3) == 0;
    const char *block = replaces ? words + 2 + strspn(words + 2, " ") : words;
    int digits = (int)strspn(block, "0123456789");
    if (!block[digits] || strcmp(block, "-f") == 0)
        return fail(&s->error, "Give the file's name too, as in /write %s main.c.", words);
    digits = block[digits] == ' ' ? digits : 0;
    char *path = outside_path(block + digits + strspn(block + digits, " "));
    struct buffer code = {0};
    bool ok = path ? find_code(text_of(s, index), block, digits, &code, &s->error)
                   : fail_memory(&s->error);
    if (ok && file_is_absent(path))
        ok = create_file(path, &code, &s->error);
    else if (ok && replaces)
        ok = replace_file(path, &code, &s->error);
    else if (ok)
        ok = outside_check_file(path, &s->error) &&
             fail(&s->error, "%s is there already; /write -f %s replaces it.", path, words);
    if (ok)
        notify(s, TONE_PLAIN, "Wrote the code to %s.", path);
    buffer_free(&code);
    free(path);
    return ok;
}
