#include "open_spans.h"

#include <errno.h>

int rt_open_spans_begin(struct rt_registry *spans, uint64_t id, uint64_t begin, uint32_t name)
{
    struct rt_open_span span;
    rt_open_spans_end(spans, id);
    if (spans->count == RT_REGISTRY_FULL) {
        if (rt_registry_sort(spans, sizeof span))
            return -ENOMEM;
        while (spans->count > RT_REGISTRY_FULL / 2)
            rt_registry_pop(spans, &span, sizeof span);
    }
    span = (struct rt_open_span){{id}, begin, name};
    return rt_registry_add(spans, &span, sizeof span);
}

void rt_open_spans_end(struct rt_registry *spans, uint64_t id)
{
    struct rt_open_span span;
    rt_registry_take(spans, id, &span, sizeof span);
}
