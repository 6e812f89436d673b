/* --print's way to stdout. The recording never waits for it: what a slow reader has no room for is counted.
 * A zeroed struct is closed. */
#ifndef RT_FUNCTIONS_ECHO_H
#define RT_FUNCTIONS_ECHO_H

#include "buffer.h"

struct rt_echo {
    int fd;
    bool is_open;
    bool is_socket;
    struct rt_buffer backlog;
    uint64_t skipped; /* texts that the reader didn't get, or not whole */
    int failure;      /* the errno that ended it, or 0 */
};

/* `fd` stays the caller's, and keeps its flags, which the target may share. */
void rt_echo_open(struct rt_echo *echo, int fd);
void rt_echo_close(struct rt_echo *echo);

/* Whether the next text would be taken. If not, it is counted. */
bool rt_echo_admit(struct rt_echo *echo);
void rt_echo_put(struct rt_echo *echo, const char *text, size_t size);
/* Writes what can be written, waiting for the reader that many nanoseconds at most. Returns whether all is
 * out. */
bool rt_echo_flush(struct rt_echo *echo, uint64_t patience);

#endif
