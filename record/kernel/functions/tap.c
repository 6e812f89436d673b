/* The tap of --kernel. Each record is one call of an entry function, with all that was seen under it. */
#include "kernel/tap.h"

#include "bpf_object.h"
#include "budget.h"
#include "console.h"
#include "fail.h"
#include "kernel/functions/branches.h"
#include "kernel/functions/dry_run.h"
#include "kernel/functions/echo.h"
#include "kernel/functions/events.h"
#include "kernel/functions/orders.h"
#include "kernel/functions/programs.h"
#include "units.h"

#include <rtrace/kernel_group.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How often a full stdout is tried again, and how long it gets at the end. */
static const uint64_t echo_interval = 10 * RT_MILLISECOND;
static const uint64_t echo_patience = 3 * RT_SECOND;

struct tap {
    const struct rt_settings *settings;
    struct rt_journal *journal;
    struct rt_function_choice choice;
    struct rt_function_programs programs;
    struct rt_branch_counters counters;
    struct rt_assembly_rules rules;
    struct rt_function_group group;
    struct rt_function_events events;
    struct rt_echo echo;
    struct rt_buffer text;
    uint64_t misses; /* of the links, as last booked */
    bool has_announced;
    bool has_branches;
    bool has_failures;
};

static bool is_wanted(const struct rt_kernel_wishes *wishes)
{
    return wishes->entries.count;
}

static void close_tap(void *state)
{
    struct tap *tap = state;
    rt_function_programs_close(&tap->programs);
    rt_branch_counters_close(&tap->counters);
    /* Only now, so that the capture is whole and the kernel at rest while a slow reader catches up. */
    if (!rt_echo_flush(&tap->echo, echo_patience))
        rt_say("warning: --print ends early, since stdout is still full; rt-analyze errors prints the rest");
    rt_echo_close(&tap->echo);
    rt_function_events_free(&tap->events);
    rt_function_choice_free(&tap->choice);
    rt_buffer_free(&tap->text);
    rt_free(tap);
}

/* Before attaching, and again after. */
static int check_entries(const struct tap *tap, struct rt_error *error)
{
    const struct rt_function *lost = NULL;
    const struct rt_function_list *lists[] = {&tap->choice.followed, &tap->choice.skipped};
    for (size_t each = 0; each < RT_COUNT(lists); each++) {
        for (size_t index = 0; index < lists[each]->count; index++) {
            const struct rt_function *function = &lists[each]->items[index];
            if (function->signature.plan.is_entry && !function->obstacle && !function->refusal)
                return 0;
            lost = lost || !function->signature.plan.is_entry ? lost : function;
        }
    }
    if (lost && lost->refusal)
        return rt_fail(
            error, -lost->refusal,
            "the kernel refuses %s on all that --kernel names, such as %s (%s); try its caller, or "
            "another --kernel-attach",
            rt_attach_mode_name(tap->choice.mode), lost->name, strerror(lost->refusal));
    return rt_fail(error, -ENOENT,
                   "all that --kernel names is skipped, such as %s (%s); --dry-run lists them",
                   lost ? lost->name : "", lost ? lost->obstacle : "");
}

static void warn_of_choice(struct tap *tap)
{
    const struct rt_function_list *followed = &tap->choice.followed;
    const struct rt_function *refused = NULL;
    size_t refusals = 0;
    bool can_fail = false;
    for (const struct rt_function *function = followed->items; function < followed->items + followed->count;
         function++) {
        const struct rt_function_plan *plan = &function->signature.plan;
        refused = function->refusal && (!refused || plan->is_entry) ? function : refused;
        refusals += function->refusal != 0;
        can_fail |= plan->is_entry && plan->failure_test != RT_FAILS_NEVER &&
                    plan->failure_test != RT_FAILS_VOID &&
                    (plan->failure_test != RT_FAILS_UNTYPED || followed->count > 1);
    }
    if (refused)
        rt_buffer_printf(&tap->choice.warnings,
                         "the kernel refused to attach %s of the functions, such as %s (%s)\n",
                         rt_format_count(refusals).text, refused->name, strerror(refused->refusal));
    if (!can_fail && !tap->settings->kernel.successes)
        rt_buffer_put_string(&tap->choice.warnings,
                             "no function that --kernel names is known to return errors, so none "
                             "of their calls is kept; add --successes\n");
}

static int set_up(struct tap *tap, const struct rt_tap_context *context, struct rt_error *error)
{
    const struct rt_kernel_wishes *wishes = &tap->settings->kernel;
    struct rt_function_choice *choice = &tap->choice;
    struct rt_function_orders orders;
    uint64_t branch_kinds;
    int result = rt_function_orders_read(wishes, &orders, &branch_kinds, error);
    result = result ? result : rt_function_choice_begin(choice, wishes, error);
    result = result ? result : rt_function_choice_make(choice, wishes, error);
    result = result ? result : check_entries(tap, error);
    if (result)
        return result;
    /* From Linux 6.14, kprobe.multi catches returns by way of the function graph tracer. */
    orders.pairs_by_frame =
        choice->mode == RT_ATTACH_MULTI && rt_kernel_types_have_struct(&choice->types, "fprobe_hlist");
    orders.interrupt_bits = rt_kernel_types_interrupt_bits(&choice->types);
    orders.storage_locks = rt_bpf_storage_locks();
    orders.return_hook = orders.pairs_by_frame ? 0 : choice->return_hook;
    tap->rules = (struct rt_assembly_rules){choice->places, &choice->followed, choice->return_hook,
                                            choice->mode == RT_ATTACH_FENTRY, wishes->branch_limit};
    struct rt_error reason;
    if (branch_kinds && rt_branch_counters_open(&tap->counters, branch_kinds, &reason)) {
        rt_branch_counters_close(&tap->counters);
        rt_buffer_printf(&choice->warnings,
                         "--lbr gives no branches, because %s. The stacks are recorded without\n",
                         reason.message);
    }
    result = rt_function_programs_open(&tap->programs, context, choice, &orders, error);
    return result ? result : check_entries(tap, error);
}

static int open_tap(void **opened, const struct rt_tap_context *context, struct rt_error *error)
{
    struct tap *tap = rt_allocate(1, sizeof *tap);
    if (!tap)
        return rt_fail_memory(error);
    tap->settings = context->settings;
    tap->journal = context->journal;
    int result = set_up(tap, context, error);
    if (result) {
        close_tap(tap);
        return result;
    }
    warn_of_choice(tap);
    tap->misses = rt_links_misses(&tap->programs.links);
    if (tap->settings->kernel.print)
        rt_echo_open(&tap->echo, STDOUT_FILENO);
    *opened = tap;
    return 0;
}

static void print_stack(struct tap *tap, const struct rt_hit *hit)
{
    if (!rt_echo_admit(&tap->echo))
        return;
    rt_buffer_clear(&tap->text);
    rt_writer_print_kernel_stack(tap->journal->writer, tap->events.items, tap->events.count,
                                 (uint32_t)hit->pid, (uint32_t)hit->tid, &tap->text);
    rt_echo_put(&tap->echo, tap->text.bytes, tap->text.size);
}

static uint32_t user_stack(struct rt_journal *journal, const struct rt_hit *hit)
{
    uint8_t origin = hit->record->detail;
    if (origin == RT_CALLED_BY_THREAD)
        return hit->stack;
    return rt_journal_marker(journal, origin == RT_CALLED_BY_INTERRUPT ? "[interrupt]" : "[before exec]");
}

static void take(void *state, const struct rt_hit *hit)
{
    struct tap *tap = state;
    struct rt_journal *journal = tap->journal;
    const struct rt_function_record *record = (const void *)hit->record;
    if (!rt_function_group_assemble(&tap->group, &tap->rules, record, hit->size)) {
        journal->lost[RT_LOSS_HIT_MISSED]++;
        return;
    }
    struct rt_event head = {RT_EVENT_KERNEL_STACK, hit->thread, hit->time};
    head.kernel_stack.stack = user_stack(journal, hit);
    head.kernel_stack.command = rt_writer_string(
        journal->writer, (struct rt_text){record->command, strnlen(record->command, sizeof record->command)});
    head.kernel_stack.omitted = record->omitted;
    if (rt_function_events_make(&tap->events, &tap->group, &head, &tap->choice, journal->writer)) {
        journal->is_out_of_memory = true;
        return;
    }
    for (size_t index = 0; index < tap->events.count; index++)
        rt_writer_event(journal->writer, &tap->events.items[index]);
    rt_hit_count(journal, hit);
    tap->has_failures |= tap->group.entry->failure != 0;
    tap->has_branches |= tap->group.branch_count != 0;
    if (tap->settings->kernel.print)
        print_stack(tap, hit);
}

/* Not before the recording has started: a notice needs the writer, and the user may act on these words. */
static void announce(struct tap *tap)
{
    if (!tap->settings->quiet)
        rt_say("following %s", rt_function_choice_describe(&tap->choice).message);
    for (const char *line = rt_buffer_string(&tap->choice.warnings); *line; line += strcspn(line, "\n") + 1)
        rt_journal_notice(tap->journal, "%.*s", (int)strcspn(line, "\n"), line);
    tap->has_announced = true;
}

static uint64_t drain(void *state, uint64_t now)
{
    struct tap *tap = state;
    if (!tap->has_announced)
        announce(tap);
    if (tap->echo.backlog.size && !tap->settings->quiet)
        rt_status_clear();
    return rt_echo_flush(&tap->echo, 0) ? UINT64_MAX : now + echo_interval;
}

static void settle(void *state)
{
    struct tap *tap = state;
    uint64_t misses = rt_links_misses(&tap->programs.links);
    tap->journal->lost[RT_LOSS_HIT_MISSED] += misses - RT_MIN(misses, tap->misses);
    tap->misses = RT_MAX(misses, tap->misses);
}

static void conclude(void *state)
{
    struct tap *tap = state;
    struct rt_journal *journal = tap->journal;
    drain(tap, 0);
    struct rt_function_counts left_out = rt_function_programs_left_out(&tap->programs);
    if (left_out.interrupted)
        rt_journal_notice(
            journal, "interrupts called the functions that --kernel names %s times %s",
            rt_format_count(left_out.interrupted).text,
            tap->settings->kernel.all_processes
                ? "while a processor was idle or in one of them already, and those calls are left out"
                : "while a recorded thread ran, and those calls are left out; --all-processes "
                  "takes them");
    if (left_out.unprepared)
        rt_journal_notice(journal,
                          "%s of the missed calls came under a lock, in a thread that wasn't yet set up for "
                          "--kernel; name a caller of those functions, or use Linux 6.4",
                          rt_format_count(left_out.unprepared).text);
    if (journal->lost[RT_LOSS_HIT_MISSED] > left_out.unprepared && tap->choice.mode != RT_ATTACH_FENTRY)
        rt_journal_notice(journal,
                          "%s can await the returns of only so many calls at once, on the whole machine; "
                          "--kernel-attach fentry has no such limit",
                          rt_attach_mode_name(tap->choice.mode));
    if (tap->counters.count && tap->has_failures && !tap->has_branches)
        rt_journal_notice(journal,
                          "--lbr gave no branches: the kernel can't hand BPF this processor's record");
    if (tap->echo.failure)
        rt_say("warning: --print ended early (stdout: %s); rt-analyze errors prints all",
               strerror(tap->echo.failure));
    else if (tap->echo.skipped)
        rt_say("warning: --print left out %s stacks, since stdout was full; rt-analyze errors prints all",
               rt_format_count(tap->echo.skipped).text);
}

const struct rt_tap_type rt_functions_tap = {
    .kind = RT_HIT_FUNCTION,
    .is_wanted = is_wanted,
    .list = rt_functions_list,
    .open = open_tap,
    .close = close_tap,
    .drain = drain,
    .settle = settle,
    .conclude = conclude,
    .take = take,
};
