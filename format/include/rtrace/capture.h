/* What a capture holds: the types that the writer takes and the reader gives back.
 * schema/format.md says how they are stored. Times are nanoseconds since the run's origin. */
#ifndef RTRACE_CAPTURE_H
#define RTRACE_CAPTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RT_FORMAT_MAJOR 1
#define RT_FORMAT_MINOR 5

/* Limits. A writer stays within them and a reader refuses a file that doesn't. */
#define RT_MAX_PAYLOAD (UINT32_C(64) << 20) /* bytes in a chunk, compressed or not */
#define RT_MAX_STRING (UINT32_C(1) << 20)   /* bytes in one string */
#define RT_MAX_ENTRIES (UINT32_C(1) << 24)  /* entries in one table in one epoch */
#define RT_MAX_DEPTH (UINT32_C(1) << 17)    /* frames in a stack */
#define RT_MAX_META 4096                    /* metadata pairs in a run */
#define RT_MAX_TIME (UINT64_C(1) << 60)     /* any time, duration or count */

/* Bytes that may hold anything, NUL included. */
struct rt_text {
    const char *bytes;
    size_t size;
    const char *encoding; /* NULL for UTF-8, else its name in Ruby, such as "Shift_JIS" or "BINARY" */
};

/* A C string as UTF-8 text; NULL gives empty text. Nothing is copied. */
struct rt_text rt_text_of(const char *string);

enum rt_method_kind {
    RT_METHOD_RUBY,
    RT_METHOD_C,      /* a Ruby method written in C: no file, and Ruby reports it at its caller's line */
    RT_METHOD_MARKER, /* added by rtrace, in square brackets: [truncated], [unknown], [lost] */
    RT_METHOD_NATIVE,
    RT_METHOD_KERNEL,
    RT_METHOD_OTHER, /* a kind from a newer version */
};

struct rt_method {
    struct rt_text name;
    struct rt_text file;
    int32_t line; /* of its definition, or 0 */
    enum rt_method_kind kind;
    /* For native code. `file` is then its source file, or without one the same as `module`. */
    struct rt_text module;   /* the path of the program or library */
    struct rt_text build_id; /* of that, in hexadecimal */
    uint64_t offset;         /* the function's address in it, as addr2line takes it */
    uint64_t reserved[2];    /* for later versions: zeros */
};

struct rt_frame {
    uint32_t method;
    int32_t line; /* being run, or 0 */
};

/* Stack 0 is the empty stack. A stack's parent always has a smaller id. */
struct rt_stack {
    uint32_t parent;
    uint32_t frame;
    uint32_t depth;
};

enum rt_meta_scope {
    RT_META_USER,   /* rt-record --meta */
    RT_META_SYSTEM, /* recorder, options, backend, kernel, machine, host */
};

struct rt_meta {
    enum rt_meta_scope scope;
    struct rt_text key;
    struct rt_text value;
};

struct rt_run {
    uint64_t origin_unix;      /* the wall clock at time 0, in nanoseconds since 1970 */
    uint64_t origin_monotonic; /* CLOCK_MONOTONIC at time 0 */
    uint64_t start;            /* the time at which this file's piece of the run begins */
    uint64_t sample_period;    /* as asked for; 0 if nothing was sampled */
    const struct rt_meta *meta;
    size_t meta_count;
    uint64_t reserved[4]; /* for later versions: zeros */
};

/* Processes and threads have keys that are unique in their run, because pids and tids get reused. */
struct rt_process {
    uint32_t key;
    uint32_t pid;           /* as the recorder saw it */
    uint32_t namespace_pid; /* as the process sees it */
    uint32_t parent_pid;
    struct rt_text command;
    struct rt_text runtime; /* "ruby 3.1.2" */
    struct rt_text jit;     /* "yjit", or empty */
    uint64_t reserved[4];   /* for later versions: zeros */
};

struct rt_thread {
    uint32_t key;
    uint32_t process; /* its key */
    uint32_t tid;     /* 0 if it has no kernel thread of its own */
    uint32_t namespace_tid;
    struct rt_text name;
    uint64_t reserved[4]; /* for later versions: zeros */
};

enum rt_state {
    RT_STATE_CPU,      /* on a processor; in a state event, "holds the GVL" */
    RT_STATE_GC,       /* on a processor, collecting garbage */
    RT_STATE_GVL_WAIT, /* ready to run Ruby, waiting for the GVL */
    RT_STATE_BLOCKED,  /* asleep: IO, a lock, a queue, a timer */
    RT_STATE_RUNNABLE, /* ready, but preempted or throttled */
    RT_STATE_COUNT,
};

enum rt_event_kind {
    RT_EVENT_RETURN = 0,        /* the current fiber's innermost call ends */
    RT_EVENT_SAMPLE = 1,        /* .sample */
    RT_EVENT_CALL_STACK = 2,    /* .call_stack */
    RT_EVENT_FIBER = 3,         /* .fiber */
    RT_EVENT_GC = 4,            /* .gc */
    RT_EVENT_THREAD_START = 5,  /* the thread's recorded lifetime begins */
    RT_EVENT_THREAD_EXIT = 6,   /* ... and ends, with all its open calls */
    RT_EVENT_THREAD_STATE = 7,  /* .state */
    RT_EVENT_PROCESS_EXIT = 8,  /* .process_exit; thread 0 */
    RT_EVENT_LOST = 9,          /* .lost; thread 0 unless the loss broke one thread's calls */
    RT_EVENT_NOTICE = 10,       /* .notice; thread 0 */
    RT_EVENT_END = 11,          /* .end; thread 0 */
    RT_EVENT_RAISE = 12,        /* .raise */
    RT_EVENT_ALLOC = 13,        /* .alloc */
    RT_EVENT_RETAINED = 14,     /* .retained; thread 0 */
    RT_EVENT_SPAN_BEGIN = 15,   /* .span_begin */
    RT_EVENT_SPAN_END = 16,     /* .span_end */
    RT_EVENT_MARK = 17,         /* .mark */
    RT_EVENT_LOG = 18,          /* .log */
    RT_EVENT_COUNTER = 19,      /* .counter */
    RT_EVENT_MALLOC = 20,       /* .blocks */
    RT_EVENT_FREE = 21,         /* .blocks, without a stack */
    RT_EVENT_LEAKED = 22,       /* .leaked; thread 0 */
    RT_EVENT_SYSCALL = 23,      /* .syscall */
    RT_EVENT_PROBE = 24,        /* .probe */
    RT_EVENT_KERNEL_STACK = 25, /* .kernel_stack */
    RT_EVENT_KERNEL_CALL = 26,  /* .kernel_call */
    RT_EVENT_BRANCH = 27,       /* .branch */
    RT_EVENT_AMOUNT = 28,       /* .amount */
    RT_EVENT_CALL = 64,         /* .call */

    /* Only the reader makes these. They have no time or thread, except RT_EVENT_UNKNOWN. */
    RT_EVENT_UNKNOWN = 128, /* a kind from a newer minor version */
    RT_EVENT_CHUNK,         /* .chunk: before the events of each chunk */
    RT_EVENT_RUN,           /* .run: at the start of each epoch */
    RT_EVENT_PROCESS,       /* .process: defined, changed, or restated in a new epoch */
    RT_EVENT_THREAD,        /* .thread_info: likewise */
    RT_EVENT_DAMAGE,        /* .damage */
};

enum rt_gc_flags {
    RT_GC_MAJOR = 1,
    RT_GC_STARTS_CYCLE = 2, /* an incremental collection pauses many times, and starts once */
};

enum rt_exit_kind {
    RT_EXIT_UNKNOWN, /* only a process's parent learns its status */
    RT_EXIT_CODE,
    RT_EXIT_SIGNAL,
};

/* What a kernel function returned. */
enum rt_result_kind {
    RT_RESULT_UNKNOWN, /* it wasn't traced, or wasn't seen to return; it has no times either */
    RT_RESULT_VOID,
    RT_RESULT_SIGNED, /* extended to 64 bits */
    RT_RESULT_UNSIGNED,
    RT_RESULT_BOOLEAN,
    RT_RESULT_POINTER,
    RT_RESULT_RAW, /* the register, since the function's type isn't known */
};

/* What the value of an amount is. The first three are nanoseconds. */
enum rt_measure {
    RT_MEASURE_TIME, /* of a kind that its source didn't state */
    RT_MEASURE_CPU,
    RT_MEASURE_WALL,
    RT_MEASURE_SAMPLES,
    RT_MEASURE_COUNT, /* of anything else */
    RT_MEASURE_BYTES, /* likewise */
    RT_MEASURE_ALLOC, /* objects */
    RT_MEASURE_RETAINED,
    RT_MEASURE_MALLOC, /* bytes */
    RT_MEASURE_LEAKED,
    RT_MEASURE_CALLS,
    RT_MEASURE_RAISE,
    RT_MEASURE_KIND_COUNT,
};

struct rt_chunk;
struct rt_damage;

/* `stack`, `method`, `reason` and `text` are ids in the current epoch's tables. `restated` is 1 when the
 * event only repeats, at the start of an epoch, what earlier events said. */
struct rt_event {
    enum rt_event_kind kind;
    uint32_t thread; /* its key, or 0 for the recording as a whole */
    uint64_t time;
    union {
        /* Taken at `time`, it stands for [begin, begin + weight) of its thread's life. A thread's
         * intervals are in order and never overlap. */
        struct {
            uint64_t begin;
            uint64_t weight;
            uint32_t stack; /* 0 if unknown */
            uint32_t state; /* enum rt_state */
            uint32_t count; /* equal samples merged into this one; 0 for time known only from a clock */
        } sample;
        struct {
            uint32_t method;
        } call;
        /* The fiber's open calls are now exactly these. No call or return is implied. */
        struct {
            uint64_t fiber;
            uint32_t stack;
            uint32_t restated;
        } call_stack;
        /* The thread now runs this fiber. It starts in fiber 0. */
        struct {
            uint64_t id;
            uint32_t restated;
        } fiber;
        /* One pause, which ended at `time`. */
        struct {
            uint64_t duration;
            uint64_t mark; /* the parts of the duration spent marking and sweeping */
            uint64_t sweep;
            uint64_t cycle; /* GC.count */
            uint32_t flags; /* enum rt_gc_flags */
            uint32_t reason;
            uint32_t stack;
        } gc;
        struct {
            uint32_t state; /* enum rt_state */
            uint32_t restated;
            uint32_t unknown; /* 1: from here on the state isn't known, whatever `state` says */
        } state;
        struct {
            uint32_t process;
            uint32_t kind; /* enum rt_exit_kind */
            uint32_t value;
        } process_exit;
        /* On a thread, it also says that the thread's open calls are unknown until its next call_stack. */
        struct {
            uint64_t count;
            uint32_t reason;
        } lost;
        /* A warning from the recorder that readers should see too. */
        struct {
            uint32_t text;
        } notice;
        struct {
            uint32_t reason;
        } end;
        struct {
            uint32_t class_name;
            uint32_t stack;
        } raise;
        /* One object, which stands for `weight` of them. */
        struct {
            uint64_t weight;
            uint32_t class_name;
            uint32_t stack;
        } alloc;
        /* That many of the objects allocated at this stack are alive. For each process, those of a later
         * piece replace all earlier ones. */
        struct {
            uint64_t weight;
            uint32_t class_name;
            uint32_t stack;
            uint32_t process;
            uint32_t thread; /* that allocated them; it may have exited in an earlier epoch */
        } retained;
        /* The id is unique among the thread's open spans. Those of different fibers need not nest. */
        struct {
            uint64_t id;
            uint64_t earlier; /* if restated, how long it had been open by then */
            uint32_t name;
            uint32_t restated;
        } span_begin;
        struct {
            uint64_t id;
            uint32_t name;       /* replaces the one that it began with, unless 0 */
            uint32_t unfinished; /* 1: it was still open, and nothing more is known of it */
        } span_end;
        struct {
            uint32_t name;
        } mark;
        struct {
            uint32_t text;
        } log;
        /* The process's counter of this name now has this value. */
        struct {
            double value;
            uint32_t name;
        } counter;
        /* `count` blocks of native memory, of `bytes` in all. */
        struct {
            uint64_t bytes;
            uint64_t count;
            uint32_t
                samples; /* 0 if those are exact, else how many recorded blocks they are estimated from */
            uint32_t stack;
        } blocks;
        /* The same for blocks that are still allocated. It follows the rules of `retained`, and begins like
         * it, so that `process` and `thread` can be read through either. */
        struct {
            uint64_t bytes;
            uint32_t samples;
            uint32_t stack;
            uint32_t process;
            uint32_t thread;
            uint64_t count;
        } leaked;

        /* These three happened `late` before `time`; see rt_event_moment. A system call ended then. */
        struct {
            uint64_t late;
            uint64_t duration;
            uint64_t result; /* as the kernel returned it: signed, and an error is negative */
            uint32_t name;
            uint32_t error; /* "ENOENT", or 0 if it didn't fail */
            uint32_t stack;
            uint32_t unfinished; /* 1: it has no result, since its thread or the recording ended first */
        } syscall;
        struct {
            uint64_t late;
            uint32_t name;      /* "ruby:object__create" */
            uint32_t arguments; /* as people read them: class="String", file="app.rb", line=3 */
            uint32_t stack;
        } probe;
        /* A kernel entry function returned. Its thread's next events have the same time: `frames` kernel
         * calls that are the stack, outermost first; `calls` more that are the call trace, in the order in
         * which they began; and `branches` branches, oldest first. */
        struct {
            uint64_t late;
            uint64_t duration;
            uint32_t stack;   /* the user's */
            uint32_t command; /* the kernel's name for the thread */
            uint32_t error;   /* of the entry function, as in a kernel call */
            uint32_t frames;
            uint32_t calls;
            uint32_t branches;
            uint32_t omitted; /* calls that there was no room for */
        } kernel_stack;
        /* `place` is a stack of its own: the function, and on it those that are inlined at `offset`. */
        struct {
            uint64_t lead; /* how long before the entry function's return it began */
            uint64_t duration;
            uint64_t result;
            uint32_t result_kind; /* enum rt_result_kind */
            uint32_t error;       /* "ENOMEM", "NULL", or 0 if it didn't fail */
            uint32_t place;
            uint32_t offset; /* in the function, of its call of the next frame; or 0 */
            uint32_t depth;  /* in a call trace, from 0 */
            uint32_t arguments;
        } kernel_call;
        /* Two places, as in a kernel call. */
        struct {
            uint32_t from;
            uint32_t from_offset;
            uint32_t to;
            uint32_t to_offset;
        } branch;
        /* Part of another tool's profile. It says nothing of its thread's state. */
        struct {
            uint64_t value;
            uint64_t samples; /* it rests on at least so many */
            uint64_t blocks;  /* of memory, or 0 if unknown */
            uint32_t measure; /* enum rt_measure, or one from a newer version */
            uint32_t stack;
            uint32_t class_name;
            uint32_t timed;   /* 0: nobody knows when it was, and the event's time means nothing */
            uint32_t primary; /* 1: its source shows this measure unless asked for another */
        } amount;

        const struct rt_chunk *chunk;
        const struct rt_run *run;
        const struct rt_process *process;
        const struct rt_thread *thread_info;
        const struct rt_damage *damage;

        uint64_t reserved[10]; /* room for later kinds */
    };
};

/* How many events of the recording this one stands for: none if it is restated. */
static inline uint64_t rt_event_count(const struct rt_event *event)
{
    switch (event->kind) {
    case RT_EVENT_SAMPLE:
        return event->sample.count;
    case RT_EVENT_CALL_STACK:
        return !event->call_stack.restated;
    case RT_EVENT_FIBER:
        return !event->fiber.restated;
    case RT_EVENT_THREAD_STATE:
        return !event->state.restated;
    case RT_EVENT_SPAN_BEGIN:
        return !event->span_begin.restated;
    default:
        return 1;
    }
}

/* Whether events of this kind list what a process still holds. */
static inline bool rt_event_is_stock(enum rt_event_kind kind)
{
    return kind == RT_EVENT_RETAINED || kind == RT_EVENT_LEAKED;
}

/* Whether events of this kind begin with `late`, which can be read through `probe`. */
static inline bool rt_event_may_be_late(enum rt_event_kind kind)
{
    return kind == RT_EVENT_SYSCALL || kind == RT_EVENT_PROBE || kind == RT_EVENT_KERNEL_STACK;
}

/* When it happened. The writer moves an event up to keep its thread's in order, and these say by how much. */
static inline uint64_t rt_event_moment(const struct rt_event *event)
{
    return event->time - (rt_event_may_be_late(event->kind) ? event->probe.late : 0);
}

/* Whether the amount stands for [time, time + value) of its thread's life. */
static inline bool rt_amount_lasts(const struct rt_event *event)
{
    return event->amount.timed && event->amount.measure <= RT_MEASURE_WALL;
}

/* A call or a return, for writing and reading them in bulk. */
struct rt_call {
    uint64_t time;
    uint32_t method; /* 0 for a return */
};

#define RT_MAX_FIELDS 16

/* A member of an event that holds the id of a string. */
struct rt_string_field {
    size_t offset; /* in struct rt_event */
    uint32_t id;
};

/* Lists those of an event of any kind, and returns how many there are. */
size_t rt_event_strings(const struct rt_event *event, struct rt_string_field fields[RT_MAX_FIELDS]);

/* "sample", "call", "thread_start", ...; NULL for a kind that is never stored. */
const char *rt_event_name(enum rt_event_kind kind);

#ifdef __cplusplus
}
#endif

#endif
