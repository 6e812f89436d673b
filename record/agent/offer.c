/* How an agent that Ruby loaded, or that a fork copied, meets the recorder: it makes a channel, rings the
 * doorbell, and waits for the recorder to find the descriptor. With no recorder, the ring fails at once. */
#include "agent/agent.h"

#include "io.h"
#include "target/own_filters.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    NAP = 200 * 1000,
    NAPS_PER_RING = 1000,
    RING_LIMIT = 8, /* about two seconds in all */
};

int rt_offer_make(void)
{
    /* Past this limit, sizing it would be fatal. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < sizeof(struct rt_channel))
        return -1;
    int fd = (int)syscall(SYS_memfd_create, RT_CHANNEL_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    uint32_t stage = RT_STAGE_OFFERED;
    if (fd >= 0 && (ftruncate(fd, sizeof(struct rt_channel)) ||
                    pwrite(fd, &stage, sizeof stage, offsetof(struct rt_channel, stage)) != sizeof stage ||
                    fcntl(fd, F_ADD_SEALS, RT_CHANNEL_SEALS)))
        rt_close(&fd);
    return fd;
}

static bool ring(const char *doorbell, char message)
{
    struct sockaddr_un address = {AF_UNIX};
    size_t size = strnlen(doorbell, RT_DOORBELL_SIZE);
    memcpy(address.sun_path + 1, doorbell, size);
    int bell = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* A full queue is a busy recorder, or a stopped one. */
    bool is_there =
        bell >= 0 && (sendto(bell, &message, 1, MSG_NOSIGNAL, (struct sockaddr *)&address,
                             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + size)) == 1 ||
                      errno == EAGAIN);
    rt_close(&bell);
    return is_there;
}

int rt_offer_to(const char *doorbell, uint64_t trusted_filters)
{
    if (rt_own_filter_count() > trusted_filters || !ring(doorbell, RT_RING_OFFER))
        return -1;
    int fd = rt_offer_make();
    struct rt_channel *channel = fd < 0 ? NULL : rt_channel_map(fd);
    for (int naps = 0; channel && channel->stage == RT_STAGE_OFFERED; naps++) {
        uint32_t offered = RT_STAGE_OFFERED;
        if (naps % NAPS_PER_RING == 0 &&
            (naps == NAPS_PER_RING * RING_LIMIT || !ring(doorbell, RT_RING_OFFER)))
            atomic_compare_exchange_strong(&channel->stage, &offered, RT_STAGE_GAVE_UP);
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    }
    if (!channel || channel->stage != RT_STAGE_ORDERED) {
        rt_close(&fd);
        ring(doorbell, RT_RING_GAVE_UP);
    }
    rt_channel_unmap(channel);
    return fd;
}
