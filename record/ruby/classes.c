#include "ruby/classes.h"

#include "budget.h"
#include "target/memory.h"

enum {
    VARIABLE_LIMIT = 256,
    SHAPE_SHIFT = 32
};

static bool is_module(const struct rt_ruby *ruby, const struct rt_struct *object)
{
    return rt_object_is(ruby, object, ruby->layout.type_class) ||
           rt_object_is(ruby, object, ruby->layout.type_module);
}

static bool read_extension(const struct rt_ruby *ruby, const struct rt_struct *module,
                           struct rt_struct *extension)
{
    const struct rt_layout *layout = &ruby->layout;
    uint64_t address = rt_has(layout->class_extension) ? rt_struct_word(module, layout->class_extension)
                                                       : module->address + layout->class_size;
    return rt_struct_read(extension, ruby->pid, address,
                          RT_SPAN_OF(layout->extension_table, layout->extension_values,
                                     layout->extension_path, layout->extension_attached));
}

static uint64_t variable_in_table(struct rt_ruby *ruby, uint64_t address, const char *name)
{
    const struct rt_layout *layout = &ruby->layout;
    struct rt_struct table;
    struct {
        uint64_t hash, key, value;
    } entries[VARIABLE_LIMIT];
    if (!rt_struct_read(&table, ruby->pid, address, RT_SPAN_OF(layout->table_entries, layout->table_bound)))
        return 0;
    size_t count = RT_MIN(rt_struct_word(&table, layout->table_bound), RT_COUNT(entries));
    if (!rt_memory_read(ruby->pid, rt_struct_word(&table, layout->table_entries), entries,
                        count * sizeof *entries))
        return 0;
    for (size_t index = 0; index < count; index++)
        if (entries[index].hash != UINT64_MAX /* deleted */ && rt_id_is(ruby, entries[index].key, name))
            return entries[index].value;
    return 0;
}

/* Each shape adds one variable to its parent's. */
static uint64_t variable_by_shape(struct rt_ruby *ruby, const struct rt_struct *module, uint64_t values,
                                  const char *name)
{
    const struct rt_layout *layout = &ruby->layout;
    uint64_t shapes = rt_has(layout->vm_shapes) ? rt_memory_word(ruby->pid, ruby->vm + layout->vm_shapes) : 0;
    uint32_t id = (uint32_t)(rt_object_flags(module) >> SHAPE_SHIFT);
    struct rt_struct shape;
    for (int step = 0; step < VARIABLE_LIMIT && id != UINT32_MAX; step++) {
        if (!rt_struct_read(&shape, ruby->pid, shapes + (uint64_t)id * layout->shape_size,
                            layout->shape_size))
            break;
        uint64_t key = rt_struct_word(&shape, layout->shape_name);
        if (key && rt_id_is(ruby, key, name))
            return rt_memory_word(
                ruby->pid, values + ((uint64_t)rt_struct_u32(&shape, layout->shape_next_index) - 1) * 8);
        id = rt_struct_u32(&shape, layout->shape_parent);
    }
    return 0;
}

/* What newer versions keep in `field`, and older ones in a hidden instance variable. */
static uint64_t attribute(struct rt_ruby *ruby, const struct rt_struct *module,
                          const struct rt_struct *extension, uint32_t field, const char *variable)
{
    const struct rt_layout *layout = &ruby->layout;
    if (rt_has(field))
        return rt_struct_word(extension, field);
    if (rt_has(layout->extension_table))
        return variable_in_table(ruby, rt_struct_word(extension, layout->extension_table), variable);
    return variable_by_shape(ruby, module, rt_struct_word(extension, layout->extension_values), variable);
}

static bool is_singleton(const struct rt_ruby *ruby, const struct rt_struct *module)
{
    return rt_object_is(ruby, module, ruby->layout.type_class) &&
           (rt_object_flags(module) & ruby->layout.flag_singleton);
}

enum rt_owner_result rt_name_add_owner(struct rt_ruby *ruby, struct rt_name *name, uint64_t owner)
{
    const struct rt_layout *layout = &ruby->layout;
    struct rt_struct module;
    struct rt_struct extension;
    if (!rt_object_read(ruby, owner, &module) || !is_module(ruby, &module) ||
        !read_extension(ruby, &module, &extension))
        return RT_OWNER_UNREADABLE;
    bool is_class_method = is_singleton(ruby, &module);
    if (is_class_method) {
        uint64_t attached = attribute(ruby, &module, &extension, layout->extension_attached, "__attached__");
        if (!rt_object_read(ruby, attached, &module) || !is_module(ruby, &module) ||
            is_singleton(ruby, &module))
            return RT_OWNER_NAMELESS;
        if (!read_extension(ruby, &module, &extension))
            return RT_OWNER_UNREADABLE;
    }
    /* A class inside an anonymous one has only a temporary name. */
    uint64_t path = attribute(ruby, &module, &extension, layout->extension_path, "__classpath__");
    if (!rt_is_pointer(path) || (rt_has(layout->extension_path_is_permanent) &&
                                 !rt_struct_bits(&extension, layout->extension_path_is_permanent, 1)))
        return RT_OWNER_NAMELESS;
    if (!rt_name_add_string(ruby, name, path, NULL))
        return RT_OWNER_UNREADABLE;
    rt_buffer_put_byte(&name->bytes, is_class_method ? '.' : '#');
    return RT_OWNER_NAMED;
}
