/* Built into both the agent and the recorder. */
#include "agent/channel.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Without the seals, the other side could shrink it and have this one killed by SIGBUS. */
void *rt_channel_map_sized(int fd, size_t size)
{
    /* Old C libraries have no fstat to link to. Seeking is harmless once the seals have shown what it is. */
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & RT_CHANNEL_SEALS) != RT_CHANNEL_SEALS || lseek(fd, 0, SEEK_END) != (off_t)size)
        return NULL;
    void *channel = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (channel == MAP_FAILED)
        return NULL;
    madvise(channel, size, MADV_DONTFORK);
    return channel;
}

struct rt_channel *rt_channel_map(int fd)
{
    return rt_channel_map_sized(fd, sizeof(struct rt_channel));
}

void rt_channel_unmap(struct rt_channel *channel)
{
    if (channel)
        munmap(channel, sizeof *channel);
}

void rt_slots_write(struct rt_slot *slots, uint64_t capacity, uint64_t index, const void *bytes, size_t size)
{
    size_t first = rt_before_wrap(capacity, index, size);
    memcpy(&slots[index & (capacity - 1)], bytes, first);
    memcpy(slots, (const char *)bytes + first, size - first);
}

void rt_slots_read(const struct rt_slot *slots, uint64_t capacity, uint64_t index, void *bytes, size_t size)
{
    size_t first = rt_before_wrap(capacity, index, size);
    memcpy(bytes, &slots[index & (capacity - 1)], first);
    memcpy((char *)bytes + first, slots, size - first);
}
