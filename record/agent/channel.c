/* Built into both the agent and the recorder. */
#include "agent/channel.h"

#include <sys/mman.h>
#include <unistd.h>

/* Without the seals, the other side could shrink it and have this one killed by SIGBUS. */
struct rt_channel *rt_channel_map(int fd)
{
    /* Old C libraries have no fstat to link to. Seeking is harmless once the seals have shown what it is. */
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & RT_CHANNEL_SEALS) != RT_CHANNEL_SEALS ||
        lseek(fd, 0, SEEK_END) != sizeof(struct rt_channel))
        return NULL;
    struct rt_channel *channel = mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (channel == MAP_FAILED)
        return NULL;
    madvise(channel, sizeof *channel, MADV_DONTFORK);
    return channel;
}

void rt_channel_unmap(struct rt_channel *channel)
{
    if (channel)
        munmap(channel, sizeof *channel);
}
