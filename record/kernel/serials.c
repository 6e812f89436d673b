#include "kernel/serials.h"

#include "budget.h"

void rt_serials_free(struct rt_serials *serials)
{
    while (serials->count)
        rt_free(serials->items[--serials->count]);
    rt_free(serials->items);
    rt_map_free(&serials->positions);
    *serials = (struct rt_serials){0};
}

void *rt_serials_find(const struct rt_serials *serials, uint32_t serial)
{
    uint32_t position = rt_map_get(&serials->positions, serial);
    return position ? serials->items[position - 1] : NULL;
}

void *rt_serials_add(struct rt_serials *serials, uint32_t serial, size_t size)
{
    uint32_t *item =
        RT_RESERVE(serials->items, serials->capacity, serials->count + 1) ? NULL : rt_allocate(1, size);
    if (!item || rt_map_put(&serials->positions, serial, (uint32_t)serials->count + 1)) {
        rt_free(item);
        return NULL;
    }
    *item = serial;
    return serials->items[serials->count++] = item;
}

void rt_serials_remove(struct rt_serials *serials, void *item)
{
    uint32_t position = rt_map_get(&serials->positions, *(uint32_t *)item);
    uint32_t *last = serials->items[position - 1] = serials->items[--serials->count];
    /* Removing first leaves room, so that the replacement needs no memory. */
    rt_map_remove(&serials->positions, *(uint32_t *)item);
    if (last != item)
        rt_map_put(&serials->positions, *last, position);
    rt_free(item);
}
