#include "json_memory.h"

#include "budget.h"

/* Of NULL, it is a free place. */
static void **place_of(struct rt_json_memory *memory, const void *block)
{
    for (size_t index = 0; index < RT_COUNT(memory->blocks); index++)
        if (memory->blocks[index] == block)
            return &memory->blocks[index];
    longjmp(memory->exhausted, 1);
}

static void *reallocate(void *context, void *block, size_t size)
{
    struct rt_json_memory *memory = context;
    void **place = place_of(memory, block);
    void *moved = rt_reallocate(block, size, 1);
    if (!moved)
        longjmp(memory->exhausted, 1);
    return *place = moved;
}

static void *allocate(void *context, size_t size)
{
    return reallocate(context, NULL, size);
}

static void release(void *context, void *block)
{
    *place_of(context, block) = NULL;
    rt_free(block);
}

yajl_alloc_funcs rt_json_memory_functions(struct rt_json_memory *memory)
{
    return (yajl_alloc_funcs){allocate, reallocate, release, memory};
}

void rt_json_memory_free(struct rt_json_memory *memory)
{
    for (size_t index = 0; index < RT_COUNT(memory->blocks); index++)
        release(memory, memory->blocks[index]);
}
