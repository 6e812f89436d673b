#include "kernel_gather.h"

#include "budget.h"

#include <string.h>

/* They bound what one crafted event can cost. The recorder's groups are far smaller. */
enum {
    LONGEST_TEXT = 4096,
    MOST_USER_FRAMES = 1024,
    MOST_PLACE_FRAMES = 64,
    MOST_FRAMES = 1 << 16,
    MOST_TEXT = 4 << 20,
};

void rt_kernel_group_free(struct rt_kernel_group *group)
{
    rt_free(group->parts);
    rt_free(group->frames);
    rt_buffer_free(&group->text);
    *group = (struct rt_kernel_group){0};
}

static struct rt_stack stack_of(const struct rt_kernel_source *source, uint32_t id)
{
    if (source->reader)
        return rt_reader_stack(source->reader, id);
    bool is_defined = id && id <= source->dictionary->sizes[RT_TABLE_STACKS];
    return is_defined ? source->dictionary->stacks[id] : (struct rt_stack){0};
}

static struct rt_group_text keep_text(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                                      struct rt_text text)
{
    size_t start = group->text.size;
    bool is_cut = text.size > LONGEST_TEXT;
    text.size = RT_MIN(text.size, LONGEST_TEXT);
    if (text.size && source->decode)
        source->decode(&group->text, text);
    else if (text.size)
        rt_buffer_put(&group->text, text.bytes, text.size);
    if (is_cut)
        rt_buffer_put_string(&group->text, "...");
    return (struct rt_group_text){(uint32_t)start, (uint32_t)(group->text.size - start)};
}

static struct rt_group_text keep_string(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                                        uint32_t id)
{
    return keep_text(group, source,
                     source->reader ? rt_reader_string(source->reader, id)
                                    : rt_dictionary_get_string(source->dictionary, id));
}

static bool are_equal(struct rt_text left, struct rt_text right)
{
    return left.size == right.size && (!left.size || memcmp(left.bytes, right.bytes, left.size) == 0);
}

static struct rt_group_frame keep_frame(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                                        uint32_t id)
{
    struct rt_frame frame =
        source->reader ? rt_reader_frame(source->reader, id) : source->dictionary->frames[id];
    struct rt_method method = source->reader ? rt_reader_method(source->reader, frame.method)
                                             : rt_dictionary_get_method(source->dictionary, frame.method);
    struct rt_group_frame kept = {keep_text(group, source, method.name)};
    if (method.file.size && !are_equal(method.file, method.module)) {
        kept.file = keep_text(group, source, method.file);
        kept.line = RT_MAX(frame.line, 0);
    }
    if (!are_equal(method.module, rt_text_of("[kernel]")))
        kept.module = keep_text(group, source, method.module);
    return kept;
}

static struct rt_group_place keep_place(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                                        uint32_t id, uint32_t most, uint32_t offset)
{
    uint32_t depth = stack_of(source, id).depth;
    uint32_t count = RT_MIN(depth, most);
    if (RT_RESERVE(group->frames, group->frame_capacity, group->frame_count + count)) {
        group->text.failed = true;
        return (struct rt_group_place){0};
    }
    struct rt_group_place place = {(uint32_t)group->frame_count, count, depth - count, offset};
    group->frame_count += count;
    while (count--) {
        struct rt_stack stack = stack_of(source, id);
        group->frames[place.first + count] = keep_frame(group, source, stack.frame);
        id = stack.parent;
    }
    return place;
}

void rt_kernel_gather_begin(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                            const struct rt_event *event)
{
    rt_buffer_clear(&group->text);
    group->part_count = group->frame_count = group->hidden = 0;
    group->thread = event->thread;
    group->time = event->time;
    group->end = rt_event_moment(event);
    group->duration = event->kernel_stack.duration;
    group->omitted = event->kernel_stack.omitted;
    group->awaited[RT_GROUP_STACK] = event->kernel_stack.frames;
    group->awaited[RT_GROUP_CALLS] = event->kernel_stack.calls;
    group->awaited[RT_GROUP_BRANCHES] = event->kernel_stack.branches;
    group->command = group->error = (struct rt_group_text){0};
    group->user = (struct rt_group_place){0};
    if (!source->reader && !source->dictionary)
        return;
    group->command = keep_string(group, source, event->kernel_stack.command);
    group->error = keep_string(group, source, event->kernel_stack.error);
    group->user = keep_place(group, source, event->kernel_stack.stack, MOST_USER_FRAMES, 0);
}

static void keep_call(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                      const struct rt_event *event, struct rt_group_part *part)
{
    part->place =
        keep_place(group, source, event->kernel_call.place, MOST_PLACE_FRAMES, event->kernel_call.offset);
    part->arguments = keep_string(group, source, event->kernel_call.arguments);
    part->depth = event->kernel_call.depth;
    part->result_kind = (enum rt_result_kind)RT_MIN(event->kernel_call.result_kind, RT_RESULT_RAW);
    if (part->result_kind == RT_RESULT_UNKNOWN)
        return;
    part->lead = event->kernel_call.lead;
    part->duration = event->kernel_call.duration;
    part->result = event->kernel_call.result;
    part->error = keep_string(group, source, event->kernel_call.error);
}

bool rt_kernel_gather_part(struct rt_kernel_group *group, const struct rt_kernel_source *source,
                           const struct rt_event *event)
{
    enum rt_group_section section = RT_GROUP_STACK;
    while (section < RT_GROUP_SECTIONS && !group->awaited[section])
        section++;
    if (section == RT_GROUP_SECTIONS ||
        event->kind != (section == RT_GROUP_BRANCHES ? RT_EVENT_BRANCH : RT_EVENT_KERNEL_CALL) ||
        event->thread != group->thread || event->time != group->time)
        return false;
    group->awaited[section]--;
    if ((!source->reader && !source->dictionary) || group->text.size > MOST_TEXT ||
        group->frame_count + group->part_count > MOST_FRAMES) {
        group->hidden++;
        return true;
    }
    struct rt_group_part part = {section};
    if (section == RT_GROUP_BRANCHES) {
        part.place =
            keep_place(group, source, event->branch.from, MOST_PLACE_FRAMES, event->branch.from_offset);
        part.target = keep_place(group, source, event->branch.to, MOST_PLACE_FRAMES, event->branch.to_offset);
    } else {
        keep_call(group, source, event, &part);
    }
    if (RT_RESERVE(group->parts, group->part_capacity, group->part_count + 1))
        group->text.failed = true;
    else
        group->parts[group->part_count++] = part;
    return true;
}

void rt_kernel_group_begin(struct rt_kernel_group *group, const struct rt_reader *reader,
                           rt_text_decoder *decode, const struct rt_event *event)
{
    rt_kernel_gather_begin(group, &(struct rt_kernel_source){reader, NULL, decode}, event);
}

bool rt_kernel_group_add(struct rt_kernel_group *group, const struct rt_reader *reader,
                         rt_text_decoder *decode, const struct rt_event *event)
{
    return rt_kernel_gather_part(group, &(struct rt_kernel_source){reader, NULL, decode}, event);
}
