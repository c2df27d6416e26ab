#include "engine/text/jinja/interpreter.h"

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"

/* Each loop and each call of a macro has one. An `if` has none. */
struct scope {
    struct list variables;
    struct scope *outer;
};

enum flow { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE };

static struct value evaluate(struct machine *m, struct scope *scope, const struct node *node);
static enum flow execute(struct machine *m, struct scope *scope, const struct node *statements,
                         struct text *out);

static struct scope *inner_scope(struct machine *m, struct scope *outer)
{
    struct scope *scope = machine_allocate(m, 1, sizeof *scope);
    scope->outer = outer;
    return scope;
}

static void define(struct machine *m, struct scope *scope, struct text name, struct value value)
{
    entries_set(m, &scope->variables, value_string(name), value);
}

static struct value look_up(struct machine *m, const struct scope *scope, struct text name)
{
    for (; scope; scope = scope->outer) {
        machine_charge(m, 1 + scope->variables.count / 16);
        for (size_t i = 0; i < scope->variables.count; i += 2) {
            const struct value *entry = &scope->variables.items[i];
            if (entry->text.size == name.size && value_equals(m, *entry, value_string(name)))
                return entry[1];
        }
    }
    const struct builtin *global = find_builtin(global_functions, name);
    return global ? (struct value){VALUE_FUNCTION, .function = global->function}
                  : (struct value){VALUE_UNDEFINED, .text = name};
}

static void assign(struct machine *m, struct scope *scope, const struct node *target,
                   struct value value)
{
    if (target->kind == NODE_NAME) {
        define(m, scope, target->name, value);
    } else if (target->kind == NODE_ITEM) {
        struct value subject = evaluate(m, scope, target->left);
        if (subject.kind != VALUE_NAMESPACE)
            value_reject(m, subject, "a namespace");
        entries_set(m, subject.entries, evaluate(m, scope, target->right), value);
    } else if (target->kind == NODE_TUPLE) {
        struct list items = value_items(m, value);
        const struct node *part = target->items;
        size_t i = 0;
        for (; part && i < items.count; part = part->next)
            assign(m, scope, part, items.items[i++]);
        if (part || i < items.count)
            machine_fail(m, "there are too %s values to unpack", part ? "few" : "many");
    } else {
        machine_fail(m, "only a name or a namespace's attribute can be assigned to");
    }
}

static struct list evaluate_all(struct machine *m, struct scope *scope, const struct node *items)
{
    struct list values = {0};
    for (; items; items = items->next)
        list_append(m, &values, evaluate(m, scope, items));
    return values;
}

static struct value evaluate_dict(struct machine *m, struct scope *scope, const struct node *node)
{
    struct value dict = value_dict(m);
    struct list entries = evaluate_all(m, scope, node->items);
    for (size_t i = 0; i < entries.count; i += 2)
        entries_set(m, dict.entries, entries.items[i], entries.items[i + 1]);
    return dict;
}

static void spread(struct machine *m, struct call *call, struct value value)
{
    bool named = value.kind == VALUE_DICT;
    struct list items = named ? *value.entries : value_items(m, value);
    for (size_t i = 0; i < items.count; i++)
        list_append(m, named ? &call->named : &call->positional, items.items[i]);
}

static struct call evaluate_arguments(struct machine *m, struct scope *scope,
                                      const struct node *node, struct value subject)
{
    struct call call = {.subject = subject};
    for (const struct node *argument = node->items; argument; argument = argument->next) {
        if (argument->kind == NODE_KEYWORD)
            entries_set(m, &call.named, value_string(argument->name),
                        evaluate(m, scope, argument->left));
        else if (argument->kind == NODE_SPREAD)
            spread(m, &call, evaluate(m, scope, argument->left));
        else
            list_append(m, &call.positional, evaluate(m, scope, argument));
    }
    return call;
}

static struct value captured(struct machine *m, struct scope *scope, const struct node *body)
{
    struct text out = {0};
    execute(m, scope, body, &out);
    return value_string(out);
}

/* Named arguments that are no parameters go into `kwargs`, but for a call block's `caller`. */
static struct value call_macro(struct machine *m, struct value macro, struct call call)
{
    struct scope *scope = inner_scope(m, macro.macro.scope);
    struct list rest = call.positional;
    for (const struct node *parameter = macro.macro.definition->items; parameter;
         parameter = parameter->next) {
        const struct value *given = entries_find(m, &call.named, value_string(parameter->name));
        if (rest.count) {
            given = rest.items++;
            rest.count--;
        }
        define(m, scope, parameter->name,
               given             ? *given
               : parameter->left ? evaluate(m, scope, parameter->left)
                                 : (struct value){VALUE_UNDEFINED, .text = parameter->name});
    }
    struct value others = value_dict(m);
    for (size_t i = 0; i < call.named.count; i += 2) {
        struct value name = call.named.items[i], value = call.named.items[i + 1];
        if (text_is(value_as_text(m, name), "caller"))
            define(m, scope, name.text, value);
        else if (!entries_find(m, &scope->variables, name))
            entries_set(m, others.entries, name, value);
    }
    if (!entries_find(m, &scope->variables, value_string(text_of("kwargs"))))
        define(m, scope, text_of("kwargs"), others);
    define(m, scope, text_of("varargs"), (struct value){VALUE_TUPLE, .list = rest});
    return captured(m, scope, macro.macro.definition->body);
}

static struct value evaluate_call(struct machine *m, struct scope *scope, const struct node *node)
{
    const struct node *target = node->left;
    struct value callee;
    if (target->kind == NODE_ITEM && target->name.size) {
        struct value subject = evaluate(m, scope, target->left);
        const struct builtin *method = find_method(subject, target->name);
        if (method)
            return call_builtin(m, method, evaluate_arguments(m, scope, node, subject));
        callee = value_item(m, subject, value_string(target->name));
    } else {
        callee = evaluate(m, scope, target);
    }
    if (callee.kind != VALUE_MACRO && callee.kind != VALUE_FUNCTION)
        value_reject(m, callee, "something to call");
    struct call call = evaluate_arguments(m, scope, node, UNDEFINED);
    return callee.kind == VALUE_MACRO ? call_macro(m, callee, call) : callee.function(m, &call);
}

/* a < b < c is a < b and b < c. */
static bool comparisons_hold(struct machine *m, struct scope *scope, const struct node *link,
                             struct value left)
{
    for (; link; link = link->next) {
        struct value right = evaluate(m, scope, link->right);
        if (!value_is_true(value_operate(m, link->operation, left, right)))
            return false;
        left = right;
    }
    return true;
}

/* The kinds of node that start by evaluating `left`. */
static struct value evaluate_on(struct machine *m, struct scope *scope, const struct node *node,
                                struct value left)
{
    switch (node->kind) {
    case NODE_ITEM:
        return value_item(m, left, evaluate(m, scope, node->right));
    case NODE_SLICE:
        return value_slice(m, left, evaluate_all(m, scope, node->items).items);
    case NODE_FILTER:
        return call_filter(m, node->name, evaluate_arguments(m, scope, node, left));
    case NODE_TEST:
        return value_boolean(call_test(m, node->name, evaluate_arguments(m, scope, node, left)));
    case NODE_NOT:
        return value_boolean(!value_is_true(left));
    case NODE_AND:
    case NODE_OR:
        return value_is_true(left) == (node->kind == NODE_OR) ? left
                                                              : evaluate(m, scope, node->right);
    case NODE_COMPARE:
        return value_boolean(comparisons_hold(m, scope, node->items, left));
    default:
        return value_operate(m, node->operation, left, evaluate(m, scope, node->right));
    }
}

static struct value evaluate_node(struct machine *m, struct scope *scope, const struct node *node)
{
    switch (node->kind) {
    case NODE_LITERAL:
        return node->value;
    case NODE_NAME:
        return look_up(m, scope, node->name);
    case NODE_LIST:
        return value_list(evaluate_all(m, scope, node->items));
    case NODE_TUPLE:
        return (struct value){VALUE_TUPLE, .list = evaluate_all(m, scope, node->items)};
    case NODE_DICT:
        return evaluate_dict(m, scope, node);
    case NODE_CALL:
        return evaluate_call(m, scope, node);
    case NODE_CHOICE:
        if (value_is_true(evaluate(m, scope, node->condition)))
            return evaluate(m, scope, node->left);
        return node->right ? evaluate(m, scope, node->right) : UNDEFINED;
    case NODE_CAPTURE:
        return captured(m, inner_scope(m, scope), node->body);
    case NODE_MACRO:
        return (struct value){VALUE_MACRO, .macro = {node, scope}};
    default:
        return evaluate_on(m, scope, node, evaluate(m, scope, node->left));
    }
}

static struct value evaluate(struct machine *m, struct scope *scope, const struct node *node)
{
    m->line = node->line;
    machine_enter(m);
    struct value value = evaluate_node(m, scope, node);
    machine_leave(m);
    return value;
}

static struct list loop_items(struct machine *m, struct scope *scope, const struct node *node)
{
    struct list all = value_items(m, evaluate(m, scope, node->right)), kept = {0};
    if (!node->condition)
        return all;
    struct scope *inner = inner_scope(m, scope);
    for (size_t i = 0; i < all.count; i++) {
        assign(m, inner, node->left, all.items[i]);
        if (value_is_true(evaluate(m, inner, node->condition)))
            list_append(m, &kept, all.items[i]);
    }
    return kept;
}

static enum flow execute_for(struct machine *m, struct scope *scope, const struct node *node,
                             struct text *out)
{
    struct list items = loop_items(m, scope, node);
    struct scope *inner = inner_scope(m, scope);
    for (size_t i = 0; i < items.count; i++) {
        /* Every turn starts afresh, in the memory of the one before. */
        list_clear(&inner->variables);
        define(m, inner, text_of("loop"),
               (struct value){VALUE_LOOP, .loop = {items.items, items.count, i}});
        assign(m, inner, node->left, items.items[i]);
        if (execute(m, inner, node->body, out) == FLOW_BREAK)
            break;
    }
    return items.count ? FLOW_ON : execute(m, inner, node->items, out);
}

static enum flow execute_one(struct machine *m, struct scope *scope, const struct node *node,
                             struct text *out)
{
    switch (node->kind) {
    case NODE_PRINT:
        text_append(m, out, value_to_text(m, evaluate(m, scope, node->left)));
        return FLOW_ON;
    case NODE_SET:
        assign(m, scope, node->left, evaluate(m, scope, node->right));
        return FLOW_ON;
    case NODE_IF:
        for (const struct node *branch = node->items; branch; branch = branch->next)
            if (!branch->condition || value_is_true(evaluate(m, scope, branch->condition)))
                return execute(m, scope, branch->body, out);
        return FLOW_ON;
    case NODE_FOR:
        return execute_for(m, scope, node, out);
    case NODE_SCOPE:
        return execute(m, inner_scope(m, scope), node->body, out);
    default:
        return node->kind == NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

static enum flow execute(struct machine *m, struct scope *scope, const struct node *statements,
                         struct text *out)
{
    enum flow flow = FLOW_ON;
    machine_enter(m);
    for (; statements && flow == FLOW_ON; statements = statements->next)
        flow = execute_one(m, scope, statements, out);
    machine_leave(m);
    return flow;
}

struct text interpret(struct machine *m, const struct node *statements, struct list variables)
{
    struct scope *scope = inner_scope(m, NULL);
    scope->variables = variables;
    return captured(m, scope, statements).text;
}
