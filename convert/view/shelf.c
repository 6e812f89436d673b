#include "shelf.h"

#include "budget.h"
#include "fail.h"

#include <string.h>
#include <unistd.h>

#define WRITE_BYTES (64 << 10)

void rt_shelf_close(struct rt_shelf *shelf)
{
    rt_buffer_free(&shelf->recent);
    rt_spool_close(&shelf->file);
}

static int transfer(const struct rt_shelf *shelf, uint64_t place, char *bytes, size_t size, bool writes)
{
    while (size) {
        uint64_t offset = place % shelf->capacity;
        size_t part = (size_t)RT_MIN(size, shelf->capacity - offset);
        ssize_t count = writes ? pwrite(shelf->file.fd, bytes, part, (off_t)offset)
                               : pread(shelf->file.fd, bytes, part, (off_t)offset);
        if (count <= 0)
            return count ? rt_errno() : -EIO;
        place += (uint64_t)count;
        bytes += count;
        size -= (size_t)count;
    }
    return 0;
}

int rt_shelf_put(struct rt_shelf *shelf, const void *bytes, size_t size)
{
    struct rt_buffer *recent = &shelf->recent;
    rt_buffer_put(recent, bytes, size);
    if (recent->failed)
        return -ENOMEM;
    if (recent->size < WRITE_BYTES)
        return 0;
    int result = rt_spool_open(&shelf->file);
    if (!result)
        result = transfer(shelf, shelf->written, recent->bytes, recent->size, true);
    shelf->written += recent->size;
    recent->size = 0;
    return result;
}

int rt_shelf_get(const struct rt_shelf *shelf, uint64_t place, void *bytes, size_t size)
{
    size_t in_file = place < shelf->written ? (size_t)RT_MIN(size, shelf->written - place) : 0;
    if (in_file < size)
        memcpy((char *)bytes + in_file, shelf->recent.bytes + (place + in_file - shelf->written),
               size - in_file);
    return transfer(shelf, place, bytes, in_file, false);
}
