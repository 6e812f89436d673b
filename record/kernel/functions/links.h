/* Attaches the loaded programs to the chosen functions, in one of three ways. A zeroed struct is empty. */
#ifndef RT_FUNCTIONS_LINKS_H
#define RT_FUNCTIONS_LINKS_H

#include "kernel/functions/copies.h"

struct bpf_object;

struct rt_links {
    struct rt_copies copies;
    bool is_quiet;
    int *fds;
    size_t count;
    size_t capacity;
    int *watched; /* the fentry programs of entry functions */
    size_t watched_count;
    size_t watched_capacity;
};

/* Returns 0 or a negative errno: EINTR if a signal asks to stop. A function that the kernel refuses is only
 * marked. */
int rt_links_attach(struct rt_links *links, const struct bpf_object *object,
                    struct rt_function_choice *choice);
void rt_links_close(struct rt_links *links);

/* How often an entry function's program was skipped because it was running already. The programs count
 * all other misses themselves, and only those of recorded threads. */
uint64_t rt_links_misses(const struct rt_links *links);

#endif
