#include "roll.h"

#include "budget.h"
#include "ruby/threads.h"
#include "units.h"

#include <stdio.h>

enum {
    NAME_LIMIT = 4096
};
/* A thread is still listed for a moment after its last event. */
static const uint64_t afterlife = 5 * RT_MILLISECOND;

/* Goes up whenever an entry of any roll gets another kernel thread, or another index. */
static uint64_t arrangement = 1;

static struct rt_roll_entry *find(const struct rt_roll *roll, uint64_t address)
{
    uint32_t position = address ? rt_map_get(&roll->by_address, address) : 0;
    return position ? roll->entries[position - 1] : NULL;
}

static struct rt_roll_entry *add(struct rt_roll *roll, uint64_t address, uint64_t time)
{
    struct rt_roll_entry *previous = find(roll, address);
    if (previous)
        rt_roll_note_death(previous, time);
    struct rt_roll_entry *entry =
        RT_RESERVE(roll->entries, roll->capacity, roll->count + 1) ? NULL : rt_allocate(1, sizeof *entry);
    if (!entry || (address && rt_map_put(&roll->by_address, address, (uint32_t)roll->count + 1))) {
        roll->journal->is_out_of_memory = true;
        rt_free(entry);
        return NULL;
    }
    roll->has_ruby |= rt_is_pointer(address);
    *entry = (struct rt_roll_entry){address, .start = time, .first_seen = time, .end = time,
                                    .dead_by = UINT64_MAX};
    return roll->entries[roll->count++] = entry;
}

static struct rt_roll_entry *hold(struct rt_roll_entry *entry, enum rt_holder holder, uint64_t time)
{
    if (entry) {
        entry->holders |= holder;
        entry->was_held |= entry->holders != 0;
        entry->was_sampled |= holder == RT_HELD_BY_SAMPLER;
        entry->start = entry->key ? entry->start : RT_MIN(entry->start, time);
    }
    return entry;
}

static bool was_alive(const struct rt_roll_entry *entry, uint64_t time)
{
    return time - RT_MIN(time, afterlife) <= entry->dead_by;
}

struct rt_roll_entry *rt_roll_claim(struct rt_roll *roll, uint64_t address, enum rt_holder holder,
                                    uint64_t time)
{
    struct rt_roll_entry *entry = find(roll, address);
    bool is_same = entry && !(entry->holders & holder) && was_alive(entry, time);
    return hold(is_same ? entry : add(roll, address, time), holder, time);
}

struct rt_roll_entry *rt_roll_claim_new(struct rt_roll *roll, uint64_t address, uint64_t time, uint64_t since)
{
    struct rt_roll_entry *entry = find(roll, address);
    bool is_same = entry && !(entry->holders & RT_HELD_BY_TRACER) && entry->first_seen >= since &&
                   time <= entry->dead_by;
    return hold(is_same ? entry : add(roll, address, time), RT_HELD_BY_TRACER, time);
}

struct rt_roll_entry *rt_roll_claim_task(struct rt_roll *roll, pid_t tid, pid_t namespace_tid,
                                         enum rt_holder holder, uint64_t time)
{
    struct rt_roll_entry *entry = rt_roll_claim(roll, rt_roll_task_address(namespace_tid), holder, time);
    if (entry && (tid || !entry->tid))
        rt_roll_place(entry, tid, namespace_tid);
    return entry;
}

/* The latest to have lived on that kernel thread, be it a Ruby thread or not. */
static struct rt_roll_entry *find_tenant(const struct rt_roll *roll, pid_t namespace_tid, uint64_t time)
{
    for (size_t index = roll->count; index--;) {
        struct rt_roll_entry *entry = roll->entries[index];
        if (entry->address && entry->namespace_tid == namespace_tid && was_alive(entry, time))
            return entry;
    }
    return NULL;
}

/* A kernel thread makes its first calls before anybody knows it as a Ruby thread. Both should be one thread
 * to a reader. */
static void take_over_task(struct rt_roll *roll, struct rt_roll_entry *entry)
{
    struct rt_roll_entry *task =
        rt_is_pointer(entry->address) ? find(roll, rt_roll_task_address(entry->namespace_tid)) : NULL;
    if (!task || task->was_sampled || task->dead_by != UINT64_MAX ||
        (task->guest && task->guest != entry->address))
        return;
    /* One that is held lives on, and may come to run another. */
    if (!task->holders)
        rt_roll_note_death(task, task->end);
    if (entry->key || !task->key)
        return;
    entry->key = task->key;
    entry->start = task->start;
    entry->end = RT_MAX(entry->end, task->end);
    entry->is_described = false;
    task->key = 0;
    task->is_described = false;
    task->has_lent = true;
    if (!task->holders)
        task->namespace_tid = 0;
}

static bool fits(const struct rt_roll_entry *entry, const struct rt_visitor *visitor, uint64_t time)
{
    bool is_ruby = rt_is_pointer(entry->address);
    if (!was_alive(entry, time))
        return false;
    /* Ruby gives a dead thread's address to the next, and its kernel thread too. */
    if (is_ruby && visitor->address)
        return entry->address == visitor->address && time + afterlife >= entry->start &&
               (visitor->migrates || entry->namespace_tid == visitor->namespace_tid);
    return entry->namespace_tid == visitor->namespace_tid &&
           (!visitor->address || visitor->migrates || !entry->guest || entry->guest == visitor->address);
}

bool rt_roll_fits(const struct rt_roll_entry *entry, const struct rt_visitor *visitor, uint64_t time)
{
    return !entry->has_lent && fits(entry, visitor, time);
}

/* The kernel thread has gone on to another Ruby thread. */
static void see_guest_off(struct rt_roll *roll, struct rt_roll_entry *task)
{
    struct rt_roll_entry *guest = find(roll, task->guest);
    if (guest && guest->namespace_tid == task->namespace_tid)
        take_over_task(roll, guest);
    rt_roll_note_death(task, task->end);
    rt_map_remove(&roll->by_address, task->address);
    task->address = 0;
}

struct rt_roll_entry *rt_roll_visit(struct rt_roll *roll, const struct rt_visitor *visitor, uint64_t time)
{
    uint64_t task = rt_roll_task_address(visitor->namespace_tid);
    struct rt_roll_entry *predecessor = find(roll, visitor->predecessor);
    if (predecessor && predecessor->namespace_tid == visitor->namespace_tid && predecessor->start <= time)
        rt_roll_note_death(predecessor, time);
    struct rt_roll_entry *earlier = find(roll, task);
    if (earlier && earlier->guest && visitor->address && earlier->guest != visitor->address)
        see_guest_off(roll, earlier);
    struct rt_roll_entry *entry =
        visitor->address ? find(roll, visitor->address) : find_tenant(roll, visitor->namespace_tid, time);
    if (!entry || !fits(entry, visitor, time))
        entry = find(roll, task);
    if (!entry || !fits(entry, visitor, time))
        entry = add(roll, task, time);
    if (!hold(entry, 0, time))
        return NULL;
    if (entry->address == task) {
        rt_roll_place(entry, visitor->tid, visitor->namespace_tid);
        if (visitor->address && !visitor->migrates && !entry->was_held)
            entry->guest = visitor->address;
    }
    take_over_task(roll, entry);
    return entry;
}

void rt_roll_release(struct rt_roll_entry *entry, enum rt_holder holder, uint64_t end)
{
    entry->holders &= ~holder;
    entry->end = RT_MAX(entry->end, end);
    if (holder == RT_HELD_BY_SAMPLER)
        entry->sampled_until = end;
}

void rt_roll_note_death(struct rt_roll_entry *entry, uint64_t time)
{
    entry->dead_by = RT_MIN(entry->dead_by, time);
}

void rt_roll_note_task_death(struct rt_roll *roll, pid_t namespace_tid, uint64_t time)
{
    for (size_t index = 0; index < roll->count; index++)
        if (!roll->entries[index]->holders && roll->entries[index]->namespace_tid == namespace_tid)
            rt_roll_note_death(roll->entries[index], time);
}

void rt_roll_name(struct rt_roll_entry *entry, struct rt_text name, bool is_own)
{
    name.size = RT_MIN(name.size, NAME_LIMIT);
    if (!name.size || (entry->has_own_name && !is_own))
        return;
    entry->has_own_name = is_own;
    if (entry->name.size == name.size && memcmp(entry->name.bytes, name.bytes, name.size) == 0)
        return;
    rt_buffer_clear(&entry->name);
    rt_buffer_put(&entry->name, name.bytes, name.size);
    snprintf(entry->encoding, sizeof entry->encoding, "%s", name.encoding ? name.encoding : "");
    entry->is_described = false;
}

void rt_roll_place(struct rt_roll_entry *entry, pid_t tid, pid_t namespace_tid)
{
    if (!namespace_tid || (entry->tid == tid && entry->namespace_tid == namespace_tid))
        return;
    entry->tid = tid;
    entry->namespace_tid = namespace_tid;
    arrangement++;
    entry->is_described = false;
}

uint32_t rt_roll_key(struct rt_roll *roll, struct rt_roll_entry *entry)
{
    if (entry->is_described)
        return entry->key;
    struct rt_journal *journal = roll->journal;
    take_over_task(roll, entry);
    bool is_new = !entry->key;
    struct rt_thread thread = {
        entry->key,
        roll->process,
        (uint32_t)entry->tid,
        (uint32_t)entry->namespace_tid,
        {entry->name.bytes, entry->name.size, *entry->encoding ? entry->encoding : NULL}};
    entry->key = rt_writer_thread(journal->writer, &thread);
    entry->is_described = true;
    journal->threads += is_new;
    if (is_new)
        rt_writer_event(journal->writer, &(struct rt_event){RT_EVENT_THREAD_START, entry->key, entry->start});
    return entry->key;
}

static bool is_ruby_on(const struct rt_roll_entry *entry, const struct rt_roll_entry *task)
{
    return entry->namespace_tid == task->namespace_tid && rt_is_pointer(entry->address);
}

/* How many entries there are up to and with the latest Ruby thread on it. */
static size_t reach_of(const struct rt_roll *roll, struct rt_roll_entry *task)
{
    if (task->arrangement != arrangement) {
        task->arrangement = arrangement;
        task->reach = roll->has_ruby ? roll->count : 0;
        while (task->reach && !is_ruby_on(roll->entries[task->reach - 1], task))
            task->reach--;
    }
    return task->reach;
}

/* The Ruby thread that lived on it then; or else the next to, which may have begun before it was seen. */
static struct rt_roll_entry *find_ruby_on(const struct rt_roll *roll, struct rt_roll_entry *task,
                                          uint64_t time)
{
    struct rt_roll_entry *next = NULL;
    for (size_t index = reach_of(roll, task); index--;) {
        struct rt_roll_entry *entry = roll->entries[index];
        if (!is_ruby_on(entry, task))
            continue;
        bool is_done = entry->finished_at && time > entry->finished_at + afterlife;
        if (entry->start <= time)
            return was_alive(entry, time) && !is_done ? entry : next;
        next = entry;
    }
    return next;
}

uint32_t rt_roll_key_on_task(struct rt_roll *roll, struct rt_roll_entry *task, uint64_t time)
{
    struct rt_roll_entry *entry = find_ruby_on(roll, task, time);
    if (!task->key && task->has_lent)
        task->start = time;
    task->has_lent |= entry != NULL;
    entry = hold(entry ? entry : task, 0, time);
    entry->end = RT_MAX(entry->end, time);
    return rt_roll_key(roll, entry);
}

static void read_name(struct rt_roll_entry *entry, struct rt_ruby *ruby)
{
    struct rt_ruby_thread thread;
    struct rt_name name = {0};
    if (rt_ruby_read_thread(ruby, entry->address, &thread) && rt_is_pointer(thread.name) &&
        rt_name_add_string(ruby, &name, thread.name, NULL))
        rt_roll_name(entry, (struct rt_text){name.bytes.bytes, name.bytes.size, name.encoding}, true);
    rt_buffer_free(&name.bytes);
}

size_t rt_roll_take_attendance(struct rt_roll *roll, struct rt_ruby *ruby)
{
    struct rt_scheduler scheduler = {0};
    struct rt_addresses listed = {0};
    struct rt_map alive = {0};
    bool is_read =
        rt_scheduler_read(&scheduler, ruby) && rt_scheduler_list_threads(&scheduler, ruby, &listed);
    for (size_t index = 0; is_read && index < listed.count; index++)
        is_read = rt_map_put(&alive, listed.list[index], 1) == 0;
    uint64_t now = rt_journal_now(roll->journal);
    for (size_t index = 0; is_read && index < roll->count; index++) {
        struct rt_roll_entry *entry = roll->entries[index];
        if (!rt_is_pointer(entry->address) || entry->dead_by != UINT64_MAX)
            continue;
        if (!rt_map_get(&alive, entry->address))
            rt_roll_note_death(entry, now);
        else if (entry->holders && !(entry->holders & RT_HELD_BY_SAMPLER))
            read_name(entry, ruby);
    }
    size_t ractors = is_read ? scheduler.ractor_count : 0;
    rt_map_free(&alive);
    rt_free(listed.list);
    rt_scheduler_free(&scheduler);
    return ractors;
}

void rt_roll_settle(struct rt_roll *roll, bool is_final)
{
    rt_map_free(&roll->by_address);
    arrangement++;
    size_t kept = 0;
    for (size_t index = 0; index < roll->count; index++) {
        struct rt_roll_entry *entry = roll->entries[index];
        if (entry->key)
            rt_roll_key(roll, entry);
        if (!is_final && (entry->holders || (entry->address && entry->dead_by == UINT64_MAX))) {
            roll->entries[kept++] = entry;
            if (entry->address && rt_map_put(&roll->by_address, entry->address, (uint32_t)kept))
                roll->journal->is_out_of_memory = true;
            continue;
        }
        if (entry->key)
            rt_writer_event(roll->journal->writer,
                            &(struct rt_event){RT_EVENT_THREAD_EXIT, entry->key, entry->end});
        rt_buffer_free(&entry->name);
        rt_free(entry);
    }
    roll->count = kept;
    if (is_final) {
        rt_free(roll->entries);
        *roll = (struct rt_roll){roll->journal, roll->process};
    }
}
