#include "output.h"

#include "escape.h"
#include "io.h"

#include <errno.h>
#include <stdio.h>

#define DRAIN_SIZE (64 * 1024)

int rt_output_drain(struct rt_output *output)
{
    return output->buffer.size >= DRAIN_SIZE || output->buffer.failed ? rt_output_flush(output)
                                                                      : output->failure;
}

int rt_output_flush(struct rt_output *output)
{
    if (!output->failure)
        output->failure = output->buffer.failed
                              ? -ENOMEM
                              : rt_write_all(output->fd, output->buffer.bytes, output->buffer.size);
    output->written += output->buffer.size;
    rt_buffer_clear(&output->buffer);
    if (output->progress)
        output->progress(output->written);
    return output->failure;
}

void rt_put_number(struct rt_buffer *out, uint64_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    rt_buffer_put(out, digits + first, sizeof digits - first);
}

void rt_put_json_string(struct rt_buffer *out, const struct rt_names *names, uint32_t string)
{
    struct rt_text text = rt_names_text(names, string);
    rt_escape_json(out, text.bytes, text.size);
}

struct rt_figure rt_format_value(uint64_t value, enum rt_unit unit)
{
    if (unit == RT_UNIT_BYTES)
        return rt_format_size(value);
    return unit == RT_UNIT_COUNT ? rt_format_count(value) : rt_format_duration(value);
}

struct rt_figure rt_format_share(uint64_t part, uint64_t whole)
{
    struct rt_figure figure;
    snprintf(figure.text, sizeof figure.text, "%.1f%%", whole ? 100.0 * (double)part / (double)whole : 0.0);
    return figure;
}
