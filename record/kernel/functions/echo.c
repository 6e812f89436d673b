#include "kernel/functions/echo.h"

#include "budget.h"
#include "io.h"
#include "units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BACKLOG_LIMIT = 4 << 20
};

/* A pipe or a terminal is opened anew, so that only our own descriptor is non-blocking. A file keeps its
 * shared offset. */
void rt_echo_open(struct rt_echo *echo, int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    bool may_block = S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode);
    int own = may_block ? open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    own = own < 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 3) : own;
    *echo = (struct rt_echo){own, own >= 0, S_ISSOCK(status.st_mode), .failure = own < 0 ? errno : 0};
}

void rt_echo_close(struct rt_echo *echo)
{
    if (echo->is_open)
        rt_close(&echo->fd);
    echo->is_open = false;
    rt_buffer_free(&echo->backlog);
}

bool rt_echo_admit(struct rt_echo *echo)
{
    bool has_room = echo->is_open && echo->backlog.size < BACKLOG_LIMIT;
    echo->skipped += !has_room;
    return has_room;
}

void rt_echo_put(struct rt_echo *echo, const char *text, size_t size)
{
    rt_buffer_put(&echo->backlog, text, size);
    echo->skipped += echo->backlog.failed;
    echo->backlog.failed = false;
}

/* After a poll, even a blocking pipe has room for PIPE_BUF bytes. Returns 0 if there is none now. */
static ssize_t write_some(const struct rt_echo *echo, const char *bytes, size_t size, uint64_t deadline)
{
    uint64_t now = rt_now();
    int timeout = deadline > now ? (int)((deadline - now) / RT_MILLISECOND) : 0;
    if (poll(&(struct pollfd){echo->fd, POLLOUT}, 1, timeout) <= 0)
        return 0;
    size = RT_MIN(size, PIPE_BUF);
    ssize_t count = echo->is_socket ? send(echo->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                    : write(echo->fd, bytes, size);
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : count;
}

bool rt_echo_flush(struct rt_echo *echo, uint64_t patience)
{
    struct rt_buffer *backlog = &echo->backlog;
    uint64_t deadline = rt_now() + patience;
    size_t done = 0;
    for (ssize_t count = 1; count && done < backlog->size; done += (size_t)count) {
        count = write_some(echo, backlog->bytes + done, backlog->size - done, deadline);
        if (count < 0) {
            echo->failure = errno;
            rt_echo_close(echo);
            return true;
        }
    }
    if (done)
        memmove(backlog->bytes, backlog->bytes + done, backlog->size - done);
    backlog->size -= done;
    return !backlog->size;
}
