#include "analysis.h"

#include "amounts.h"
#include "budget.h"
#include "chart.h"
#include "crew.h"
#include "fail.h"
#include "passing.h"
#include "seam.h"
#include "seeking.h"
#include "traced.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_BUILT_IN_FRAMES 64

/* The ways to get ahead in one input. */
struct shortcuts {
    uint64_t size; /* 0 unless it is a regular file */
    struct rt_passing passing;
    struct rt_crew crew;
};

static int explain(const struct rt_reading *reading, int failure, struct rt_error *error)
{
    const char *spooled = reading->request->needs.write_group ? "list of stacks" : "timeline";
    switch (failure) {
    case 0:
        return 0;
    case -ENOMEM:
        return rt_fail_memory(error);
    case -EOVERFLOW:
        return rt_fail(error, failure,
                       "its times or counts add up to more than 2^63, which no real capture's do");
    case -ERANGE:
        return rt_fail(error, failure, RT_TOO_DEEP_MESSAGE);
    case -E2BIG:
        return rt_fail(error, failure,
                       "the %s is far too large for a capture of this size; choose a part with --since and "
                       "--until, or allow more with --max-memory",
                       spooled);
    default:
        return rt_fail(error, failure, "can't keep the %s in %s: %s; set TMPDIR to another folder", spooled,
                       rt_spool_directory(), strerror(-failure));
    }
}

static int take_chunk(struct rt_reading *reading, struct shortcuts *shortcuts, struct rt_event *event)
{
    int result = rt_crew_meet(&shortcuts->crew, reading, event);
    if (result <= 0)
        return result;
    if (event->kind != RT_EVENT_CHUNK)
        return rt_reading_take(reading, event);
    result = rt_passing_arrive(&shortcuts->passing, reading, event->chunk->offset);
    if (result)
        return RT_MIN(result, 0);
    result = rt_reading_take(reading, event);
    if (!result)
        result = rt_passing_enter(&shortcuts->passing, reading);
    bool has_left = rt_reader_offset(reading->reader) != event->chunk->offset + event->chunk->size;
    if (!result && !has_left)
        rt_crew_plan(&shortcuts->crew, reading, event->chunk,
                     RT_MIN(shortcuts->size, rt_passing_next_stop(&shortcuts->passing)));
    return result;
}

static int read_events(struct rt_reading *reading, struct shortcuts *shortcuts, struct rt_error *error)
{
    struct rt_event event;
    int result;
    while ((result = rt_reader_next(reading->reader, &event, error)) > 0) {
        result = event.kind == RT_EVENT_CHUNK ? take_chunk(reading, shortcuts, &event)
                                              : rt_reading_take(reading, &event);
        if (result)
            return explain(reading, result, error);
    }
    return result ? result
                  : explain(reading, rt_passing_arrive(&shortcuts->passing, reading, UINT64_MAX), error);
}

static int read_descriptor(struct rt_reading *reading, int fd, struct rt_error *error)
{
    const struct rt_input *input = reading->input;
    int result = rt_reader_new(fd, &reading->reader, error);
    if (result)
        return result;
    struct shortcuts shortcuts = {input->source || input->size ? 0 : rt_seekable_size(fd), .crew.fd = fd};
    rt_reader_read_from(reading->reader, input->source, input->context);
    rt_reader_stop_at(reading->reader, input->size);
    if (shortcuts.size) {
        rt_reader_seek(reading->reader, 0, NULL);
        rt_crew_assist(reading);
        rt_passing_start(&shortcuts.passing, reading, fd, shortcuts.size);
    }
    result = read_events(reading, &shortcuts, error);
    reading->has_shared_memory |= shortcuts.crew.has_worked;
    rt_crew_free(&shortcuts.crew);
    rt_passing_free(&shortcuts.passing);
    reading->analysis->summary.bytes += rt_reader_offset(reading->reader);
    rt_reader_free(reading->reader);
    reading->reader = NULL;
    return result;
}

static int read_input(struct rt_reading *reading, const struct rt_input *input, struct rt_error *error)
{
    int fd = input->fd >= 0 || input->source ? input->fd : open(input->name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && !input->source) {
        int code = rt_errno();
        return rt_fail(error, code, "can't open %s: %s", input->name, strerror(-code));
    }
    reading->input = input;
    int result = read_descriptor(reading, fd, error);
    if (fd != input->fd)
        close(fd);
    return result ? rt_fail(error, result, "%s: %s", input->name, error->message) : 0;
}

static void move_first(uint32_t *links, uint32_t *from, uint32_t *to)
{
    uint32_t row = *from;
    *from = links[row];
    links[row] = *to;
    *to = row;
}

/* Rows of calls come in the order in which a cache lets go of them, which depends on where a reading began.
 */
static int order_rows(struct rt_analysis *analysis)
{
    struct rt_profile *profile = &analysis->profile;
    struct rt_profile ordered = {.kind = profile->kind, .by_thread = profile->by_thread};
    uint32_t *heads =
        rt_allocate(RT_MAX(analysis->stacks.count, analysis->summary.thread_count), sizeof *heads);
    uint32_t *links = rt_allocate(profile->row_count + 1, sizeof *links);
    int result = heads && links ? 0 : -ENOMEM;
    /* A list for each thread is dealt out into a list for each stack. */
    uint32_t all = 0;
    for (uint32_t row = 1; !result && row <= profile->row_count; row++) {
        links[row] = heads[profile->rows[row - 1].thread];
        heads[profile->rows[row - 1].thread] = row;
    }
    for (size_t thread = 0; !result && thread < analysis->summary.thread_count; thread++)
        while (heads[thread])
            move_first(links, &heads[thread], &all);
    while (all)
        move_first(links, &all, &heads[profile->rows[all - 1].stack]);
    for (uint32_t stack = 0; !result && stack < analysis->stacks.count; stack++)
        for (uint32_t row = heads[stack]; !result && row; row = links[row])
            result = rt_profile_add(&ordered, &profile->rows[row - 1]);
    rt_profile_free(profile);
    *profile = ordered;
    rt_free(heads);
    rt_free(links);
    return result;
}

void rt_analysis_list_recorded(struct rt_analysis *analysis)
{
    const uint64_t *events = analysis->summary.events;
    bool *recorded = analysis->recorded;
    recorded[RT_PROFILE_WALL] = recorded[RT_PROFILE_CPU];
    recorded[RT_PROFILE_CALL_COUNT] = recorded[RT_PROFILE_CALLS];
    recorded[RT_PROFILE_ALLOC] |= events[RT_EVENT_ALLOC] != 0;
    recorded[RT_PROFILE_RETAINED] |= events[RT_EVENT_RETAINED] != 0;
    recorded[RT_PROFILE_MALLOC] |= events[RT_EVENT_MALLOC] != 0;
    recorded[RT_PROFILE_LEAKED] |= events[RT_EVENT_LEAKED] != 0;
    recorded[RT_PROFILE_RAISE] |= events[RT_EVENT_RAISE] != 0;
    recorded[RT_PROFILE_SPANS] |= events[RT_EVENT_SPAN_BEGIN] || events[RT_EVENT_SPAN_END];
    recorded[RT_PROFILE_SYSCALLS] |= events[RT_EVENT_SYSCALL] != 0;
    recorded[RT_PROFILE_PROBES] |= events[RT_EVENT_PROBE] != 0;
    for (enum rt_profile_kind kind = RT_PROFILE_CPU; kind < RT_PROFILE_KIND_COUNT; kind++)
        recorded[kind] |= rt_summary_imports(&analysis->summary, kind);
    analysis->traces_gc |= events[RT_EVENT_GC] != 0;
    analysis->traces_kernel |= events[RT_EVENT_KERNEL_STACK] != 0;
}

static int finish(struct rt_reading *reading)
{
    struct rt_analysis *analysis = reading->analysis;
    struct rt_profile *profile = &analysis->profile;
    if (reading->replay.run)
        rt_replay_end_run(&reading->replay);
    if (profile->kind == RT_PROFILE_DEFAULT)
        profile->kind = RT_PROFILE_CPU;
    rt_analysis_list_recorded(analysis);
    rt_sorter_finish(&analysis->kernel_stacks);
    int result = rt_reading_failure(reading, 0);
    if (!result)
        result = rt_summary_finish(&analysis->summary, &analysis->selection);
    if (!result && reading->replay.origin == RT_FROM_CALLS && rt_seam_suits(reading) &&
        !reading->replay.needs.costs_only)
        result = order_rows(analysis);
    if (!result && rt_selection_picks_threads(&analysis->selection))
        result = rt_profile_select(profile, &analysis->summary, reading->replay.needs.by_thread);
    if (!result && reading->replay.origin == RT_FROM_OBJECTS)
        result = rt_objects_finish(&reading->replay);
    if (!result)
        result = rt_collector_finish(&reading->replay);
    if (!result)
        result = rt_hits_list(&analysis->hits, &reading->replay.hit_sums, &analysis->summary);
    if (!result && reading->replay.sweep)
        result = rt_sweep_finish(reading->replay.sweep, &analysis->spans);
    if (!result && reading->request->needs.timeline == RT_TIMELINE_ALL &&
        (rt_profile_type(profile->kind)->unit != RT_UNIT_NANOSECONDS || rt_profile_is_timeless(analysis)))
        result = rt_chart_counts(analysis);
    else if (!result && reading->replay.needs.timeline &&
             rt_keeps_times(profile->kind, reading->replay.needs.timeline))
        result = rt_timeline_finish(&analysis->timeline, &analysis->summary,
                                    reading->replay.origin == RT_FROM_CALLS);
    else
        rt_timeline_free(&analysis->timeline);
    return !result && profile->kind == RT_PROFILE_SPANS ? rt_span_profile_finish(&reading->replay) : result;
}

/* `*is_worth_repeating` if it was short of memory that other threads had taken. */
static int run(const struct rt_request *request, struct rt_analysis **analysis, bool *is_worth_repeating,
               struct rt_error *error)
{
    struct rt_reading reading;
    int result = rt_reading_start(&reading, request, error);
    for (size_t index = 0; !result && index < request->input_count; index++)
        result = read_input(&reading, &request->inputs[index], error);
    result = result ? result : explain(&reading, finish(&reading), error);
    *is_worth_repeating = result == -ENOMEM && reading.has_shared_memory;
    *analysis = result ? NULL : reading.analysis;
    if (!result)
        reading.analysis = NULL;
    rt_reading_free(&reading);
    return result;
}

static bool can_be_read_again(const struct rt_input *input)
{
    struct stat status;
    if (input->source || input->size)
        return false;
    return input->fd >= 0 ? rt_seekable_size(input->fd)
                          : stat(input->name, &status) == 0 && S_ISREG(status.st_mode);
}

int rt_analyze(const struct rt_request *request, struct rt_analysis **analysis, struct rt_error *error)
{
    struct rt_request own = *request;
    for (size_t index = 0; own.jobs > 1 && index < own.input_count; index++)
        own.jobs = can_be_read_again(&own.inputs[index]) ? own.jobs : 1;
    bool is_worth_repeating;
    int result = run(&own, analysis, &is_worth_repeating, error);
    own.jobs = 1;
    return is_worth_repeating ? run(&own, analysis, &is_worth_repeating, error) : result;
}

void rt_analysis_free(struct rt_analysis *analysis)
{
    if (!analysis)
        return;
    rt_names_free(&analysis->names);
    rt_stacks_free(&analysis->stacks);
    rt_summary_free(&analysis->summary);
    rt_profile_free(&analysis->profile);
    rt_timeline_free(&analysis->timeline);
    rt_free(analysis->condensed);
    rt_tallies_free(&analysis->classes);
    rt_tallies_free(&analysis->requests);
    rt_pauses_free(&analysis->pauses);
    rt_span_sums_free(&analysis->spans);
    rt_hits_free(&analysis->hits);
    rt_sorter_free(&analysis->kernel_stacks);
    rt_free(analysis);
}

struct rt_text rt_analysis_class_name(const struct rt_analysis *analysis, uint32_t location)
{
    struct rt_text name =
        rt_names_text(&analysis->names, rt_names_function_at(&analysis->names, location)->name);
    return (struct rt_text){name.bytes + 1, name.size - 2};
}

static bool is_built_in(const struct rt_names *names, uint32_t location)
{
    const struct rt_function *function = rt_names_function_at(names, location);
    return function->category == RT_CATEGORY_C || function->category == RT_CATEGORY_GC ||
           (function->category == RT_CATEGORY_STDLIB && rt_names_text(names, function->file).bytes[0] == '<');
}

uint32_t rt_analysis_own_code(const struct rt_analysis *analysis, uint32_t stack)
{
    const struct rt_node *nodes = analysis->stacks.nodes;
    uint32_t node = stack;
    for (int step = 0; node && step < MOST_BUILT_IN_FRAMES; step++, node = nodes[node].parent)
        if (!is_built_in(&analysis->names, nodes[node].location))
            return node;
    return stack;
}
