#include "json_number.h"

#include "output.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void rt_put_signed(struct rt_buffer *out, int64_t number)
{
    if (number < 0)
        rt_buffer_put_byte(out, '-');
    rt_put_number(out, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void rt_put_double(struct rt_buffer *out, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    if (strtod(digits, NULL) != value)
        snprintf(digits, sizeof digits, "%.17g", value);
    rt_buffer_put_string(out, digits);
}

const char *rt_non_finite_name(double value)
{
    return isfinite(value) ? NULL : isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}
