/* The filters that make numbers. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"

/* False if it is neither a number nor a string that spells one. */
static bool read_number(struct machine *m, struct value v, double *number)
{
    if (v.kind != VALUE_STRING) {
        if (v.kind != VALUE_UNDEFINED && !value_is_number(v))
            return false;
        *number = value_as_real(m, v);
        return true;
    }
    machine_charge(m, v.text.size);
    const char *digits = text_terminated(m, text_strip(m, v.text, NULL, SIDE_BOTH));
    char *end;
    *number = strtod(digits, &end);
    return *digits && !*end;
}

static struct value to_integer(struct machine *m, const struct call *call)
{
    double number;
    if (value_is_whole(call->subject))
        return value_integer(call->subject.integer);
    if (read_number(m, call->subject, &number) && fabs(number) < 0x1p63)
        return value_integer((int64_t)number);
    return call_argument(m, call, 0, "default", value_integer(0));
}

static struct value to_real(struct machine *m, const struct call *call)
{
    double number;
    return read_number(m, call->subject, &number)
               ? value_real(number)
               : call_argument(m, call, 0, "default", value_real(0));
}

static struct value absolute(struct machine *m, const struct call *call)
{
    int sign = value_as_real(m, call->subject) < 0 ? -1 : 1;
    return value_operate(m, OP_MULTIPLY, call->subject, value_integer(sign));
}

static struct value round_number(struct machine *m, const struct call *call)
{
    int64_t places = value_as_integer(m, call_argument(m, call, 0, "precision", value_integer(0)));
    struct text method =
        value_as_text(m, call_argument(m, call, 1, "method", value_string(text_of("common"))));
    if (places < 0 || places > 20)
        machine_fail(m, "round supports 0 to 20 places");
    double number = value_as_real(m, call->subject), scale = pow(10, (double)places);
    if (!text_is(method, "common"))
        return value_real((text_is(method, "ceil") ? ceil : floor)(number * scale) / scale);
    char digits[400]; /* printing rounds the exact value, as Python does */
    machine_charge(m, 100);
    snprintf(digits, sizeof digits, "%.*f", (int)places, number);
    return value_is_whole(call->subject) ? call->subject : value_real(strtod(digits, NULL));
}

const struct builtin number_filters[] = {
    {"int", to_integer, 0},
    {"float", to_real, 0},
    {"abs", absolute, 0},
    {"round", round_number, 0},
    {0},
};
