#include "io.h"

#include "fail.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

static bool should_retry(int fd, short events)
{
    if (errno == EAGAIN)
        return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
    return errno == EINTR;
}

int rt_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (!should_retry(fd, POLLOUT))
            return rt_errno();
    }
    return 0;
}

ssize_t rt_read_some(int fd, void *bytes, size_t size)
{
    for (;;) {
        ssize_t count = read(fd, bytes, size);
        if (count >= 0)
            return count;
        if (!should_retry(fd, POLLIN))
            return rt_errno();
    }
}

int rt_read_file(int at, const char *path, size_t limit, struct rt_buffer *out)
{
    rt_buffer_clear(out);
    int fd = openat(at, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return rt_errno();
    ssize_t count;
    do {
        count = rt_buffer_reserve(out, 4096)
                    ? rt_read_some(fd, out->bytes + out->size, out->capacity - out->size)
                    : -ENOMEM;
        if (count > 0)
            out->size += (size_t)count;
    } while (count > 0 && out->size <= limit);
    close(fd);
    return count > 0 ? -EFBIG : (int)count;
}

void rt_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
