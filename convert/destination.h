/* Where a conversion goes. A regular file is written under a temporary name and renamed when it is whole, so
 * that a failure leaves nothing half-written and loses no older file. Anything else is written directly. */
#ifndef RT_DESTINATION_H
#define RT_DESTINATION_H

#include "buffer.h"

#include <rtrace/error.h>

struct rt_destination {
    int fd;
    bool is_stdout;
    struct rt_buffer path;      /* past any symbolic links */
    struct rt_buffer temporary; /* a C string, or empty when writing directly */
};

/* "-" is standard output. Refuses to replace a capture. Close the destination even if this fails. */
int rt_destination_open(struct rt_destination *destination, const char *path, struct rt_error *error);
/* Gives the file its name. Returns 0 or a negative errno. */
int rt_destination_commit(struct rt_destination *destination);
/* Removes the file unless it was committed. */
void rt_destination_close(struct rt_destination *destination);

#endif
