/* Where a recording's chunks go: into one file, into a new one every so often (--rotate), or into memory that
 * is dumped on request (--last). The last two cut the run into pieces. The outlet says when, and the
 * recording finishes the piece. Times are the run's. */
#ifndef RT_OUTLET_H
#define RT_OUTLET_H

#include "destination.h"
#include "flight.h"
#include "series.h"
#include "settings.h"

struct rt_cut {
    const char *reason; /* for the end record */
    bool ends_file;
    uint64_t file_begin;
    bool is_short; /* --last-size has taken some of what --last wanted */
};

/* Zeroed but for the first three members, and the destination's `fd` of -1, is closed. */
struct rt_outlet {
    const struct rt_settings *settings;
    bool (*should_wait)(void *context, uint64_t last_progress); /* as for a destination */
    void *context;

    struct rt_destination destination; /* the file being written, or the last dump */
    struct rt_error write_failure;     /* why a chunk couldn't be written; empty if none has failed */
    bool is_stream;                    /* all dumps go into it */
    struct rt_series series;
    struct rt_flight flight;
    uint64_t file_begin;
    uint64_t earlier_size; /* of the files before it */
    uint64_t next_rotation;
    const char *request; /* why a file is wanted, or NULL */
    uint64_t request_due;
    uint64_t quiet_until; /* slow spans wait for this */
    uint64_t short_until; /* dumps up to this time lack something */
};

/* Opens the first file under a temporary name, or for --last makes sure that one could be. `pid` is for %p.
 * Close the outlet whatever the result. */
int rt_outlet_open(struct rt_outlet *outlet, pid_t pid, struct rt_error *error);
/* As for a destination. */
void rt_outlet_take_over(struct rt_outlet *outlet, struct rt_baton *baton);
int rt_outlet_place(struct rt_outlet *outlet, struct rt_error *error);
int rt_outlet_keep(struct rt_outlet *outlet, struct rt_error *error);
int rt_outlet_write(void *outlet, const void *bytes, size_t size);
void rt_outlet_close(struct rt_outlet *outlet);

/* Asks for a dump or a rotation at once. */
void rt_outlet_request(struct rt_outlet *outlet, const char *reason);
/* Asks for a dump soon: however many spans are slow, there are at most two for the time that is kept. */
void rt_outlet_note_slow_span(struct rt_outlet *outlet);

/* When the current piece should end; UINT64_MAX for never. */
uint64_t rt_outlet_cut_due(const struct rt_outlet *outlet);
/* Before a piece is finished. `end_reason` is NULL unless it is the last. */
struct rt_cut rt_outlet_plan_cut(struct rt_outlet *outlet, uint64_t now, const char *end_reason);
/* After a piece that isn't the last. If this fails the recording can go on: a dump is missed, or the next
 * piece goes into the same file. */
int rt_outlet_cut(struct rt_outlet *outlet, const struct rt_cut *cut, uint64_t time, struct rt_error *error);
/* After the last. */
int rt_outlet_finish(struct rt_outlet *outlet, uint64_t time, struct rt_error *error);

/* Of all its files, or of what it has in memory. */
uint64_t rt_outlet_size(const struct rt_outlet *outlet);
/* The name of the newest file, or "stdout". */
const char *rt_outlet_name(const struct rt_outlet *outlet);

#endif
