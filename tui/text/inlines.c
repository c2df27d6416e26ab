#include "tui/text/inlines.h"

#include <string.h>

#include "tui/text/document.h"

bool node_is(cmark_node *node, const char *type)
{
    return strcmp(cmark_node_get_type_string(node), type) == 0;
}

/* How many of each are open. Counting, where recursion would do, keeps any nesting safe. */
struct emphasis {
    int strong, slanted, linked;
};

static struct style emphasised(struct style style, const struct emphasis *open)
{
    style.flags |= (open->strong ? BOLD : 0) | (open->slanted ? ITALIC : 0);
    if (open->linked) {
        style.flags |= UNDERLINE;
        style.ink = INK_LINK;
    }
    return style;
}

/* A link always shows where it leads, unless its text already does. */
static void add_address(struct styled *out, cmark_node *link)
{
    const char *address = cmark_node_get_url(link);
    const char *text = cmark_node_get_literal(cmark_node_first_child(link));
    if (!address || !*address || (text && strcmp(address, text) == 0))
        return;
    styled_add(out, " (", INK(FAINT));
    styled_add(out, document_text(address), INK(FAINT));
    styled_add(out, ")", INK(FAINT));
}

static void add_node(struct styled *out, cmark_node *node, bool entering, struct emphasis *open,
                     struct style style)
{
    int step = entering ? 1 : -1;
    const char *literal = cmark_node_get_literal(node);
    style = emphasised(style, open);
    switch (cmark_node_get_type(node)) {
    case CMARK_NODE_SOFTBREAK: /* in a chat, a new line is meant as one */
    case CMARK_NODE_LINEBREAK:
        styled_add(out, "\n", style);
        break;
    case CMARK_NODE_CODE:
        style.ink = INK_CODE;
        styled_add(out, document_text(literal), style);
        break;
    case CMARK_NODE_STRONG:
        open->strong += step;
        break;
    case CMARK_NODE_EMPH:
        open->slanted += step;
        break;
    case CMARK_NODE_LINK:
    case CMARK_NODE_IMAGE:
        open->linked += step;
        if (!entering)
            add_address(out, node);
        break;
    default:
        /* A cell has no other way to start a line. Elsewhere the tag is being talked about. */
        if (literal && strcmp(literal, "<br>") == 0 &&
            node_is(cmark_node_parent(node), "table_cell"))
            styled_add(out, "\n", style);
        else if (literal)
            styled_add(out, document_text(literal), style);
    }
}

void inlines_add(struct styled *out, cmark_node *block, struct style style)
{
    struct emphasis open = {0};
    cmark_iter *walk = cmark_iter_new(block);
    for (cmark_event_type event; (event = cmark_iter_next(walk)) != CMARK_EVENT_DONE;)
        add_node(out, cmark_iter_get_node(walk), event == CMARK_EVENT_ENTER, &open, style);
    cmark_iter_free(walk);
}
