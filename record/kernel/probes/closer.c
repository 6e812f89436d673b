#include "kernel/probes/closer.h"

#include "budget.h"
#include "io.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void *work(void *context)
{
    const struct rt_closer *closer = context;
    for (int fd; rt_read_some(closer->pipe[0], &fd, sizeof fd) == sizeof fd;)
        close(fd);
    return NULL;
}

/* Signals are the main thread's. */
static void add_thread(struct rt_closer *closer)
{
    sigset_t all;
    sigset_t original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    closer->thread_count += pthread_create(&closer->threads[closer->thread_count], NULL, work, closer) == 0;
    pthread_sigmask(SIG_SETMASK, &original, NULL);
}

void rt_closer_take(struct rt_closer *closer, int fd)
{
    if (fd < 0)
        return;
    closer->is_open = closer->is_open || pipe2(closer->pipe, O_CLOEXEC) == 0;
    if (closer->is_open && closer->thread_count < RT_COUNT(closer->threads))
        add_thread(closer);
    if (!closer->thread_count || rt_write_all(closer->pipe[1], &fd, sizeof fd))
        close(fd);
}

size_t rt_closer_backlog(const struct rt_closer *closer)
{
    int bytes = 0;
    return closer->is_open && ioctl(closer->pipe[0], FIONREAD, &bytes) == 0 ? (size_t)bytes / sizeof(int) : 0;
}

void rt_closer_finish(struct rt_closer *closer)
{
    if (!closer->is_open)
        return;
    close(closer->pipe[1]);
    for (size_t index = 0; index < closer->thread_count; index++)
        pthread_join(closer->threads[index], NULL);
    close(closer->pipe[0]);
    *closer = (struct rt_closer){0};
}
