/* One kernel stack of rt-analyze errors, as a JSON object. */
#include "command.h"
#include "escape.h"

#include <inttypes.h>

/* Empty text is null. */
static void put_text(struct rt_buffer *out, const struct rt_kernel_group *group, const char *key,
                     struct rt_group_text kept)
{
    struct rt_text text = rt_kernel_group_text(group, kept);
    rt_buffer_printf(out, "\"%s\": ", key);
    if (text.size)
        rt_escape_json(out, text.bytes, text.size);
    else
        rt_buffer_put_string(out, "null");
    rt_buffer_put_string(out, ", ");
}

static void put_frame(struct rt_buffer *out, const struct rt_kernel_group *group,
                      const struct rt_group_frame *frame)
{
    put_text(out, group, "name", frame->name);
    put_text(out, group, "module", frame->module);
    put_text(out, group, "file", frame->file);
    rt_buffer_printf(out, "\"line\": %" PRId32, frame->line);
}

static void put_frames(struct rt_buffer *out, const struct rt_kernel_group *group,
                       struct rt_group_place place, uint32_t first)
{
    rt_buffer_put_byte(out, '[');
    for (uint32_t index = first; index < place.count; index++) {
        rt_buffer_put_string(out, index > first ? ", {" : "{");
        put_frame(out, group, &group->frames[place.first + index]);
        rt_buffer_put_byte(out, '}');
    }
    rt_buffer_put_byte(out, ']');
}

static void put_place(struct rt_buffer *out, const struct rt_kernel_group *group, struct rt_group_place place)
{
    bool has_function = place.count && !place.hidden;
    put_frame(out, group, has_function ? &group->frames[place.first] : &(struct rt_group_frame){0});
    rt_buffer_printf(out, ", \"offset\": %" PRIu32 ", \"inlined\": ", place.offset);
    put_frames(out, group, place, has_function);
}

/* An address is a string, since many parsers would round it as a number. */
static void put_result(struct rt_buffer *out, const struct rt_group_part *call)
{
    static const char *const kinds[] = {"unknown", "void", "signed", "unsigned", "boolean", "pointer", "raw"};
    rt_buffer_printf(out, "\"result_kind\": \"%s\", \"result\": ", kinds[call->result_kind]);
    if (call->result_kind == RT_RESULT_SIGNED)
        rt_buffer_printf(out, "%" PRId64, (int64_t)call->result);
    else if (call->result_kind == RT_RESULT_UNSIGNED)
        rt_put_number(out, call->result);
    else if (call->result_kind == RT_RESULT_BOOLEAN)
        rt_buffer_put_string(out, call->result ? "true" : "false");
    else if (call->result_kind >= RT_RESULT_POINTER)
        rt_buffer_printf(out, "\"0x%" PRIx64 "\"", call->result);
    else
        rt_buffer_put_string(out, "null");
}

static void put_time(struct rt_buffer *out, const char *key, bool is_known, uint64_t time)
{
    rt_buffer_printf(out, ", \"%s\": ", key);
    if (is_known)
        rt_put_number(out, time);
    else
        rt_buffer_put_string(out, "null");
}

static void put_part(struct rt_buffer *out, const struct rt_kernel_group *group,
                     const struct rt_group_part *part)
{
    if (part->section == RT_GROUP_BRANCHES) {
        rt_buffer_put_string(out, "{\"from\": {");
        put_place(out, group, part->place);
        rt_buffer_put_string(out, "}, \"to\": {");
        put_place(out, group, part->target);
        rt_buffer_put_string(out, "}}");
        return;
    }
    bool has_returned = part->result_kind != RT_RESULT_UNKNOWN;
    rt_buffer_put_byte(out, '{');
    put_place(out, group, part->place);
    rt_buffer_put_string(out, ", ");
    put_text(out, group, "arguments", part->arguments);
    put_text(out, group, "error", part->error);
    put_result(out, part);
    put_time(out, "begin_ns", has_returned && part->lead <= group->end, group->end - part->lead);
    put_time(out, "duration_ns", has_returned, part->duration);
    if (part->section == RT_GROUP_CALLS)
        rt_buffer_printf(out, ", \"depth\": %" PRIu32, part->depth);
    rt_buffer_put_byte(out, '}');
}

void rt_put_kernel_group_json(const struct rt_kernel_group *group, struct rt_buffer *out)
{
    static const char *const keys[RT_GROUP_SECTIONS] = {"frames", "calls", "branches"};
    uint64_t begin = group->end - group->duration;
    rt_buffer_put_byte(out, '{');
    put_text(out, group, "error", group->error);
    put_text(out, group, "command", group->command);
    rt_buffer_printf(out, "\"pid\": %" PRIu32 ", \"tid\": %" PRIu32, group->pid, group->tid);
    put_time(out, "begin_ns", true, begin);
    put_time(out, "duration_ns", true, group->duration);
    put_time(out, "begin_unix_ns", group->origin_unix != 0, rt_kernel_group_unix(group, begin));
    rt_buffer_put_string(out, ", \"user_stack\": ");
    put_frames(out, group, group->user, 0);
    size_t next = 0;
    for (enum rt_group_section section = RT_GROUP_STACK; section < RT_GROUP_SECTIONS; section++) {
        rt_buffer_printf(out, ", \"%s\": [", keys[section]);
        for (size_t first = next; next < group->part_count && group->parts[next].section == section; next++) {
            rt_buffer_put_string(out, next > first ? ", " : "");
            put_part(out, group, &group->parts[next]);
        }
        rt_buffer_put_byte(out, ']');
    }
    rt_buffer_printf(out, ", \"omitted\": %" PRIu32 ", \"missing\": %" PRIu64 ", \"hidden\": %" PRIu64 "}",
                     group->omitted, rt_kernel_group_missing(group), group->hidden + group->user.hidden);
}
