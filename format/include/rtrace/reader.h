/* Reads a capture, which may come from a stranger, front to back; a pipe will do. Not thread-safe.
 *
 * Every id that the reader hands out is valid in its tables, and every enum is in range. Damage is an event,
 * not an error: reading goes on with all that survives. Each thread's events come in time order; threads
 * are interleaved a chunk at a time. Not checked, so a crafted file can break them: that a thread or process
 * key was defined, that calls balance, that a kernel stack has the parts that it promises, that times keep
 * rising from one events block to the next, and that samples of different lanes or blocks don't overlap. */
#ifndef RTRACE_READER_H
#define RTRACE_READER_H

#include <rtrace/capture.h>
#include <rtrace/error.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rt_reader;

/* This and rt_damage belong to the reader, and a later version may add members at their ends. */
struct rt_chunk {
    uint64_t offset; /* in the file */
    uint64_t size;
    uint16_t major;
    uint16_t minor;
    uint8_t id[16];
    uint32_t run; /* counts the file's runs from 0 */
    uint32_t epoch;
    uint32_t sequence;
    uint64_t first_time; /* the span of the recording that it covers */
    uint64_t last_time;
    bool starts_run;   /* keys of processes and threads, and times, start afresh */
    bool starts_epoch; /* ids start afresh */
    bool follows_gap;  /* something before it is missing: open calls and states are unknown */
};

enum rt_damage_kind {
    RT_DAMAGE_JUNK,       /* bytes that belong to no chunk */
    RT_DAMAGE_CHECKSUM,   /* a chunk whose payload has changed */
    RT_DAMAGE_CUT,        /* the file ends inside a chunk */
    RT_DAMAGE_MISSING,    /* chunks that should be here and aren't */
    RT_DAMAGE_MALFORMED,  /* a chunk that breaks the format's rules; its events up to that point were given */
    RT_DAMAGE_UNFINISHED, /* a run with no end record */
};

struct rt_damage {
    enum rt_damage_kind kind;
    uint64_t offset;       /* in the file */
    uint64_t size;         /* bytes that were of no use */
    char description[256]; /* a sentence for the user, with the missing times where they are known */
};

/* "junk", "checksum", ... */
const char *rt_damage_name(enum rt_damage_kind kind);

/* `fd` stays the caller's. Reads nothing yet. Free the reader with rt_reader_free. */
int rt_reader_new(int fd, struct rt_reader **reader, struct rt_error *error);
void rt_reader_free(struct rt_reader *reader);

/* Gives up to `size` bytes: their count, 0 at the end, or a negative errno. It may wait for a file to grow.
 */
typedef ssize_t rt_byte_source(void *context, void *bytes, size_t size);
/* Takes the bytes from `source` instead of the descriptor. It is asked only between chunks, once all the
 * events of the whole chunks that it gave have been handed out. */
void rt_reader_read_from(struct rt_reader *reader, rt_byte_source *source, void *context);

/* Reads as if the file ended with the chunk that reaches this many bytes past where the reader began. */
void rt_reader_stop_at(struct rt_reader *reader, uint64_t offset);

/* Returns 1 with an event, 0 at the end, or a negative errno that later calls repeat:
 *   -EILSEQ   not a capture; the message says what it looks like
 *   -ENODATA  an empty file, or the start of a capture with not one whole chunk
 *   -ENOTSUP  a newer major version, or an unknown required feature
 *   -E2BIG    past one of the format's limits
 * What an event points to is valid until the next call. */
int rt_reader_next(struct rt_reader *reader, struct rt_event *event, struct rt_error *error);
/* Right after rt_reader_next gave a call or a return: takes up to `most` of the same thread's calls and
 * returns that come next, several times as fast, and returns how many. It stops before any other event and
 * before any fault, which are rt_reader_next's to give. It may be called again until it returns 0. */
size_t rt_reader_calls(struct rt_reader *reader, struct rt_call *calls, size_t most);

/* The current epoch's tables. Text is valid until the next call of rt_reader_next, and has a NUL after it.
 * An entry that was defined in a lost chunk reads as [lost]: method 0, frame 0, or a stack of just frame 0.
 */
struct rt_text rt_reader_string(const struct rt_reader *reader, uint32_t id);
struct rt_method rt_reader_method(const struct rt_reader *reader, uint32_t id);
struct rt_frame rt_reader_frame(const struct rt_reader *reader, uint32_t id);
struct rt_stack rt_reader_stack(const struct rt_reader *reader, uint32_t id);
/* The highest ids so far. A chunk adds to them before its first event. */
uint32_t rt_reader_string_count(const struct rt_reader *reader);
uint32_t rt_reader_method_count(const struct rt_reader *reader);

/* How many bytes of the file are behind the reader. */
uint64_t rt_reader_offset(const struct rt_reader *reader);

/* Whether a file that starts with these bytes is a capture. 16 are enough. */
bool rt_is_capture(const void *bytes, size_t size);

#ifdef __cplusplus
}
#endif

#endif
