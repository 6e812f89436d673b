/* Whose an event is: the keys that all lines of jsonl have, and the lines that describe rather than happen.
 */
#include "jsonl_streamer.h"

#include <string.h>

static uint32_t index_of(struct rt_streamer *streamer, const struct rt_map *keys, uint32_t key, size_t count)
{
    uint32_t position = key ? rt_map_get(keys, key) : 0;
    streamer->has_changed |= position > count;
    return position && position <= count ? position - 1 : RT_NOBODY;
}

struct rt_event_owner rt_jsonl_find_owner(struct rt_streamer *streamer, const struct rt_observation *seen,
                                          uint32_t process_key, uint32_t key)
{
    const struct rt_summary *all = &streamer->first->summary;
    uint32_t thread = index_of(streamer, &seen->summary->thread_keys, key, all->thread_count);
    if (thread != RT_NOBODY)
        return (struct rt_event_owner){all->threads[thread].process, thread, key};
    return (struct rt_event_owner){
        index_of(streamer, &seen->summary->process_keys, process_key, all->process_count), RT_NOBODY, key};
}

bool rt_jsonl_selects_thread(const struct rt_streamer *streamer, struct rt_event_owner owner)
{
    const struct rt_selection *selection = &streamer->first->selection;
    const struct rt_summary *all = &streamer->first->summary;
    if (owner.thread != RT_NOBODY)
        return all->threads[owner.thread].selected;
    if (selection->thread || !selection->pid)
        return !selection->thread;
    return owner.process != RT_NOBODY && (selection->pid == all->processes[owner.process].pid ||
                                          selection->pid == all->processes[owner.process].namespace_pid);
}

bool rt_jsonl_selects_process(const struct rt_streamer *streamer, struct rt_event_owner owner)
{
    return rt_jsonl_selects_thread(streamer, owner) ||
           (owner.process != RT_NOBODY && streamer->processes[owner.process].has_selected_thread);
}

static void put_owner(struct rt_streamer *streamer, struct rt_event_owner owner)
{
    const struct rt_summary *all = &streamer->first->summary;
    struct rt_line *line = &streamer->line;
    struct rt_buffer *out = line->out;
    if (!streamer->owner_keys.size || memcmp(&owner, &streamer->owner, sizeof owner) != 0) {
        uint32_t pid = owner.process == RT_NOBODY ? 0 : all->processes[owner.process].pid;
        uint32_t tid = owner.thread == RT_NOBODY ? 0 : all->threads[owner.thread].tid;
        uint32_t name = owner.thread == RT_NOBODY ? 0 : all->threads[owner.thread].name;
        streamer->owner = owner;
        streamer->owner_keys.size = 0;
        line->out = &streamer->owner_keys;
        rt_line_number_if(line, "pid", pid != 0, pid);
        rt_line_number_if(line, "tid", tid != 0, tid);
        rt_line_text(line, "thread", rt_names_text(&streamer->first->names, name));
        rt_line_number_if(line, "thread_key", owner.key != 0, owner.key);
        line->out = out;
        out->failed |= streamer->owner_keys.failed;
    }
    rt_buffer_put(out, streamer->owner_keys.bytes, streamer->owner_keys.size);
}

void rt_jsonl_start_line(struct rt_streamer *streamer, struct rt_buffer *out, const char *kind, bool has_run,
                         const uint64_t *time, struct rt_event_owner owner)
{
    struct rt_line *line = &streamer->line;
    line->out = out;
    rt_buffer_put_string(out, "{\"kind\":\"");
    rt_buffer_put_string(out, kind);
    rt_buffer_put_string(out, has_run ? "\",\"run\":\"" : "\",\"run\":null");
    if (has_run)
        rt_buffer_put(out, streamer->run_id, sizeof streamer->run_id);
    rt_line_number_if(line, "time_ns", time != NULL, time ? (int64_t)(*time - line->start) : 0);
    /* Nanoseconds since 1970 are past 2^53, where jq rounds. */
    uint64_t origin = time ? streamer->run->origin_unix : 0;
    rt_line_number_if(line, "unix_us", origin != 0,
                      origin ? (int64_t)((origin + *time) / RT_MICROSECOND) : 0);
    put_owner(streamer, owner);
}

void rt_jsonl_end_line(struct rt_buffer *out)
{
    rt_buffer_put_string(out, "}\n");
}

static const struct rt_event_owner nobody = {RT_NOBODY, RT_NOBODY};

void rt_jsonl_put_run(struct rt_streamer *streamer, const struct rt_run *run)
{
    struct rt_line *line = &streamer->line;
    if (streamer->is_run_described)
        return;
    streamer->is_run_described = true;
    rt_jsonl_start_line(streamer, &streamer->output->buffer, "run", true, &streamer->run->start, nobody);
    rt_line_number(line, "duration_ns", streamer->run->end - streamer->run->start);
    rt_line_number_if(line, "period_ns", run->sample_period && run->sample_period <= INT64_MAX,
                      (int64_t)run->sample_period);
    rt_line_meta(line, "meta", run, RT_META_USER);
    rt_line_meta(line, "system", run, RT_META_SYSTEM);
    rt_jsonl_end_line(line->out);
}

void rt_jsonl_put_process(struct rt_streamer *streamer, struct rt_event_owner owner)
{
    if (owner.process == RT_NOBODY || streamer->processes[owner.process].is_described ||
        !rt_jsonl_selects_process(streamer, owner))
        return;
    const struct rt_process_summary *process = &streamer->first->summary.processes[owner.process];
    const struct rt_names *names = &streamer->first->names;
    struct rt_line *line = &streamer->line;
    streamer->processes[owner.process].is_described = true;
    rt_jsonl_start_line(streamer, &streamer->output->buffer, "process", true, NULL, owner);
    rt_line_number_if(line, "namespace_pid", process->namespace_pid != 0, process->namespace_pid);
    rt_line_number_if(line, "parent_pid", process->parent_pid != 0, process->parent_pid);
    rt_line_text(line, "command", rt_names_text(names, process->command));
    rt_line_text(line, "runtime", rt_names_text(names, process->runtime));
    rt_line_text(line, "jit", rt_names_text(names, process->jit));
    rt_jsonl_end_line(line->out);
}

void rt_jsonl_put_thread(struct rt_streamer *streamer, struct rt_event_owner owner)
{
    if (owner.thread == RT_NOBODY || streamer->threads[owner.thread].is_described ||
        !rt_jsonl_selects_thread(streamer, owner))
        return;
    uint32_t namespace_tid = streamer->first->summary.threads[owner.thread].namespace_tid;
    streamer->threads[owner.thread].is_described = true;
    rt_jsonl_start_line(streamer, &streamer->output->buffer, "thread", true, NULL, owner);
    rt_line_number_if(&streamer->line, "namespace_tid", namespace_tid != 0, namespace_tid);
    rt_jsonl_end_line(streamer->line.out);
}

/* It lies between chunks, which may be of different runs. */
void rt_jsonl_put_damage(struct rt_streamer *streamer, const struct rt_observation *seen)
{
    const struct rt_damage *damage = seen->event->damage;
    struct rt_line *line = &streamer->line;
    rt_jsonl_start_line(streamer, &streamer->output->buffer, "damage", false, NULL, nobody);
    rt_line_word(line, "reason", rt_damage_name(damage->kind));
    rt_line_word(line, "file", seen->input->name);
    rt_line_number(line, "offset", damage->offset);
    rt_line_number(line, "bytes", damage->size);
    rt_line_word(line, "text", damage->description);
    rt_jsonl_end_line(line->out);
}
