#include "overview_json.h"

#include "budget.h"
#include "escape.h"
#include "output.h"
#include "traced.h"
#include "tree_json.h"

#include <inttypes.h>
#include <string.h>

#define MOST_NOTICES 100

static const struct {
    const char *name;
    int place;
} lane_kinds[RT_TRACK_KIND_COUNT] = {
    [RT_TRACK_STATES] = {"states", 0},
    [RT_TRACK_GVL] = {"gvl", 1},
    [RT_TRACK_GC] = {"gc", 2},
    [RT_TRACK_SPANS] = {"spans", 3},
    [RT_TRACK_SAMPLES] = {"samples", 4},
    [RT_TRACK_COUNTS] = {"samples", 4},
    [RT_TRACK_CALLS] = {"calls", 5},
    [RT_TRACK_OTHER_FIBERS] = {"calls", 6},
    [RT_TRACK_SYSCALLS] = {"syscalls", 7},
    [RT_TRACK_KERNEL] = {"kernel", 8},
    [RT_TRACK_MOMENTS] = {"moments", 9},
};

int rt_compare_lanes(const void *first, const void *second)
{
    const struct rt_lane *left = first;
    const struct rt_lane *right = second;
    if (left->thread != right->thread)
        return left->thread < right->thread ? -1 : 1;
    if (left->kind != right->kind)
        return lane_kinds[left->kind].place - lane_kinds[right->kind].place;
    if (left->counter && right->counter)
        return strcmp(left->counter, right->counter);
    if (left->counter || right->counter)
        return left->counter ? 1 : -1;
    return (left->number > right->number) - (left->number < right->number);
}

struct writer {
    struct rt_buffer *out;
    const struct rt_overview *overview;
    const struct rt_analysis *analysis;
    const struct rt_summary *summary;
    struct rt_buffer text; /* the string being put together */
    size_t items;          /* in the list being written */
};

static void open_list(struct writer *writer, const char *key)
{
    rt_buffer_printf(writer->out, ",\"%s\":[", key);
    writer->items = 0;
}

static struct rt_buffer *next_item(struct writer *writer)
{
    rt_buffer_put_string(writer->out, writer->items++ ? "," : "");
    return writer->out;
}

static void add_string(struct writer *writer, uint32_t string)
{
    struct rt_text text = rt_names_text(&writer->analysis->names, string);
    rt_buffer_put(&writer->text, text.bytes, text.size);
}

static void put_text(struct writer *writer)
{
    rt_escape_json(writer->out, writer->text.bytes, writer->text.size);
    writer->text.size = 0;
}

/* The text is its value. */
static void put_fact(struct writer *writer, struct rt_text name)
{
    rt_buffer_put_byte(next_item(writer), '[');
    rt_escape_json(writer->out, name.bytes, name.size);
    rt_buffer_put_byte(writer->out, ',');
    put_text(writer);
    rt_buffer_put_byte(writer->out, ']');
}

static void add_option(struct rt_buffer *text, const char *name, const char *value)
{
    if (!value)
        return;
    rt_buffer_printf(text, "%s--%s%s", text->size ? " " : "", name, *value ? " " : "");
    if (*value)
        rt_escape_shell(text, value);
}

static struct rt_figure format_seconds(uint64_t time)
{
    struct rt_figure figure;
    snprintf(figure.text, sizeof figure.text, "%.13gs", (double)time / RT_SECOND);
    return figure;
}

static void put_selection(struct writer *writer)
{
    const struct rt_selection *selection = &writer->analysis->selection;
    struct rt_buffer *text = &writer->text;
    if (selection->since)
        add_option(text, "since", format_seconds(selection->since).text);
    if (selection->until)
        add_option(text, "until", format_seconds(selection->until).text);
    if (selection->pid)
        rt_buffer_printf(text, "%s--pid %" PRIu64, text->size ? " " : "", selection->pid);
    add_option(text, "thread", selection->thread);
    add_option(text, "focus", selection->focus);
    add_option(text, "ignore", selection->ignore);
    add_option(text, "lines", selection->lines ? "" : NULL);
    add_option(text, "classes", selection->classes ? "" : NULL);
    if (text->size)
        put_fact(writer, rt_text_of("selection"));
}

static void put_facts(struct writer *writer)
{
    const struct rt_summary *summary = writer->summary;
    open_list(writer, "facts");
    put_selection(writer);
    if (summary->run_count > 1) {
        rt_buffer_printf(&writer->text, "%zu, shown one after another", summary->run_count);
        put_fact(writer, rt_text_of("runs"));
    }
    if (summary->run_count && summary->runs[0].sample_period) {
        rt_buffer_printf(&writer->text, "%.4g Hz",
                         (double)RT_SECOND / (double)summary->runs[0].sample_period);
        put_fact(writer, rt_text_of("sampled at"));
    }
    for (int is_user = 1; is_user >= 0; is_user--) {
        for (size_t index = 0; index < summary->meta_count; index++) {
            if ((summary->meta[index].scope == RT_META_USER) != is_user)
                continue;
            add_string(writer, summary->meta[index].value);
            put_fact(writer, rt_names_text(&writer->analysis->names, summary->meta[index].key));
        }
    }
    rt_buffer_put_byte(writer->out, ']');
}

/* `places` is by process, and gets the index, plus 1, of each that is listed. */
static void put_processes(struct writer *writer, uint32_t *places)
{
    const struct rt_summary *summary = writer->summary;
    for (size_t index = 0; index < summary->thread_count; index++)
        places[summary->threads[index].process] |= summary->threads[index].selected;
    open_list(writer, "processes");
    for (size_t index = 0; index < summary->process_count; index++) {
        const struct rt_process_summary *process = &summary->processes[index];
        if (!places[index] && rt_selection_picks_threads(&writer->analysis->selection))
            continue;
        rt_buffer_printf(next_item(writer), "{\"pid\":%" PRIu32 ",\"command\":", process->pid);
        places[index] = (uint32_t)writer->items;
        rt_put_json_string(writer->out, &writer->analysis->names, process->command);
        rt_buffer_put_string(writer->out, ",\"runtime\":");
        add_string(writer, process->runtime);
        rt_buffer_put_string(&writer->text, process->jit ? " with " : "");
        add_string(writer, process->jit);
        put_text(writer);
        rt_buffer_put_byte(writer->out, '}');
    }
    rt_buffer_put_byte(writer->out, ']');
}

/* `places` is by thread, and gets the index of each that is listed. */
static void put_threads(struct writer *writer, const uint32_t *process_places, uint32_t *places)
{
    static const char *const keys[RT_STATE_COUNT] = {"cpu", "gc", "gvlWait", "blocked", "runnable"};
    const struct rt_summary *summary = writer->summary;
    const struct rt_thread_summary *times =
        writer->overview->times ? writer->overview->times : summary->threads;
    open_list(writer, "threads");
    for (size_t index = 0; index < summary->thread_count; index++) {
        const struct rt_thread_summary *thread = &summary->threads[index];
        if (!thread->selected)
            continue;
        places[index] = (uint32_t)writer->items;
        rt_buffer_printf(next_item(writer), "{\"process\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"name\":",
                         process_places[thread->process] - 1, thread->tid);
        rt_put_json_string(writer->out, &writer->analysis->names, thread->name);
        for (int state = 0; state < RT_STATE_COUNT; state++)
            rt_buffer_printf(writer->out, ",\"%s\":%" PRIu64, keys[state], times[index].time[state]);
        rt_buffer_put_byte(writer->out, '}');
    }
    rt_buffer_put_byte(writer->out, ']');
}

static void put_lanes(struct writer *writer, const uint32_t *thread_places)
{
    open_list(writer, "lanes");
    for (size_t index = 0; index < writer->overview->lane_count; index++) {
        const struct rt_lane *lane = &writer->overview->lanes[index];
        rt_buffer_printf(next_item(writer),
                         "{\"thread\":%" PRIu32 ",\"kind\":\"%s\",\"depth\":%" PRIu32 ",\"label\":",
                         thread_places[lane->thread], lane->counter ? "counter" : lane_kinds[lane->kind].name,
                         RT_MAX(lane->depth, 1));
        if (lane->counter)
            rt_buffer_put_string(&writer->text, lane->counter);
        else if (lane->kind == RT_TRACK_OTHER_FIBERS)
            rt_buffer_put_string(&writer->text, "other fibers");
        else if (lane->number && lane->kind == RT_TRACK_SPANS)
            rt_buffer_printf(&writer->text, "spans %" PRIu32, lane->number + 1);
        else if (lane->number && lane->kind == RT_TRACK_CALLS)
            rt_buffer_printf(&writer->text, "fiber %" PRIu32, lane->number);
        put_text(writer);
        rt_buffer_put_byte(writer->out, '}');
    }
    rt_buffer_put_byte(writer->out, ']');
}

static void put_profile_type(struct writer *writer, enum rt_profile_kind kind)
{
    const bool *more = writer->overview->is_untimed;
    bool is_untimed = writer->summary->amounts[kind].untimed || (more && more[kind]);
    rt_json_profile_type(next_item(writer), kind, rt_profile_is_timed(kind) && !is_untimed);
}

static void put_profiles(struct writer *writer)
{
    enum rt_profile_kind first =
        writer->overview->first_profile ? writer->overview->first_profile : writer->analysis->profile.kind;
    open_list(writer, "profiles");
    if (writer->analysis->recorded[first])
        put_profile_type(writer, first);
    for (enum rt_profile_kind kind = RT_PROFILE_CPU; kind < RT_PROFILE_KIND_COUNT; kind++)
        if (kind != first && writer->analysis->recorded[kind])
            put_profile_type(writer, kind);
    rt_buffer_put_byte(writer->out, ']');
}

static void put_lost(struct writer *writer)
{
    const struct rt_tallies *lost = &writer->summary->lost;
    open_list(writer, "lost");
    for (size_t index = 0; index < lost->count; index++) {
        rt_buffer_put_byte(next_item(writer), '[');
        rt_put_json_string(writer->out, &writer->analysis->names, (uint32_t)lost->items[index].id);
        rt_buffer_printf(writer->out, ",%" PRIu64 "]", lost->items[index].count);
    }
    rt_buffer_put_byte(writer->out, ']');
}

__attribute__((format(printf, 2, 3))) static void warn(struct writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    rt_buffer_vprintf(&writer->text, format, arguments);
    va_end(arguments);
    next_item(writer);
    put_text(writer);
}

/* The name of a damaged file is left out: the page may be passed on, and the capture may be redacted. */
static void warn_of_damage(struct writer *writer)
{
    const struct rt_summary *summary = writer->summary;
    size_t kept = rt_summary_damage_kept(summary);
    for (size_t index = 0; index < kept; index++) {
        const struct rt_damage *damage = &summary->damage[index].damage;
        bool is_at_end = damage->kind == RT_DAMAGE_UNFINISHED || damage->kind == RT_DAMAGE_CUT;
        if (!(writer->overview->is_live && is_at_end && index + 2 >= summary->damage_count))
            warn(writer, "Part of the capture is missing: %s.", damage->description);
    }
    if (kept < summary->damage_count)
        warn(writer, "It is damaged in %s more places.", rt_format_count(summary->damage_count - kept).text);
}

static void warn_of_untimed(struct writer *writer)
{
    const struct rt_selection *selection = &writer->analysis->selection;
    for (enum rt_profile_kind kind = RT_PROFILE_CPU; kind < RT_PROFILE_KIND_COUNT; kind++)
        if ((selection->since || selection->until) && writer->summary->amounts[kind].untimed)
            warn(writer,
                 "The %s profile has imported stacks without a time, which a range of time leaves out.",
                 rt_profile_type(kind)->name);
}

static void put_warnings(struct writer *writer)
{
    const struct rt_summary *summary = writer->summary;
    open_list(writer, "warnings");
    warn_of_damage(writer);
    warn_of_untimed(writer);
    for (size_t index = 0; index < RT_MIN(summary->notices.count, MOST_NOTICES); index++) {
        const char *notice =
            rt_names_text(&writer->analysis->names, (uint32_t)summary->notices.items[index].id).bytes;
        bool is_converters = strncmp(notice, RT_CONVERTER_NOTICE, strlen(RT_CONVERTER_NOTICE)) == 0;
        warn(writer, "%s%s", is_converters ? "" : "The recorder said: ", notice);
    }
    if (summary->notices.count > MOST_NOTICES)
        warn(writer, "There are more notices, which rt-analyze info lists.");
    if (summary->returning_runs)
        warn(writer, "Parts of one recording overlap or are out of order, so some time may count twice.");
    if (summary->events[RT_EVENT_UNKNOWN])
        warn(writer, "Skipped %s events of kinds that this version doesn't know.",
             rt_format_count(summary->events[RT_EVENT_UNKNOWN]).text);
    const struct rt_buffer *more = writer->overview->warnings;
    struct rt_text lines = {more ? more->bytes : NULL, more ? more->size : 0};
    for (struct rt_text line; rt_text_next_item(&lines, '\n', &line);)
        rt_escape_json(next_item(writer), line.bytes, line.size);
    rt_buffer_put_byte(writer->out, ']');
}

static void put_heading(struct writer *writer)
{
    const struct rt_overview *overview = writer->overview;
    const struct rt_run_summary *run = writer->summary->run_count ? writer->summary->runs : NULL;
    struct rt_buffer *out = writer->out;
    rt_buffer_put_string(out, "{\"title\":");
    rt_escape_json(out, overview->title.bytes, overview->title.size);
    rt_buffer_printf(out,
                     ",\"live\":%s,\"complete\":%s,\"begin\":%" PRIu64 ",\"end\":%" PRIu64 ",\"started\":",
                     overview->is_live ? "true" : "false", writer->summary->damage_count ? "false" : "true",
                     overview->begin, overview->end);
    if (run && run->origin_unix)
        rt_put_number(out, run->origin_unix / RT_MILLISECOND + run->start / RT_MILLISECOND);
    else
        rt_buffer_put_string(out, "null");
    rt_buffer_printf(out, ",\"sampled\":%s", writer->summary->events[RT_EVENT_SAMPLE] ? "true" : "false");
    if (overview->pauses)
        rt_buffer_printf(out,
                         ",\"gc\":{\"count\":%" PRIu64 ",\"majorCount\":%" PRIu64 ",\"pause\":%" PRIu64 "}",
                         overview->pauses->cycles, overview->pauses->major_cycles, overview->pauses->time);
    else
        rt_buffer_put_string(out, ",\"gc\":null");
}

void rt_json_overview(struct rt_buffer *out, const struct rt_overview *overview)
{
    const struct rt_summary *summary = &overview->analysis->summary;
    struct writer writer = {out, overview, overview->analysis, summary};
    uint32_t *places = rt_allocate(summary->process_count + summary->thread_count, sizeof *places);
    if (!places) {
        out->failed = true;
        return;
    }
    put_heading(&writer);
    put_facts(&writer);
    put_processes(&writer, places);
    put_threads(&writer, places, places + summary->process_count);
    put_lanes(&writer, places + summary->process_count);
    put_profiles(&writer);
    put_lost(&writer);
    put_warnings(&writer);
    rt_buffer_put_string(out, ",\"comparison\":");
    if (overview->comparison)
        rt_buffer_put(out, overview->comparison->bytes, overview->comparison->size);
    rt_buffer_put_string(out, overview->comparison ? "}" : "null}");
    out->failed |= writer.text.failed;
    rt_buffer_free(&writer.text);
    rt_free(places);
}

static void put_place(struct rt_buffer *out, const struct rt_names *names, uint32_t location, bool with_line)
{
    struct rt_buffer label = {0};
    rt_names_label(names, location, with_line, &label);
    rt_buffer_put_string(out, "in ");
    rt_buffer_put(out, label.bytes, label.size);
    out->failed |= label.failed;
    rt_buffer_free(&label);
}

void rt_describe_call(struct rt_buffer *out, const struct rt_names *names,
                      const struct rt_slice_detail *detail)
{
    if (detail->error)
        rt_buffer_printf(out, "failed with %s ", rt_names_text(names, detail->error).bytes);
    else if (detail->has_result)
        rt_buffer_printf(out, "returned %" PRId64 " ", detail->result);
    put_place(out, names, detail->caller, true);
}

void rt_describe_moment(struct rt_buffer *out, const struct rt_names *names, const struct rt_moment *moment)
{
    size_t name_size = rt_moment_name(moment).size;
    if (moment->kind == RT_EVENT_LOG) {
        rt_buffer_put(out, moment->text.bytes, moment->text.size);
    } else if (moment->kind == RT_EVENT_COUNTER) {
        rt_buffer_printf(out, "%.15g", moment->value);
    } else if (moment->kind == RT_EVENT_RAISE) {
        rt_buffer_put_string(out, "raised ");
        put_place(out, names, (uint32_t)moment->place, false);
    } else if (moment->kind == RT_EVENT_PROBE) {
        if (name_size < moment->text.size) {
            rt_buffer_put(out, moment->text.bytes + name_size + 1, moment->text.size - name_size - 1);
            rt_buffer_put_byte(out, ' ');
        }
        put_place(out, names, (uint32_t)moment->place, true);
    }
}

/* Its name is printable already, and rt_names_add_label would escape it again. */
uint32_t rt_moment_location(struct rt_names *names, const struct rt_moment *moment, struct rt_map *known)
{
    struct rt_function function = {
        rt_names_add_text(names, moment->kind == RT_EVENT_LOG ? rt_text_of("log") : rt_moment_name(moment)),
        .category = moment->kind == RT_EVENT_PROBE ? RT_CATEGORY_PROBE : RT_CATEGORY_OTHER};
    uint64_t key = rt_pair(function.category, function.name);
    uint32_t location = rt_map_get(known, key);
    if (location)
        return location;
    location = rt_names_add_location(names, rt_names_append_function(names, function), 0, 0);
    return names->failed || rt_map_put(known, key, location) ? 0 : location;
}
