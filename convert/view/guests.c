#include "guests.h"

#include <sys/socket.h>

struct rt_guest *rt_guests_admit(struct rt_guests *guests, int socket)
{
    struct rt_guest *vacant = NULL;
    struct rt_guest *idlest = NULL;
    int present = 0;
    pthread_mutex_lock(&guests->lock);
    for (struct rt_guest *guest = guests->places; guest < guests->places + RT_GUEST_PLACES; guest++) {
        present += guest->state == RT_GUEST_IDLE || guest->state == RT_GUEST_SERVED;
        if (guest->state == RT_GUEST_ABSENT)
            vacant = guest;
        else if (guest->state == RT_GUEST_IDLE && (!idlest || guest->turn < idlest->turn))
            idlest = guest;
    }
    if (present >= RT_MOST_GUESTS && idlest) {
        /* Its thread sees the end of its input, and closes it. */
        shutdown(idlest->socket, SHUT_RDWR);
        idlest->state = RT_GUEST_DISMISSED;
    }
    if (vacant)
        *vacant = (struct rt_guest){RT_GUEST_IDLE, socket, guests->turns++};
    pthread_mutex_unlock(&guests->lock);
    return vacant;
}

void rt_guests_serve(struct rt_guests *guests, struct rt_guest *guest, bool is_served)
{
    pthread_mutex_lock(&guests->lock);
    if (guest && guest->state != RT_GUEST_DISMISSED)
        *guest =
            (struct rt_guest){is_served ? RT_GUEST_SERVED : RT_GUEST_IDLE, guest->socket, guests->turns++};
    pthread_mutex_unlock(&guests->lock);
}

void rt_guests_leave(struct rt_guests *guests, struct rt_guest *guest)
{
    pthread_mutex_lock(&guests->lock);
    if (guest)
        guest->state = RT_GUEST_ABSENT;
    pthread_mutex_unlock(&guests->lock);
}
