/* Reading a capture that is a regular file somewhere other than at its front. Nothing here moves the
 * descriptor's position, so threads may share one. */
#ifndef RT_SEEKING_H
#define RT_SEEKING_H

#include "chunk.h"

#include <rtrace/reader.h>

/* Reads from `*offset`, which it moves on, up to `end`. Returns as an rt_byte_source does. */
ssize_t rt_read_range(int fd, uint64_t *offset, uint64_t end, void *bytes, size_t size);
/* The size of a regular file whose descriptor is at its start, and 0 for anything else. */
uint64_t rt_seekable_size(int fd);

/* The size of the valid header at this offset, or 0. */
size_t rt_header_at(int fd, uint64_t offset, uint64_t end, struct rt_header *header);
/* The offset of the first valid header from `offset` on, or `end`. */
uint64_t rt_header_find(int fd, uint64_t offset, uint64_t end, struct rt_header *header);
/* The offset of the last valid header with this flag that starts from `floor` on and ends by `end`, or `end`.
 */
uint64_t rt_header_find_last(int fd, uint64_t floor, uint64_t end, uint32_t flag, struct rt_header *header);

/* From now on, each large chunk is decompressed on another thread while the one before it is read. */
void rt_reader_unpack_ahead(struct rt_reader *reader);

/* Drops the chunk being read, and goes on at `offset` as if all before it had been read and had ended with a
 * whole chunk that has the header `previous`. With NULL, it is only for a new reader and offset 0. */
void rt_reader_seek(struct rt_reader *reader, uint64_t offset, const struct rt_header *previous);
/* The same, for the chunk with this header, which starts an epoch in a run that is under way. */
void rt_reader_seek_epoch(struct rt_reader *reader, uint64_t offset, const struct rt_header *header);
/* `later` began at the chunk before the one that `earlier` has just opened, and has met no damage but in its
 * latest event. This gives it the allowances for damage that it would have by reading from the start. False
 * if those might have changed what it did. */
bool rt_reader_inherit(struct rt_reader *later, const struct rt_reader *earlier);

/* For loading tables, which the reader's functions then look in, out of turn. */
struct rt_decoder *rt_reader_decoder(struct rt_reader *reader);

#endif
