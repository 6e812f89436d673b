/* Times, sizes and counts, as people type and read them. */
#ifndef RT_UNITS_H
#define RT_UNITS_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define RT_MICROSECOND UINT64_C(1000)
#define RT_MILLISECOND UINT64_C(1000000)
#define RT_SECOND UINT64_C(1000000000)

/* A clock's reading in nanoseconds, or 0 if it can't be read. */
uint64_t rt_read_clock(clockid_t clock);
/* That of the monotonic clock. */
uint64_t rt_now(void);

/* "30", "1.5s", "500ms", "2m", "1h", "20us", "16ns" to nanoseconds. A bare number is seconds. */
bool rt_parse_duration(const char *text, uint64_t *nanoseconds);
/* "4096", "64K", "25M", "1.5G" to bytes, in powers of 1024. */
bool rt_parse_size(const char *text, uint64_t *bytes);
/* Decimal digits only. */
bool rt_parse_count(const char *text, uint64_t *count);

/* Returned by value, so that `rt_format_size(n).text` can be an argument of printf. */
struct rt_figure {
    char text[32];
};

struct rt_figure rt_format_duration(uint64_t nanoseconds); /* "1.25 s", "310 ms" */
struct rt_figure rt_format_size(uint64_t bytes);           /* "12.4 KiB" */
struct rt_figure rt_format_count(uint64_t count);          /* "12,345" */

#endif
