/* The hooks for allocation and freeing. Objects that Ruby code can't see are left out. */
#include "agent/names.h"

#include "budget.h"

enum {
    FREES_PER_RECORD = 4096,
    READS_PER_CALL = 512,
};

struct places {
    uint32_t *list;
    size_t count;
    size_t capacity;
};

/* For `retained`, each object has a place, which the recorder knows it by while the collector moves it. */
static struct {
    struct rt_map by_address;
    uint64_t *addresses; /* by place; 0 if it is free */
    size_t capacity;
    uint32_t count;
    /* Both have room for every place, so that freeing never allocates. */
    struct places unreported;
    struct places free;
} objects;

/* One object is taken from each run of `alloc_every`, at random, or a loop's objects could be passed over. */
static uint32_t run_index;
static uint32_t chosen_index;
static uint64_t random_state;

static bool follows_objects(void)
{
    return rt_agent.orders.kinds & RT_TRACE_RETAINED;
}

static void free_objects(void *unused)
{
    (void)unused;
    rt_map_free(&objects.by_address);
    rt_free(objects.addresses);
    rt_free(objects.unreported.list);
    rt_free(objects.free.list);
    memset(&objects, 0, sizeof objects);
}

void rt_heap_forget(void)
{
    rt_on_own_stack(free_objects, NULL);
}

static void stop_following(enum rt_remark why)
{
    rt_agent.orders.kinds &= ~RT_TRACE_RETAINED;
    rt_remark(why);
    rt_heap_forget();
}

static bool report_frees(void)
{
    struct places *unreported = &objects.unreported;
    while (unreported->count) {
        size_t count = RT_MIN(unreported->count, FREES_PER_RECORD);
        const uint32_t *places = unreported->list + unreported->count - count;
        if (!rt_ring_try(RT_RECORD_FREES, 0, places, count * sizeof *places))
            return false;
        memcpy(objects.free.list + objects.free.count, places, count * sizeof *places);
        objects.free.count += count;
        unreported->count -= count;
    }
    return true;
}

static void note_free(uint64_t address)
{
    uint32_t place = rt_map_get(&objects.by_address, address);
    if (!place)
        return;
    rt_map_remove(&objects.by_address, address);
    objects.addresses[place] = 0;
    objects.unreported.list[objects.unreported.count++] = place;
}

static void on_free(VALUE data, struct ruby_event *event)
{
    (void)data;
    if (!rt_live.is_ours || !objects.count)
        return;
    note_free(event->data);
    if (objects.unreported.count >= FREES_PER_RECORD)
        report_frees();
}

/* A free slot has no flags, and its page may be gone. But if nothing can be read, nothing is known. */
static void find_empty_slots(void *unused)
{
    (void)unused;
    struct rt_read reads[READS_PER_CALL];
    uint64_t flags[READS_PER_CALL];
    if (!rt_memory_word(RT_RUBY->pid, (uintptr_t)&objects.addresses))
        return;
    for (uint32_t place = 1; place <= objects.count;) {
        size_t count = 0;
        for (; place <= objects.count && count < READS_PER_CALL; place++) {
            if (objects.addresses[place]) {
                reads[count] = (struct rt_read){objects.addresses[place], sizeof *flags, &flags[count]};
                count++;
            }
        }
        rt_memory_read_many(RT_RUBY->pid, reads, count);
        for (size_t index = 0; index < count; index++)
            if (!reads[index].is_done || !flags[index])
                note_free(reads[index].address);
    }
}

/* Up to 3.0, rb_gc_force_recycle frees an object without a word. */
static void note_silent_frees(void)
{
    if (strverscmp(RT_RUBY->version, "3.1") < 0 && objects.count)
        rt_on_own_stack(find_empty_slots, NULL);
}

void rt_heap_follow_moves(void)
{
    if (!rt_live.is_ours)
        return;
    note_silent_frees();
    /* In two rounds, since an object may have moved to where another was. The map never grows by it. */
    for (uint32_t place = 1; place <= objects.count; place++)
        if (objects.addresses[place])
            rt_map_remove(&objects.by_address, objects.addresses[place]);
    for (uint32_t place = 1; place <= objects.count; place++) {
        if (objects.addresses[place]) {
            objects.addresses[place] = rb_gc_location(objects.addresses[place]);
            rt_map_put(&objects.by_address, objects.addresses[place], place);
        }
    }
}

struct newcomer {
    uint64_t address;
    uint32_t place; /* stays 0 if there is no memory */
};

static void find_place(void *argument)
{
    struct newcomer *object = argument;
    size_t needed = (size_t)objects.count + 2;
    if (needed > UINT32_MAX || RT_RESERVE(objects.addresses, objects.capacity, needed) ||
        RT_RESERVE(objects.unreported.list, objects.unreported.capacity, needed) ||
        RT_RESERVE(objects.free.list, objects.free.capacity, needed))
        return;
    uint32_t place = objects.free.count ? objects.free.list[--objects.free.count] : ++objects.count;
    objects.addresses[place] = object->address;
    if (rt_map_put(&objects.by_address, object->address, place) == 0)
        object->place = place;
}

static bool is_chosen(void)
{
    uint32_t every = rt_agent.orders.alloc_every;
    if (every <= 1)
        return true;
    if (run_index >= every)
        run_index = 0;
    if (!run_index) {
        random_state = random_state * 6364136223846793005 + 1442695040888963407;
        chosen_index = (uint32_t)((random_state >> 32) * every >> 32);
    }
    return run_index++ == chosen_index;
}

/* Up to 3.2 any hook of the collector's sends every allocation down the path that NEWOBJ does. */
static bool gc_hook_is_as_risky(void)
{
    return &rb_cRactor && strverscmp(RT_RUBY->version, "3.3") < 0;
}

/* That path crashes beside Ractors in 3.1, 3.2 and 3.4, even with an empty hook. It also holds the VM's lock,
 * which a machine stack overflow there never gives back. */
static void back_off(enum rt_remark why)
{
    unsigned risky = RT_TRACE_OBJECTS | (gc_hook_is_as_risky() ? RT_TRACE_GC : 0);
    if (!(rt_agent.orders.kinds & risky))
        return;
    if (rt_agent.orders.kinds & risky & RT_TRACE_GC) {
        rt_remark(RT_REMARK_ENDED_GC);
        rt_collector_unhook();
    }
    rt_agent.orders.kinds &= ~risky;
    stop_following(why);
    rt_heap_unhook();
}

void rt_heap_check_for_ractors(void)
{
    if (rt_has_other_ractors(RT_RUBY))
        back_off(RT_REMARK_MET_RACTOR);
}

static void record_object(uint64_t context, uint64_t address, VALUE klass)
{
    if (!rt_context_enter(context, 0) || !rt_frames_send_stack(context))
        return;
    uint32_t name = rt_names_of_class(rb_class_real(klass));
    struct newcomer object = {address};
    if (follows_objects()) {
        report_frees();
        rt_on_own_stack(find_place, &object);
        if (!object.place)
            stop_following(RT_REMARK_NO_MEMORY);
    }
    if (!rt_ring_put(RT_RECORD_ALLOC, rt_stamp(), name, &object.place,
                     object.place ? sizeof object.place : 0))
        note_free(address);
}

/* Up to 3.2, Ruby makes an Array for a thread before it says that the thread has begun. That would show as a
 * thread of its own, or as the last one at that address. */
static bool is_outside_threads_block(uint64_t context)
{
    return rt_frames_are_empty(context) &&
           rt_word(context + RT_LAYOUT->context_thread) != rt_word(RT_RUBY->vm + RT_LAYOUT->vm_main_thread);
}

static void on_new(VALUE data, struct ruby_event *event)
{
    (void)data;
    if (!rt_event_is_understood(event) || !rt_context_is_main_ractor(event->context))
        return;
    uint64_t address = event->data;
    uint32_t type = rt_word(address) & RT_LAYOUT->type_mask;
    VALUE klass = rt_word(address + 8);
    /* The slot's last object may have been freed silently. */
    if (objects.count && rt_live.is_ours)
        note_free(address);
    bool is_visible = klass && type != RT_LAYOUT->type_internal && type != RUBY_T_ICLASS;
    bool is_ractor = is_visible && type == RT_LAYOUT->type_data && &rb_cRactor &&
                     rb_class_inherited_p(klass, rb_cRactor) == RUBY_TRUE;
    if (is_ractor || (&rb_cRactor && ruby_stack_check())) {
        /* A forked child needs its own channel to say so. */
        rt_connection_check();
        back_off(is_ractor ? RT_REMARK_MET_RACTOR : RT_REMARK_NEAR_OVERFLOW);
    }
    if (is_visible && (rt_agent.orders.kinds & RT_TRACE_OBJECTS) && !rt_agent.orders.is_paused &&
        !is_outside_threads_block(event->context) && is_chosen())
        record_object(event->context, address, klass);
}

void rt_heap_hook(void)
{
    const struct rt_orders *orders = &rt_agent.orders;
    random_state += rt_stamp();
    if (follows_objects())
        rt_hook(on_free, RUBY_EVENT_FREEOBJ);
    if (follows_objects() ||
        (!orders->is_paused &&
         ((orders->kinds & RT_TRACE_ALLOC) || ((orders->kinds & RT_TRACE_GC) && gc_hook_is_as_risky()))))
        rt_hook(on_new, RUBY_EVENT_NEWOBJ);
}

void rt_heap_unhook(void)
{
    rb_remove_event_hook(on_new);
    rb_remove_event_hook(on_free);
}

void rt_heap_settle(void)
{
    if (!follows_objects())
        return;
    /* The names would keep their classes alive. */
    rt_names_forget();
    size_t before = rb_gc_count();
    if (objects.count)
        rb_gc_start();
    note_silent_frees();
    /* Finalizers have run, and may have done anything. */
    if (rt_live.channel && follows_objects() && report_frees())
        rt_ring_try(RT_RECORD_SETTLED, !objects.count || rb_gc_count() != before, NULL, 0);
}
