/* The body of one message as rows. A reply's thinking and a user's attached files can be folded. */
#pragma once

#include "tui/text/markdown.h"

#define ATTACHMENT_OPEN "<file name=\""
#define ATTACHMENT_NAME_END "\">\n"
#define ATTACHMENT_CLOSE "\n</file>\n\n"

struct message_form {
    int width;
    bool from_user, unfolded, growing, numbers_code;
    const char *thinking; /* a reply's, which goes above its text */
    size_t thinking_size;
};

/* A part that can be folded away. */
struct fold {
    const char *name, *body;
    size_t name_size, body_size;
    const char *after;
};

/* Starts as {0}. */
struct message_layout {
    struct rows rows;
    struct message_form form;
    size_t size; /* of the text that was laid out */
    struct markdown_mark mark;
};

/* From one call to the next `text` may only grow. Costs nothing if nothing has changed. */
void message_lay_out(struct message_layout *layout, const char *text, size_t size,
                     struct message_form form);
void message_layout_free(struct message_layout *layout);

/* Whether `text` starts with an attached file. */
bool message_find_file(const char *text, struct fold *fold);
/* What follows a user's attached files. */
const char *message_after_files(const char *text);
