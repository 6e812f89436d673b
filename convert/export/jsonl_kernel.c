/* A kernel stack and its parts in jsonl, which are selected together. */
#include "jsonl_streamer.h"

void rt_jsonl_release_group(struct rt_streamer *streamer, uint32_t entry)
{
    struct rt_held_group *group = &streamer->group;
    struct rt_line *line = &streamer->line;
    if (!group->is_waiting)
        return;
    group->is_waiting = false;
    uint32_t leaf = rt_resolver_push(&line->resolver, 0, entry ? entry : line->unknown);
    group->is_kept &= (group->marks | line->stacks.nodes[leaf].marks) == line->resolver.wanted_marks;
    line->out = &streamer->output->buffer;
    line->out->failed |= group->head.failed || group->parts.failed;
    if (!group->is_kept)
        return;
    rt_buffer_put(line->out, group->head.bytes, group->head.size);
    rt_line_label(line, "name", entry);
    rt_jsonl_end_line(line->out);
    rt_buffer_put(line->out, group->parts.bytes, group->parts.size);
}

void rt_jsonl_start_group(struct rt_streamer *streamer, struct rt_event_owner owner,
                          const struct rt_event *event)
{
    struct rt_held_group *group = &streamer->group;
    struct rt_line *line = &streamer->line;
    uint32_t stack = rt_line_resolve(line, event->kernel_stack.stack);
    group->key = event->thread;
    group->time = event->time;
    group->moment = rt_event_moment(event);
    group->frames = event->kernel_stack.frames;
    group->calls = event->kernel_stack.calls;
    group->branches = event->kernel_stack.branches;
    group->marks = line->stacks.nodes[stack].marks;
    group->is_waiting = true;
    group->head.size = group->parts.size = 0;
    rt_jsonl_start_line(streamer, &group->head, rt_event_name(event->kind), true, &group->moment, owner);
    rt_line_number(line, "group", ++group->number);
    group->is_kept = rt_jsonl_describe(line, NULL, streamer->window, event);
}

static uint32_t outermost_location(struct rt_line *line, uint32_t stack)
{
    uint32_t node = rt_line_resolve(line, stack);
    while (line->stacks.nodes[node].parent)
        node = line->stacks.nodes[node].parent;
    return line->stacks.nodes[node].location;
}

bool rt_jsonl_put_part(struct rt_streamer *streamer, const struct rt_observation *seen)
{
    const struct rt_event *event = seen->event;
    struct rt_held_group *group = &streamer->group;
    struct rt_line *line = &streamer->line;
    uint32_t *left = group->frames ? &group->frames : group->calls ? &group->calls : &group->branches;
    if (!group->key || event->kind != (left == &group->branches ? RT_EVENT_BRANCH : RT_EVENT_KERNEL_CALL) ||
        !*left || event->thread != group->key || event->time != group->time)
        return false;
    --*left;
    if (left != &group->frames)
        rt_jsonl_release_group(streamer, 0);
    else if (event->kernel_call.result_kind != RT_RESULT_UNKNOWN && event->kernel_call.place)
        rt_jsonl_release_group(streamer, outermost_location(line, event->kernel_call.place));
    if (!group->is_kept)
        return true;
    struct rt_event part = *event;
    part.time = group->moment;
    rt_jsonl_start_line(streamer, group->is_waiting ? &group->parts : &streamer->output->buffer,
                        rt_event_name(event->kind), true, &part.time,
                        rt_jsonl_find_owner(streamer, seen, 0, event->thread));
    rt_line_number(line, "group", group->number);
    if (event->kind == RT_EVENT_KERNEL_CALL)
        rt_line_word(line, "part", left == &group->frames ? "frame" : "call");
    rt_jsonl_describe(line, NULL, streamer->window, &part);
    rt_jsonl_end_line(line->out);
    return true;
}
