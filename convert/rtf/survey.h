/* A first reading of the captures, for what copying them has to know in advance: which runs there are, where
 * each one's epochs lie, and which threads are selected. It keeps no events. A zeroed struct is empty. */
#ifndef RT_SURVEY_H
#define RT_SURVEY_H

#include "analysis.h"
#include "interner.h"
#include "synopsis.h"

/* One epoch, as far as one file has it; or in a cut, a whole piece that has a synopsis. */
struct rt_extent {
    uint32_t run;
    uint32_t input;
    uint64_t offset;
    uint64_t piece; /* the time at which its piece starts */
    uint32_t first_sequence;
    uint32_t last_sequence;
    uint32_t chunks;
    uint64_t size;
    bool restates; /* its first chunk survives */
    bool has_synopsis;
    uint64_t synopsis_offset;
    struct rt_epoch_range selected; /* those of its epochs that the cut needs, which are intact */
};

/* A process or a thread, as its last row has it. Its texts are ids in the survey. */
struct rt_surveyed_member {
    uint32_t key;
    bool is_defined;   /* its row wasn't lost */
    bool is_called;    /* by --thread */
    uint32_t sequence; /* of the first chunk of the epoch that has that row */
    struct rt_process process;
    struct rt_thread thread;
    uint32_t texts[3];
};

struct rt_surveyed_members {
    struct rt_surveyed_member *items;
    size_t count;
    size_t capacity;
    struct rt_map positions; /* by key, plus 1 */
};

struct rt_surveyed_meta {
    enum rt_meta_scope scope;
    uint32_t key;
    uint32_t value;
};

/* Retained objects or unfreed memory of one process, listed at one time. */
struct rt_stock_list {
    size_t process; /* an index */
    uint64_t piece;
    uint64_t time;
    bool is_leaked;
};

struct rt_surveyed_run {
    struct rt_run run; /* without its metadata */
    bool is_described; /* a run block survives */
    struct rt_surveyed_meta *meta;
    size_t meta_count;
    uint64_t end;
    uint64_t first_piece;
    bool has_pieces;    /* more than one */
    uint64_t faults;    /* damage that the reader reported */
    uint64_t time_bits; /* set in any event's time, which tells the time unit */
    struct rt_stock_list *lists;
    size_t list_count, list_capacity;
    uint64_t events[RT_EVENT_UNKNOWN + 1];
    struct rt_surveyed_members processes;
    struct rt_surveyed_members threads;
    size_t first_extent; /* once sorted */
    size_t extent_count;
};

struct rt_survey {
    const struct rt_input *inputs;
    struct rt_selection selection;
    void (*progress)(uint64_t bytes); /* may be NULL */
    uint64_t bytes;

    struct rt_surveyed_run *runs;
    size_t run_count, run_capacity;
    struct rt_extent *extents;
    size_t extent_count, extent_capacity;
    struct rt_synopsis *synopsis; /* the one that was used last, which is in this input */
    uint32_t synopsis_input;
    struct rt_interner run_ids;
    struct rt_interner texts; /* each its encoding, a NUL and its bytes */
    struct rt_buffer scratch;
    struct rt_names names;
    struct rt_summary damage; /* holds nothing else */
};

/* Reads each input, which must be seekable and stay as it is, or only grow. */
int rt_survey_read(struct rt_survey *survey, const struct rt_input *inputs, size_t count,
                   struct rt_error *error);
void rt_survey_free(struct rt_survey *survey);

/* Gives a reader at that offset of an input. Close both with rt_survey_close, even if this fails. */
int rt_survey_open(const struct rt_input *input, uint64_t offset, int *fd, struct rt_reader **reader,
                   struct rt_error *error);
void rt_survey_close(int *fd, struct rt_reader **reader);

/* Makes the survey's `synopsis` that of this extent. Only one is held, because there may be thousands. */
int rt_survey_load_synopsis(struct rt_survey *survey, const struct rt_extent *extent, struct rt_error *error);

struct rt_text rt_survey_text(const struct rt_survey *survey, uint32_t id);
/* The id of a copy of the text; 0 when out of memory. */
uint32_t rt_survey_keep_text(struct rt_survey *survey, struct rt_text text);
/* The member's index plus 1, or 0. */
static inline uint32_t rt_survey_find(const struct rt_surveyed_members *members, uint32_t key)
{
    return rt_map_get(&members->positions, key);
}
/* Whether --pid and --thread choose the thread. Key 0 is an unknown thread of that process. */
bool rt_survey_selects(const struct rt_survey *survey, const struct rt_surveyed_run *run,
                       uint32_t process_key, uint32_t thread_key);

#endif
