/* The spans that are open in one thread, which the writer follows in order to restate them in each new
 * epoch. They are kept in a registry. */
#ifndef RT_OPEN_SPANS_H
#define RT_OPEN_SPANS_H

#include "registry.h"

struct rt_open_span {
    struct rt_registry_key key;
    uint64_t begin;
    uint32_t name;
};

/* Replaces an open span of the same id. Returns 0 or -ENOMEM. */
int rt_open_spans_begin(struct rt_registry *spans, uint64_t id, uint64_t begin, uint32_t name);
/* The span need not be open. */
void rt_open_spans_end(struct rt_registry *spans, uint64_t id);

#endif
