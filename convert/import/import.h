/* The capture that an importer builds. Its strings, frames and threads have ids that count from 1 and hold
 * to the end, whatever the writer's epochs. The first failure is kept, and later calls do nothing. */
#ifndef RT_IMPORT_H
#define RT_IMPORT_H

#include "decimal.h"
#include "interner.h"
#include "source.h"

#include <rtrace/writer.h>

#define RT_TIMES_TOO_LONG "its times span more than 2^60 nanoseconds, which no real profile's do"

/* As struct rt_method, with the line being run. It is compared as bytes, so it has no padding. */
struct rt_import_frame {
    uint32_t name;
    uint32_t file;
    uint32_t module;
    uint32_t build_id;
    int32_t first_line;
    int32_t line;
    uint64_t kind; /* enum rt_method_kind */
    uint64_t offset;
};

struct rt_import_thread {
    uint32_t process; /* any number that its process's threads share */
    uint32_t pid;     /* 0 if unknown, like the next three */
    uint32_t tid;
    uint32_t name;    /* may change as it goes */
    uint32_t command; /* of its process */

    uint32_t key; /* the writer's */
    uint32_t written_name;
    uint64_t clock;
};

/* Ids of frames. Zeroed is empty. */
struct rt_import_stack {
    uint32_t *frames;
    size_t depth;
    size_t capacity;
};

struct rt_import_amount {
    enum rt_measure measure;
    uint64_t value;
    uint64_t samples;
    uint64_t blocks;
};

/* One observation, in one or more measures. */
struct rt_import_entry {
    uint32_t thread;
    const struct rt_import_stack *stack; /* root first */
    const struct rt_import_amount *amounts;
    size_t amount_count;
    bool is_timed;
    uint64_t time; /* if one of its amounts is a time, when that began */
    uint32_t class_name;
};

/* Zeroed but for the first three is ready to use. */
struct rt_import {
    const char *name; /* of the file, for messages */
    int fd;           /* gets the capture */
    struct rt_source *source;

    /* An importer sets these before its first entry or call. */
    const char *format;
    enum rt_measure primary;
    uint64_t origin_unix;
    uint64_t sample_period;
    uint64_t duration;

    int failure;
    uint64_t line;             /* where a failure is, or 0 */
    struct rt_buffer notices;  /* each ends with a NUL */
    uint64_t skipped;          /* lines or events that may have held stacks */
    uint64_t missed;           /* samples, by the profiler's own account */
    uint64_t first_skipped;    /* line */
    uint64_t written;          /* entries and calls */
    uint64_t total;            /* of the values that went through rt_import_value */
    uint64_t fractions;        /* how many of those had one */
    double carried, misplaced; /* by rounding them */
    uint64_t invalid_names;
    uint64_t pushed; /* frames, onto any stack */

    struct rt_interner strings;
    struct rt_interner frames;
    struct rt_interner thread_keys;
    struct rt_import_thread *threads;
    size_t thread_capacity;
    uint32_t *named_frames; /* by string */
    size_t named_capacity;
    struct rt_map processes; /* to the writer's keys */

    struct rt_writer *writer;
    struct rt_written_frame *written_frames;
    size_t written_capacity;
    struct rt_import_stack last_frames; /* the last entry's, and the writer's stack at each of them */
    struct rt_import_stack last_stacks;
    struct rt_buffer scratch;
    unsigned failed_demanglings;
};

void rt_import_free(struct rt_import *import);

/* These return the import's failure. The message gets "line N: " before it, if `line` is set. */
int rt_import_fail(struct rt_import *import, const char *format, ...) __attribute__((format(printf, 2, 3)));
int rt_import_check(struct rt_import *import, int result);
/* Its name without the folders, which are no business of the capture's. */
const char *rt_import_file_name(const struct rt_import *import);
/* Goes on from "rt-convert imported FILE, and ". */
void rt_import_notice(struct rt_import *import, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Counts the current line as skipped. */
void rt_import_skip_line(struct rt_import *import);
/* The next line of the source, which becomes the current one. False at the end, or after a failure. */
bool rt_import_line(struct rt_import *import, struct rt_text *line);

/* Empty text is string 0. */
uint32_t rt_import_string(struct rt_import *import, struct rt_text text);
/* Valid until the next string is added. */
struct rt_text rt_import_text(const struct rt_import *import, uint32_t string);
uint32_t rt_import_frame(struct rt_import *import, const struct rt_import_frame *frame);
/* A frame of which only the name is known. */
uint32_t rt_import_frame_called(struct rt_import *import, uint32_t string);

static inline uint32_t rt_import_named_frame(struct rt_import *import, struct rt_text name)
{
    return rt_import_frame_called(import, rt_import_string(import, name));
}

/* The thread that these bytes stand for, made on first use. It is `threads[id]`. */
uint32_t rt_import_thread(struct rt_import *import, const void *key, size_t size);

void rt_import_push(struct rt_import *import, struct rt_import_stack *stack, uint32_t frame);
void rt_import_reverse(struct rt_import_stack *stack);

/* Time, bytes or a count, by the name of a unit. `power` is of the ten that makes a time nanoseconds. */
enum rt_measure rt_import_unit(struct rt_text unit, int *power);
/* The number times 10 to the `power`. What rounding leaves over is carried to the next, to keep the total. */
uint64_t rt_import_value(struct rt_import *import, struct rt_decimal number, int power);
/* Says what rounding did to counts, or fails if it was too much. */
void rt_import_report_fractions(struct rt_import *import);

void rt_import_put(struct rt_import *import, const struct rt_import_entry *entry);
/* A call, or with frame 0 a return. Flush when it is full, with all that happened before `time` written. */
void rt_import_call(struct rt_import *import, uint32_t thread, uint64_t time, uint32_t frame);
bool rt_import_is_full(const struct rt_import *import);
void rt_import_flush(struct rt_import *import, uint64_t time);
/* Writes the notices and the end. Returns the import's failure. */
int rt_import_finish(struct rt_import *import);

#endif
