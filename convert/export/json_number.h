/* Signed and fractional numbers in JSON. */
#ifndef RT_JSON_NUMBER_H
#define RT_JSON_NUMBER_H

#include "buffer.h"

void rt_put_signed(struct rt_buffer *out, int64_t number);
/* Appends a finite value so that it reads back exactly. */
void rt_put_double(struct rt_buffer *out, double value);
/* "NaN", "Infinity" or "-Infinity", for which JSON has no number. NULL for any other value. */
const char *rt_non_finite_name(double value);

#endif
