/* Where a conversion goes. A regular file is written under a temporary name and renamed when it is whole, so
 * that a failure leaves nothing half-written and loses no older file. Anything else is written directly. */
#ifndef RT_OUTPUT_FILE_H
#define RT_OUTPUT_FILE_H

#include "buffer.h"

#include <rtrace/error.h>

struct rt_output_file {
    int fd;
    bool is_stdout;
    struct rt_buffer path;      /* past any symbolic links */
    struct rt_buffer temporary; /* a C string, or empty when writing directly */
};

/* "-" is standard output. Refuses to replace a capture. A private file has mode 0600. Close it even if this
 * fails. */
int rt_output_file_open(struct rt_output_file *destination, const char *path, bool is_private,
                        struct rt_error *error);
/* Gives the file its name. Returns 0 or a negative errno. */
int rt_output_file_commit(struct rt_output_file *destination);
/* Removes the file unless it was committed. */
void rt_output_file_close(struct rt_output_file *destination);

#endif
