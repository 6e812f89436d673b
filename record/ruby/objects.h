/* Ruby's objects: strings, arrays and the names of IDs. */
#ifndef RT_RUBY_OBJECTS_H
#define RT_RUBY_OBJECTS_H

#include "ruby/ruby.h"

enum {
    RT_INTERNAL_KIND_MASK = 15
};

/* Copies the object's slot. Follows an object that compaction is moving. */
bool rt_object_read(const struct rt_ruby *ruby, uint64_t value, struct rt_struct *object);

static inline uint64_t rt_object_flags(const struct rt_struct *object)
{
    return rt_struct_word(object, 0);
}

static inline bool rt_object_is(const struct rt_ruby *ruby, const struct rt_struct *object, uint32_t type)
{
    return object->size && (rt_object_flags(object) & ruby->layout.type_mask) == type;
}

/* For the VM's own objects, which share one type: `kind` is the layout's internal_iseq, or the like. */
static inline bool rt_flags_are_internal(const struct rt_ruby *ruby, uint64_t flags, uint32_t kind)
{
    return (flags & ruby->layout.type_mask) == ruby->layout.type_internal &&
           (flags >> ruby->layout.internal_shift & RT_INTERNAL_KIND_MASK) == kind;
}

static inline bool rt_object_is_internal(const struct rt_ruby *ruby, const struct rt_struct *object,
                                         uint32_t kind)
{
    return rt_flags_are_internal(ruby, rt_object_flags(object), kind);
}

/* An array's element, or 0. */
uint64_t rt_array_entry(const struct rt_ruby *ruby, const struct rt_struct *array, uint64_t index);

/* A name under construction, from parts that may differ in encoding. Zeroed is empty. */
struct rt_name {
    struct rt_buffer bytes;
    const char *encoding; /* of the first part that isn't ASCII; NULL for UTF-8. The Ruby owns it. */
};

static inline void rt_name_clear(struct rt_name *name)
{
    rt_buffer_clear(&name->bytes);
    name->encoding = NULL;
}

/* These append, or return false. `source`, unless NULL, gets where the bytes were. */
bool rt_name_add_string(struct rt_ruby *ruby, struct rt_name *name, uint64_t string, struct rt_range *source);
bool rt_name_add_start_of_string(struct rt_ruby *ruby, struct rt_name *name, uint64_t string, size_t most);
bool rt_name_add_id(struct rt_ruby *ruby, struct rt_name *name, uint64_t id);

bool rt_id_is(struct rt_ruby *ruby, uint64_t id, const char *text);

/* Looks for the table of IDs' names in a copy of the interpreter's variables. */
bool rt_ruby_find_symbols(struct rt_ruby *ruby, const uint64_t *data, size_t count);

#endif
