/* The server's connections. When there are too many, the one that has been idle for longest is closed, so
 * that whoever opens connections and says nothing keeps nobody out. Thread-safe. */
#ifndef RT_GUESTS_H
#define RT_GUESTS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define RT_MOST_GUESTS 64
/* One that was closed keeps its place until its thread has ended. */
#define RT_GUEST_PLACES (4 * RT_MOST_GUESTS)

struct rt_guest {
    enum {
        RT_GUEST_ABSENT,
        RT_GUEST_IDLE,
        RT_GUEST_SERVED,
        RT_GUEST_DISMISSED,
    } state;
    int socket;
    uint64_t turn; /* of its last change of state */
};

/* Zeroed but for the lock is empty. */
struct rt_guests {
    pthread_mutex_t lock;
    uint64_t turns;
    struct rt_guest places[RT_GUEST_PLACES];
};

/* The socket must stay open until the guest leaves. NULL if there is no place, which the others ignore. */
struct rt_guest *rt_guests_admit(struct rt_guests *guests, int socket);
/* A guest isn't closed while it is served. */
void rt_guests_serve(struct rt_guests *guests, struct rt_guest *guest, bool is_served);
void rt_guests_leave(struct rt_guests *guests, struct rt_guest *guest);

#endif
