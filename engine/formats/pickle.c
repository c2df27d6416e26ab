#include "engine/formats/pickle.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/formats/diagnosis.h"

enum { MAX_STEPS = 1 << 22 }; /* a tensor takes about 35 */

enum opcode {
    MARK = '(',
    STOP = '.',
    NONE = 'N',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    GLOBAL = 'c',
    REDUCE = 'R',
    BUILD = 'b',
    BINPERSID = 'Q',
    EMPTY_TUPLE = ')',
    TUPLE = 't',
    EMPTY_LIST = ']',
    APPEND = 'a',
    APPENDS = 'e',
    EMPTY_DICT = '}',
    SETITEM = 's',
    SETITEMS = 'u',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    PROTO = 0x80,
    NEWOBJ = 0x81,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

struct stack {
    uint32_t *items;
    size_t count, capacity;
};

/* A step that goes wrong sets a flag and carries on harmlessly; the main loop then stops. */
struct machine {
    struct pickle *pickle;
    struct reader *reader;
    struct stack stack, marks, memo;
    bool broken, out_of_memory;
};

static void push(struct machine *m, struct stack *s, uint32_t item)
{
    if (array_reserve(&s->items, &s->capacity, s->count + 1, sizeof item))
        s->items[s->count++] = item;
    else
        m->out_of_memory = true;
}

static uint32_t pop(struct machine *m, struct stack *s)
{
    m->broken |= s->count == 0;
    return s->count ? s->items[--s->count] : 0;
}

static void push_value(struct machine *m, struct pickle_value value)
{
    struct pickle *p = m->pickle;
    if (!array_reserve(&p->values, &p->value_capacity, p->value_count + 1, sizeof value)) {
        m->out_of_memory = true;
        return;
    }
    push(m, &m->stack, p->value_count);
    p->values[p->value_count++] = value;
}

static void push_integer(struct machine *m, int64_t integer)
{
    push_value(m, (struct pickle_value){.kind = PICKLE_INTEGER, .integer = integer});
}

static void push_long(struct machine *m)
{
    int bytes = reader_unsigned(m->reader, 1);
    if (bytes <= 8)
        push_integer(m, bytes ? reader_signed(m->reader, bytes) : 0);
    else if (reader_take(m->reader, bytes))
        push(m, &m->stack, 0);
}

static void push_string(struct machine *m, uint64_t size)
{
    const char *text = (const char *)reader_take(m->reader, size);
    if (text)
        push_value(m, (struct pickle_value){.kind = PICKLE_STRING, .size = size, .text = text});
}

static void push_line(struct machine *m)
{
    const uint8_t *end = memchr(m->reader->next, '\n', reader_left(m->reader));
    push_string(m, end ? (uint64_t)(end - m->reader->next) : UINT64_MAX);
    reader_take(m->reader, 1);
}

/* How many values lie above the latest mark, which is removed. */
static size_t take_mark(struct machine *m)
{
    return m->stack.count - pop(m, &m->marks);
}

/* Replaces the top `count` values with one that has them as its items. */
static void gather(struct machine *m, enum pickle_kind kind, size_t count)
{
    struct pickle *p = m->pickle;
    if (count > m->stack.count) {
        m->broken = true;
    } else if (!array_reserve(&p->items, &p->item_capacity, p->item_count + count,
                              sizeof *p->items)) {
        m->out_of_memory = true;
    } else {
        struct pickle_value value = {.kind = kind, .size = count, .first_item = p->item_count};
        m->stack.count -= count;
        for (size_t i = 0; i < count; i++)
            p->items[p->item_count++] = m->stack.items[m->stack.count + i];
        push_value(m, value);
    }
}

/* Moves the top `count` values into the container below them, singly or as keys and values. */
static void add_entries(struct machine *m, size_t count, bool keyed)
{
    struct pickle *p = m->pickle;
    if (count >= m->stack.count || (keyed && count % 2)) {
        m->broken = true;
    } else if (!array_reserve(&p->entries, &p->entry_capacity, p->entry_count + count,
                              sizeof *p->entries)) {
        m->out_of_memory = true;
    } else {
        m->stack.count -= count;
        const uint32_t *above = m->stack.items + m->stack.count;
        for (size_t i = 0; i < count; i += 1 + keyed)
            p->entries[p->entry_count++] =
                (struct pickle_entry){above[-1], keyed ? above[i] : 0, above[i + keyed]};
    }
}

/* Picklers number the memo in order: from 0, or in Python 2 from 1. */
static void remember(struct machine *m, uint64_t index)
{
    if (index == 1 && m->memo.count == 0)
        push(m, &m->memo, 0);
    if (!m->stack.count || index > m->memo.count)
        m->broken = true;
    else if (index == m->memo.count)
        push(m, &m->memo, m->stack.items[m->stack.count - 1]);
    else
        m->memo.items[index] = m->stack.items[m->stack.count - 1];
}

static void recall(struct machine *m, uint64_t index)
{
    if (index < m->memo.count)
        push(m, &m->stack, m->memo.items[index]);
    else
        m->broken = true;
}

/* Each of the next three is false if the opcode is not one of its own. */
static bool step_literal(struct machine *m, enum opcode opcode)
{
    struct reader *r = m->reader;
    if (opcode == NONE || opcode == BINFLOAT) {
        reader_take(r, opcode == BINFLOAT ? 8 : 0);
        push(m, &m->stack, 0);
    } else if (opcode == NEWTRUE || opcode == NEWFALSE) {
        push_integer(m, opcode == NEWTRUE);
    } else if (opcode == BININT1 || opcode == BININT2) {
        push_integer(m, (int64_t)reader_unsigned(r, opcode == BININT1 ? 1 : 2));
    } else if (opcode == BININT) {
        push_integer(m, reader_signed(r, 4));
    } else if (opcode == LONG1) {
        push_long(m);
    } else if (opcode == SHORT_BINUNICODE || opcode == SHORT_BINSTRING ||
               opcode == SHORT_BINBYTES) {
        push_string(m, reader_unsigned(r, 1));
    } else if (opcode == BINUNICODE || opcode == BINSTRING || opcode == BINBYTES) {
        push_string(m, reader_unsigned(r, 4));
    } else if (opcode == EMPTY_LIST || opcode == EMPTY_DICT) {
        push_value(m, (struct pickle_value){.kind = PICKLE_CONTAINER});
    } else {
        return false;
    }
    return true;
}

static bool step_compound(struct machine *m, enum opcode opcode)
{
    if (opcode == GLOBAL) {
        push_line(m);
        push_line(m);
    }
    if (opcode == GLOBAL || opcode == STACK_GLOBAL)
        gather(m, PICKLE_GLOBAL, 2);
    else if (opcode == REDUCE || opcode == NEWOBJ)
        gather(m, PICKLE_CALL, 2);
    else if (opcode == BINPERSID)
        gather(m, PICKLE_PERSISTENT, 1);
    else if (opcode == EMPTY_TUPLE || opcode == TUPLE)
        gather(m, PICKLE_TUPLE, opcode == TUPLE ? take_mark(m) : 0);
    else if (opcode >= TUPLE1 && opcode <= TUPLE3)
        gather(m, PICKLE_TUPLE, opcode - TUPLE1 + 1);
    else if (opcode == APPEND || opcode == APPENDS)
        add_entries(m, opcode == APPENDS ? take_mark(m) : 1, false);
    else if (opcode == SETITEM || opcode == SETITEMS)
        add_entries(m, opcode == SETITEMS ? take_mark(m) : 2, true);
    else
        return false;
    return true;
}

static bool step_bookkeeping(struct machine *m, enum opcode opcode)
{
    if (opcode == PROTO || opcode == FRAME)
        reader_take(m->reader, opcode == FRAME ? 8 : 1);
    else if (opcode == MARK)
        push(m, &m->marks, m->stack.count);
    else if (opcode == BUILD)
        pop(m, &m->stack); /* an object's attributes hold no weights */
    else if (opcode == MEMOIZE)
        remember(m, m->memo.count);
    else if (opcode == BINPUT || opcode == LONG_BINPUT)
        remember(m, reader_unsigned(m->reader, opcode == BINPUT ? 1 : 4));
    else if (opcode == BINGET || opcode == LONG_BINGET)
        recall(m, reader_unsigned(m->reader, opcode == BINGET ? 1 : 4));
    else
        return false;
    return true;
}

static bool run(struct machine *m, const char *path, uint32_t *root, struct error *err)
{
    for (int steps = 0; steps < MAX_STEPS; steps++) {
        enum opcode opcode = reader_unsigned(m->reader, 1);
        bool known = opcode == STOP || step_literal(m, opcode) || step_compound(m, opcode) ||
                     step_bookkeeping(m, opcode);
        if (opcode == STOP)
            *root = pop(m, &m->stack);
        if (m->out_of_memory)
            return fail_memory(err);
        if (m->reader->failed)
            return fail_cut_short(path, err);
        if (!known || m->broken)
            return fail_damaged(path, err, "its pickle has %s step, 0x%02x",
                                known ? "an impossible" : "an unknown", opcode);
        if (opcode == STOP)
            return true;
    }
    return fail(err, "%s has too long a pickle: the limit is %d steps", path, MAX_STEPS);
}

bool pickle_read(struct pickle *p, struct reader *r, const char *path, uint32_t *root,
                 struct error *err)
{
    struct machine m = {.pickle = p, .reader = r};
    if (!p->value_count)
        push_value(&m, (struct pickle_value){.kind = PICKLE_OTHER});
    m.stack.count = 0;
    bool ok = run(&m, path, root, err);
    free(m.stack.items);
    free(m.marks.items);
    free(m.memo.items);
    return ok;
}

void pickle_free(struct pickle *p)
{
    free(p->values);
    free(p->items);
    free(p->entries);
    *p = (struct pickle){0};
}

uint32_t pickle_item(const struct pickle *p, uint32_t value, size_t index)
{
    const struct pickle_value *v = &p->values[value];
    return v->kind != PICKLE_STRING && index < v->size ? p->items[v->first_item + index] : 0;
}

bool pickle_is_text(const struct pickle *p, uint32_t value, const char *text)
{
    const struct pickle_value *v = &p->values[value];
    return v->kind == PICKLE_STRING && v->size == strlen(text) && !memcmp(v->text, text, v->size);
}

bool pickle_is_global(const struct pickle *p, uint32_t value, const char *module, const char *name)
{
    return p->values[value].kind == PICKLE_GLOBAL &&
           pickle_is_text(p, pickle_item(p, value, 0), module) &&
           pickle_is_text(p, pickle_item(p, value, 1), name);
}
