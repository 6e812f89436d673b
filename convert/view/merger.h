/* Merges the boxes of a lane that are too short to tell apart at some resolution. Boxes go in and come out as
 * they end, children before their parents, so one merger's output can be a coarser one's input.
 *
 * A short box hides its children. Short neighbours become one box that is as long as all of them together, so
 * the time between them never counts, and it ends once that time adds up to the resolution.
 * Functions return 0 or a negative errno. */
#ifndef RT_MERGER_H
#define RT_MERGER_H

#include <stddef.h>
#include <stdint.h>

#define RT_MIXED 0 /* the location of a box that stands for several with different names */

struct rt_box {
    uint64_t begin;
    uint64_t end;
    uint64_t count; /* how many neighbours it stands for */
    uint64_t extra; /* where its text is, or a counter's value; 0 for neither */
    uint32_t location;
    uint32_t depth;
};

typedef int rt_box_reader(const struct rt_box *box, void *context);

enum rt_merger_kind {
    RT_MERGE_NESTED,
    RT_MERGE_BY_NAME, /* states: each keeps its share of a short stretch */
    RT_MERGE_VALUES,  /* a counter: the lowest, highest and last values of a short stretch stay */
};

/* Zeroed but for the first four fields is ready to use. */
struct rt_merger {
    enum rt_merger_kind kind;
    uint64_t resolution;
    rt_box_reader *reader; /* gets the output */
    void *context;
    struct rt_box *pending; /* what more may yet be merged into */
    size_t count;
    size_t capacity;
    uint64_t since; /* the beginning of the short stretch */
};

void rt_merger_free(struct rt_merger *merger);
/* An rt_box_reader whose context is the merger. */
int rt_merger_take(const struct rt_box *box, void *merger);
/* Gives `reader` what would come out if the input ended here. */
int rt_merger_read_pending(const struct rt_merger *merger, rt_box_reader *reader, void *context);

#endif
