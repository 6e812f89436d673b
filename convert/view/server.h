/* The HTTP side of rt-view. It listens on 127.0.0.1 only, and answers only a GET that names that host and has
 * the token for the first part of its path. Nothing in a request ever names a file. */
#ifndef RT_SERVER_H
#define RT_SERVER_H

#include "guests.h"
#include "view.h"

#define RT_TOKEN_BYTES 16

struct rt_server {
    struct rt_view *view;
    int socket;
    uint16_t port;
    char token[2 * RT_TOKEN_BYTES + 1];
    struct rt_buffer page;
    struct rt_buffer policy;
    struct rt_guests guests;
    struct MHD_Daemon *daemon;
};

/* Takes the port, or a free one for 0. Close the server whatever the result. */
int rt_server_open(struct rt_server *server, uint16_t port, struct rt_error *error);
/* From now on it answers, in threads of its own. */
int rt_server_start(struct rt_server *server, struct rt_view *view, struct rt_error *error);
/* Waits for the answers that are under way. */
void rt_server_close(struct rt_server *server);

#endif
