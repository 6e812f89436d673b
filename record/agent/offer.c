#include "agent/offer.h"

#include "io.h"
#include "target/own_filters.h"
#include "units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    ADDRESS_SPACE_PARTS = 16,
    NAP = 200 * 1000,
    NAPS_PER_RING = 1000,
    RING_LIMIT = 8, /* about two seconds in all */
};

bool rt_invitation_read(struct rt_invitation *invitation)
{
    const char *variable = getauxval(AT_SECURE) ? NULL : getenv(RT_DOORBELL_VARIABLE);
    size_t size = variable ? strcspn(variable, ":") : 0;
    *invitation = (struct rt_invitation){0};
    if (!size || size >= sizeof invitation->doorbell ||
        (variable[size] && !rt_parse_count(variable + size + 1, &invitation->only_parent)))
        return false;
    memcpy(invitation->doorbell, variable, size);
    const char *filters = getenv(RT_FILTERS_VARIABLE);
    if (!filters || !rt_parse_count(filters, &invitation->trusted_filters))
        invitation->trusted_filters = 0;
    return true;
}

bool rt_invitation_is_ours(const struct rt_invitation *invitation)
{
    return (!invitation->only_parent || invitation->only_parent == (uint64_t)getppid()) &&
           (!invitation->only_process || invitation->only_process == (uint64_t)getpid());
}

int rt_offer_make(struct rt_channel_type type)
{
    /* Past this limit, sizing it would be fatal. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < type.size)
        return -1;
    /* The program may need what little address space it is allowed. */
    if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur / ADDRESS_SPACE_PARTS < type.size)
        return -1;
    int fd = (int)syscall(SYS_memfd_create, type.name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    uint32_t stage = RT_STAGE_OFFERED;
    if (fd >= 0 && (ftruncate(fd, (off_t)type.size) || pwrite(fd, &stage, sizeof stage, 0) != sizeof stage ||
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

int rt_offer_to(struct rt_channel_type type, const char *doorbell, uint64_t trusted_filters)
{
    if (rt_own_filter_count() > trusted_filters || !ring(doorbell, RT_RING_OFFER))
        return -1;
    int fd = rt_offer_make(type);
    _Atomic uint32_t *stage = fd < 0 ? NULL : rt_channel_map_sized(fd, type.size);
    for (int naps = 0; stage && *stage == RT_STAGE_OFFERED; naps++) {
        uint32_t offered = RT_STAGE_OFFERED;
        if (naps % NAPS_PER_RING == 0 &&
            (naps == NAPS_PER_RING * RING_LIMIT || !ring(doorbell, RT_RING_OFFER)))
            atomic_compare_exchange_strong(stage, &offered, RT_STAGE_GAVE_UP);
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    }
    if (!stage || *stage != RT_STAGE_ORDERED) {
        rt_close(&fd);
        ring(doorbell, RT_RING_GAVE_UP);
    }
    if (stage)
        munmap(stage, type.size);
    return fd;
}
