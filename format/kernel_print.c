/* The text of a kernel group. docs/errors.md explains it. */
#include <rtrace/kernel_group.h>

#include "budget.h"
#include "escape.h"
#include "text_table.h"
#include "units.h"

#include <inttypes.h>

enum {
    INDENT = 4,
    DEEPEST_INDENT = 32, /* levels of a call trace; those below have their number instead */
};

struct printer {
    const struct rt_kernel_group *group;
    struct rt_buffer *out;
    struct rt_text_table table;
    struct rt_buffer cell; /* the next one */
};

static void put_text(struct rt_buffer *out, const struct rt_kernel_group *group, struct rt_group_text kept)
{
    struct rt_text text = rt_kernel_group_text(group, kept);
    rt_escape_printable(out, text.bytes, text.size, NULL);
}

/* "-ENOENT", but "NULL" */
static void put_error(struct rt_buffer *out, const struct rt_kernel_group *group, struct rt_group_text error)
{
    if (*rt_kernel_group_text(group, error).bytes == 'E')
        rt_buffer_put_byte(out, '-');
    put_text(out, group, error);
}

static void put_wall_time(struct rt_buffer *out, uint64_t nanoseconds, bool has_date)
{
    time_t seconds = (time_t)(nanoseconds / RT_SECOND);
    struct tm local;
    char text[64] = "?";
    if (localtime_r(&seconds, &local))
        strftime(text, sizeof text, has_date ? "%Y-%m-%d %H:%M:%S" : "%H:%M:%S", &local);
    rt_buffer_printf(out, "%s.%06" PRIu64, text, nanoseconds % RT_SECOND / RT_MICROSECOND);
}

static void put_header(struct rt_buffer *out, const struct rt_kernel_group *group)
{
    uint64_t begin = group->end - RT_MIN(group->duration, group->end);
    if (group->origin_unix) {
        put_wall_time(out, rt_kernel_group_unix(group, begin), true);
        rt_buffer_put_string(out, " -> ");
        put_wall_time(out, rt_kernel_group_unix(group, group->end), group->duration >= 3600 * RT_SECOND);
    } else {
        rt_buffer_printf(out, "%.6f s -> %.6f s", (double)begin / RT_SECOND, (double)group->end / RT_SECOND);
    }
    rt_buffer_printf(out, "  pid %" PRIu32 " tid %" PRIu32, group->pid, group->tid);
    if (group->command.size) {
        rt_buffer_put_string(out, " (");
        put_text(out, group, group->command);
        rt_buffer_put_byte(out, ')');
    }
    if (group->error.size) {
        rt_buffer_put_string(out, "  ");
        put_error(out, group, group->error);
    }
    rt_buffer_put_byte(out, '\n');
}

static void end_cell(struct printer *printer)
{
    rt_text_table_add(&printer->table, rt_buffer_string(&printer->cell));
    printer->table.cells.failed |= printer->cell.failed;
    rt_buffer_clear(&printer->cell);
}

static void add_text(struct printer *printer, struct rt_group_text text)
{
    put_text(&printer->cell, printer->group, text);
    end_cell(printer);
}

static void add_blanks(struct printer *printer, size_t count)
{
    while (count--)
        end_cell(printer);
}

static void start_table(struct printer *printer, const char *alignment)
{
    printer->table = (struct rt_text_table){.alignment = alignment, .indent = INDENT};
}

static void finish_table(struct printer *printer, const char *title)
{
    if (printer->table.cell_count)
        rt_buffer_printf(printer->out, "  %s\n", title);
    while (rt_text_table_put_row(&printer->table, printer->out))
        continue;
    printer->out->failed |= printer->table.cells.failed;
    rt_buffer_free(&printer->table.cells);
}

/* A place may have none, if the recorder couldn't name it. */
static const struct rt_group_frame *frame_at(const struct printer *printer, struct rt_group_place place,
                                             uint32_t index)
{
    static const struct rt_group_frame none;
    return index < place.count ? &printer->group->frames[place.first + index] : &none;
}

static void add_source(struct printer *printer, const struct rt_group_frame *frame)
{
    put_text(&printer->cell, printer->group, frame->file);
    if (frame->line)
        rt_buffer_printf(&printer->cell, ":%" PRId32, frame->line);
    end_cell(printer);
}

/* "btrfs_lookup+0x1f [btrfs]" */
static void put_function(struct printer *printer, struct rt_group_place place)
{
    const struct rt_group_frame *function = frame_at(printer, place, 0);
    if (!place.count || place.hidden) {
        rt_buffer_put_string(&printer->cell, place.hidden ? "[truncated]" : "[unknown]");
        return;
    }
    put_text(&printer->cell, printer->group, function->name);
    if (place.offset)
        rt_buffer_printf(&printer->cell, "+0x%" PRIx32, place.offset);
    if (function->module.size)
        rt_buffer_put_byte(&printer->cell, ' ');
    put_text(&printer->cell, printer->group, function->module);
}

static void put_value(struct rt_buffer *out, enum rt_result_kind kind, uint64_t value)
{
    switch (kind) {
    case RT_RESULT_VOID:
        rt_buffer_put_string(out, "void");
        break;
    case RT_RESULT_SIGNED:
        rt_buffer_printf(out, "%" PRId64, (int64_t)value);
        break;
    case RT_RESULT_UNSIGNED:
        rt_buffer_printf(out, "%" PRIu64, value);
        break;
    case RT_RESULT_BOOLEAN:
        rt_buffer_put_string(out, value ? "true" : "false");
        break;
    case RT_RESULT_POINTER:
        if (value)
            rt_buffer_printf(out, "0x%" PRIx64, value);
        else
            rt_buffer_put_string(out, "NULL");
        break;
    default:
        rt_buffer_printf(out, "raw 0x%" PRIx64, value);
    }
}

/* Two cells: the duration and the result. */
static void add_outcome(struct printer *printer, const struct rt_group_part *call)
{
    if (call->result_kind == RT_RESULT_UNKNOWN) {
        end_cell(printer);
        rt_text_table_add(&printer->table, call->section == RT_GROUP_CALLS ? "[?]" : "");
        return;
    }
    rt_text_table_add(&printer->table, rt_format_duration(call->duration).text);
    rt_buffer_put_byte(&printer->cell, '[');
    if (call->error.size)
        put_error(&printer->cell, printer->group, call->error);
    else
        put_value(&printer->cell, call->result_kind, call->result);
    rt_buffer_put_byte(&printer->cell, ']');
    end_cell(printer);
}

static void put_user_stack(struct printer *printer)
{
    struct rt_group_place user = printer->group->user;
    start_table(printer, "ll");
    if (user.hidden) {
        rt_buffer_printf(&printer->cell, "[%s outer frames]", rt_format_count(user.hidden).text);
        add_blanks(printer, 2);
    }
    for (uint32_t index = 0; index < user.count; index++) {
        const struct rt_group_frame *frame = frame_at(printer, user, index);
        add_text(printer, frame->name);
        if (frame->file.size)
            add_source(printer, frame);
        else
            add_text(printer, frame->module);
    }
    finish_table(printer, "User stack:");
}

static void add_frame(struct printer *printer, const struct rt_group_part *call)
{
    add_outcome(printer, call);
    put_function(printer, call->place);
    end_cell(printer);
    if (call->place.hidden)
        end_cell(printer);
    else
        add_source(printer, frame_at(printer, call->place, 0));
    add_text(printer, call->arguments);
    for (uint32_t index = !call->place.hidden; index < call->place.count; index++) {
        const struct rt_group_frame *inlined = frame_at(printer, call->place, index);
        add_blanks(printer, 2);
        rt_buffer_put_string(&printer->cell, ". ");
        add_text(printer, inlined->name);
        add_source(printer, inlined);
        end_cell(printer);
    }
}

static void add_call(struct printer *printer, const struct rt_group_part *call)
{
    uint64_t whole = printer->group->duration;
    if (call->result_kind != RT_RESULT_UNKNOWN && call->lead <= whole)
        rt_buffer_printf(&printer->cell, "+%s", rt_format_duration(whole - call->lead).text);
    end_cell(printer);
    add_outcome(printer, call);
    rt_buffer_printf(&printer->cell, "%*s", 2 * (int)RT_MIN(call->depth, DEEPEST_INDENT), "");
    if (call->depth > DEEPEST_INDENT)
        rt_buffer_printf(&printer->cell, "(depth %" PRIu32 ") ", call->depth);
    put_function(printer, call->place);
    end_cell(printer);
    add_text(printer, call->arguments);
}

/* Two cells: the function, and the innermost line there with the function that it belongs to. */
static void add_branch_end(struct printer *printer, struct rt_group_place place)
{
    const struct rt_group_frame *innermost = frame_at(printer, place, place.count - 1);
    put_function(printer, place);
    if (place.count > 1) {
        rt_buffer_put_string(&printer->cell, " . ");
        put_text(&printer->cell, printer->group, innermost->name);
    }
    end_cell(printer);
    add_source(printer, innermost);
}

static void add_branch(struct printer *printer, const struct rt_group_part *branch)
{
    add_branch_end(printer, branch->place);
    rt_buffer_put_string(&printer->cell, "-> ");
    add_branch_end(printer, branch->target);
}

static void put_note(struct rt_buffer *out, uint64_t count, const char *noun, const char *what)
{
    if (count)
        rt_buffer_printf(out, "  (%s %s%s %s)\n", rt_format_count(count).text, noun, count == 1 ? "" : "s",
                         what);
}

void rt_kernel_group_print(const struct rt_kernel_group *group, struct rt_buffer *out)
{
    static const struct {
        const char *title;
        const char *alignment;
        void (*add)(struct printer *printer, const struct rt_group_part *part);
    } sections[RT_GROUP_SECTIONS] = {
        {"Kernel stack:", "rllll", add_frame},
        {"Calls:", "rrlll", add_call},
        {"Last branches, oldest first:", "llll", add_branch},
    };
    struct printer printer = {group, out};
    out->failed |= group->text.failed;
    put_header(out, group);
    put_user_stack(&printer);
    for (enum rt_group_section section = RT_GROUP_STACK; section < RT_GROUP_SECTIONS; section++) {
        start_table(&printer, sections[section].alignment);
        for (size_t index = 0; index < group->part_count; index++)
            if (group->parts[index].section == section)
                sections[section].add(&printer, &group->parts[index]);
        finish_table(&printer, sections[section].title);
    }
    put_note(out, group->omitted, "call", "omitted: the recorder had no room");
    put_note(out, group->hidden, "more row", "not shown: there are too many");
    put_note(out, rt_kernel_group_missing(group), "row",
             "missing from the capture: this stack is incomplete");
    rt_buffer_put_byte(out, '\n');
    rt_buffer_free(&printer.cell);
}
