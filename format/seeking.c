#include "seeking.h"

#include "budget.h"
#include "fail.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEARCH_BYTES = 16384
};

ssize_t rt_read_range(int fd, uint64_t *offset, uint64_t end, void *bytes, size_t size)
{
    ssize_t count;
    do
        count = *offset < end ? pread(fd, bytes, (size_t)RT_MIN(size, end - *offset), (off_t)*offset) : 0;
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return rt_errno();
    *offset += (uint64_t)count;
    return count;
}

uint64_t rt_seekable_size(int fd)
{
    struct stat status;
    bool is_seekable = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
    return is_seekable ? (uint64_t)status.st_size : 0;
}

size_t rt_header_at(int fd, uint64_t offset, uint64_t end, struct rt_header *header)
{
    uint8_t bytes[RT_HEADER_SIZE_MAX];
    ssize_t count = rt_read_range(fd, &offset, end, bytes, sizeof bytes);
    if (count < RT_HEADER_PREFIX || !rt_header_starts(bytes, RT_HEADER_PREFIX))
        return 0;
    size_t size = rt_header_size(bytes);
    return size && size <= (size_t)count && rt_header_decode(bytes, size, header) ? size : 0;
}

/* The first place from `at` on where a header may start, or `count`. */
static size_t next_candidate(const uint8_t *bytes, size_t at, size_t count)
{
    for (const uint8_t *found; at < count && (found = memchr(bytes + at, RT_HEADER_FIRST_BYTE, count - at));
         at++) {
        at = (size_t)(found - bytes);
        if (rt_header_starts(found, RT_MIN(count - at, RT_HEADER_PREFIX)))
            return at;
    }
    return count;
}

uint64_t rt_header_find(int fd, uint64_t offset, uint64_t end, struct rt_header *header)
{
    uint8_t bytes[SEARCH_BYTES];
    for (;;) {
        uint64_t first = offset;
        ssize_t count = rt_read_range(fd, &offset, end, bytes, sizeof bytes);
        if (count <= 0)
            return end;
        for (size_t at = 0; (at = next_candidate(bytes, at, (size_t)count)) < (size_t)count; at++)
            if (rt_header_at(fd, first + at, end, header))
                return first + at;
    }
}

uint64_t rt_header_find_last(int fd, uint64_t floor, uint64_t end, uint32_t flag, struct rt_header *header)
{
    uint8_t bytes[SEARCH_BYTES];
    uint64_t last = end;
    for (uint64_t limit = end, first; last == end && limit > floor; limit = first) {
        first = limit - RT_MIN(limit - floor, sizeof bytes);
        ssize_t count = rt_read_range(fd, &(uint64_t){first}, limit, bytes, sizeof bytes);
        if (count <= 0)
            return end;
        for (size_t at = 0; (at = next_candidate(bytes, at, (size_t)count)) < (size_t)count; at++) {
            struct rt_header found;
            if (rt_header_at(fd, first + at, end, &found) && found.flags & flag) {
                last = first + at;
                *header = found;
            }
        }
    }
    return last;
}
