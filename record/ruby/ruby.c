#include "ruby/ruby.h"

#include "budget.h"
#include "target/memory.h"

struct rt_ruby *rt_ruby_of_fork(const struct rt_ruby *ruby, pid_t pid)
{
    struct rt_ruby *copy = rt_allocate(1, sizeof *copy);
    if (copy) {
        memcpy(copy, ruby, offsetof(struct rt_ruby, id_entries));
        copy->pid = pid;
    }
    return copy;
}

void rt_ruby_free_caches(struct rt_ruby *ruby)
{
    rt_map_free(&ruby->id_entries);
    rt_interner_free(&ruby->id_names);
    for (size_t index = 0; index < RT_COUNT(ruby->encodings); index++)
        rt_free(ruby->encodings[index]);
}

void rt_ruby_free(struct rt_ruby *ruby)
{
    if (ruby)
        rt_ruby_free_caches(ruby);
    rt_free(ruby);
}

struct rt_gc_state rt_ruby_read_gc(const struct rt_ruby *ruby)
{
    struct rt_gc_state state = {0};
    struct rt_read reads[] = {{ruby->gc_count, sizeof state.count, &state.count},
                              {ruby->gc_flags, 1, &state.flags}};
    if (ruby->gc_flags)
        rt_memory_read_many(ruby->pid, reads, RT_COUNT(reads));
    return state;
}

const char *rt_ruby_jit(const struct rt_ruby *ruby)
{
    uint8_t is_enabled = 0;
    if (ruby->yjit_is_enabled)
        rt_memory_read(ruby->pid, ruby->yjit_is_enabled, &is_enabled, 1);
    return is_enabled ? "yjit" : "";
}

bool rt_struct_read(struct rt_struct *copy, pid_t pid, uint64_t address, size_t size)
{
    bool is_read = size <= sizeof copy->bytes && rt_is_pointer(address) &&
                   rt_memory_read(pid, address, copy->bytes, size);
    copy->address = address;
    copy->size = is_read ? size : 0;
    return is_read;
}

size_t rt_span_of(const uint32_t *offsets, size_t count)
{
    size_t span = 0;
    for (size_t index = 0; index < count; index++)
        if (rt_has(offsets[index]))
            span = RT_MAX(span, (size_t)offsets[index] + 8);
    return span;
}
