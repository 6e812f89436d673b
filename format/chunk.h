/* The chunk header and the payload's block types, shared by the writer and the reader. See schema/format.md.
 */
#ifndef RT_CHUNK_H
#define RT_CHUNK_H

#include <rtrace/capture.h>

enum {
    RT_HEADER_SIZE = 84,
    RT_HEADER_SIZE_MAX = 1024,
    RT_HEADER_PREFIX = 16, /* the bytes that identify a header and give its size */
    RT_HEADER_FIRST_BYTE = 0x57,
    RT_MAX_EXPANSION = 1024,
    RT_MAX_SYNOPSIS = 8 << 20, /* bytes */
    RT_MEMBER_NUMBERS = 4,     /* columns in a process's or a thread's row, before its strings */
    RT_REMARK_FIELDS = 4,      /* the column of a remark's first field */
};

enum rt_chunk_flag {
    RT_CHUNK_STARTS_EPOCH = 1,
    RT_CHUNK_STARTS_PIECE = 2,
    RT_CHUNK_ENDS_PIECE = 4,
    RT_CHUNK_HAS_SYNOPSIS = 8,
};

enum rt_block_type {
    RT_BLOCK_SIZES = 1,
    RT_BLOCK_STRINGS,
    RT_BLOCK_METHODS,
    RT_BLOCK_FRAMES,
    RT_BLOCK_STACKS,
    RT_BLOCK_META,
    RT_BLOCK_RUN,
    RT_BLOCK_PROCESSES,
    RT_BLOCK_THREADS,
    RT_BLOCK_EVENTS,
    RT_BLOCK_SYNOPSIS,
    RT_BLOCK_EPOCHS, /* this and the following stand only in a synopsis */
    RT_BLOCK_COUNTS,
    RT_BLOCK_USES,
    RT_BLOCK_REMARKS,
};

/* In the order of the sizes block and of their own blocks. */
enum rt_table {
    RT_TABLE_STRINGS,
    RT_TABLE_METHODS,
    RT_TABLE_FRAMES,
    RT_TABLE_STACKS,
    RT_TABLE_COUNT,
};

/* A row of the table of methods. */
struct rt_table_method {
    uint32_t name; /* in a reader, 0 for one that was lost */
    uint32_t file;
    int32_t line;
    uint32_t kind;
    uint32_t module;
    uint32_t build_id;
    uint64_t offset;
};

struct rt_header {
    uint16_t major;
    uint16_t minor;
    uint32_t required;
    uint8_t id[16];
    uint32_t sequence;
    uint32_t epoch;
    uint32_t flags;
    uint32_t packed_size;
    uint32_t payload_size;
    uint32_t packed_checksum;
    uint64_t first_time;
    uint64_t last_time;
};

uint32_t rt_checksum(const void *bytes, size_t size);

void rt_header_encode(const struct rt_header *header, uint8_t bytes[RT_HEADER_SIZE]);
/* Whether `size` bytes, however few, are how a header starts. */
bool rt_header_starts(const uint8_t *bytes, size_t size);
/* The size that a header's prefix declares, or 0 if that is out of range. */
size_t rt_header_size(const uint8_t bytes[RT_HEADER_PREFIX]);
/* False if the checksum fails. Of another major version, only the versions are decoded. */
bool rt_header_decode(const uint8_t *bytes, size_t size, struct rt_header *header);

#endif
