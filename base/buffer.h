/* A growing run of bytes. A zeroed struct is an empty buffer. A failed allocation sets `failed` and
 * loses that append, so a caller appends freely and checks once. */
#ifndef RT_BUFFER_H
#define RT_BUFFER_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rt_buffer {
    char *bytes;
    size_t size;
    size_t capacity;
    bool failed;
};

void rt_buffer_free(struct rt_buffer *buffer);
bool rt_buffer_grow(struct rt_buffer *buffer, size_t extra);

/* Makes room for `extra` bytes after `size`. */
static inline bool rt_buffer_reserve(struct rt_buffer *buffer, size_t extra)
{
    return (buffer->bytes && buffer->capacity - buffer->size >= extra) || rt_buffer_grow(buffer, extra);
}

static inline void rt_buffer_clear(struct rt_buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

static inline void rt_buffer_put_byte(struct rt_buffer *buffer, uint8_t byte)
{
    if (rt_buffer_reserve(buffer, 1))
        buffer->bytes[buffer->size++] = (char)byte;
}

#define RT_VARINT_BYTES 10 /* at most */

/* LEB128: seven bits a byte, lowest first. Returns the end. */
static inline char *rt_varint_encode(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

static inline void rt_buffer_put_varint(struct rt_buffer *buffer, uint64_t value)
{
    if (rt_buffer_reserve(buffer, RT_VARINT_BYTES))
        buffer->size = (size_t)(rt_varint_encode(buffer->bytes + buffer->size, value) - buffer->bytes);
}

void rt_buffer_put(struct rt_buffer *buffer, const void *bytes, size_t size);
void rt_buffer_put_string(struct rt_buffer *buffer, const char *string);
void rt_buffer_printf(struct rt_buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void rt_buffer_vprintf(struct rt_buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* The contents with a NUL after them, valid until the next append. Never NULL: "" when out of memory. */
const char *rt_buffer_string(struct rt_buffer *buffer);

#endif
