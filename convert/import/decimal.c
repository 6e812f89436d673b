#include "decimal.h"

#include "budget.h"

#include <math.h>

#define MOST_POWER 9999
#define DIGITS_THAT_FIT 18

static bool is_digit(const char *at, const char *end)
{
    return at < end && *at >= '0' && *at <= '9';
}

static int take_sign(const char **at, const char *end)
{
    return *at < end && (**at == '-' || **at == '+') && *(*at)++ == '-' ? -1 : 1;
}

/* Returns whether there were any. */
static bool take_digits(const char **at, const char *end, struct rt_decimal *number, bool is_fraction)
{
    const char *start = *at;
    for (; is_digit(*at, end); ++*at) {
        bool fits = number->digits <= (INT64_MAX - 9) / 10;
        if (fits)
            number->digits = number->digits * 10 + (**at - '0');
        number->power += is_fraction ? -fits : !fits;
    }
    return *at > start;
}

bool rt_decimal_parse(struct rt_text text, struct rt_decimal *number)
{
    const char *at = text.bytes;
    const char *end = at + text.size;
    *number = (struct rt_decimal){0};
    int sign = take_sign(&at, end);
    bool has_digits = take_digits(&at, end, number, false);
    if (at < end && *at == '.') {
        at++;
        has_digits |= take_digits(&at, end, number, true);
    }
    number->digits *= sign;
    if (at < end && (*at == 'e' || *at == 'E')) {
        struct rt_decimal exponent = {0};
        at++;
        sign = take_sign(&at, end);
        has_digits &= take_digits(&at, end, &exponent, false);
        number->power += sign * (int32_t)RT_MIN(exponent.digits, MOST_POWER);
    }
    return has_digits && at == end;
}

bool rt_decimal_scale(struct rt_decimal number, int power, int64_t *whole, double *rest)
{
    int64_t remainder = 0;
    *whole = number.digits;
    power += number.power;
    for (; power > 0 && *whole; power--)
        if (__builtin_mul_overflow(*whole, 10, whole))
            return false;
    if (power < -DIGITS_THAT_FIT) {
        remainder = *whole;
        *whole = 0;
    } else if (power < 0) {
        int64_t divisor = 1;
        for (int step = power; step < 0; step++)
            divisor *= 10;
        remainder = *whole % divisor;
        *whole /= divisor;
    }
    if (rest)
        *rest = remainder ? (double)remainder * pow(10, power) : 0;
    return true;
}

bool rt_decimal_round(struct rt_text text, int power, int64_t *whole)
{
    struct rt_decimal number;
    double rest;
    if (!rt_decimal_parse(text, &number) || !rt_decimal_scale(number, power, whole, &rest))
        return false;
    *whole += lround(rest);
    return true;
}

bool rt_decimal_count(struct rt_text text, uint64_t most, uint64_t *count)
{
    struct rt_decimal number;
    int64_t whole;
    double rest;
    if (!rt_decimal_parse(text, &number) || !rt_decimal_scale(number, 0, &whole, &rest) ||
        number.digits < 0 || rest > 0 || (uint64_t)whole > most)
        return false;
    *count = (uint64_t)whole;
    return true;
}
