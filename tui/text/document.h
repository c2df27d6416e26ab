/* Parsing Markdown within a ration of memory and time. A few kilobytes of the wrong shape would
 * otherwise cost cmark gigabytes or minutes, and it aborts when memory runs out. */
#pragma once

#include <cmark-gfm.h>

/* The tree of `text`, inert and shielded, below the line `fence` unless that is empty. NULL if it
 * would cost too much. There is one document at a time, and document_close frees it. */
cmark_node *document_open(const char *fence, const char *text, size_t size);
void document_close(void);
/* A string of one of its nodes as the model wrote it. It lasts as long as the document. */
const char *document_text(const char *shielded);
