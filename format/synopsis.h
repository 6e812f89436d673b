/* The synopsis with which a large piece ends: what is in the piece and where, so that a reader may pass over
 * its epochs. It is as untrusted as the rest: loading checks that it is well formed and that its piece begins
 * where it says, not that it is true. One that can't be used is ignored, so loading never fails. */
#ifndef RT_SYNOPSIS_H
#define RT_SYNOPSIS_H

#include "chunk.h"

#include <rtrace/reader.h>

struct rt_synopsis_epoch {
    uint64_t offset; /* in the file */
    uint32_t sequence;
    uint64_t first_time; /* no event or moment of it is earlier */
    uint64_t last_time;
    size_t first_thread; /* of its rows */
};

/* A loss, a notice, a process's exit or the end record. */
struct rt_synopsis_remark {
    size_t epoch;
    bool was_on_thread; /* but the event names none */
    struct rt_event event;
};

struct rt_synopsis {
    struct rt_reader *tables; /* every string and method of the piece; the ids below are its */
    struct rt_header last;    /* of the piece's last chunk */
    uint64_t offset;          /* likewise */
    const struct rt_run *run;
    uint64_t time_units;                    /* their bits together */
    uint64_t stored[RT_EVENT_UNKNOWN + 1];  /* events, by kind */
    uint64_t counted[RT_EVENT_UNKNOWN + 1]; /* their rt_event_count */

    struct rt_synopsis_epoch *epochs; /* and after them the offset, sequence and row that follow the piece */
    struct rt_process *processes;     /* these two have every row that differs from its key's last */
    struct rt_thread *threads;
    struct rt_event *uses; /* for each string in each field, an event with only that field */
    struct rt_synopsis_remark *remarks;
    size_t epoch_count;
    size_t process_count, process_capacity;
    size_t thread_count, thread_capacity;
    size_t use_count;
    size_t remark_count;
};

struct rt_synopsis_place {
    uint64_t piece; /* offsets of the piece, and of its last chunk */
    uint64_t chunk;
};

/* Where the synopses of a regular file are. Zeroed has none. */
struct rt_synopses {
    int fd;
    struct rt_synopsis_place *places; /* the last in the file first */
    size_t count;
    size_t capacity;
    struct rt_synopsis *first; /* that of the last place, which is needed first */
};

/* Goes back from the end, piece by piece, until a long stretch has none. `fd` stays the caller's. */
void rt_synopses_find(struct rt_synopses *synopses, int fd, uint64_t size);
void rt_synopses_free(struct rt_synopses *synopses);
/* The synopsis of the piece at this offset, or NULL; free it with rt_synopsis_free. Offsets must rise. */
struct rt_synopsis *rt_synopses_take(struct rt_synopses *synopses, uint64_t offset);
/* The offset of the next piece that has one, or UINT64_MAX. */
uint64_t rt_synopses_next(const struct rt_synopses *synopses);

/* The synopsis in the chunk at this offset, or NULL. */
struct rt_synopsis *rt_synopsis_load(int fd, uint64_t offset);
void rt_synopsis_free(struct rt_synopsis *synopsis);

/* Takes an event with the ids of `tables`, or NULL once those are complete. Not 0 ends the visit. */
typedef int rt_synopsis_visitor(void *context, const struct rt_reader *tables, const struct rt_event *event);
/* Shows the run, members and uses in the synopsis of the chunk whose event `reader` has just given, if it has
 * one, as far as they are well formed. It has that text even when the rest of its piece is gone. Returns 0,
 * -ENOMEM or the visitor's result. */
int rt_synopsis_show_text(struct rt_reader *reader, rt_synopsis_visitor *visit, void *context);

/* From one epoch up to another. */
struct rt_epoch_range {
    size_t first;
    size_t after;
    uint64_t end; /* the offset up to which they have to be read */
};

/* The epochs that bear on the time from `since` to `until`. If none does, both are the place of that time. */
struct rt_epoch_range rt_synopsis_select(const struct rt_synopsis *synopsis, uint64_t since, uint64_t until);
/* Whether those epochs' chunks are where it says, and pass their checksums. If so, and there are any, gives
 * the first one's header. It draws the range's `end` back over last chunks that don't bear on the time up to
 * `until`. */
bool rt_synopsis_check(const struct rt_synopsis *synopsis, int fd, struct rt_epoch_range *range,
                       uint64_t until, struct rt_header *first);

#endif
