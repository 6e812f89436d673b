/* Lists of slices that are too long for memory. Each list keeps its last block in memory and the rest in one
 * shared, unlinked temporary file, which is made when the first block fills. Zeroed structs are empty.
 * Functions return 0 or a negative errno. */
#ifndef RT_SPOOL_H
#define RT_SPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RT_SPOOL_BLOCK 1024

struct rt_slice {
    uint64_t begin;
    uint64_t end;
    uint32_t location;
    uint32_t depth; /* 0 at the root */
};

struct rt_spool {
    bool is_open;
    int fd;
    uint32_t block_count;
};

struct rt_slice_list {
    uint64_t count;
    uint32_t *blocks; /* where its full blocks are in the file */
    size_t block_capacity;
    struct rt_slice *tail;
    size_t tail_capacity;
};

/* Makes the file, unless it is there. */
int rt_spool_open(struct rt_spool *spool);
/* Whether a file of this size is still in proportion to the memory budget. */
bool rt_spool_has_room(uint64_t bytes);
void rt_spool_close(struct rt_spool *spool);
void rt_slice_list_free(struct rt_slice_list *list);

/* Where the file is made. */
const char *rt_spool_directory(void);

/* -E2BIG once the file would be out of all proportion to the memory budget. */
int rt_spool_append(struct rt_spool *spool, struct rt_slice_list *list, const struct rt_slice *slice);
/* Of the slices at these indexes, which ascend. */
int rt_spool_set_ends(const struct rt_spool *spool, struct rt_slice_list *list, const uint64_t *indexes,
                      size_t count, uint64_t end);
int rt_spool_replace(const struct rt_spool *spool, struct rt_slice_list *list, uint64_t index,
                     const struct rt_slice *slice);

typedef int rt_slice_reader(const struct rt_slice *slice, void *context);
/* Gives each slice in order, until `reader` returns something other than 0. */
int rt_spool_read(const struct rt_spool *spool, const struct rt_slice_list *list, rt_slice_reader *reader,
                  void *context);

#endif
