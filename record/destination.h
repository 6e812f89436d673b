/* The file that a capture goes to. Nothing that exists is touched until recording has really begun, and a
 * disk that fills up still leaves a finished capture. */
#ifndef RT_DESTINATION_H
#define RT_DESTINATION_H

#include "buffer.h"

#include <limits.h>
#include <rtrace/error.h>
#include <sys/types.h>

struct rt_destination {
    int fd;
    struct rt_buffer path;      /* empty for stdout */
    struct rt_buffer temporary; /* its name until it is placed; empty for a device or a pipe */
    struct rt_buffer old;       /* where an earlier capture goes; empty if there is none */
    struct rt_buffer displaced; /* where the file that had its name waits, until it is kept */
    bool is_placed;             /* it has its name, and isn't kept yet */
    bool is_file;
    uint64_t inherited; /* the size of the runs before, until this one is kept */
    /* Called now and then while a pipe's reader takes nothing. False gives up. */
    bool (*should_wait)(void *context);
    void *context;
    bool needs_no_reserve; /* it is written all at once */
    bool is_nearly_full;   /* finish now: there is room for little more than the end record */
    uint64_t size;
    size_t largest_chunk;
};

/* What one run of --repeat hands to the next. */
struct rt_baton {
    uint64_t run; /* from 1 */
    int fd;       /* or -1 */
    bool is_file;
    uint64_t size;
    char path[PATH_MAX];
};

/* Whether the name is '-', or another for the same file or pipe, such as /dev/stdout. */
bool rt_destination_is_stdout(const char *pattern);

/* Whether it is stdout or anything else but a file. */
bool rt_destination_is_stream(const char *pattern);
/* Appends the pattern to `path`, with %p and %t expanded. */
int rt_destination_name(const char *pattern, pid_t pid, struct rt_buffer *path, struct rt_error *error);

/* Checks what is in the way, and opens a file under a temporary name. Close the destination whatever the
 * result. */
int rt_destination_open(struct rt_destination *destination, const char *path, bool force,
                        struct rt_error *error);
/* In place of opening: goes on where the run before has ended. */
void rt_destination_take_over(struct rt_destination *destination, struct rt_baton *baton);
/* Just before finishing. */
void rt_destination_hand_over(struct rt_destination *destination, struct rt_baton *baton);
/* Gives the file its name, in a way that closing undoes. */
int rt_destination_place(struct rt_destination *destination, struct rt_error *error);
/* The same, but it fails with -EEXIST rather than replace anything. */
int rt_destination_place_new(struct rt_destination *destination, struct rt_error *error);
/* Makes that final. A failure only means that the earlier capture has another name than FILE.old. */
int rt_destination_keep(struct rt_destination *destination, struct rt_error *error);
/* For rt_writer_options. */
int rt_destination_write(void *destination, const void *bytes, size_t size);
/* Returns a failure that the file system reports only now. */
int rt_destination_finish(struct rt_destination *destination);
/* If the file was never kept, puts everything back as it was. Only its name remains. */
void rt_destination_discard(struct rt_destination *destination);
/* The same, and frees that too. */
void rt_destination_close(struct rt_destination *destination);

#endif
