#include "malloc/feed.h"

#include "malloc/heap.h"
#include "native/naming.h"
#include "program_file.h"

#include <string.h>
#include <unistd.h>

static struct rt_journal *journal_of(const struct rt_native_process *process)
{
    return process->target->tree->journal;
}

static struct rt_heap *heap_of(struct rt_native_process *process)
{
    if (!process->heap)
        process->heap = rt_heap_open(journal_of(process), process->settings->malloc_every);
    journal_of(process)->is_out_of_memory |= !process->heap;
    return process->heap;
}

static bool is_operator_new(struct rt_native_code *code, uint64_t function)
{
    static const char prefix[] = "operator new";
    uint32_t name = function ? rt_native_code_name(code, function) : 0;
    struct rt_text text = name ? rt_catalog_text(&code->catalog, name) : rt_text_of(NULL);
    return text.size >= sizeof prefix && memcmp(text.bytes, prefix, sizeof prefix - 1) == 0 &&
           strchr("([", text.bytes[sizeof prefix - 1]);
}

/* The innermost frame is the agent's. So are those of the hook, and perhaps one of dlclose further out. C++'s
 * new goes too, or it would be the leaf of every stack. */
static void hide_allocators(struct rt_native_code *code)
{
    struct rt_native_stack *stack = &code->stack;
    const struct rt_image *agent = stack->depth ? stack->frames[0].image : NULL;
    size_t kept = 0;
    for (size_t index = 0; index < stack->depth; index++)
        if (stack->frames[index].image != agent &&
            (kept || !is_operator_new(code, stack->frames[index].function)))
            stack->frames[kept++] = stack->frames[index];
    stack->depth = kept;
}

static bool take_allocation(struct rt_native_process *process, struct rt_heap_change change)
{
    struct rt_native_code *code = process->code;
    struct rt_stack_record record;
    if (!rt_native_code_unwind(code, &process->payload, &record))
        return false;
    hide_allocators(code);
    change.id = record.numbers[0];
    change.size = record.numbers[1];
    rt_heap_allocate(process->heap, &change,
                     rt_native_intern(code->space, journal_of(process)->writer, &code->stack));
    return true;
}

static bool take_free(struct rt_native_process *process, struct rt_heap_change change)
{
    uint64_t numbers[2];
    if (process->payload.size != sizeof numbers)
        return false;
    memcpy(numbers, process->payload.bytes, sizeof numbers);
    change.id = numbers[0];
    change.size = numbers[1];
    rt_heap_free(process->heap, &change);
    return true;
}

bool rt_malloc_take(struct rt_ring_reader *reader, unsigned kind, uint32_t value)
{
    struct rt_native_thread *thread = reader->thread;
    struct rt_native_process *process = thread->process;
    (void)value;
    if (!heap_of(process))
        return false;
    struct rt_heap_change change = {.time = reader->time};
    if (!process->target->is_paused)
        change.thread = rt_traced_key(&thread->threads, thread->traced);
    /* The agent forgets a block whose allocation it dropped, and has a flag for a dropped free. */
    if (kind == RT_RECORD_LOSS)
        rt_journal_notice(journal_of(process),
                          "calls of malloc were dropped, so the profiles malloc and leaked are too low; "
                          "--malloc-every 512K makes far fewer events");
    return kind == RT_RECORD_MALLOC ? take_allocation(process, change)
           : kind == RT_RECORD_FREE ? take_free(process, change)
                                    : kind == RT_RECORD_LOSS;
}

void rt_malloc_take_stock(struct rt_native_link *link)
{
    struct rt_native_process *process = &link->process;
    struct rt_journal *journal = journal_of(process);
    if (!(link->roles & 1U << RT_ROLE_MALLOC) || !heap_of(process))
        return;
    if (process->has_lost_blocks || process->is_spoiled || link->early_end)
        rt_heap_lose_track(process->heap);
    if (!rt_heap_write_leaks(process->heap, process->target->key, rt_journal_now(journal)))
        rt_journal_notice(journal,
                          "some frees were lost in process %d, so none of its memory is listed as leaked%s",
                          process->target->handle.pid,
                          link->early_end ? "" : "; --malloc-every 512K makes far fewer events");
}

/* A process that is on its way out has no program at all. */
static bool has_called_exec(const struct rt_handle *handle)
{
    char letter;
    return !rt_handle_is_same_program(handle) && readlinkat(handle->directory, "exe", &letter, 1) > 0;
}

void rt_malloc_end(struct rt_native_link *link)
{
    struct rt_native_process *process = &link->process;
    if (process->code && has_called_exec(&process->target->handle)) {
        /* Its blocks are gone, which replaces any list in an earlier piece. */
        if (process->heap) {
            rt_heap_lose_track(process->heap);
            rt_heap_write_leaks(process->heap, process->target->key, rt_journal_now(journal_of(process)));
        }
    } else {
        rt_malloc_take_stock(link);
    }
    rt_heap_close(process->heap);
    process->heap = NULL;
}

void rt_malloc_explain_silence(const struct rt_settings *settings, struct rt_journal *journal, bool was_seen)
{
    const char *command = settings->command[0];
    if (rt_command_is_static(command))
        rt_journal_notice(journal,
                          "no malloc was traced: '%s' is linked statically, so it can't load the agent. "
                          "Build it without -static",
                          command);
    else if (was_seen)
        rt_journal_notice(
            journal,
            "no malloc was traced: '%s' never called it, or has an allocator or a sanitizer linked into it, "
            "or is setuid, or doesn't keep LD_PRELOAD",
            command);
}
