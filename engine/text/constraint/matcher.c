#include "engine/text/constraint/matcher.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/buffer.h"

enum {
    OUTERMOST = -1,                /* as a caller */
    UNKNOWN = -1,                  /* as a move */
    DEAD = 0,                      /* the state with no places */
    MOST_STATES_KEPT = 4096,       /* between tokens; each has a kilobyte of moves */
    MOST_PLACES_AT_ONCE = 1 << 16, /* overlapping alternatives multiply with each level */
    MOST_NUMBERS = 8 << 20,        /* in one catalog */
};

/* Gives each different list of numbers an id, counting from 0. Starts as {0}. */
struct catalog {
    int32_t *numbers; /* for each list: its length, then its items */
    int32_t *starts;  /* [count], in `numbers` */
    int32_t *slots;   /* a hash table of ids plus one */
    size_t size, count, slot_count, number_capacity, start_capacity;
};

/* A node, the times that it has repeated, and the place to go on from when its rule ends. */
struct place {
    int32_t node, repeats, caller;
};

struct id_list {
    int32_t *ids;
    size_t count, capacity;
};

struct matcher {
    const struct grammar *grammar;
    struct catalog places, states;   /* a state lists its places in order */
    int32_t (*moves)[GRAMMAR_BYTES]; /* [state] */
    uint32_t *visits;                /* [place]: the latest move that came by */
    size_t move_capacity, visit_capacity;
    uint32_t move_count;
    struct id_list pending, reached; /* places, during a move */
    int32_t state, whole;            /* `whole` is the place at the end of the text */
    bool failed;
};

static const int32_t *catalog_get(const struct catalog *c, int32_t id, size_t *count)
{
    *count = c->numbers[c->starts[id]];
    return c->numbers + c->starts[id] + 1;
}

/* The slot that has this list, or else the empty one for it. */
static int32_t *catalog_slot(const struct catalog *c, const int32_t *items, size_t count)
{
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ hash >> 29 ^ (uint32_t)items[i]) * 0x9e3779b97f4a7c15U;
    for (size_t at = hash >> 32, length;; at++) {
        int32_t *slot = &c->slots[at & (c->slot_count - 1)];
        const int32_t *known = *slot ? catalog_get(c, *slot - 1, &length) : NULL;
        if (!known || (length == count && (!count || !memcmp(known, items, count * sizeof *items))))
            return slot;
    }
}

static bool catalog_make_room(struct catalog *c, size_t count)
{
    if (c->size + count >= MOST_NUMBERS ||
        !array_reserve(&c->numbers, &c->number_capacity, c->size + count + 1, sizeof(int32_t)) ||
        !array_reserve(&c->starts, &c->start_capacity, c->count + 1, sizeof(int32_t)))
        return false;
    if (c->count < c->slot_count / 2)
        return true;
    free(c->slots);
    c->slot_count = c->slot_count ? 2 * c->slot_count : 256;
    c->slots = calloc(c->slot_count, sizeof *c->slots);
    for (int32_t id = 0; c->slots && (size_t)id < c->count; id++) {
        const int32_t *items = catalog_get(c, id, &count);
        *catalog_slot(c, items, count) = id + 1;
    }
    return c->slots;
}

/* The list's id, or -1 on failure. */
static int32_t catalog_add(struct catalog *c, const int32_t *items, size_t count, bool *is_new)
{
    if (!catalog_make_room(c, count))
        return -1;
    int32_t *slot = catalog_slot(c, items, count);
    if ((*is_new = !*slot)) {
        c->starts[c->count++] = (int32_t)c->size;
        c->numbers[c->size++] = (int32_t)count;
        for (size_t i = 0; i < count; i++)
            c->numbers[c->size++] = items[i];
        *slot = (int32_t)c->count;
    }
    return *slot - 1;
}

static void catalog_free(struct catalog *c)
{
    free(c->numbers);
    free(c->starts);
    free(c->slots);
    *c = (struct catalog){0};
}

static void push(struct matcher *m, struct id_list *list, int32_t id)
{
    m->failed =
        m->failed || !array_reserve(&list->ids, &list->capacity, list->count + 1, sizeof id);
    if (!m->failed)
        list->ids[list->count++] = id;
}

static int32_t place_id(struct matcher *m, int32_t node, int32_t repeats, int32_t caller)
{
    bool is_new = false;
    int32_t id =
        m->failed ? -1 : catalog_add(&m->places, (int32_t[]){node, repeats, caller}, 3, &is_new);
    m->failed = id < 0 || !array_reserve(&m->visits, &m->visit_capacity, id + 1, sizeof *m->visits);
    if (is_new && !m->failed)
        m->visits[id] = 0;
    return id;
}

static struct place place_of(const struct matcher *m, int32_t id)
{
    size_t count;
    const int32_t *fields = catalog_get(&m->places, id, &count);
    return (struct place){fields[0], fields[1], fields[2]};
}

static void enter(struct matcher *m, int32_t node, int32_t caller)
{
    if (m->grammar->nodes[node].finishes)
        push(m, &m->pending, place_id(m, node, 0, caller));
}

/* Goes as far from a place as no symbol is needed. */
static void visit(struct matcher *m, int32_t id)
{
    struct place at = place_of(m, id);
    const struct grammar_node *node = &m->grammar->nodes[at.node];
    if (node->kind == NODE_SYMBOL || id == m->whole) {
        push(m, &m->reached, id);
    } else if (node->kind == NODE_END) {
        push(m, &m->pending, at.caller);
    } else if (node->kind == NODE_EITHER) {
        enter(m, node->body, at.caller);
        enter(m, node->next, at.caller);
    } else {
        /* With no upper limit, counting on would only make new states. */
        bool counts = at.repeats < node->low || node->high != GRAMMAR_UNLIMITED;
        if (at.repeats < node->high)
            enter(m, node->body, place_id(m, at.node, at.repeats + counts, at.caller));
        if (at.repeats >= node->low)
            enter(m, node->next, at.caller);
    }
}

static int compare_ids(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* The state that the pending places lead to. */
static int32_t close_over(struct matcher *m)
{
    m->move_count++;
    m->reached.count = 0;
    for (int visited = 0; m->pending.count && !m->failed; visited++) {
        int32_t id = m->pending.ids[--m->pending.count];
        if (m->visits[id] != m->move_count) {
            m->visits[id] = m->move_count;
            visit(m, id);
        }
        m->failed |= visited == MOST_PLACES_AT_ONCE;
    }
    if (m->reached.count)
        qsort(m->reached.ids, m->reached.count, sizeof(int32_t), compare_ids);
    bool is_new = false;
    int32_t state =
        m->failed ? -1 : catalog_add(&m->states, m->reached.ids, m->reached.count, &is_new);
    m->failed =
        state < 0 || !array_reserve(&m->moves, &m->move_capacity, state + 1, sizeof *m->moves);
    if (is_new && !m->failed)
        memset(m->moves[state], UNKNOWN, sizeof *m->moves);
    return m->failed ? DEAD : state;
}

static int32_t move(struct matcher *m, int32_t state, int32_t symbol)
{
    size_t count;
    const int32_t *ids = catalog_get(&m->states, state, &count);
    for (size_t i = 0; i < count; i++) {
        struct place at = place_of(m, ids[i]);
        const struct grammar_node *node = &m->grammar->nodes[at.node];
        if (node->kind == NODE_SYMBOL && node->low <= symbol && symbol <= node->high)
            enter(m, node->next, at.caller);
    }
    return m->pending.count ? close_over(m) : DEAD;
}

static int32_t move_by_byte(struct matcher *m, int32_t state, uint8_t byte)
{
    int32_t next = m->moves[state][byte];
    if (next == UNKNOWN) {
        next = move(m, state, byte); /* which may move the table */
        m->moves[state][byte] = next;
    }
    return next;
}

static int32_t state_after(struct matcher *m, int32_t token)
{
    size_t size;
    const uint8_t *bytes = (const uint8_t *)tokenizer_bytes(m->grammar->tokenizer, token, &size);
    int32_t state = m->state;
    if (!size || m->grammar->is_symbol[token])
        return move(m, state, GRAMMAR_BYTES + token);
    for (size_t i = 0; i < size && state != DEAD; i++)
        state = move_by_byte(m, state, bytes[i]);
    return state;
}

/* Forgets every state, and makes the pending places the current one. */
static void start_over(struct matcher *m)
{
    struct id_list pending = m->pending;
    catalog_free(&m->states);
    m->pending.count = 0;
    close_over(m); /* DEAD */
    m->pending = pending;
    m->state = close_over(m);
}

static bool check(const struct matcher *m, struct error *err)
{
    return !m->failed ||
           fail(err, "the schema has too many alternatives that look alike to be enforced");
}

struct matcher *matcher_open(const struct grammar *g, int start, struct error *err)
{
    struct matcher *m = calloc(1, sizeof *m);
    if (!m) {
        fail_memory(err);
        return NULL;
    }
    m->grammar = g;
    m->whole = place_id(m, GRAMMAR_END, 0, OUTERMOST);
    enter(m, start, OUTERMOST);
    start_over(m);
    if (check(m, err))
        return m;
    matcher_close(m);
    return NULL;
}

void matcher_close(struct matcher *m)
{
    if (!m)
        return;
    catalog_free(&m->places);
    catalog_free(&m->states);
    free(m->moves);
    free(m->visits);
    free(m->pending.ids);
    free(m->reached.ids);
    free(m);
}

bool matcher_allows(struct matcher *m, int32_t token)
{
    if (m->failed)
        return false;
    if (!tokenizer_is_end(m->grammar->tokenizer, token))
        return state_after(m, token) != DEAD;
    size_t count;
    const int32_t *ids = catalog_get(&m->states, m->state, &count);
    return count && ids[0] == m->whole; /* the first place made sorts first */
}

bool matcher_allows_byte(struct matcher *m, uint8_t byte)
{
    return !m->failed && move_by_byte(m, m->state, byte) != DEAD;
}

bool matcher_advance(struct matcher *m, int32_t token, struct error *err)
{
    if (!m->failed)
        m->state = state_after(m, token);
    if (!m->failed && m->states.count > MOST_STATES_KEPT) {
        size_t count;
        const int32_t *ids = catalog_get(&m->states, m->state, &count);
        for (size_t i = 0; i < count; i++)
            push(m, &m->pending, ids[i]);
        start_over(m);
    }
    return check(m, err);
}
