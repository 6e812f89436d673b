#include "summary.h"

#include "budget.h"
#include "traced.h"
#include "units.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

void rt_summary_free(struct rt_summary *summary)
{
    rt_free(summary->runs);
    rt_free(summary->processes);
    rt_free(summary->threads);
    rt_free(summary->meta);
    rt_tallies_free(&summary->lost);
    rt_tallies_free(&summary->notices);
    rt_inventory_free(&summary->inventory);
    rt_map_free(&summary->process_keys);
    rt_map_free(&summary->thread_keys);
    rt_map_free(&summary->meta_keys);
    rt_map_free(&summary->run_ids);
}

uint64_t rt_summary_duration(const struct rt_summary *summary)
{
    return rt_summary_selected_duration(summary, &(struct rt_selection){0});
}

uint64_t rt_summary_selected_duration(const struct rt_summary *summary, const struct rt_selection *selection)
{
    uint64_t sum = 0;
    for (size_t index = 0; index < summary->run_count; index++) {
        uint64_t end = summary->runs[index].end - summary->runs[index].start;
        if (selection->until)
            end = RT_MIN(end, selection->until);
        sum = rt_add_capped(sum, end - RT_MIN(end, selection->since));
    }
    return sum;
}

size_t rt_summary_damage_kept(const struct rt_summary *summary)
{
    return (size_t)RT_MIN(summary->damage_count, RT_DAMAGE_KEPT);
}

void rt_summary_thread_label(const struct rt_summary *summary, const struct rt_names *names, uint32_t thread,
                             struct rt_buffer *out)
{
    const struct rt_thread_summary *entry = &summary->threads[thread];
    rt_buffer_put_string(out, entry->name ? rt_names_text(names, entry->name).bytes : "thread");
    if (entry->tid)
        rt_buffer_printf(out, entry->name ? " (tid %" PRIu32 ")" : " %" PRIu32, entry->tid);
}

const char *rt_state_name(enum rt_state state)
{
    static const char *const state_names[RT_STATE_COUNT] = {"cpu", "gc", "gvl_wait", "blocked", "runnable"};
    return state_names[state];
}

int rt_summary_add_run(struct rt_summary *summary, const struct rt_chunk *first)
{
    if (RT_RESERVE(summary->runs, summary->run_capacity, summary->run_count + 1))
        return -ENOMEM;
    struct rt_run_summary *run = &summary->runs[summary->run_count++];
    memcpy(run->id, first->id, sizeof run->id);
    run->earliest = run->start = run->end = first->first_time;
    rt_map_free(&summary->process_keys);
    rt_map_free(&summary->thread_keys);
    uint64_t hash = rt_hash(run->id, sizeof run->id);
    uint32_t twin = rt_map_get(&summary->run_ids, hash);
    summary->returning_runs += twin && summary->runs[twin - 1].end > run->start;
    return rt_map_put(&summary->run_ids, hash, (uint32_t)summary->run_count);
}

static int add_process(struct rt_summary *summary, uint32_t run, uint32_t *index)
{
    if (RT_RESERVE(summary->processes, summary->process_capacity, summary->process_count + 1))
        return -ENOMEM;
    *index = (uint32_t)summary->process_count++;
    summary->processes[*index].run = run;
    return 0;
}

static int find_process(struct rt_summary *summary, uint32_t key, uint32_t *index)
{
    uint32_t found = rt_map_get(&summary->process_keys, key);
    *index = found - 1;
    if (found)
        return 0;
    int result = add_process(summary, (uint32_t)summary->run_count - 1, index);
    if (result)
        return result;
    summary->processes[*index].key = key;
    return rt_map_put(&summary->process_keys, key, *index + 1);
}

static int find_thread(struct rt_summary *summary, uint64_t key, uint32_t *index)
{
    uint32_t found = rt_map_get(&summary->thread_keys, key);
    *index = found - 1;
    if (found)
        return 0;
    if (RT_RESERVE(summary->threads, summary->thread_capacity, summary->thread_count + 1))
        return -ENOMEM;
    *index = (uint32_t)summary->thread_count++;
    summary->threads[*index] = (struct rt_thread_summary){
        .key = key, .run = (uint32_t)summary->run_count - 1, .process = RT_NO_PROCESS};
    return rt_map_put(&summary->thread_keys, key, *index + 1);
}

int rt_summary_find_thread(struct rt_summary *summary, uint32_t key, uint32_t *index)
{
    return find_thread(summary, key, index);
}

int rt_summary_find_owner(struct rt_summary *summary, uint32_t process_key, uint32_t key, uint32_t *index)
{
    if (find_thread(summary, key ? key : rt_pair(process_key, 0), index))
        return -ENOMEM;
    uint32_t *process = &summary->threads[*index].process;
    return *process == RT_NO_PROCESS ? find_process(summary, process_key, process) : 0;
}

static int add_meta(struct rt_summary *summary, struct rt_meta_summary pair)
{
    if (RT_RESERVE(summary->meta, summary->meta_capacity, summary->meta_count + 1))
        return -ENOMEM;
    summary->meta[summary->meta_count++] = pair;
    return rt_map_put(&summary->meta_keys, rt_pair(pair.scope, pair.key), 1);
}

static int note_run(struct rt_summary *summary, struct rt_names *names, const struct rt_run *run)
{
    struct rt_run_summary *entry = &summary->runs[summary->run_count - 1];
    entry->origin_unix = run->origin_unix;
    entry->sample_period = run->sample_period;
    entry->edits |= rt_run_edits(run);
    struct rt_buffer traced = {0};
    rt_put_traced(&traced, run);
    entry->traced = rt_names_add_text(names, (struct rt_text){rt_buffer_string(&traced), traced.size});
    names->failed |= traced.failed;
    rt_buffer_free(&traced);
    for (size_t index = 0; index < run->meta_count; index++) {
        const struct rt_meta *pair = &run->meta[index];
        uint32_t key = rt_names_add_text(names, pair->key);
        if (rt_map_get(&summary->meta_keys, rt_pair(pair->scope, key)))
            continue;
        if (add_meta(summary,
                     (struct rt_meta_summary){pair->scope, key, rt_names_add_text(names, pair->value)}))
            return -ENOMEM;
    }
    return 0;
}

static int note_process(struct rt_summary *summary, struct rt_names *names, const struct rt_process *process)
{
    uint32_t index;
    if (find_process(summary, process->key, &index))
        return -ENOMEM;
    struct rt_process_summary *entry = &summary->processes[index];
    entry->is_defined = true;
    entry->pid = process->pid;
    entry->namespace_pid = process->namespace_pid;
    entry->parent_pid = process->parent_pid;
    entry->command = rt_names_add_text(names, process->command);
    entry->runtime = rt_names_add_text(names, process->runtime);
    entry->jit = rt_names_add_text(names, process->jit);
    return 0;
}

static int note_exit(struct rt_summary *summary, const struct rt_event *event)
{
    uint32_t index;
    if (find_process(summary, event->process_exit.process, &index))
        return -ENOMEM;
    struct rt_process_summary *entry = &summary->processes[index];
    entry->exited = true;
    entry->exit_kind = (enum rt_exit_kind)event->process_exit.kind;
    entry->exit_value = event->process_exit.value;
    entry->exit_time = event->time;
    return 0;
}

bool rt_thread_is_called(const struct rt_thread_summary *thread, const struct rt_names *names,
                         const char *wanted)
{
    uint64_t tid;
    if (rt_parse_count(wanted, &tid) && tid && (tid == thread->tid || tid == thread->namespace_tid))
        return true;
    return strcmp(wanted, rt_names_text(names, thread->name).bytes) == 0;
}

static int note_thread(struct rt_summary *summary, struct rt_names *names, const char *wanted,
                       const struct rt_thread *thread)
{
    uint32_t index;
    uint32_t process;
    if (rt_summary_find_thread(summary, thread->key, &index) ||
        find_process(summary, thread->process, &process))
        return -ENOMEM;
    struct rt_thread_summary *entry = &summary->threads[index];
    entry->process = process;
    entry->tid = thread->tid;
    entry->namespace_tid = thread->namespace_tid;
    entry->name = rt_names_add_printable(names, thread->name);
    entry->matches_thread |= wanted && rt_thread_is_called(entry, names, wanted);
    return 0;
}

int rt_summary_note(struct rt_summary *summary, struct rt_names *names, const struct rt_selection *selection,
                    const struct rt_reader *reader, const struct rt_event *event)
{
    struct rt_run_summary *run = &summary->runs[summary->run_count - 1];
    switch (event->kind) {
    case RT_EVENT_RUN:
        return note_run(summary, names, event->run);
    case RT_EVENT_PROCESS:
        return note_process(summary, names, event->process);
    case RT_EVENT_THREAD:
        return note_thread(summary, names, selection->thread, event->thread_info);
    case RT_EVENT_PROCESS_EXIT:
        return note_exit(summary, event);
    case RT_EVENT_LOST:
        return rt_tallies_add(&summary->lost,
                              rt_names_add_text(names, rt_reader_string(reader, event->lost.reason)),
                              event->lost.count);
    case RT_EVENT_NOTICE:
        return rt_tallies_add(&summary->notices,
                              rt_names_add_text(names, rt_reader_string(reader, event->notice.text)), 1);
    case RT_EVENT_END:
        run->pieces++;
        run->end = RT_MAX(run->end, event->time);
        run->end_reason = rt_names_add_text(names, rt_reader_string(reader, event->end.reason));
        return 0;
    default:
        return 0;
    }
}

void rt_summary_add_damage(struct rt_summary *summary, const char *file, const struct rt_damage *damage)
{
    if (summary->damage_count < RT_DAMAGE_KEPT)
        summary->damage[summary->damage_count] = (struct rt_damage_summary){file, *damage};
    summary->damage_count++;
}

void rt_summary_clear_sums(struct rt_summary *summary)
{
    summary->chunks = summary->epochs = summary->runs[0].pieces = 0;
    memset(summary->events, 0, sizeof summary->events);
    rt_tallies_free(&summary->lost);
    rt_tallies_free(&summary->notices);
    for (size_t index = 0; index < summary->thread_count; index++)
        memset(summary->threads[index].time, 0, sizeof summary->threads[index].time);
}

/* A summary and the names that its strings are in, on both sides of a merge. */
struct merge {
    struct rt_summary *summary;
    struct rt_names *names;
    const struct rt_summary *later;
    const struct rt_names *later_names;
};

static uint32_t copy_string(const struct merge *merge, uint32_t string)
{
    return rt_names_copy_string(merge->names, merge->later_names, string);
}

static int merge_run(const struct merge *merge)
{
    struct rt_summary *summary = merge->summary;
    struct rt_run_summary *run = &summary->runs[summary->run_count - 1];
    const struct rt_run_summary *later = merge->later->runs;
    run->origin_unix = later->origin_unix;
    run->sample_period = later->sample_period;
    run->traced = copy_string(merge, later->traced);
    run->edits |= later->edits;
    run->end = RT_MAX(run->end, later->end);
    run->pieces += later->pieces;
    if (later->pieces)
        run->end_reason = copy_string(merge, later->end_reason);
    for (size_t index = 0; index < merge->later->meta_count; index++) {
        const struct rt_meta_summary *pair = &merge->later->meta[index];
        uint32_t key = copy_string(merge, pair->key);
        if (!rt_map_get(&summary->meta_keys, rt_pair(pair->scope, key)) &&
            add_meta(summary, (struct rt_meta_summary){pair->scope, key, copy_string(merge, pair->value)}))
            return -ENOMEM;
    }
    return 0;
}

static int merge_process(const struct merge *merge, const struct rt_process_summary *later)
{
    uint32_t index;
    if (find_process(merge->summary, later->key, &index))
        return -ENOMEM;
    struct rt_process_summary *entry = &merge->summary->processes[index];
    if (later->is_defined) {
        entry->is_defined = true;
        entry->pid = later->pid;
        entry->namespace_pid = later->namespace_pid;
        entry->parent_pid = later->parent_pid;
        entry->command = copy_string(merge, later->command);
        entry->runtime = copy_string(merge, later->runtime);
        entry->jit = copy_string(merge, later->jit);
    }
    if (later->exited) {
        entry->exited = true;
        entry->exit_kind = later->exit_kind;
        entry->exit_value = later->exit_value;
        entry->exit_time = later->exit_time;
    }
    return 0;
}

static int merge_thread(const struct merge *merge, const struct rt_thread_summary *later, uint32_t *index)
{
    if (find_thread(merge->summary, later->key, index))
        return -ENOMEM;
    struct rt_thread_summary *entry = &merge->summary->threads[*index];
    for (size_t state = 0; state < RT_STATE_COUNT; state++)
        entry->time[state] += later->time[state];
    if (later->process == RT_NO_PROCESS)
        return 0;
    entry->tid = later->tid;
    entry->namespace_tid = later->namespace_tid;
    entry->name = copy_string(merge, later->name);
    entry->matches_thread |= later->matches_thread;
    return find_process(merge->summary, merge->later->processes[later->process].key, &entry->process);
}

static int merge_tallies(const struct merge *merge, struct rt_tallies *tallies,
                         const struct rt_tallies *later)
{
    int result = 0;
    for (size_t index = 0; !result && index < later->count; index++)
        result = rt_tallies_add(tallies, copy_string(merge, (uint32_t)later->items[index].id),
                                later->items[index].count);
    return result;
}

int rt_summary_merge(struct rt_summary *summary, struct rt_names *names, const struct rt_summary *later,
                     const struct rt_names *later_names, uint32_t *threads)
{
    const struct merge merge = {summary, names, later, later_names};
    summary->minor = RT_MAX(summary->minor, later->minor);
    summary->chunks += later->chunks;
    summary->epochs += later->epochs;
    for (size_t kind = 0; kind < RT_COUNT(summary->events); kind++)
        summary->events[kind] = rt_add_capped(summary->events[kind], later->events[kind]);
    int result = merge_run(&merge);
    for (size_t index = 0; !result && index < later->process_count; index++)
        result = merge_process(&merge, &later->processes[index]);
    for (size_t index = 0; !result && index < later->thread_count; index++)
        result = merge_thread(&merge, &later->threads[index], &threads[index]);
    result = result ? result : merge_tallies(&merge, &summary->lost, &later->lost);
    return result ? result : merge_tallies(&merge, &summary->notices, &later->notices);
}

int rt_summary_finish(struct rt_summary *summary, const struct rt_selection *selection)
{
    /* A run's threads whose definitions were lost share one blank process. */
    uint32_t blank = RT_NO_PROCESS;
    for (size_t index = 0; index < summary->thread_count; index++) {
        struct rt_thread_summary *thread = &summary->threads[index];
        if (thread->process == RT_NO_PROCESS) {
            if ((blank == RT_NO_PROCESS || summary->processes[blank].run != thread->run) &&
                add_process(summary, thread->run, &blank))
                return -ENOMEM;
            thread->process = blank;
        }
        struct rt_process_summary *process = &summary->processes[thread->process];
        process->thread_count++;
        thread->selected =
            (!selection->thread || thread->matches_thread) &&
            (!selection->pid || selection->pid == process->pid || selection->pid == process->namespace_pid);
    }
    return rt_inventory_finish(&summary->inventory);
}
