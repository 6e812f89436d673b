/* System calls or probe hits, added up by thread, name, caller and detail. A zeroed struct is empty.
 * Functions that return int give 0 or -ENOMEM. */
#ifndef RT_HIT_SUMS_H
#define RT_HIT_SUMS_H

#include "interner.h"
#include "summary.h"

/* Arguments may all differ. Each time that so many new ones have come, all but as many of the most frequent
 * are folded. */
#define RT_MOST_DETAILS 50000
#define RT_MOST_DETAIL_BYTES (8 << 20)

struct rt_hit_key {
    uint32_t thread;    /* an index in the summary, or 0 where threads aren't told apart */
    uint32_t what;      /* the location of the call's or the probe's name */
    uint32_t caller;    /* a location, or 0 */
    uint32_t is_folded; /* 1: it stands for details that there was no room for */
};

struct rt_hit_sum {
    struct rt_hit_key key;
    uint32_t id; /* in `keys` */
    uint64_t count;
    uint64_t errors;
    uint64_t unfinished;
    uint64_t unfinished_time;
    uint64_t time; /* of those that finished, like `longest` */
    uint64_t longest;
};

struct rt_hit_sums {
    struct rt_hit_sum *items;
    size_t count;
    size_t capacity;
    struct rt_interner keys; /* each a struct rt_hit_key and its detail */
    struct rt_buffer scratch;
    size_t kept_count; /* by the last folding */
    size_t kept_bytes;
};

/* The ways to list them. */
struct rt_hits {
    struct rt_hit_sum all;
    struct rt_hit_sums by_name;
    struct rt_hit_sums by_detail; /* by name and error, or by name and arguments; none without either */
    struct rt_hit_sums by_caller; /* by name and caller */
};

void rt_hit_sums_free(struct rt_hit_sums *sums);
/* Adds to the sum with that key and detail, which is plain text. */
int rt_hit_sums_add(struct rt_hit_sums *sums, const struct rt_hit_sum *more, struct rt_text detail);
/* Folds the rarest details, if too many have come since the last time. */
int rt_hit_sums_bound(struct rt_hit_sums *sums);
struct rt_text rt_hit_sum_detail(const struct rt_hit_sums *sums, const struct rt_hit_sum *sum);

/* Lists the sums of the selected threads, most frequent first. */
int rt_hits_list(struct rt_hits *hits, const struct rt_hit_sums *sums, const struct rt_summary *summary);
void rt_hits_free(struct rt_hits *hits);

#endif
