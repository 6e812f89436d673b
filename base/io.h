/* Reads and writes that carry on after a signal or a short count. */
#ifndef RT_IO_H
#define RT_IO_H

#include "buffer.h"

#include <sys/types.h>

/* Returns 0 or a negative errno. Waits if the descriptor is non-blocking and full. */
int rt_write_all(int fd, const void *bytes, size_t size);
/* One read: the count, 0 at the end, or a negative errno. */
ssize_t rt_read_some(int fd, void *bytes, size_t size);
/* Replaces `out` with the file at `path`, relative to the directory `at`. -EFBIG past `limit` bytes. */
int rt_read_file(int at, const char *path, size_t limit, struct rt_buffer *out);
/* Closes the descriptor unless it is negative, and sets it to -1. */
void rt_close(int *fd);

#endif
