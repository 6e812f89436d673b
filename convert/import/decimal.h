/* Numbers as they were written. A double would lose the nanoseconds of a time since 1970. */
#ifndef RT_DECIMAL_H
#define RT_DECIMAL_H

#include <rtrace/capture.h>

struct rt_decimal {
    int64_t digits; /* the first 18 or 19 */
    int32_t power;  /* of ten */
};

/* "12", "-0.5", "1e+06". False unless the whole text is a number. */
bool rt_decimal_parse(struct rt_text text, struct rt_decimal *number);
/* The number times 10 to the `power`, cut to a whole one. `rest` may be NULL. False if it doesn't fit. */
bool rt_decimal_scale(struct rt_decimal number, int power, int64_t *whole, double *rest);
/* Parses a number, and scales it to the nearest whole one. */
bool rt_decimal_round(struct rt_text text, int power, int64_t *whole);
/* False unless it is a whole number from 0 to `most`. */
bool rt_decimal_count(struct rt_text text, uint64_t most, uint64_t *count);

#endif
