/* What the lists of chats and of models share: the choices, the chosen one, and the filter. */
#include <stdlib.h>

#include "app/screen/state.h"
#include "engine/base/numbers.h"

enum { FIRST_LIMIT = 100 };

static void free_choice(struct choice *choice)
{
    free(choice->model);
    free(choice->title);
    free(choice->aside);
    free(choice->detail);
}

static void clear(struct chooser *c)
{
    while (c->count)
        free_choice(&c->choices[--c->count]);
}

void chooser_close(struct chooser *c)
{
    clear(c);
    free(c->choices);
    free(c->items);
    *c = (struct chooser){0};
}

void chooser_open(struct screen *s, enum mode mode, const char *query)
{
    chooser_close(&s->chooser);
    s->chooser = (struct chooser){.limit = FIRST_LIMIT, .stale = true};
    field_set(&s->chooser.query, query);
    s->mode = mode;
}

struct list_item *chooser_add(struct chooser *c, struct choice choice)
{
    if (!choice.title || !choice.aside || !choice.detail ||
        !array_reserve(&c->choices, &c->choice_capacity, c->count + 1, sizeof *c->choices) ||
        !array_reserve(&c->items, &c->item_capacity, c->count + 1, sizeof *c->items)) {
        free_choice(&choice);
        return NULL;
    }
    c->choices[c->count] = choice;
    c->items[c->count] =
        (struct list_item){.title = choice.title, .aside = choice.aside, .detail = choice.detail};
    return &c->items[c->count++];
}

const struct choice *chooser_refresh(struct screen *s)
{
    struct chooser *c = &s->chooser;
    if (c->stale) {
        clear(c);
        report(s, s->mode == MODE_CHATS ? chat_list_fill(s) : models_fill(s));
        c->stale = false;
    }
    c->chosen = MAX(0, MIN(c->chosen, (int)c->count - 1));
    return c->count ? &c->choices[c->chosen] : NULL;
}

void chooser_move(struct screen *s, int step)
{
    struct chooser *c = &s->chooser;
    chooser_refresh(s);
    c->chosen += step;
    if (c->count == c->limit && c->chosen + FIRST_LIMIT / 2 > (int)c->count) {
        c->limit = (size_t)c->chosen + FIRST_LIMIT;
        c->stale = true;
    }
    chooser_refresh(s);
}

void chooser_type(struct chooser *c, const struct stroke *stroke)
{
    if (field_press(c->renaming ? &c->new_title : &c->query, stroke) && !c->renaming) {
        c->stale = true;
        c->chosen = 0;
        c->limit = FIRST_LIMIT;
    }
}
