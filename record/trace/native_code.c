#include "trace/native_code.h"

#include "budget.h"
#include "native/naming.h"
#include "target/mappings.h"
#include "trace/tracer.h"

struct rt_native_code *rt_native_code_open(struct rt_target *target, const struct rt_settings *settings)
{
    struct rt_native_code *code = rt_allocate(1, sizeof *code);
    if (!code)
        return NULL;
    code->target = target;
    code->space = rt_space_open(&target->handle);
    rt_catalog_open(&code->catalog, target->tree->journal, &settings->only, rt_only_matches);
    if (code->space && !code->catalog.failed)
        return code;
    rt_native_code_close(code);
    return NULL;
}

void rt_native_code_close(struct rt_native_code *code)
{
    if (!code)
        return;
    if (code->space)
        rt_space_close(code->space);
    rt_catalog_close(&code->catalog);
    rt_map_free(&code->names);
    rt_native_stack_free(&code->stack);
    rt_free(code->callers);
    rt_free(code);
}

static int note_range(void *context, const struct rt_mapping *mapping)
{
    struct rt_native_code *code = context;
    if (mapping->is_executable)
        code->ranges[code->range_count++] = mapping->range;
    return code->range_count == RT_CODE_RANGE_LIMIT;
}

void rt_native_code_refresh(struct rt_native_code *code)
{
    /* First, so that the space has all that is listed. */
    code->range_count = 0;
    rt_handle_follow_threads(&code->target->handle);
    rt_mappings_each(&code->target->handle, note_range, code);
    if (rt_space_refresh(code->space))
        rt_map_free(&code->names);
}

void rt_native_code_publish(const struct rt_native_code *code, struct rt_rings *channel)
{
    channel->code_version++;
    __atomic_store_n(&channel->code_count, code->range_count, __ATOMIC_RELEASE);
    for (uint32_t index = 0; index < code->range_count; index++) {
        __atomic_store_n(&channel->code[index].start, code->ranges[index].start, __ATOMIC_RELEASE);
        __atomic_store_n(&channel->code[index].end, code->ranges[index].end, __ATOMIC_RELEASE);
    }
    channel->code_version++;
}

uint32_t rt_native_code_name(struct rt_native_code *code, uint64_t function)
{
    uint32_t name = rt_map_get(&code->names, function);
    if (name)
        return name;
    struct rt_native_description description;
    rt_native_describe(code->space, function, &description);
    name = rt_catalog_add(&code->catalog, &description.method);
    rt_native_description_free(&description);
    code->catalog.failed |= rt_map_put(&code->names, function, name) != 0;
    return name;
}

bool rt_native_code_unwind(struct rt_native_code *code, const struct rt_buffer *payload,
                           struct rt_stack_record *record)
{
    if (payload->size < sizeof *record)
        return false;
    memcpy(record, payload->bytes, sizeof *record);
    record->state.known =
        (record->state.known & RT_ALL_REGISTERS) | 1 << RT_REGISTER_SP | 1 << RT_REGISTER_PC;
    const struct rt_machine_stack from = {record->state, record->state.registers[RT_REGISTER_SP],
                                          (const uint8_t *)payload->bytes + sizeof *record,
                                          payload->size - sizeof *record, .still_from = UINT64_MAX};
    struct rt_native_stack *stack = &code->stack;
    if (!rt_unwind(code->space, &from, stack))
        return false;
    size_t own = 0;
    while (own < stack->depth && stack->frames[own].stack_pointer < record->frame)
        own++;
    stack->depth -= own;
    if (stack->depth)
        memmove(stack->frames, stack->frames + own, stack->depth * sizeof *stack->frames);
    return true;
}

/* The index of the innermost open call's frame, or the depth if the stack doesn't reach it. The copy ends at
 * that call's stack pointer, which arguments or alloca may have lowered since. */
static size_t find_caller(struct rt_native_code *code, const struct rt_stack_record *record)
{
    const struct rt_native_stack *stack = &code->stack;
    for (size_t index = 1; index < stack->depth; index++)
        if (stack->frames[index].stack_pointer == record->numbers[0])
            return index;
    uint64_t function = record->numbers[1] ? rt_space_function(code->space, record->numbers[1]) : 0;
    for (size_t index = stack->depth; function && index-- > 1;)
        if (stack->frames[index].function == function)
            return index;
    return stack->depth;
}

size_t rt_native_code_list_callers(struct rt_native_code *code, const struct rt_stack_record *record)
{
    const struct rt_native_stack *stack = &code->stack;
    if (RT_RESERVE(code->callers, code->caller_capacity, stack->depth + 1)) {
        code->catalog.failed = true;
        return 0;
    }
    size_t count = 0;
    size_t end = find_caller(code, record);
    if (end == stack->depth && !stack->is_complete)
        code->callers[count++] = code->catalog.truncated;
    for (size_t index = end; index-- > 1;) {
        const struct rt_native_frame *frame = &stack->frames[index];
        code->callers[count++] =
            rt_native_code_name(code, frame->function ? frame->function : frame->address);
    }
    return count;
}
