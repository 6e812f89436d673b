/* The file that a capture goes to. Nothing that exists is touched until recording has really begun, and a
 * disk that fills up still leaves a finished capture. */
#ifndef RT_DESTINATION_H
#define RT_DESTINATION_H

#include "path.h"

#include <rtrace/error.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct rt_destination {
    int fd;
    struct rt_path path;      /* empty for stdout */
    struct rt_path temporary; /* its name until it is placed; empty for a device or a pipe */
    struct rt_path old;       /* where an earlier capture goes; empty if none is kept */
    struct rt_path displaced; /* where the file that had its name waits, until it is kept */
    bool is_placed;           /* it has its name, and isn't kept yet */
    bool is_file;
    uint64_t inherited; /* the size of the runs before, until this one is kept */
    /* Called now and then while a pipe keeps a write waiting, with the time at which its reader last took
     * anything. False gives up, and the write fails with -ETIMEDOUT. */
    bool (*should_wait)(void *context, uint64_t last_progress);
    void *context;
    bool needs_no_reserve; /* it is written all at once */
    bool is_nearly_full;   /* finish now: there is room for little more than the end record */
    uint64_t size;
    size_t largest_chunk;
    size_t closing_size; /* what the last chunk will hold besides its events */
};

/* What one run of --repeat hands to the next. */
struct rt_baton {
    uint64_t run; /* from 1 */
    int fd;       /* or -1 */
    bool is_file;
    uint64_t size;
    struct rt_path path;
};

/* Whether the name is '-', or another for the same file or pipe, such as /dev/stdout. */
bool rt_destination_is_stdout(const char *pattern);

/* Whether it is stdout or anything else but a file. */
bool rt_destination_is_stream(const char *pattern);
/* Sets `path` to the pattern, with %p and %t expanded. */
int rt_destination_name(const char *pattern, pid_t pid, struct rt_path *path, struct rt_error *error);

/* Checks what is in the way, and opens a file under a temporary name. With `force`, any file of that name
 * will be replaced, and not kept. Close the destination whatever the result. */
int rt_destination_open(struct rt_destination *destination, const struct rt_path *name, bool force,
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
/* Why a write has failed. */
const char *rt_destination_explain(int code);
/* Returns a failure that the file system reports only now. */
int rt_destination_finish(struct rt_destination *destination);
/* If the file was never kept, puts everything back as it was. Only its name remains. */
void rt_destination_close(struct rt_destination *destination);

#endif
