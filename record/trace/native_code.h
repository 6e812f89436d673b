/* The code of one traced native process: names its addresses, and unwinds the stacks that it sends. */
#ifndef RT_TRACE_NATIVE_CODE_H
#define RT_TRACE_NATIVE_CODE_H

#include "agent/native/rings.h"
#include "native/unwind.h"
#include "trace/catalog.h"
#include "tree.h"

struct rt_native_code {
    struct rt_target *target;
    /* Not the target's own, which the sampler may refresh while the rings still hold old addresses. */
    struct rt_space *space;
    struct rt_catalog catalog;
    struct rt_map names; /* by address, since the last refresh */
    struct rt_range ranges[RT_CODE_RANGE_LIMIT];
    uint32_t range_count;

    struct rt_native_stack stack; /* the last that was unwound */
    uint32_t *callers;
    size_t caller_capacity;
};

/* NULL when out of memory. */
struct rt_native_code *rt_native_code_open(struct rt_target *target, const struct rt_settings *settings);
void rt_native_code_close(struct rt_native_code *code);

/* Reads the process's map again. All that the rings hold must have been read first. */
void rt_native_code_refresh(struct rt_native_code *code);
/* Tells a library which addresses can be named. */
void rt_native_code_publish(const struct rt_native_code *code, struct rt_rings *channel);

/* The catalog's name for the function that starts at this address. */
uint32_t rt_native_code_name(struct rt_native_code *code, uint64_t function);
/* Unwinds the payload of rt_outbox_put_stack into `stack`, without the agent's own frames. False if it makes
 * no sense. */
bool rt_native_code_unwind(struct rt_native_code *code, const struct rt_buffer *payload,
                           struct rt_stack_record *record);
/* After that, for RT_RECORD_CALLERS: lists in `callers` the names of the frames between the function that is
 * called and the innermost open call, outermost first. Returns how many. */
size_t rt_native_code_list_callers(struct rt_native_code *code, const struct rt_stack_record *record);

#endif
