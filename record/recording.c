#include "recording.h"

#include "budget.h"
#include "console.h"
#include "fail.h"
#include "io.h"
#include "launch.h"
#include "native/guard.h"
#include "outlet.h"
#include "privileges.h"
#include "report.h"
#include "signals.h"
#include "source.h"
#include "target/halt.h"
#include "target/task.h"
#include "units.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

/* The tracers settle last. A thread's events must follow all that it has in earlier chunks, and only a
 * sample or a hit can be put off without harm. */
static const struct rt_source_type *const source_types[] = {&rt_sampler_source, &rt_hits_source,
                                                            &rt_tracer_source, &rt_native_tracer_source};

/* With no source to set the pace, exits are still noticed this soon. */
static const uint64_t longest_sleep = 50 * RT_MILLISECOND;
/* After a signal to stop, how long a pipe's reader may take nothing; after a second one, how long it has in
 * all. */
static const uint64_t grace_for_reader = 3 * RT_SECOND;
static const uint64_t trim_interval = 10 * RT_SECOND;

struct recording {
    const struct rt_settings *settings;
    struct rt_launch launch;
    struct rt_baton *baton; /* or NULL */
    struct rt_outlet outlet;
    struct rt_journal journal;
    struct rt_tree tree;
    struct rt_layout layout;
    struct {
        const struct rt_source_type *type;
        void *state;
    } sources[RT_COUNT(source_types)];
    size_t source_count;

    const char *end_reason; /* set once it is time to stop */
    uint64_t signalled_at;  /* CLOCK_MONOTONIC, at the first signal to stop */
    bool was_signalled_again;
    bool has_failed;
    bool missed_a_file; /* and went on */
    unsigned flushes_after_exit;
    uint64_t trimmed_at;
};

#define FOR_EACH_SOURCE(recording, call, ...)                                                           \
    do {                                                                                                \
        for (size_t each = 0; each < (recording)->source_count; each++)                                 \
            if ((recording)->sources[each].type->call)                                                  \
                (recording)->sources[each].type->call((recording)->sources[each].state, ##__VA_ARGS__); \
    } while (0)

static void stop(struct recording *recording, const char *reason)
{
    if (!recording->end_reason)
        recording->end_reason = reason;
}

static void fail(struct recording *recording, const char *reason, const char *message)
{
    rt_report_clear_status();
    if (!recording->has_failed)
        rt_say("%s", message);
    recording->has_failed = true;
    stop(recording, reason);
}

/* Writes nothing, so it may be called in the middle of a write. */
static void take_signal(struct recording *recording, int number)
{
    if (number == SIGCHLD) {
        rt_halt_release_stragglers();
        rt_launch_poll(&recording->launch);
    } else if (number == SIGUSR1) {
        rt_outlet_request(&recording->outlet, "SIGUSR1");
    } else if (number) {
        stop(recording, number == SIGINT ? "SIGINT" : number == SIGTERM ? "SIGTERM" : "SIGHUP");
        recording->was_signalled_again = recording->signalled_at != 0;
        recording->signalled_at = recording->signalled_at ? recording->signalled_at : rt_now();
        /* The terminal has sent its Ctrl-C to the command too. */
        if (number != SIGINT)
            rt_launch_signal(&recording->launch, number);
    }
}

static bool should_wait_for_reader(void *context, uint64_t last_progress)
{
    struct recording *recording = context;
    take_signal(recording, rt_signals_wait(0));
    uint64_t since = RT_MAX(recording->signalled_at, recording->was_signalled_again ? 0 : last_progress);
    return !recording->signalled_at || rt_now() - since < grace_for_reader;
}

static void follow_in_sources(void *context, struct rt_target *target)
{
    FOR_EACH_SOURCE((struct recording *)context, follow, target);
}

static void attach_sources(void *context, struct rt_target *target)
{
    FOR_EACH_SOURCE((struct recording *)context, attach, target);
}

static void pause_sources(void *context, struct rt_target *target)
{
    FOR_EACH_SOURCE((struct recording *)context, pause, target);
}

static void detach_sources(void *context, struct rt_target *target)
{
    FOR_EACH_SOURCE((struct recording *)context, detach, target);
}

static void leave_in_sources(void *context, struct rt_target *target)
{
    FOR_EACH_SOURCE((struct recording *)context, leave, target);
}

static int open_targets(struct recording *recording, struct rt_error *error)
{
    const struct rt_settings *settings = recording->settings;
    int result = rt_tree_check_proc(error);
    result = result ? result : rt_task_check_kernel(error);
    if (!result && settings->layout) {
        result = rt_layout_load(settings->layout, &recording->layout, error);
        recording->tree.layout = &recording->layout;
    }
    for (size_t index = 0; !result && settings->command && index < RT_COUNT(source_types); index++)
        if (source_types[index]->prepare_launch)
            result = source_types[index]->prepare_launch(settings, error);
    if (!result && settings->command) {
        result =
            rt_launch_fork(&recording->launch, settings->command, rt_destination_is_stdout(settings->output),
                           rt_settings_need_agent(settings) ? getenv(RT_AGENT_VARIABLE) : NULL, error);
        result = result ? result : rt_tree_add_launched(&recording->tree, recording->launch.pid, error);
    }
    if (rt_settings_make_series(settings))
        rt_signals_take_requests();
    /* Each thread takes two descriptors. The command was forked with the limit that it should have. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (size_t index = 0; !result && index < settings->pids.count; index++)
        result = rt_tree_add_running(&recording->tree, settings->pids.list[index], error);
    /* Exact counts can't wait for the first look at the tree. */
    if (!result && settings->pids.count && rt_kernel_is_wanted(&settings->kernel))
        rt_tree_search(&recording->tree);
    return result;
}

static int open_sources(struct recording *recording, struct rt_error *error)
{
    for (size_t index = 0; index < RT_COUNT(source_types); index++) {
        void *state = NULL;
        int result = source_types[index]->open(&state, recording->settings, &recording->journal, error);
        if (result)
            return result;
        recording->sources[recording->source_count].type = source_types[index];
        recording->sources[recording->source_count].state = state;
        recording->source_count += state != NULL;
        for (size_t each = 0; state && !result && each < recording->tree.count; each++)
            if (source_types[index]->admit)
                result = source_types[index]->admit(state, recording->tree.targets[each], error);
        if (result)
            return result;
    }
    return 0;
}

static struct rt_meta fact(const char *key, const char *value)
{
    return (struct rt_meta){RT_META_SYSTEM, rt_text_of(key), rt_text_of(value)};
}

/* Whether the capture has broken off. The outlet knows more of its own failures than the writer does. */
static int writing_error(const struct recording *recording, struct rt_error *error)
{
    int result = rt_writer_error(recording->journal.writer, error);
    if (result == -ENOMEM)
        return rt_fail_memory(error);
    if (result && *recording->outlet.write_failure.message)
        *error = recording->outlet.write_failure;
    else if (result && rt_budget_starved()) /* it has refused something that a source couldn't finish */
        return rt_fail_memory(error);
    return result;
}

/* Starts the clock, and writes the first chunk, so that a full disk shows before the command runs. */
static int open_writer(struct recording *recording, struct rt_error *error)
{
    const struct rt_settings *settings = recording->settings;
    struct utsname system = {0};
    uname(&system);
    const struct rt_meta facts[] = {
        fact("recorder", "rt-record " RT_VERSION),
        {RT_META_SYSTEM,
         rt_text_of("options"),
         {settings->as_typed.bytes, RT_MIN(settings->as_typed.size, RT_MAX_STRING)}},
        fact("kernel", system.release),
        fact("machine", system.machine),
        fact("host", system.nodename),
    };
    struct rt_meta *meta =
        rt_allocate(settings->meta.count + RT_COUNT(facts) + recording->source_count, sizeof *meta);
    if (!meta)
        return rt_fail_memory(error);
    size_t count = 0;
    for (size_t index = 0; index < settings->meta.count; index++)
        meta[count++] = settings->meta.list[index];
    for (size_t index = 0; index < RT_COUNT(facts); index++)
        meta[count++] = facts[index];
    for (size_t index = 0; index < recording->source_count; index++)
        if (recording->sources[index].type->describe)
            meta[count++] = recording->sources[index].type->describe(recording->sources[index].state);

    uint64_t wall = rt_read_clock(CLOCK_REALTIME);
    recording->journal.origin = rt_now();
    struct rt_run run = {wall, recording->journal.origin, 0, rt_settings_period(settings), meta, count};
    struct rt_writer_options options = {.size = sizeof options,
                                        .write = rt_outlet_write,
                                        .context = &recording->outlet,
                                        .epoch_duration = settings->epoch};
    int result = rt_writer_new(&options, &run, &recording->journal.writer, error);
    rt_free(meta);
    if (!result && rt_writer_flush(recording->journal.writer, 0))
        result = writing_error(recording, error);
    if (!result && recording->outlet.destination.is_nearly_full)
        result = rt_fail(error, -ENOSPC, "can't write the capture: %s", strerror(ENOSPC));
    return result;
}

/* All that can fail without anything having been changed or started. */
static int prepare(struct recording *recording, struct rt_error *error)
{
    struct rt_outlet *outlet = &recording->outlet;
    int result = open_targets(recording, error);
    result = result ? result : open_sources(recording, error);
    if (!result)
        FOR_EACH_SOURCE(recording, survey, &recording->tree);
    result = result ? result : rt_privileges_set_aside(error);
    if (result)
        return result;
    if (recording->baton && recording->baton->fd >= 0)
        rt_outlet_take_over(outlet, recording->baton);
    else
        result = rt_outlet_open(
            outlet, recording->tree.count ? recording->tree.targets[0]->handle.pid : getpid(), error);
    /* Only now: opening a named pipe waits for a reader, and Ctrl-C must be able to end that. */
    rt_signals_take();
    result = result ? result : open_writer(recording, error);
    if (!result)
        FOR_EACH_SOURCE(recording, start);
    return result ? result : rt_outlet_place(outlet, error);
}

/* Returns the time up to which all has been written. */
static uint64_t settle(struct recording *recording)
{
    uint64_t now = rt_journal_now(&recording->journal);
    rt_tree_describe(&recording->tree);
    FOR_EACH_SOURCE(recording, settle);
    rt_tree_settle(&recording->tree);
    rt_journal_write_losses(&recording->journal, now);
    return now;
}

static void flush(struct recording *recording)
{
    struct rt_journal *journal = &recording->journal;
    uint64_t now = settle(recording);
    uint32_t epoch = rt_writer_epoch(journal->writer);
    recording->outlet.destination.closing_size = rt_writer_synopsis_size(journal->writer);
    if (rt_writer_flush(journal->writer, now) == 0 && rt_writer_epoch(journal->writer) != epoch)
        FOR_EACH_SOURCE(recording, begin_epoch);
    if (!recording->settings->quiet)
        rt_report_status(&recording->outlet, journal, now);
}

/* Returns the time of the end record. */
static uint64_t finish_piece(struct recording *recording, const struct rt_cut *cut)
{
    struct rt_journal *journal = &recording->journal;
    if (cut->ends_file)
        rt_journal_repeat_notices(journal, cut->file_begin);
    if (cut->ends_file && cut->is_short)
        rt_journal_remark(journal, "this holds less time than --last asked for, because of --last-size");
    uint64_t now = rt_journal_now(journal);
    rt_writer_finish(journal->writer, now, cut->reason);
    return now;
}

static void cut_piece(struct recording *recording)
{
    struct rt_outlet *outlet = &recording->outlet;
    struct rt_writer *writer = recording->journal.writer;
    struct rt_cut cut = rt_outlet_plan_cut(outlet, settle(recording), NULL);
    if (cut.ends_file)
        FOR_EACH_SOURCE(recording, take_stock);
    uint64_t time = finish_piece(recording, &cut);
    struct rt_error error;
    if (rt_writer_error(writer, NULL))
        return;
    if (rt_outlet_cut(outlet, &cut, time, &error)) {
        rt_report_clear_status();
        rt_say("%s", error.message);
        recording->missed_a_file = true;
    } else if (cut.ends_file && recording->settings->last && !recording->settings->quiet) {
        rt_report_dump(outlet, cut.reason, time);
    }
    if (rt_writer_next_piece(writer) == 0)
        FOR_EACH_SOURCE(recording, begin_epoch);
    /* So that the new file is there at once. */
    if (recording->settings->rotate)
        flush(recording);
}

/* Returns when it next wants to be called. */
static uint64_t cut_if_due(struct recording *recording, uint64_t now)
{
    struct rt_outlet *outlet = &recording->outlet;
    if (recording->journal.saw_slow_span)
        rt_outlet_note_slow_span(outlet);
    recording->journal.saw_slow_span = false;
    /* The last process to exit ends the recording, which makes a dump of its own. */
    if (recording->tree.lost_root && recording->settings->last && rt_tree_has_survivor(&recording->tree)) {
        rt_outlet_request(outlet, "exit");
        recording->tree.lost_root = false;
    }
    if (now >= rt_outlet_cut_due(outlet))
        cut_piece(recording);
    return recording->journal.saw_slow_span ? now : rt_outlet_cut_due(outlet);
}

static void tell_of_daemon(struct recording *recording)
{
    if (recording->launch.has_exited && ++recording->flushes_after_exit == 2 && !recording->settings->quiet)
        rt_say("'%s' has exited, and Ruby processes that it started are still being recorded; Ctrl-C "
               "finishes the file",
               recording->settings->command[0]);
}

/* The C library keeps what is freed below the top of its heap, so the recorder would stay at its peak. */
static void give_memory_back(struct recording *recording, uint64_t now)
{
    if (now < recording->trimmed_at + trim_interval)
        return;
    recording->trimmed_at = now;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void check_health(struct recording *recording)
{
    struct rt_error error;
    if (writing_error(recording, &error)) {
        rt_error_set(&error, "%s, so the recording ends here", error.message);
        fail(recording, "failure", error.message);
    } else if (recording->outlet.destination.is_nearly_full) {
        fail(recording, "disk full",
             "no space left for the capture, on the disk or within its limits, so the recording ends here");
    } else if (recording->journal.is_out_of_memory || rt_budget_starved()) {
        fail(recording, "out of memory", "out of memory, so the recording ends here");
    }
}

static void record(struct recording *recording)
{
    const struct rt_settings *settings = recording->settings;
    struct rt_journal *journal = &recording->journal;
    uint64_t end = settings->duration ? settings->duration : UINT64_MAX;
    /* A little early, so that the promise holds with the time that waking and writing take. */
    uint64_t flush_interval = settings->flush - RT_MIN(settings->flush / 10, 100 * RT_MILLISECOND);
    uint64_t next_flush = flush_interval;
    rt_signals_wake_promptly();
    while (!recording->end_reason) {
        uint64_t now = rt_journal_now(journal);
        uint64_t next = RT_MIN(now + longest_sleep, end);
        recording->tree.helper = recording->launch.bystander.pid;
        /* Not only after a SIGCHLD, which a halt may have taken. */
        if (rt_launch_poll(&recording->launch))
            rt_tree_note_exit(&recording->tree, recording->launch.pid, recording->launch.wait_status,
                              recording->launch.reaped_cpu);
        uint64_t wanted = rt_tree_update(&recording->tree, now);
        next = RT_MIN(next, wanted);
        for (size_t index = 0; index < recording->source_count; index++) {
            wanted = recording->sources[index].type->drain(recording->sources[index].state, now);
            next = RT_MIN(next, wanted);
        }
        if (now >= next_flush || rt_writer_is_full(journal->writer)) {
            flush(recording);
            tell_of_daemon(recording);
            give_memory_back(recording, now);
            next_flush = now + flush_interval;
        }
        check_health(recording);
        if (rt_settings_have_target(settings) && !rt_tree_is_alive(&recording->tree, now))
            stop(recording, "exit");
        if (now >= end)
            stop(recording, "duration");
        wanted = recording->end_reason ? 0 : cut_if_due(recording, now);
        next = RT_MIN(next, RT_MIN(wanted, next_flush));
        now = rt_journal_now(journal);
        if (!recording->end_reason)
            take_signal(recording, rt_signals_wait(next > now ? next - now : 0));
    }
}

/* Only a run that came to its natural end is followed by another. */
static bool should_repeat(const struct recording *recording)
{
    const struct rt_settings *settings = recording->settings;
    return recording->baton && recording->baton->run < settings->repeat && !recording->has_failed &&
           !recording->signalled_at && (settings->command || strcmp(recording->end_reason, "duration") == 0);
}

/* The sources' reasons for having seen nothing would all be wrong of a process that died at once. */
static void conclude(struct recording *recording)
{
    const struct rt_settings *settings = recording->settings;
    if (rt_guard_has_given_up())
        rt_journal_notice(
            &recording->journal,
            "a file's DWARF or unwind information was faulty or took more memory than there was for it, "
            "so some native frames may lack their lines, inlined functions or callers");
    if (settings->pids.count && !recording->tree.recorded && strcmp(recording->end_reason, "exit") == 0)
        rt_journal_notice(&recording->journal, "process %d exited before any of it could be recorded",
                          settings->pids.list[0]);
    else
        FOR_EACH_SOURCE(recording, conclude);
}

static void finish(struct recording *recording)
{
    struct rt_journal *journal = &recording->journal;
    struct rt_outlet *outlet = &recording->outlet;
    FOR_EACH_SOURCE(recording, stop);
    rt_tree_release(&recording->tree);
    conclude(recording);
    uint64_t now = rt_journal_now(journal);
    rt_journal_write_losses(journal, now);
    struct rt_cut cut = rt_outlet_plan_cut(outlet, now, recording->end_reason);
    now = finish_piece(recording, &cut);
    outlet->destination.is_nearly_full = false;
    check_health(recording);
    bool goes_on = should_repeat(recording);
    if (goes_on)
        rt_destination_hand_over(&outlet->destination, recording->baton);
    struct rt_error error;
    int result = rt_outlet_finish(outlet, now, &error);
    if (result)
        fail(recording, "failure", error.message);
    rt_report_clear_status();
    if (recording->settings->quiet || (result && recording->settings->last))
        return;
    if (rt_writer_error(journal->writer, NULL) && !recording->settings->last)
        rt_report_remains(outlet);
    else if (rt_writer_error(journal->writer, NULL))
        rt_report_dump(outlet, "unfinished", now);
    else
        rt_report_summary(outlet, &recording->tree, now, recording->baton ? recording->baton->run : 0,
                          goes_on);
}

/* The recorder never kills a command. It waits, and passes signals and the status on. */
static int await_command(struct recording *recording)
{
    bool should_tell = !recording->settings->quiet;
    while (!rt_launch_poll(&recording->launch)) {
        int number = rt_signals_wait(RT_SECOND);
        take_signal(recording, number);
        if (!number && should_tell) {
            rt_say("the recording is over; waiting for '%s' (pid %d) to exit",
                   recording->settings->command[0], recording->launch.pid);
            should_tell = false;
        }
    }
    return rt_launch_status(&recording->launch);
}

/* Returns 0, or the exit status if nothing could be started. */
static int start(struct recording *recording)
{
    struct rt_error error;
    int status = prepare(recording, &error) ? RT_STATUS_FAILED
                 : recording->launch.pid    ? rt_launch_release(&recording->launch, &error)
                                            : 0;
    if (status) {
        rt_say("%s", rt_budget_starved() ? "out of memory" : error.message);
        rt_launch_cancel(&recording->launch);
        /* A pipe can't take back this run's first chunk, and the runs before must not look damaged. */
        if (recording->journal.writer && recording->outlet.destination.inherited)
            rt_writer_finish(recording->journal.writer, 0, "failure");
    }
    return status;
}

int rt_recording_run(const struct rt_settings *settings, struct rt_baton *baton)
{
    struct recording recording = {.settings = settings, .baton = baton};
    recording.outlet = (struct rt_outlet){settings, should_wait_for_reader, &recording, .destination.fd = -1};
    recording.tree = (struct rt_tree){
        &recording.journal,
        {follow_in_sources, attach_sources, pause_sources, detach_sources, leave_in_sources, &recording},
        !settings->no_children,
        settings->paused};
    struct rt_error error;
    int status = start(&recording);
    bool has_started = !status;
    if (has_started && rt_outlet_keep(&recording.outlet, &error))
        rt_say("warning: %s", error.message);
    if (has_started && rt_privileges_keep_least(recording.journal.needs_admin, recording.journal.needs_leases,
                                                rt_settings_make_series(settings), &error)) {
        rt_say("%s", error.message);
        status = RT_STATUS_FAILED;
    } else if (has_started) {
        if (settings->last && !settings->quiet)
            rt_report_flight(&recording.outlet);
        record(&recording);
        finish(&recording);
    }
    FOR_EACH_SOURCE(&recording, close);
    rt_tree_free(&recording.tree);
    rt_journal_free(&recording.journal);
    rt_outlet_close(&recording.outlet);
    if (!has_started || !recording.launch.pid)
        return recording.has_failed || recording.missed_a_file ? RT_STATUS_FAILED : status;
    stop(&recording, "failure");
    int command_status = await_command(&recording);
    if (baton && (recording.has_failed || recording.signalled_at))
        rt_close(&baton->fd);
    return status ? status : command_status;
}
