#include "journal.h"

#include "budget.h"
#include "console.h"
#include "native/frame_cache.h"
#include "units.h"

#include <stdio.h>

const struct rt_loss_reason rt_loss_reasons[RT_LOSS_COUNT] = {
    [RT_LOSS_RING_FULL] =
        {"ring_full", "the recorder fell behind and the kernel's buffer filled; their time shows as [lost]"},
    [RT_LOSS_UNREADABLE] = {"unreadable_stack", "the stack couldn't be read; their time shows as [unknown]"},
    [RT_LOSS_CODE_GONE] =
        {"code_gone",
         "Ruby may have freed or moved a frame's code before it was read; that frame shows as [unknown]"},
    [RT_LOSS_STALL] =
        {"recorder_stalled",
         "the recorder was stopped, starved, reading a big file's symbols or blocked on its output; "
         "their time shows as [lost]"},
    [RT_LOSS_SHORT_THREADS] = {"short_threads",
                               "threads used that much CPU time and ended without being sampled"},
    [RT_LOSS_SHORT_PROCESSES] = {"short_processes",
                                 "children used at least that much CPU time and ended without being sampled"},
    [RT_LOSS_TRACE_FULL] =
        {"trace_ring_full",
         "the recorder fell behind and the agent dropped that many events; their time shows as [lost]"},
    [RT_LOSS_OTHER_RACTORS] =
        {"gc_in_other_ractors",
         "that many collections began outside the main Ractor, where pauses aren't traced"},
    [RT_LOSS_HITS_FULL] = {"kernel_ring_full",
                           "the recorder fell behind, and that many system calls, probe hits or kernel "
                           "stacks were dropped; ask for fewer, or raise --ring-size"},
    [RT_LOSS_HIT_STACK] =
        {"kernel_event_stack",
         "that many system calls, probe hits or kernel stacks are there without the whole stack that made "
         "them: [lost] if the recorder fell behind, [unknown] or [truncated] if the code was gone before it "
         "was read"},
    [RT_LOSS_HIT_MISSED] =
        {"kernel_event_missed",
         "the kernel skipped that many hits, because they interrupted another or it had no room for them"},
};

void rt_journal_free(struct rt_journal *journal)
{
    rt_writer_free(journal->writer);
    rt_frame_cache_end_writer();
    rt_interner_free(&journal->notices);
}

uint64_t rt_journal_now(const struct rt_journal *journal)
{
    return rt_journal_time(journal, rt_now());
}

void rt_journal_write_losses(struct rt_journal *journal, uint64_t time)
{
    for (enum rt_loss loss = 0; loss < RT_LOSS_COUNT; loss++) {
        struct rt_event event = {.kind = RT_EVENT_LOST,
                                 .time = time,
                                 .lost.count = journal->lost[loss] - journal->lost_written[loss]};
        if (!event.lost.count)
            continue;
        event.lost.reason = rt_writer_string(journal->writer, rt_text_of(rt_loss_reasons[loss].name));
        rt_writer_event(journal->writer, &event);
        journal->lost_written[loss] = journal->lost[loss];
    }
}

/* Returns when. */
static uint64_t write_text(struct rt_journal *journal, struct rt_text text)
{
    struct rt_event event = {.kind = RT_EVENT_NOTICE, .time = rt_journal_now(journal)};
    event.notice.text = rt_writer_string(journal->writer, text);
    rt_writer_event(journal->writer, &event);
    return event.time;
}

static void write_notice(struct rt_journal *journal, uint32_t id)
{
    struct rt_text text = {0};
    text.bytes = rt_interner_get(&journal->notices, id, &text.size);
    journal->notice_times[id - 1] = write_text(journal, text);
}

void rt_journal_remark(struct rt_journal *journal, const char *text)
{
    write_text(journal, rt_text_of(text));
}

void rt_journal_repeat_notices(struct rt_journal *journal, uint64_t since)
{
    for (uint32_t id = 1; id <= journal->notices.count; id++)
        if (journal->notice_times[id - 1] < since)
            write_notice(journal, id);
}

void rt_journal_notice(struct rt_journal *journal, const char *format, ...)
{
    struct rt_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    rt_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    /* A server that keeps forking would otherwise repeat itself without end. And without memory, things fail
     * for what only seem other reasons. */
    uint32_t said = journal->notices.count;
    if (!rt_budget_starved() && said < RT_NOTICE_LIMIT &&
        rt_interner_add(&journal->notices, text.bytes, text.size) > said) {
        rt_say("warning: %s", rt_buffer_string(&text));
        write_notice(journal, said + 1);
    }
    rt_buffer_free(&text);
}

uint32_t rt_journal_push_marker(struct rt_journal *journal, uint32_t parent, const char *name)
{
    struct rt_method method = {.name = rt_text_of(name), .kind = RT_METHOD_MARKER};
    return rt_writer_stack(journal->writer, parent,
                           rt_writer_frame(journal->writer, rt_writer_method(journal->writer, &method), 0));
}

uint32_t rt_journal_marker(struct rt_journal *journal, const char *name)
{
    return rt_journal_push_marker(journal, 0, name);
}
