/* Blocks of code: a label, then coloured lines on a paper of their own. */
#pragma once

#include "tui/text/highlight.h"

/* `number` is what /copy knows the block by; 0 for none. */
void code_add_label(struct rows *out, struct margin *margin, int width, const char *language,
                    int number);
/* Tabs go to their stops, and what does not fit goes on in marked rows. Whoever draws a row
 * carries its last paper on to the edge. */
void code_add_line(struct rows *out, struct margin *margin, int width, struct highlighter *h,
                   const char *text, size_t size);
