/* How `ask` prints a reply: as it comes, as rendered Markdown on a terminal, or only its code. With
 * --json it prints nothing. */
#pragma once

#include "app/cli/settings.h"
#include "tui/printer.h"

struct answer {
    enum { ANSWER_SILENT, ANSWER_PLAIN, ANSWER_RENDERED, ANSWER_CODE } form;
    struct printer printer;
    struct buffer text; /* of the part under way: the thinking, or the answer itself */
    bool thinking;
    double shown_s;
};

/* Call it before any thread starts. */
void answer_open(struct answer *a, const struct settings *settings);
/* Takes more of the reply, or of its thinking. It fails as cancelled if nobody reads any more. */
bool answer_add(struct answer *a, const char *text, bool thinking, struct error *err);
/* Prints whatever was waiting for the end, and frees the rest. */
void answer_close(struct answer *a);
