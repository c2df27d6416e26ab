/* What a template can call: filters, tests, methods and global functions. */
#pragma once

#include "engine/text/jinja/value.h"

struct call {
    struct value subject; /* what a filter, a test or a method is applied to */
    struct list positional;
    struct list named; /* as a dict's entries */
    int variant;       /* from the builtin's row */
};

/* Related names share one function, and differ in `variant`. A table ends with {0}. */
struct builtin {
    const char *name;
    builtin_function *function;
    int variant;
};

extern const struct builtin string_filters[], sequence_filters[], number_filters[], tests[],
    string_methods[], list_methods[], dict_methods[], loop_methods[], global_functions[];

/* The argument at `index`, or else the one called `name`, or else `otherwise`. */
struct value call_argument(struct machine *m, const struct call *call, size_t index,
                           const char *name, struct value otherwise);
/* Whether that argument is given and true. */
bool call_flag(struct machine *m, const struct call *call, size_t index, const char *name);
/* That argument, which must be given and be a string. */
struct text call_text(struct machine *m, const struct call *call, size_t index, const char *name);

/* Each fails if there is none of that name. */
struct value call_filter(struct machine *m, struct text name, struct call call);
bool call_test(struct machine *m, struct text name, struct call call);
/* NULL if there is none. */
const struct builtin *find_method(struct value subject, struct text name);
const struct builtin *find_builtin(const struct builtin *table, struct text name);
struct value call_builtin(struct machine *m, const struct builtin *builtin, struct call call);
