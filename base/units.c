#include "units.h"

#include "budget.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct unit {
    const char *suffix;
    uint64_t scale;
};

uint64_t rt_read_clock(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : (uint64_t)now.tv_sec * RT_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t rt_now(void)
{
    return rt_read_clock(CLOCK_MONOTONIC);
}

/* Reads digits into `value`. Returns where they end, or NULL on overflow. */
static const char *read_digits(const char *text, uint64_t *value)
{
    for (*value = 0; *text >= '0' && *text <= '9'; text++)
        if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, *text - '0', value))
            return NULL;
    return text;
}

/* In integers, so that "0.1s" is exact and the locale has no say. */
static bool parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *result)
{
    uint64_t whole;
    const char *fraction = read_digits(text, &whole);
    if (!fraction)
        return false;
    bool has_whole = fraction > text;
    size_t places = *fraction == '.' ? strspn(++fraction, "0123456789") : 0;
    if (!has_whole && !places)
        return false;
    for (size_t index = 0; index < count; index++) {
        if (strcmp(fraction + places, units[index].suffix) != 0)
            continue;
        uint64_t part = 0;
        while (places--)
            part = (part + (uint64_t)(fraction[places] - '0') * units[index].scale) / 10;
        return !__builtin_mul_overflow(whole, units[index].scale, result) &&
               !__builtin_add_overflow(*result, part, result) && *result <= INT64_MAX;
    }
    return false;
}

bool rt_parse_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"", RT_SECOND},         {"ns", 1},        {"us", RT_MICROSECOND},
        {"ms", RT_MILLISECOND},  {"s", RT_SECOND}, {"m", 60 * RT_SECOND},
        {"h", 3600 * RT_SECOND},
    };
    return parse_scaled(text, units, RT_COUNT(units), nanoseconds);
}

bool rt_parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1}, {"k", 1 << 10}, {"K", 1 << 10}, {"M", 1 << 20}, {"G", 1 << 30}};
    return parse_scaled(text, units, RT_COUNT(units), bytes);
}

bool rt_parse_count(const char *text, uint64_t *count)
{
    const char *end = read_digits(text, count);
    return end && end > text && !*end;
}

/* Three significant digits, in the largest of the ascending units that the rounded value reaches. */
static struct rt_figure format_scaled(uint64_t value, const struct unit *units, size_t count)
{
    size_t index = count - 1;
    while (index && value < units[index].scale - units[index - 1].scale / 2)
        index--;
    double scaled = (double)value / (double)units[index].scale;
    int places = !index || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
    struct rt_figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*f %s", places, scaled, units[index].suffix);
    return figure;
}

struct rt_figure rt_format_duration(uint64_t nanoseconds)
{
    static const struct unit units[] = {
        {"ns", 1}, {"us", RT_MICROSECOND}, {"ms", RT_MILLISECOND}, {"s", RT_SECOND}};
    return format_scaled(nanoseconds, units, RT_COUNT(units));
}

struct rt_figure rt_format_size(uint64_t bytes)
{
    static const struct unit units[] = {{"B", 1}, {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}};
    return format_scaled(bytes, units, RT_COUNT(units));
}

struct rt_figure rt_format_count(uint64_t count)
{
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct rt_figure figure = {{0}};
    char *out = figure.text;
    for (int index = 0; index < size; index++) {
        if (index && (size - index) % 3 == 0)
            *out++ = ',';
        *out++ = digits[index];
    }
    return figure;
}
