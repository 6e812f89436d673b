/* A kernel stack with the calls and branches that follow it, gathered from its events and printed. The
 * recorder and the offline tools share this, so that they print the same. A group holds copies of its names,
 * and so outlives the ids that it was made from. */
#ifndef RTRACE_KERNEL_GROUP_H
#define RTRACE_KERNEL_GROUP_H

#include "buffer.h"

#include <rtrace/reader.h>
#include <rtrace/writer.h>

/* Appends the text of a kernel stack and its parts, which the writer took in this epoch. */
void rt_writer_print_kernel_stack(const struct rt_writer *writer, const struct rt_event *events, size_t count,
                                  uint32_t pid, uint32_t tid, struct rt_buffer *out);

/* A piece of the group's `text`. It may hold anything, and ends in "..." if it was cut. */
struct rt_group_text {
    uint32_t start;
    uint32_t size;
};

struct rt_group_frame {
    struct rt_group_text name;
    struct rt_group_text file;   /* empty without a source */
    struct rt_group_text module; /* empty for Ruby, and for the kernel itself */
    int32_t line;
};

/* Some of the group's `frames`, outermost first: the user's stack, or a function and those inlined in it. */
struct rt_group_place {
    uint32_t first;
    uint32_t count;
    uint32_t hidden; /* frames outside these, which were too many to keep */
    uint32_t offset;
};

enum rt_group_section {
    RT_GROUP_STACK,
    RT_GROUP_CALLS,
    RT_GROUP_BRANCHES,
    RT_GROUP_SECTIONS,
};

/* A kernel call, or a branch from `place` to `target`. */
struct rt_group_part {
    enum rt_group_section section;
    struct rt_group_place place;
    struct rt_group_place target;
    uint64_t lead;
    uint64_t duration;
    uint64_t result;
    enum rt_result_kind result_kind; /* one from a newer version becomes RT_RESULT_RAW */
    uint32_t depth;
    struct rt_group_text error;
    struct rt_group_text arguments;
};

/* Zeroed is empty. It may be used for one kernel stack after another. */
struct rt_kernel_group {
    /* These are the user's to set. */
    uint64_t origin_unix; /* the run's; 0 if it isn't known */
    uint32_t pid;
    uint32_t tid;

    uint64_t end;
    uint64_t duration;
    struct rt_group_text command;
    struct rt_group_text error;
    struct rt_group_place user;
    uint32_t omitted;                    /* by the recorder */
    uint32_t awaited[RT_GROUP_SECTIONS]; /* parts that were promised and haven't come */
    uint64_t hidden;                     /* parts that came, but were too many to keep */
    uint32_t thread;
    uint64_t time;

    struct rt_group_part *parts;
    size_t part_count;
    size_t part_capacity;
    struct rt_group_frame *frames;
    size_t frame_count;
    size_t frame_capacity;
    struct rt_buffer text; /* has `failed` if the group lacked memory for anything */
};

/* Appends text in UTF-8. */
typedef void rt_text_decoder(struct rt_buffer *out, struct rt_text text);

void rt_kernel_group_free(struct rt_kernel_group *group);
/* Starts afresh with the kernel stack that the reader has just given. `decode` may be NULL. */
void rt_kernel_group_begin(struct rt_kernel_group *group, const struct rt_reader *reader,
                           rt_text_decoder *decode, const struct rt_event *event);
/* Takes the event if it is the next of the group's parts, and says whether it was. With a NULL reader the
 * part is only counted, here and above. */
bool rt_kernel_group_add(struct rt_kernel_group *group, const struct rt_reader *reader,
                         rt_text_decoder *decode, const struct rt_event *event);

static inline uint64_t rt_kernel_group_missing(const struct rt_kernel_group *group)
{
    return (uint64_t)group->awaited[RT_GROUP_STACK] + group->awaited[RT_GROUP_CALLS] +
           group->awaited[RT_GROUP_BRANCHES];
}

/* By the wall clock, in nanoseconds since 1970. A time that is too late to hold becomes the latest. */
static inline uint64_t rt_kernel_group_unix(const struct rt_kernel_group *group, uint64_t time)
{
    return group->origin_unix > UINT64_MAX - time ? UINT64_MAX : group->origin_unix + time;
}

static inline struct rt_text rt_kernel_group_text(const struct rt_kernel_group *group,
                                                  struct rt_group_text text)
{
    return (struct rt_text){text.size ? group->text.bytes + text.start : "", text.size};
}

/* Appends lines that are safe for a terminal, the last of them empty. Times are in the local zone. */
void rt_kernel_group_print(const struct rt_kernel_group *group, struct rt_buffer *out);

#endif
