#include "chunk.h"

#include <rtrace/reader.h>
#include <string.h>
#include <zlib.h>

/* Bytes 4 to 7 are the header's size. */
static const uint8_t prefix[RT_HEADER_PREFIX] = {0x57, 0x2a, 0x4d, 0x18, 0,   0,   0,    0,
                                                 'R',  'T',  'R',  'A',  'C', 'E', 0x1a, '\n'};

static void put(uint8_t *bytes, uint64_t value, int size)
{
    for (int index = 0; index < size; index++)
        bytes[index] = (uint8_t)(value >> (8 * index));
}

static uint64_t get(const uint8_t *bytes, int size)
{
    uint64_t value = 0;
    while (size--)
        value = value << 8 | bytes[size];
    return value;
}

uint32_t rt_checksum(const void *bytes, size_t size)
{
    return (uint32_t)crc32_z(0, bytes, size);
}

void rt_header_encode(const struct rt_header *header, uint8_t bytes[RT_HEADER_SIZE])
{
    memcpy(bytes, prefix, sizeof prefix);
    put(bytes + 4, RT_HEADER_SIZE - 8, 4);
    put(bytes + 16, header->major, 2);
    put(bytes + 18, header->minor, 2);
    put(bytes + 20, header->required, 4);
    memcpy(bytes + 24, header->id, sizeof header->id);
    put(bytes + 40, header->sequence, 4);
    put(bytes + 44, header->epoch, 4);
    put(bytes + 48, header->flags, 4);
    put(bytes + 52, header->packed_size, 4);
    put(bytes + 56, header->payload_size, 4);
    put(bytes + 60, header->packed_checksum, 4);
    put(bytes + 64, header->first_time, 8);
    put(bytes + 72, header->last_time, 8);
    put(bytes + 80, rt_checksum(bytes, 80), 4);
}

bool rt_header_starts(const uint8_t *bytes, size_t size)
{
    for (size_t index = 0; index < size && index < sizeof prefix; index++)
        if (index / 4 != 1 && bytes[index] != prefix[index])
            return false;
    return true;
}

bool rt_is_capture(const void *bytes, size_t size)
{
    return size >= RT_HEADER_PREFIX && rt_header_starts(bytes, size);
}

size_t rt_header_size(const uint8_t bytes[RT_HEADER_PREFIX])
{
    /* Every version has the first 24 bytes and the checksum. */
    uint64_t size = get(bytes + 4, 4) + 8;
    return size >= 28 && size <= RT_HEADER_SIZE_MAX ? (size_t)size : 0;
}

bool rt_header_decode(const uint8_t *bytes, size_t size, struct rt_header *header)
{
    if (get(bytes + size - 4, 4) != rt_checksum(bytes, size - 4))
        return false;
    *header =
        (struct rt_header){.major = (uint16_t)get(bytes + 16, 2), .minor = (uint16_t)get(bytes + 18, 2)};
    if (header->major != RT_FORMAT_MAJOR)
        return header->major > RT_FORMAT_MAJOR;
    if (size < RT_HEADER_SIZE)
        return false;
    header->required = (uint32_t)get(bytes + 20, 4);
    memcpy(header->id, bytes + 24, sizeof header->id);
    header->sequence = (uint32_t)get(bytes + 40, 4);
    header->epoch = (uint32_t)get(bytes + 44, 4);
    header->flags = (uint32_t)get(bytes + 48, 4);
    header->packed_size = (uint32_t)get(bytes + 52, 4);
    header->payload_size = (uint32_t)get(bytes + 56, 4);
    header->packed_checksum = (uint32_t)get(bytes + 60, 4);
    header->first_time = get(bytes + 64, 8);
    header->last_time = get(bytes + 72, 8);
    return true;
}
