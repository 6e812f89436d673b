/* Buffered writing to a descriptor. Append to `buffer` freely, call rt_output_drain now and then, and
 * rt_output_flush at the end. The first failure is sticky: both return it, as a negative errno. */
#ifndef RT_OUTPUT_H
#define RT_OUTPUT_H

#include "buffer.h"
#include "names.h"
#include "selection.h"
#include "units.h"

struct rt_output {
    int fd; /* stays the caller's */
    struct rt_buffer buffer;
    uint64_t written;
    int failure;
    void (*progress)(uint64_t written); /* may be NULL */
};

/* Writes the buffer out if it has grown large. */
int rt_output_drain(struct rt_output *output);
int rt_output_flush(struct rt_output *output);

/* Appends a number, several times as fast as printf. */
void rt_put_number(struct rt_buffer *out, uint64_t number);
/* Appends one of the names' strings as a JSON string. */
void rt_put_json_string(struct rt_buffer *out, const struct rt_names *names, uint32_t string);

/* "1.25 s" or "12,345" */
struct rt_figure rt_format_value(uint64_t value, enum rt_unit unit);
/* "12.5%" */
struct rt_figure rt_format_share(uint64_t part, uint64_t whole);

#endif
