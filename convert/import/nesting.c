#include "nesting.h"

#include "budget.h"
#include "units.h"

#include <errno.h>
#include <stdlib.h>

/* Nanoseconds by which a tracer's own rounding makes slices overlap. */
#define ROUNDING 2

struct lane {
    struct rt_import_stack stack;
    uint64_t *ends; /* by depth */
    size_t end_capacity;
    uint64_t clock;
};

struct sweep {
    struct rt_import *import;
    const struct rt_nesting *nesting;
    struct lane *lanes; /* by thread */
    uint64_t shortened;
};

static int compare_slices(const void *first, const void *second)
{
    const struct rt_import_slice *left = first;
    const struct rt_import_slice *right = second;
    if (left->begin != right->begin)
        return left->begin < right->begin ? -1 : 1;
    if (!left->depth != !right->depth)
        return left->depth ? 1 : -1;
    if (!left->depth && left->end != right->end)
        return left->end > right->end ? -1 : 1;
    return left->order < right->order ? -1 : 1;
}

/* The thread's stack changes: by a call, or with frame 0 by a return. */
static void change(struct sweep *sweep, uint32_t thread, uint64_t time, uint32_t frame)
{
    struct lane *lane = &sweep->lanes[thread];
    const struct rt_nesting *nesting = sweep->nesting;
    if (!nesting->makes_amounts) {
        rt_import_call(sweep->import, thread, time, frame);
    } else if (lane->stack.depth && time > lane->clock) {
        struct rt_import_amount amount = {sweep->import->primary,
                                          (time - lane->clock) / RT_MAX(nesting->scale, 1), 1};
        rt_import_put(sweep->import, &(struct rt_import_entry){thread, &lane->stack, &amount, 1,
                                                               nesting->is_timed, lane->clock});
    }
    lane->clock = time;
    if (frame)
        rt_import_push(sweep->import, &lane->stack, frame);
    else
        lane->stack.depth--;
}

/* Of those that end just at `time`, the ones that are less than `depth` deep stay open. */
static void close_until(struct sweep *sweep, uint32_t thread, uint64_t time, size_t depth)
{
    const struct lane *lane = &sweep->lanes[thread];
    while (lane->stack.depth) {
        uint64_t end = lane->ends[lane->stack.depth - 1];
        if (end > time || (end == time && lane->stack.depth < depth))
            return;
        change(sweep, thread, end, 0);
    }
}

static void close_all_until(struct sweep *sweep, uint64_t time, size_t depth)
{
    for (uint32_t thread = 1; thread <= sweep->import->thread_keys.count; thread++)
        close_until(sweep, thread, time, depth);
}

/* Of two slices that partly overlap, the one that loses less by it is shortened. */
static void open_slice(struct sweep *sweep, struct rt_import_slice slice)
{
    struct lane *lane = &sweep->lanes[slice.thread];
    close_until(sweep, slice.thread, slice.begin, slice.depth);
    while (lane->stack.depth && lane->ends[lane->stack.depth - 1] < slice.end) {
        uint64_t end = lane->ends[lane->stack.depth - 1];
        sweep->shortened += RT_MIN(end - slice.begin, slice.end - end) > ROUNDING;
        if (end - slice.begin < slice.end - end)
            change(sweep, slice.thread, slice.begin, 0);
        else
            slice.end = end;
    }
    if (rt_import_check(sweep->import, RT_RESERVE(lane->ends, lane->end_capacity, lane->stack.depth + 1)))
        return;
    lane->ends[lane->stack.depth] = slice.end;
    change(sweep, slice.thread, slice.begin, slice.frame);
}

static void sweep_slices(struct sweep *sweep)
{
    struct rt_import *import = sweep->import;
    const struct rt_nesting *nesting = sweep->nesting;
    qsort(nesting->slices, nesting->slice_count, sizeof *nesting->slices, compare_slices);
    for (size_t index = 0; !import->failure && index < nesting->slice_count; index++) {
        const struct rt_import_slice *slice = &nesting->slices[index];
        if (slice->end > RT_MAX_TIME)
            rt_import_fail(import, RT_TIMES_TOO_LONG);
        if (!nesting->makes_amounts && rt_import_is_full(import)) {
            close_all_until(sweep, slice->begin, SIZE_MAX);
            rt_import_flush(import, slice->begin);
        }
        open_slice(sweep, *slice);
    }
    close_all_until(sweep, UINT64_MAX, 0);
    if (sweep->shortened)
        rt_import_notice(import, "shortened %s slice%s that partly overlapped another of its thread",
                         rt_format_count(sweep->shortened).text, sweep->shortened == 1 ? "" : "s");
}

void rt_nesting_report_fibers(struct rt_import *import, const struct rt_nesting *nesting)
{
    bool has_fibers = false;
    for (uint32_t thread = 1; !import->failure && thread <= import->thread_keys.count; thread++)
        has_fibers |= rt_text_holds(rt_import_text(import, import->threads[thread].name), ": fiber ");
    if (has_fibers && nesting->slice_count && !nesting->makes_amounts)
        rt_import_notice(import,
                         "counted a fiber's open calls again each time it resumed; their times are right");
}

void rt_nesting_write(struct rt_import *import, struct rt_nesting *nesting)
{
    size_t count = (size_t)import->thread_keys.count + 1;
    struct sweep sweep = {import, nesting, rt_allocate(count, sizeof *sweep.lanes)};
    if (!sweep.lanes)
        rt_import_check(import, -ENOMEM);
    else if (nesting->slice_count && !import->failure)
        sweep_slices(&sweep);
    for (size_t index = 0; sweep.lanes && index < count; index++) {
        rt_free(sweep.lanes[index].stack.frames);
        rt_free(sweep.lanes[index].ends);
    }
    rt_free(sweep.lanes);
    rt_free(nesting->slices);
    *nesting = (struct rt_nesting){0};
}
