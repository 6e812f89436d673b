/* The objects that one agent follows until they are freed, counted by where they were allocated. */
#ifndef RT_TRACE_RETAINED_H
#define RT_TRACE_RETAINED_H

#include "trace/catalog.h"

struct rt_origin {
    uint32_t thread; /* its key */
    uint32_t stack;  /* these two are the catalog's */
    uint32_t class_name;
};

/* Zeroed is empty. */
struct rt_retained {
    struct rt_interner origins;
    size_t kept_origins; /* when the empty ones were last dropped */
    uint64_t *counts;    /* by origin */
    size_t count_capacity;
    struct rt_map page_numbers; /* by a place's page: an index plus 1 */
    struct rt_place_page *pages;
    size_t page_capacity;
};

void rt_retained_free(struct rt_retained *retained);
/* False if memory ran out. */
bool rt_retained_add(struct rt_retained *retained, uint32_t place, struct rt_origin origin);
void rt_retained_remove(struct rt_retained *retained, uint32_t place);
/* Takes the stacks and names of the objects that are left to another catalog. False if memory ran out, and
 * then they are still those of the first. */
bool rt_retained_move(struct rt_retained *retained, const struct rt_catalog *from, struct rt_catalog *to);
/* Writes an event for each origin that has objects left, which `event` is the model for. Returns how many. */
uint64_t rt_retained_write(const struct rt_retained *retained, struct rt_catalog *catalog,
                           const struct rt_event *event);

#endif
