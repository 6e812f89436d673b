/* Writes one run of a capture. Append-only, so a pipe will do. Not thread-safe.
 *
 * Intern names to get ids, write events that use them, and flush now and then. Ids hold for one epoch, and
 * an epoch changes only with a flush or a new piece; keys of processes and threads hold for the whole run.
 *
 * The first failure is sticky: later calls do nothing and return it (or the id 0), and rt_writer_error
 * explains it. What was flushed before stays readable. */
#ifndef RTRACE_WRITER_H
#define RTRACE_WRITER_H

#include <rtrace/capture.h>
#include <rtrace/error.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rt_writer;

/* Zero means the default. A member that this version lacks must be zero. */
struct rt_writer_options {
    size_t size; /* sizeof this struct */
    int fd;      /* stays the caller's */
    /* If set, it gets each whole chunk in place of `fd`, and returns 0 or a negative errno. */
    int (*write)(void *context, const void *bytes, size_t size);
    void *context;
    uint8_t id[16];          /* random */
    uint32_t time_unit;      /* event times are rounded down to this: 16 ns */
    int level;               /* of zstd: 3, but 1 for the chunks of a busy trace */
    uint64_t epoch_duration; /* 30 s */
    uint64_t epoch_events;   /* 4 million */
    uint64_t synopsis_from;  /* a piece of so many bytes ends with a synopsis: 4 MiB */
    /* With 2 or more, another thread compresses each chunk, which is then written with the next flush: 1 */
    uint64_t jobs;
};

/* Copies what it needs from both structs. Free the writer with rt_writer_free. */
int rt_writer_new(const struct rt_writer_options *options, const struct rt_run *run,
                  struct rt_writer **writer, struct rt_error *error);
/* Writes nothing: without rt_writer_finish the capture is left unfinished. */
void rt_writer_free(struct rt_writer *writer);

/* Empty text is string 0. A method needs a name. */
uint32_t rt_writer_string(struct rt_writer *writer, struct rt_text text);
uint32_t rt_writer_method(struct rt_writer *writer, const struct rt_method *method);
uint32_t rt_writer_frame(struct rt_writer *writer, uint32_t method, int32_t line);
uint32_t rt_writer_stack(struct rt_writer *writer, uint32_t parent, uint32_t frame);

/* With key 0 these define a new one; with its key they change it. They return the key. It can be used
 * until its exit event. */
uint32_t rt_writer_process(struct rt_writer *writer, const struct rt_process *process);
uint32_t rt_writer_thread(struct rt_writer *writer, const struct rt_thread *thread);

/* A thread's events come in five lanes, each in time order. On a tie, a reader gets them in this order:
 *   1. start and state
 *   2. calls, returns, fibers, call stacks and losses
 *   3. GC, raises, allocations, spans, marks, logs and counters
 *   4. system calls, probe hits, and kernel stacks with their calls and branches
 *   5. samples and exit
 * Between flushes the lanes may lag each other. An event that would be out of order is moved up to the time
 * of the one it must follow; one that has `late` keeps its moment there.
 * Write a kernel stack's parts right after it, at its time. The writer then neither flushes nor is full
 * before the last of them, unless they take megabytes. */
int rt_writer_event(struct rt_writer *writer, const struct rt_event *event);
/* The same as rt_writer_event for each of them, and several times as fast. */
int rt_writer_calls(struct rt_writer *writer, uint32_t thread, const struct rt_call *calls, size_t count);

/* Whether enough has gathered to flush early. */
bool rt_writer_is_full(const struct rt_writer *writer);
/* Writes a chunk. `through` is the time up to which every event has been written. Starts a new epoch if one
 * is due, restating metadata, processes, threads, states, open calls and open spans. */
int rt_writer_flush(struct rt_writer *writer, uint64_t through);
/* The same, but it always starts a new epoch. */
int rt_writer_end_epoch(struct rt_writer *writer, uint64_t through);
/* Writes the end record and the last chunk. */
int rt_writer_finish(struct rt_writer *writer, uint64_t time, const char *reason);
/* After rt_writer_finish: the run goes on from there in a new piece, and so a new epoch. The chunks that
 * follow make a whole capture, alone or joined to those before. */
int rt_writer_next_piece(struct rt_writer *writer);

/* When this changes, all ids are void. */
uint32_t rt_writer_epoch(const struct rt_writer *writer);
/* The current id of a stack of the previous epoch. Works from the flush that changed the epoch to the next.
 */
uint32_t rt_writer_carry_stack(struct rt_writer *writer, uint32_t stack);

uint64_t rt_writer_bytes_written(const struct rt_writer *writer);
/* About the most that rt_writer_finish adds to the last chunk, for whoever keeps room for it on a disk. */
size_t rt_writer_synopsis_size(const struct rt_writer *writer);
/* 0, or the first failure with its explanation. */
int rt_writer_error(const struct rt_writer *writer, struct rt_error *error);

#ifdef __cplusplus
}
#endif

#endif
