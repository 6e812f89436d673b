/* Walks the fields of a protocol buffer in place. Unpacking a whole profile would take many times its size.
 */
#ifndef RT_WIRE_H
#define RT_WIRE_H

#include "source.h"

struct rt_wire_field {
    uint64_t number;
    bool has_bytes; /* a string, a message, or packed numbers */
    uint64_t value; /* otherwise */
    struct rt_text bytes;
};

static inline bool rt_wire_varint(struct rt_text *text, uint64_t *value)
{
    *value = 0;
    for (size_t at = 0; at < text->size && at < RT_VARINT_BYTES; at++) {
        *value |= (uint64_t)(text->bytes[at] & 0x7F) << 7 * at;
        if (!(text->bytes[at] & 0x80)) {
            *text = rt_text_after(*text, at + 1);
            return true;
        }
    }
    return false;
}

/* Takes the next field off a message. False at its end, or with some of it left if that is no field. */
static inline bool rt_wire_next(struct rt_text *message, struct rt_wire_field *field)
{
    enum {
        VARINT = 0,
        FIXED_64 = 1,
        BYTES = 2,
        FIXED_32 = 5
    };
    struct rt_text rest = *message;
    uint64_t tag;
    if (!rt_wire_varint(&rest, &tag))
        return false;
    unsigned type = tag & 7;
    *field = (struct rt_wire_field){tag >> 3, type == BYTES};
    uint64_t size = type == FIXED_64 ? 8 : type == FIXED_32 ? 4 : 0;
    if (!size &&
        ((type != VARINT && type != BYTES) || !rt_wire_varint(&rest, type == BYTES ? &size : &field->value)))
        return false;
    if (!field->number || size > rest.size)
        return false;
    field->bytes = (struct rt_text){rest.bytes, field->has_bytes ? (size_t)size : 0};
    *message = rt_text_after(rest, (size_t)size);
    return true;
}

#endif
