#include "frontend.h"

#include "amounts.h"
#include "budget.h"
#include "console.h"
#include "fail.h"
#include "processors.h"
#include "traced.h"

#include <inttypes.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* A capture earns memory as it is read, so that a large one has room and a small bomb has none. */
#define BASE_BUDGET (UINT64_C(224) << 20)
#define BUDGET_PER_BYTE 512

#define PROGRESS_INTERVAL (250 * RT_MILLISECOND)
#define MOST_LISTED 8
#define MOST_JOBS 256

#define FIELD(name) offsetof(struct rt_frontend, name)

static int parse_jobs(const char *value, void *field, struct rt_error *error)
{
    uint64_t *jobs = field;
    return rt_parse_count(value, jobs) && *jobs && *jobs <= MOST_JOBS
               ? 0
               : rt_fail(error, -EINVAL, "expected a number from 1 to %d", MOST_JOBS);
}

static const struct rt_option common_options[] = {
    {"max-memory", 0, "SIZE", rt_option_size, FIELD(max_memory),
     "use at most this much, such as 2G\n(default: in proportion to the captures' size)"},
    {"jobs", 'j', "N", parse_jobs, FIELD(jobs),
     "work with up to this many threads (default: one for each processor)"},
    {"help", 'h', NULL, rt_option_flag, FIELD(help), "show this help"},
    {"version", 'V', NULL, rt_option_flag, FIELD(version), "show the version"},
    {0},
};

bool rt_frontend_start(struct rt_frontend *frontend, int argc, char **argv, int *status)
{
    rt_console_open(frontend->program);
    /* Names are UTF-8 whatever the user's locale, and regular expressions should see their characters. */
    setlocale(LC_CTYPE, "C.UTF-8");
    /* These would kill the program before it could clean up or explain. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct rt_option_group groups[4] = {frontend->options, frontend->more_options};
    size_t group_count = frontend->more_options.options ? 2 : 1;
    groups[group_count++] = (struct rt_option_group){"Selection", rt_selection_options, &frontend->selection};
    groups[group_count++] = (struct rt_option_group){"Other options", common_options, frontend};
    struct rt_error error;
    frontend->operands = argv + 1;
    *status = RT_STATUS_ERROR;
    if (argc < 2) {
        frontend->print_usage(stderr);
        fprintf(stderr, "\n%s --help lists the options.\n", frontend->program);
        return false;
    }
    if (rt_options_parse(groups, group_count, argc, argv, false, &error) < 0) {
        rt_say("%s", error.message);
        return false;
    }
    *status = RT_STATUS_DONE;
    if (frontend->help) {
        frontend->print_usage(stdout);
        rt_options_print(groups, group_count, stdout);
    } else if (frontend->version) {
        printf("%s %s\n", frontend->program, RT_VERSION);
    }
    if (fflush(stdout) || ferror(stdout))
        *status = rt_frontend_finish(&(struct rt_output){.fd = -1}, NULL, rt_errno());
    return !frontend->help && !frontend->version;
}

static bool progress_is_due(void)
{
    static uint64_t due;
    uint64_t now = rt_now();
    if (now < due)
        return false;
    bool is_first = !due;
    due = now + PROGRESS_INTERVAL;
    return !is_first;
}

static void set_budget(uint64_t max_memory, uint64_t bytes_read)
{
    uint64_t budget = BASE_BUDGET + BUDGET_PER_BYTE * bytes_read;
#ifdef _SC_PHYS_PAGES
    long pages = sysconf(_SC_PHYS_PAGES);
    long page_size = sysconf(_SC_PAGESIZE);
    if (pages > 0 && page_size > 0)
        budget = RT_MIN(budget, (uint64_t)pages * (uint64_t)page_size / 4 * 3);
#endif
    budget = max_memory ? max_memory : budget;
    rt_budget_set((size_t)RT_MIN(budget, SIZE_MAX));
}

void rt_frontend_set_budget(const struct rt_frontend *frontend, uint64_t bytes)
{
    set_budget(frontend->max_memory, bytes);
}

struct progress {
    uint64_t max_memory;
    uint64_t size;    /* of all inputs; 0 if unknown */
    uint64_t earlier; /* what was read for an analysis that is still in memory */
};

static void show_reading(uint64_t bytes, void *context)
{
    const struct progress *progress = context;
    set_budget(progress->max_memory, progress->earlier + bytes);
    if (!progress_is_due())
        return;
    if (bytes <= progress->size)
        rt_status("Reading: %s of %s", rt_format_share(bytes, progress->size).text,
                  rt_format_size(progress->size).text);
    else
        rt_status("Reading: %s", rt_format_size(bytes).text);
}

static void say_out_of_memory(void)
{
    if (rt_budget_exceeded())
        rt_say("this needs more than the memory budget of %s\n"
               "If you trust the file, allow more with --max-memory, such as --max-memory 8G.",
               rt_format_size(rt_budget_limit()).text);
    else
        rt_say("out of memory");
}

void rt_frontend_say_failure(int result, const struct rt_error *error)
{
    rt_status_clear();
    if (result == -ENOMEM)
        say_out_of_memory();
    else
        rt_say("%s", error->message);
}

static int list_inputs(char **operands, struct rt_input *inputs, struct rt_error *error)
{
    bool has_stdin = false;
    for (; *operands; operands++) {
        bool is_stdin = strcmp(*operands, "-") == 0;
        if (is_stdin && (has_stdin || isatty(STDIN_FILENO)))
            return rt_fail(error, -EINVAL, "'-' reads a capture from standard input, which %s",
                           has_stdin ? "can be read only once"
                                     : "is a terminal; pipe one in, or name a file");
        has_stdin |= is_stdin;
        *inputs++ =
            is_stdin ? (struct rt_input){"standard input", STDIN_FILENO} : (struct rt_input){*operands, -1};
    }
    return 0;
}

static size_t count_operands(const struct rt_frontend *frontend)
{
    size_t count = 0;
    while (frontend->operands[count])
        count++;
    return count;
}

unsigned rt_frontend_jobs(const struct rt_frontend *frontend)
{
    return frontend->jobs ? (unsigned)frontend->jobs : RT_MIN(rt_processor_count(), MOST_JOBS);
}

struct rt_request rt_frontend_request(const struct rt_frontend *frontend, const struct rt_needs *needs,
                                      uint64_t earlier)
{
    static struct progress progress;
    progress = (struct progress){.max_memory = frontend->max_memory, .earlier = earlier};
    set_budget(frontend->max_memory, earlier);
    size_t count = count_operands(frontend);
    for (const struct rt_input *input = frontend->inputs; input < frontend->inputs + count; input++) {
        struct stat status;
        if ((input->fd < 0 ? stat(input->name, &status) : fstat(input->fd, &status)) == 0 &&
            S_ISREG(status.st_mode))
            progress.size += (uint64_t)status.st_size;
        /* Standard input begins wherever the shell left it. */
        if (input->fd > STDIN_FILENO)
            lseek(input->fd, 0, SEEK_SET);
    }
    return (struct rt_request){frontend->inputs,
                               count,
                               frontend->selection,
                               *needs,
                               show_reading,
                               &progress,
                               .jobs = rt_frontend_jobs(frontend)};
}

/* Asking for a profile of events that weren't recorded is a mistake, but a run may be too short for a sample.
 */
static bool has_profile(const struct rt_analysis *analysis)
{
    enum rt_profile_kind wanted = analysis->selection.profile;
    const struct rt_profile_type *type = rt_profile_type(wanted);
    if (!wanted || analysis->recorded[wanted])
        return true;
    if (wanted == RT_PROFILE_LEAKED && analysis->recorded[RT_PROFILE_MALLOC]) {
        rt_say(
            "--profile leaked needs the list that is written when a process or a file ends, and this capture "
            "has none; rt-analyze info says what was lost or cut");
        return false;
    }
    struct rt_buffer others = {0};
    for (int kind = RT_PROFILE_CPU; kind < RT_PROFILE_KIND_COUNT; kind++)
        if (analysis->recorded[kind])
            rt_buffer_printf(&others, "%s%s", others.size ? ", " : "",
                             rt_profile_type((enum rt_profile_kind)kind)->name);
    const char *asked_by = type->trace ? type->trace : type->option;
    bool is_imported = type->origin == RT_FROM_AMOUNTS || analysis->summary.events[RT_EVENT_AMOUNT];
    bool is_mistake = others.size || asked_by || is_imported;
    if (is_imported)
        rt_say("there is no %s profile here%s%s", type->name, others.size ? "; the profiles are: " : "",
               rt_buffer_string(&others));
    else if (is_mistake)
        rt_say("--profile %s needs %s, and this capture has none; record %s%s%s%s", type->name, type->needs,
               type->trace    ? "with rt-record --trace "
               : type->option ? "with rt-record "
                              : "without rt-record's --rate 0",
               asked_by ? asked_by : "", others.size ? "\nIts profiles are: " : "",
               rt_buffer_string(&others));
    rt_buffer_free(&others);
    return !is_mistake;
}

static bool lacks_times(const struct rt_analysis *analysis)
{
    return (analysis->selection.since || analysis->selection.until) &&
           analysis->summary.amounts[analysis->profile.kind].untimed;
}

/* Once glibc has unmapped a large block, it takes others of that size from heaps that it seldom shrinks. What
 * each finished thread has freed would then stay with the process. Any fixed threshold ends that. */
static void keep_mapping_large_blocks(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
}

static struct rt_analysis *read_operands(const struct rt_frontend *frontend, const struct rt_needs *needs,
                                         uint64_t earlier)
{
    struct rt_frontend reader = *frontend;
    struct rt_input *listed = NULL;
    struct rt_analysis *analysis = NULL;
    struct rt_error error;
    int result = 0;
    if (!reader.inputs) {
        reader.inputs = listed = rt_allocate(count_operands(frontend), sizeof *listed);
        result = listed ? list_inputs(frontend->operands, listed, &error) : -ENOMEM;
    }
    if (!result) {
        struct rt_request request = rt_frontend_request(&reader, needs, earlier);
        keep_mapping_large_blocks();
        result = rt_analyze(&request, &analysis, &error);
    }
    if (!result && rt_needs_profile(needs) && lacks_times(analysis)) {
        result = rt_fail(&error, -EINVAL, RT_UNTIMED_MESSAGE);
        rt_analysis_free(analysis);
        analysis = NULL;
    }
    rt_free(listed);
    rt_status_clear();
    if (result)
        rt_frontend_say_failure(result, &error);
    return analysis;
}

/* Whoever recorded these is probably looking for them, and the default profile may be another. */
static void point_to_hits(const struct rt_analysis *analysis, const struct rt_needs *needs)
{
    static const struct {
        enum rt_event_kind event;
        enum rt_profile_kind profile;
        const char *noun;
        const char *advice;
    } hints[] = {
        {RT_EVENT_SYSCALL, RT_PROFILE_SYSCALLS, "system call", "--profile syscalls, or rt-analyze syscalls"},
        {RT_EVENT_PROBE, RT_PROFILE_PROBES, "probe hit", "--profile probes, or rt-analyze probes"},
        {RT_EVENT_KERNEL_STACK, RT_PROFILE_DEFAULT, "kernel stack", "rt-analyze errors"},
    };
    if (analysis->selection.profile || needs->timeline == RT_TIMELINE_ALL)
        return;
    for (size_t index = 0; index < RT_COUNT(hints); index++) {
        uint64_t count = analysis->summary.events[hints[index].event];
        if (count && analysis->profile.kind != hints[index].profile)
            rt_say("note: this is the %s profile; for the capture's %s %s%s, use %s",
                   rt_profile_type(analysis->profile.kind)->name, rt_format_count(count).text,
                   hints[index].noun, count == 1 ? "" : "s", hints[index].advice);
    }
}

struct rt_analysis *rt_frontend_read(const struct rt_frontend *frontend, const struct rt_needs *needs)
{
    struct rt_analysis *analysis = read_operands(frontend, needs, 0);
    if (!analysis || !rt_needs_profile(needs) || needs->states_only)
        return analysis;
    if (!frontend->shows_everything)
        point_to_hits(analysis, needs);
    if (has_profile(analysis))
        return analysis;
    rt_analysis_free(analysis);
    return NULL;
}

static void warn_of_gaps(const struct rt_analysis *analysis)
{
    const struct rt_summary *summary = &analysis->summary;
    for (size_t index = 0; index < RT_MIN(summary->damage_count, MOST_LISTED); index++)
        rt_say("warning: %s: %s", summary->damage[index].file, summary->damage[index].damage.description);
    for (size_t index = 0; index < RT_MIN(summary->lost.count, MOST_LISTED); index++) {
        const struct rt_tally *lost = &summary->lost.items[index];
        struct rt_text reason = rt_names_text(&analysis->names, lost->id);
        if (rt_text_is(reason, RT_IMPORT_SKIPPED))
            continue;
        rt_say("warning: %s %s %s: %s", rt_format_count(lost->count).text,
               lost->count == 1 ? "event was" : "events were",
               rt_text_is(reason, RT_HITS_WITHOUT_STACK) ? "recorded without a whole stack"
                                                         : "lost while recording",
               reason.bytes);
    }
    for (size_t index = 0; index < RT_MIN(summary->notices.count, MOST_LISTED); index++) {
        const char *notice = rt_names_text(&analysis->names, summary->notices.items[index].id).bytes;
        bool is_converters = strncmp(notice, RT_CONVERTER_NOTICE, strlen(RT_CONVERTER_NOTICE)) == 0;
        rt_say("warning: %s%s", is_converters ? "" : "the recorder said: ", notice);
    }
    if (summary->returning_runs)
        rt_say("warning: parts of one recording overlap or are out of order, so some time may count twice; "
               "rt-convert --to rtf joins them");
    if (summary->events[RT_EVENT_UNKNOWN])
        rt_say(
            "warning: skipped %s events of kinds that this version doesn't know; a newer rtrace shows them",
            rt_format_count(summary->events[RT_EVENT_UNKNOWN]).text);
    if (summary->damage_count > MOST_LISTED || summary->lost.count > MOST_LISTED ||
        summary->notices.count > MOST_LISTED)
        rt_say("warning: there is more; rt-analyze info lists it");
}

static void list_threads(const struct rt_analysis *analysis)
{
    const struct rt_summary *summary = &analysis->summary;
    struct rt_buffer list = {0};
    for (uint32_t index = 0; index < RT_MIN(summary->thread_count, MOST_LISTED); index++) {
        rt_buffer_printf(&list, "\n  pid %" PRIu32 ": ",
                         summary->processes[summary->threads[index].process].pid);
        rt_summary_thread_label(summary, &analysis->names, index, &list);
    }
    if (summary->thread_count > MOST_LISTED)
        rt_buffer_put_string(&list, "\n  and more, which rt-analyze threads lists");
    rt_say("warning: no thread matches %s; the capture has:%s",
           !analysis->selection.pid     ? "--thread"
           : analysis->selection.thread ? "--pid and --thread"
                                        : "--pid",
           rt_buffer_string(&list));
    rt_buffer_free(&list);
}

static void explain_emptiness(const struct rt_analysis *analysis, const struct rt_needs *needs)
{
    const struct rt_summary *summary = &analysis->summary;
    const struct rt_selection *selection = &analysis->selection;
    bool has_thread = false;
    uint64_t longest = 0;
    for (size_t index = 0; index < summary->thread_count; index++)
        has_thread |= summary->threads[index].selected;
    for (size_t index = 0; index < summary->run_count; index++)
        longest = RT_MAX(longest, summary->runs[index].end - summary->runs[index].start);

    if (summary->thread_count && !has_thread)
        list_threads(analysis);
    else if (selection->since && selection->since >= longest)
        rt_say("warning: nothing matches --since %s: the capture lasts %s",
               rt_format_duration(selection->since).text, rt_format_duration(longest).text);
    else if (needs->summary_only)
        return;
    else if (!rt_needs_profile(needs))
        rt_say("warning: no %s matches the selection", needs->write_group                   ? "kernel stack"
                                                       : needs->hits == RT_PROFILE_SYSCALLS ? "system call"
                                                       : needs->hits                        ? "probe hit"
                                                       : needs->spans                       ? "span"
                                                                                            : "pause");
    else
        rt_say("warning: nothing in the %s profile matches the selection%s%s",
               rt_profile_type(analysis->profile.kind)->name,
               selection->focus || selection->ignore
                   ? "\n--focus and --ignore match names, as rt-analyze top -n 0 lists them."
                   : "",
               analysis->profile.kind == RT_PROFILE_CPU ? "\n--profile wall includes the time spent waiting."
                                                        : "");
}

static bool finds_nothing(const struct rt_analysis *analysis, const struct rt_needs *needs)
{
    if (needs->pauses)
        return analysis->summary.events[RT_EVENT_GC] && !analysis->pauses.all.pauses;
    if (needs->spans)
        return analysis->summary.events[RT_EVENT_SPAN_BEGIN] && !analysis->spans.count;
    if (needs->write_group)
        return analysis->summary.events[RT_EVENT_KERNEL_STACK] && !analysis->hits.all.count;
    if (needs->hits)
        return analysis->recorded[needs->hits] && !analysis->hits.all.count;
    return rt_profile_is_empty(&analysis->profile);
}

static void warn_of_imports(const struct rt_analysis *analysis, const struct rt_needs *needs)
{
    const struct rt_summary *summary = &analysis->summary;
    const struct rt_amount_summary *shown = &summary->amounts[analysis->profile.kind];
    const struct rt_profile_type *type = rt_profile_type(analysis->profile.kind);
    if (!summary->events[RT_EVENT_AMOUNT] || !rt_needs_profile(needs))
        return;
    if (needs->states_only) {
        rt_say("warning: an imported profile has no thread states; rt-analyze top --thread gives a thread's "
               "total");
        return;
    }
    for (int kind = RT_PROFILE_CPU; kind < RT_PROFILE_KIND_COUNT && !analysis->selection.profile; kind++)
        if (summary->amounts[kind].primary && kind != (int)analysis->profile.kind)
            rt_say("note: this is the %s profile; there is also --profile %s", type->name,
                   rt_profile_type((enum rt_profile_kind)kind)->name);
    if (needs->timeline != RT_TIMELINE_ALL || !shown->untimed)
        return;
    if (rt_profile_is_timeless(analysis))
        rt_say("note: this imported profile has no order in time, so its stacks are laid out as in a flame "
               "graph");
    else if (type->unit == RT_UNIT_NANOSECONDS)
        rt_say("warning: the timeline lacks the imported stacks that have no time");
}

void rt_frontend_warn(const struct rt_analysis *analysis, const struct rt_needs *needs)
{
    warn_of_gaps(analysis);
    warn_of_imports(analysis, needs);
    if (analysis->spans_without_begin)
        rt_say("warning: left out %s spans whose beginning isn't in the capture",
               rt_format_count(analysis->spans_without_begin).text);
    if (analysis->spans_without_name)
        rt_say("warning: there are more than %s names of spans; %s spans are called [other spans]",
               rt_format_count(RT_MOST_SPAN_NAMES).text, rt_format_count(analysis->spans_without_name).text);
    if (analysis->profile.kind == RT_PROFILE_SPANS && analysis->timeline.crowded_out)
        rt_say("warning: the profile lacks %s spans that overlap %s others; rt-analyze spans counts all",
               rt_format_count(analysis->timeline.crowded_out).text, rt_format_count(RT_SPAN_TRACKS).text);
    if (finds_nothing(analysis, needs) && rt_selection_narrows(&analysis->selection))
        explain_emptiness(analysis, needs);
    if (analysis->selection.classes && rt_profile_type(analysis->profile.kind)->origin != RT_FROM_OBJECTS)
        rt_say("warning: --classes applies only to --profile alloc, retained and raise");
}

static bool read_sides(const struct rt_frontend *frontend, char *base, struct rt_analysis **sides)
{
    for (char **operand = frontend->operands; *operand; operand++) {
        if (strcmp(*operand, "-") == 0 && strcmp(base, "-") == 0) {
            rt_say("'-' reads a capture from standard input, which can be read only once");
            return false;
        }
    }
    if (frontend->selection.lines)
        rt_say("warning: --lines is ignored: lines move, so a comparison is by function");
    struct rt_frontend reader = *frontend;
    reader.selection.lines = false;
    reader.operands = (char *[]){base, NULL};
    reader.inputs = frontend->base;
    sides[RT_BASE] = read_operands(&reader, &RT_COMPARISON_NEEDS, 0);
    reader.operands = frontend->operands;
    reader.inputs = frontend->inputs;
    if (!sides[RT_BASE])
        return false;
    sides[RT_NEW] = read_operands(&reader, &RT_COMPARISON_NEEDS, sides[RT_BASE]->summary.bytes);
    /* If only one side lacks the profile, that is for the verdict to say. */
    return sides[RT_NEW] &&
           (sides[RT_BASE]->recorded[frontend->selection.profile] || has_profile(sides[RT_NEW]));
}

bool rt_frontend_compare(const struct rt_frontend *frontend, char *base, struct rt_comparison_rules rules,
                         struct rt_compared *compared)
{
    *compared = (struct rt_compared){0};
    if (!read_sides(frontend, base, compared->sides))
        return false;
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        rt_frontend_warn(compared->sides[side], &RT_COMPARISON_NEEDS);
    if (!frontend->shows_everything)
        point_to_hits(compared->sides[RT_NEW], &RT_COMPARISON_NEEDS);
    struct rt_error error;
    int result =
        rt_compare(compared->sides[RT_BASE], compared->sides[RT_NEW], rules, &compared->comparison, &error);
    if (result)
        rt_frontend_say_failure(result, &error);
    return !result;
}

void rt_compared_free(struct rt_compared *compared)
{
    rt_comparison_free(compared->comparison);
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        rt_analysis_free(compared->sides[side]);
}

static void show_writing(uint64_t written)
{
    if (progress_is_due())
        rt_status("Writing: %s", rt_format_size(written).text);
}

struct rt_output rt_frontend_output(int fd)
{
    /* Whatever reads a pipe may be writing to the same terminal. */
    struct stat status;
    bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    return (struct rt_output){.fd = fd, .progress = is_file ? show_writing : NULL};
}

int rt_frontend_finish(struct rt_output *output, const char *path, int result)
{
    if (!result)
        result = rt_output_flush(output);
    rt_buffer_free(&output->buffer);
    rt_status_clear();
    /* A reader that has had enough, such as head, is no error. But whoever names a file expects all of it. */
    if (!result || (result == -EPIPE && !path))
        return RT_STATUS_DONE;
    if (result == -ENOMEM)
        say_out_of_memory();
    else
        rt_say("can't write %s: %s%s", path ? path : "standard output", strerror(-result),
               result == -EPIPE ? "; its reader left before the end"
               : result == -ENOSPC || result == -EDQUOT || result == -EFBIG
                   ? "; make room, or write elsewhere"
                   : "");
    return RT_STATUS_ERROR;
}
