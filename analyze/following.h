/* Captures that are read more than once, and of which the last may still be growing. The headers of their
 * chunks say where each epoch is, so that a stretch of time can be read without what comes before it
 * (excerpt.h). Not thread-safe, but names, descriptors, and the sizes of all files but the last never change.
 */
#ifndef RT_FOLLOWING_H
#define RT_FOLLOWING_H

#include "seeking.h"
#include "units.h"

#include <rtrace/error.h>
#include <sys/types.h>

#define RT_FOLLOWING_PERIOD (10 * RT_MILLISECOND) /* how often it is worth polling */

enum rt_following_state {
    RT_FOLLOWING_LIVE,
    RT_FOLLOWING_OVER,      /* at its last end record, or it wasn't being written to begin with */
    RT_FOLLOWING_ABANDONED, /* its recorder has gone */
    RT_FOLLOWING_SILENT,    /* it has stopped growing, and nothing shows that its writer is there */
    RT_FOLLOWING_REPLACED,  /* another file has its name, or none */
    RT_FOLLOWING_TRUNCATED, /* or overwritten: it can't be read again */
};

struct rt_followed_file {
    const char *name;
    int fd;
    uint64_t size;  /* while it is live, up to its last whole chunk */
    bool has_chunk; /* if so, these tell whether the last whole one is still there: */
    uint64_t latest_offset;
    struct rt_header latest;
};

struct rt_epoch_place {
    size_t file;
    uint64_t offset;
    uint32_t run;
    bool has_start; /* its first chunk is there */
    uint64_t first_time;
    uint64_t last_time;
};

struct rt_run_place {
    uint8_t id[16];
    size_t first_epoch;
    uint64_t end;
};

struct rt_following {
    enum rt_following_state state;
    struct rt_followed_file *files;
    struct rt_epoch_place *epochs;
    struct rt_run_place *runs;
    size_t file_count;
    size_t epoch_count, epoch_capacity;
    size_t run_count, run_capacity;
    uint64_t bytes; /* the sum of the sizes */

    uint64_t position;       /* in the file being scanned, after its last whole chunk */
    struct rt_header latest; /* that chunk's header, or in a file that has none yet that of the file before */
    uint64_t searched;       /* after `position`, no header begins before this */
    uint64_t seen_size;
    uint64_t grew_at;
    bool was_locked;
};

/* `names` ends with NULL, and must outlive it. Close it whatever the result. */
int rt_following_open(struct rt_following *following, char *const *names, struct rt_error *error);
void rt_following_close(struct rt_following *following);

/* Takes in what the last file has gained, and updates the state. */
int rt_following_poll(struct rt_following *following, struct rt_error *error);
/* Updates the state if one of the other files has been overwritten. There may be too many to poll. */
void rt_following_check_earlier(struct rt_following *following);

/* A sentence on what has become of the files or their writer, or NULL if all is well. */
const char *rt_following_trouble(const struct rt_following *following);

/* For an rt_byte_source: reads from `*offset`, which it moves on, up to `end`. */
static inline ssize_t rt_followed_read(const struct rt_followed_file *file, uint64_t *offset, uint64_t end,
                                       void *bytes, size_t size)
{
    return rt_read_range(file->fd, offset, end, bytes, size);
}

#endif
