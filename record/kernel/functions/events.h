/* Turns an assembled group into the events that capture.h describes. A zeroed struct is empty. */
#ifndef RT_FUNCTIONS_EVENTS_H
#define RT_FUNCTIONS_EVENTS_H

#include "kernel/functions/group.h"

struct rt_function_events {
    struct rt_event *items; /* the kernel stack, and then its parts */
    size_t count;
    size_t capacity;
    struct rt_buffer text;
};

/* Replaces the events, and doesn't write them. `head` is the kernel stack with its thread, time, user stack,
 * command and `omitted`. Returns 0 or -ENOMEM. */
int rt_function_events_make(struct rt_function_events *events, const struct rt_function_group *group,
                            const struct rt_event *head, const struct rt_function_choice *choice,
                            struct rt_writer *writer);
void rt_function_events_free(struct rt_function_events *events);

#endif
