/* Reads captures, front to back, into what commands and converters work from: a summary, a profile and a
 * timeline. Selection, call-stack repair and aggregation all happen here, so every output agrees. */
#ifndef RT_ANALYSIS_H
#define RT_ANALYSIS_H

#include "hit_sums.h"
#include "pauses.h"
#include "profile.h"
#include "sorter.h"
#include "span_sums.h"
#include "timeline.h"

#include <rtrace/kernel_group.h>

typedef void rt_group_writer(const struct rt_kernel_group *group, struct rt_buffer *out);

enum rt_timeline_need {
    RT_TIMELINE_NONE,
    RT_TIMELINE_EXACT, /* only the slices that were traced: none from samples */
    RT_TIMELINE_ALL,
};

/* What the user of an analysis needs of it. Zero is a profile of all threads together. */
struct rt_needs {
    bool summary_only;
    bool trusts_synopses; /* for that summary, so their pieces are not read or checked */
    bool inventory;       /* the summary's, of private text */
    bool states_only;     /* the threads' times, which is to say the profile `wall`, whichever was selected */
    bool pauses;          /* those, and no profile */
    bool spans;           /* likewise */
    enum rt_profile_kind hits; /* the sums of the events that make this profile, and no profile */
    bool costs_only;           /* what ranking.h gives, and the profile's total and count */
    bool by_thread;
    bool requests;   /* count them */
    bool pauses_too; /* beside the profile */
    bool labels;     /* each stack of a profile that rt_has_labels ends in its class or its state */
    bool lines;      /* even without --lines */
    size_t steps;    /* the step_limit of a profile of samples */
    enum rt_timeline_need timeline;
    /* If set: the kernel stacks as this writes them, their sums in `hits`, and no profile. */
    rt_group_writer *write_group;
    uint64_t limit; /* if set, kernel stacks that can't be among the first so many may be left out */
    /* If set, it gets the profile's values with their times; see parts.h. The profile must be named. */
    struct rt_parts *parts;
};

static inline bool rt_needs_profile(const struct rt_needs *needs)
{
    return !needs->summary_only && !needs->pauses && !needs->spans && !needs->hits && !needs->write_group;
}

static inline bool rt_has_labels(enum rt_profile_kind kind)
{
    return kind == RT_PROFILE_WALL || rt_profile_type(kind)->origin == RT_FROM_OBJECTS;
}

/* A span's end may rename it, and a list of what is left is replaced by the next. */
static inline bool rt_profile_needs_whole_run(enum rt_profile_kind kind)
{
    return kind == RT_PROFILE_SPANS || kind == RT_PROFILE_RETAINED || kind == RT_PROFILE_LEAKED;
}

struct rt_input {
    const char *name; /* for messages; must outlive the analysis */
    int fd;           /* stays the caller's; -1 to have `name` opened when its turn comes */
    uint64_t size;    /* if set, reading ends with the chunk that reaches this far past where `fd` stands */
    rt_byte_source *source; /* if set, it is read with `context`, and `fd` is not used */
    void *context;
};

/* An event or some damage, which the unfinished analysis has just taken. */
struct rt_observation {
    const struct rt_event *event;
    const struct rt_input *input;
    const struct rt_reader *reader;
    const struct rt_summary *summary;
};

struct rt_request {
    const struct rt_input *inputs;
    size_t input_count;
    struct rt_selection selection;
    struct rt_needs needs;
    /* If set, it is told before each chunk's events how many bytes of all the inputs have been read. */
    void (*progress)(uint64_t bytes, void *context);
    void *context;
    /* If set, it is shown everything that is read. A failure ends the reading. */
    int (*observe)(const struct rt_observation *observation, void *observer);
    void *observer;
    struct rt_sink *sink;   /* if set, it gets the timeline */
    unsigned jobs;          /* threads that may read at once; the result doesn't depend on it */
    uint64_t least_stretch; /* bytes that are worth a thread, or 0 for the usual */
    size_t most_rows;       /* that another thread may hold, or 0 for the usual */
};

struct rt_analysis {
    struct rt_selection selection;
    struct rt_names names;
    struct rt_stacks stacks;
    struct rt_summary summary;
    struct rt_profile profile; /* its kind is never RT_PROFILE_DEFAULT */
    struct rt_cost *condensed; /* with `costs_only`: by location, what is no longer in the profile's rows */
    size_t condensed_capacity;
    struct rt_timeline timeline;
    struct rt_tallies
        classes; /* of a profile of objects: its values by the location "[Class]", largest first */
    struct rt_pauses pauses;
    struct rt_span_sums spans;
    struct rt_hits hits;
    struct rt_sorter
        kernel_stacks; /* by their ends on the wall clock; a tag is a thread, which may not be selected */
    uint64_t incomplete_kernel_stacks; /* these three come with them, whatever the selection */
    uint64_t stray_kernel_parts;
    uint64_t failed_syscalls;
    struct rt_tallies requests;   /* by thread: the finished spans that began outside any other */
    uint64_t spans_without_begin; /* ends of spans that were never seen to begin, whatever the selection */
    uint64_t spans_without_name;  /* those that became "[other spans]" */
    uint32_t merged;              /* the location "[merged]" */
    bool recorded[RT_PROFILE_KIND_COUNT]; /* it was traced, or there are events for it */
    bool is_estimated;                    /* a profile of native memory, from a sample of the blocks */
    bool traces_gc;
    bool traces_kernel;
    bool traces_c_calls;
    uint64_t seams; /* stretches that other threads read */
};

/* Damage is no failure: the summary lists it. Free the analysis with rt_analysis_free. */
int rt_analyze(const struct rt_request *request, struct rt_analysis **analysis, struct rt_error *error);
void rt_analysis_free(struct rt_analysis *analysis);

/* Completes `recorded` and the fields after it from what has been read so far. rt_analyze ends with this. */
void rt_analysis_list_recorded(struct rt_analysis *analysis);

/* Replaces `out` with the location's name as outputs show it: with its path and line under --lines. */
static inline void rt_analysis_label(const struct rt_analysis *analysis, uint32_t location,
                                     struct rt_buffer *out)
{
    rt_names_label(&analysis->names, location, analysis->selection.lines, out);
}

/* The name inside the brackets of a location "[Class]". */
struct rt_text rt_analysis_class_name(const struct rt_analysis *analysis, uint32_t location);

/* The stack without the built-in methods and [gc] on top of it, which say little about where a program is. */
uint32_t rt_analysis_own_code(const struct rt_analysis *analysis, uint32_t stack);

#endif
