/* When to look for new child processes. Asking the kernel costs a read for each thread, so it is done only
 * after some process has been born, and no more often than takes a small part of the recorder's time. */
#ifndef RT_FAMILY_H
#define RT_FAMILY_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed is ready to use. */
struct rt_family {
    bool is_announced; /* set by a source that tells the tree of births; those elsewhere then cause no search
                        */
    bool has_doubt;
    bool is_open;
    int newest_fd;
    long newest_pid; /* when the last search began */
    unsigned searches_left;
    uint64_t last_birth;
    uint64_t search_start;
    uint64_t search_cpu;
    uint64_t next_search;
};

void rt_family_close(struct rt_family *family);
/* Makes the next search due now. */
void rt_family_hurry(struct rt_family *family);
/* A birth may have been missed. Searches follow as they would for one that was seen. */
void rt_family_doubt(struct rt_family *family);
/* If this says yes, search, and then call rt_family_searched. */
bool rt_family_should_search(struct rt_family *family, uint64_t now);
void rt_family_searched(struct rt_family *family, uint64_t now);

#endif
