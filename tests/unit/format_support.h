/* For the tests of format/ and base/: cmocka, a seeded generator, and captures kept in memory. */
#ifndef RT_FORMAT_SUPPORT_H
#define RT_FORMAT_SUPPORT_H

#include "budget.h"
#include "buffer.h"
#include "chunk.h"

#include <errno.h>
#include <rtrace/reader.h>
#include <rtrace/writer.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

#define EVENT(key, at, name, ...) \
    (&(struct rt_event){.kind = RT_EVENT_##name, .time = (at), .thread = (key), __VA_ARGS__})
#define assert_contains(text, part) assert_non_null(strstr(text, part))

/* The next number below `bound` in the sequence that the first value of `seed` picks. */
uint64_t random_below(uint64_t *seed, uint64_t bound);

/* A writer's `write` for a context that is an rt_buffer. */
int append_to_buffer(void *buffer, const void *bytes, size_t size);
/* A writer into `file` with a time unit of 1 ns, epochs of 1,000 ns, and thread 1 of process 1. */
struct rt_writer *start_capture(struct rt_buffer *file);
uint32_t named_method(struct rt_writer *writer, const char *name);
uint32_t push_frame(struct rt_writer *writer, uint32_t parent, const char *name, int32_t line);
/* Appends a chunk with valid checksums around any payload. */
void append_chunk(struct rt_buffer *file, struct rt_header header, const struct rt_buffer *payload);
/* The reverse, for a chunk that is whole. */
struct rt_header unpack_chunk(const void *chunk, struct rt_buffer *payload);
/* Cuts, overwrites or nudges some bytes. */
void mutate_payload(uint64_t *seed, struct rt_buffer *payload);

/* An event with its ids resolved, so that it can be compared after they are void. */
struct fact {
    enum rt_event_kind kind;
    uint32_t thread;
    uint64_t time;
    uint64_t values[RT_MAX_FIELDS]; /* its fields, with 0 for each id */
    char names[96]; /* its strings and method, then its frames from the innermost, each ended by ';' */
    size_t chunk;   /* the sequence number */
};

/* All but the names and the chunk. */
struct fact fact_of(const struct rt_event *event);

/* What reading a file gave. Its memory is outside the budget. */
struct reading {
    int result; /* 0 or a negative errno */
    struct rt_error error;
    struct fact *facts;
    size_t count;
    size_t damages[RT_DAMAGE_UNFINISHED + 1];
    size_t damage_count;
    size_t chunks;
    size_t processes; /* rows */
    size_t threads;
    size_t missed_calls; /* that rt_reader_calls could have given, and left to rt_reader_next */
};

/* These fail the test if the reader breaks a promise of reader.h, or keeps any memory. */
struct reading read_descriptor(int fd);
struct reading read_bytes(const void *bytes, size_t size);
/* The same through rt_reader_calls, `bulk` at a time. */
struct reading read_in_bulk(const void *bytes, size_t size, size_t bulk);
void reading_free(struct reading *reading);

/* Finishes the capture, frees the writer and the file, and returns a reading that had no damage. */
struct reading finish_and_read(struct rt_writer *writer, struct rt_buffer *file);

#endif
