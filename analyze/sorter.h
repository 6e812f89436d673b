/* Puts any number of texts in order of a key, in bounded memory: a few megabytes at a time are sorted and go
 * to an unlinked temporary file, and those batches are merged as they are read. A zeroed struct is empty.
 * Functions return 0 or a negative errno. */
#ifndef RT_SORTER_H
#define RT_SORTER_H

#include "buffer.h"
#include "spool.h"

struct rt_sorted {
    uint64_t key;
    uint32_t tag; /* the user's */
    uint32_t size;
};

struct rt_sorter {
    struct rt_spool file;
    uint64_t *batch_ends; /* in the file */
    size_t batch_count;
    size_t batch_capacity;

    /* The batch that is being gathered. */
    struct rt_sorter_entry *entries;
    size_t count;
    size_t capacity;
    struct rt_buffer texts;
};

void rt_sorter_free(struct rt_sorter *sorter);
/* -E2BIG once the file would be out of all proportion to the memory budget. */
int rt_sorter_add(struct rt_sorter *sorter, struct rt_sorted item, const char *text);
/* After the last was added. */
void rt_sorter_finish(struct rt_sorter *sorter);

typedef int rt_sorted_reader(const struct rt_sorted *item, const char *text, void *context);
/* Gives each text, those with equal keys as they were added, until `reader` returns something other than 0.
 */
int rt_sorter_read(const struct rt_sorter *sorter, rt_sorted_reader *reader, void *context);

#endif
