/* Gathers a kernel group from the reader's tables or from the writer's. */
#ifndef RT_KERNEL_GATHER_H
#define RT_KERNEL_GATHER_H

#include "dictionary.h"

#include <rtrace/kernel_group.h>

/* With neither a reader nor a dictionary, parts are only counted. */
struct rt_kernel_source {
    const struct rt_reader *reader;
    const struct rt_dictionary *dictionary;
    rt_text_decoder *decode;
};

void rt_kernel_gather_begin(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                            const struct rt_event *event);
bool rt_kernel_gather_part(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                           const struct rt_event *event);

#endif
