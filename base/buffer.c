#include "buffer.h"

#include "budget.h"

#include <stdio.h>
#include <string.h>

void rt_buffer_free(struct rt_buffer *buffer)
{
    rt_free(buffer->bytes);
    *buffer = (struct rt_buffer){0};
}

bool rt_buffer_grow(struct rt_buffer *buffer, size_t extra)
{
    size_t capacity = RT_MAX(buffer->size + extra, buffer->capacity * 2 + 32);
    char *bytes = extra < SIZE_MAX / 4 ? rt_reallocate(buffer->bytes, capacity, 1) : NULL;
    if (!bytes) {
        buffer->failed = true;
        return false;
    }
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void rt_buffer_put(struct rt_buffer *buffer, const void *bytes, size_t size)
{
    if (!size || !rt_buffer_reserve(buffer, size))
        return;
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
}

void rt_buffer_put_string(struct rt_buffer *buffer, const char *string)
{
    rt_buffer_put(buffer, string, strlen(string));
}

void rt_buffer_vprintf(struct rt_buffer *buffer, const char *format, va_list arguments)
{
    for (size_t room = 128; rt_buffer_reserve(buffer, room);) {
        va_list copy;
        va_copy(copy, arguments);
        int size = vsnprintf(buffer->bytes + buffer->size, room, format, copy);
        va_end(copy);
        if (size < 0) {
            buffer->failed = true;
            return;
        }
        if ((size_t)size < room) {
            buffer->size += (size_t)size;
            return;
        }
        room = (size_t)size + 1;
    }
}

void rt_buffer_printf(struct rt_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    rt_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

const char *rt_buffer_string(struct rt_buffer *buffer)
{
    if (!rt_buffer_reserve(buffer, 1))
        return "";
    buffer->bytes[buffer->size] = '\0';
    return buffer->bytes;
}
