/* Writes what an importer has gathered, as a capture. */
#include "import.h"

#include "budget.h"
#include "fail.h"
#include "mangled.h"
#include "traced.h"
#include "units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_MANGLED 4096
#define MOST_FAILED_DEMANGLINGS 16
/* A profiler's clock jitters. An interval that would have to move further than this has no known time. */
#define MOST_SHIFT (100 * RT_MILLISECOND)

/* The writer's ids, which hold in one epoch. */
struct rt_written_frame {
    uint32_t epoch; /* plus 1 */
    uint32_t method;
    uint32_t frame;
};

static int check_writer(struct rt_import *import)
{
    return import->failure ? import->failure
                           : rt_import_check(import, rt_writer_error(import->writer, import->source->error));
}

static int start(struct rt_import *import)
{
    if (import->writer || import->failure)
        return import->failure;
    struct rt_meta source = {RT_META_SYSTEM, rt_text_of(RT_IMPORTED_KEY), rt_text_of(import->format)};
    struct rt_run run = {import->origin_unix, .sample_period = RT_MIN(import->sample_period, RT_MAX_TIME),
                         .meta = &source, .meta_count = 1};
    struct rt_writer_options options = {sizeof options, import->fd, .time_unit = 1, .level = 1};
    return rt_import_check(import, rt_writer_new(&options, &run, &import->writer, import->source->error));
}

/* rtrace's own outputs write some bytes as \xNN, and would escape that again. */
static void put_unescaped(struct rt_buffer *out, struct rt_text text)
{
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = (uint8_t)text.bytes[at];
        if (byte == '\\' && text.size - at >= 4 && text.bytes[at + 1] == 'x') {
            char digits[] = {text.bytes[at + 2], text.bytes[at + 3], 0};
            uint8_t meant = (uint8_t)strtoul(digits, NULL, 16);
            if (strspn(digits, "0123456789ABCDEF") == 2 &&
                (meant <= ' ' || meant > '~' || meant == ';' || meant == '\\')) {
                byte = meant;
                at += 3;
            }
        }
        rt_buffer_put_byte(out, byte);
    }
}

/* flamegraph.pl colours a frame by these: kernel, JIT, inlined, waker, and two tiers of Java. */
static char take_suffix(struct rt_buffer *name)
{
    const size_t size = strlen("_[k]");
    const char *end = name->size > size ? name->bytes + name->size - size : NULL;
    if (!end || end[0] != '_' || end[1] != '[' || end[3] != ']' || !end[2] || !strchr("kjiw01", end[2]))
        return 0;
    name->size -= size;
    return end[2];
}

static bool demangle(struct rt_import *import, struct rt_buffer *name)
{
    const char *mangled = rt_buffer_string(name);
    if (strncmp(mangled, "_Z", 2) != 0 || strlen(mangled) != name->size || name->size > LONGEST_MANGLED ||
        import->failed_demanglings == MOST_FAILED_DEMANGLINGS || rt_mangled_could_explode(mangled))
        return false;
    char *plain = __cxa_demangle(mangled, NULL, NULL, NULL);
    bool is_good = plain && strlen(plain) <= (size_t)4 * LONGEST_MANGLED;
    import->failed_demanglings += plain && !is_good;
    if (is_good) {
        rt_drop_rust_hash(plain);
        name->size = 0;
        rt_buffer_put_string(name, plain);
    }
    free(plain);
    return is_good;
}

static uint32_t write_method(struct rt_import *import, const struct rt_import_frame *frame)
{
    struct rt_method method = {.file = rt_import_text(import, frame->file),
                               .line = frame->first_line,
                               .kind = (enum rt_method_kind)frame->kind,
                               .module = rt_import_text(import, frame->module),
                               .build_id = rt_import_text(import, frame->build_id),
                               .offset = frame->offset};
    struct rt_buffer *name = &import->scratch;
    rt_buffer_clear(name);
    put_unescaped(name, frame->name ? rt_import_text(import, frame->name) : rt_text_of("[unknown]"));
    char suffix = take_suffix(name);
    if (demangle(import, name) && method.kind == RT_METHOD_OTHER)
        method.kind = RT_METHOD_NATIVE;
    if (rt_import_check(import, name->failed ? -ENOMEM : 0))
        return 0;
    method.name = (struct rt_text){name->bytes, name->size};
    if (suffix == 'k') {
        method.kind = RT_METHOD_KERNEL;
        method.module = rt_text_of("[kernel]");
    }
    if (!method.file.size)
        method.file = method.module;
    if (!method.file.size && rt_text_lists(rt_text_of("[unknown],[truncated],[merged]"), method.name))
        method.kind = RT_METHOD_MARKER;
    return rt_writer_method(import->writer, &method);
}

static struct rt_written_frame write_frame(struct rt_import *import, uint32_t id, uint32_t epoch)
{
    if (rt_import_check(import, RT_RESERVE(import->written_frames, import->written_capacity, (size_t)id + 1)))
        return (struct rt_written_frame){0};
    struct rt_import_frame frame;
    memcpy(&frame, rt_interner_get(&import->frames, id, NULL), sizeof frame);
    uint32_t method = write_method(import, &frame);
    return import->written_frames[id] = (struct rt_written_frame){
               epoch + 1, method, rt_writer_frame(import->writer, method, frame.line)};
}

/* Writes it unless the writer's epoch has it. */
static inline struct rt_written_frame written_frame(struct rt_import *import, uint32_t id, uint32_t epoch)
{
    bool is_written = id < import->written_capacity && import->written_frames[id].epoch == epoch + 1;
    return is_written ? import->written_frames[id] : write_frame(import, id, epoch);
}

/* Neighbouring stacks have most of their frames in common. */
static uint32_t write_stack(struct rt_import *import, const struct rt_import_stack *stack)
{
    struct rt_import_stack *frames = &import->last_frames;
    struct rt_import_stack *stacks = &import->last_stacks;
    if (rt_import_check(import, RT_RESERVE(frames->frames, frames->capacity, stack->depth)) ||
        rt_import_check(import, RT_RESERVE(stacks->frames, stacks->capacity, stack->depth)))
        return 0;
    size_t level = 0;
    while (level < stack->depth && level < frames->depth && frames->frames[level] == stack->frames[level])
        level++;
    uint32_t id = level ? stacks->frames[level - 1] : 0;
    uint32_t epoch = rt_writer_epoch(import->writer);
    for (; level < stack->depth; level++) {
        frames->frames[level] = stack->frames[level];
        id = rt_writer_stack(import->writer, id, written_frame(import, stack->frames[level], epoch).frame);
        stacks->frames[level] = id;
    }
    frames->depth = stack->depth;
    return id;
}

static uint32_t write_thread(struct rt_import *import, struct rt_import_thread *thread)
{
    if (thread->key && thread->written_name == thread->name)
        return thread->key;
    uint32_t process = rt_map_get(&import->processes, thread->process);
    if (!process || thread->command) {
        struct rt_text command = thread->command ? rt_import_text(import, thread->command)
                                                 : rt_text_of(rt_import_file_name(import));
        process = rt_writer_process(import->writer,
                                    &(struct rt_process){process, thread->pid, thread->pid, 0, command});
    }
    if (!process || rt_import_check(import, rt_map_put(&import->processes, thread->process, process)))
        return 0;
    thread->written_name = thread->name;
    struct rt_thread row = {thread->key, process, thread->tid, thread->tid,
                            rt_import_text(import, thread->name)};
    return thread->key = rt_writer_thread(import->writer, &row);
}

bool rt_import_is_full(const struct rt_import *import)
{
    return import->writer && !import->failure && rt_writer_is_full(import->writer);
}

void rt_import_flush(struct rt_import *import, uint64_t time)
{
    rt_writer_flush(import->writer, time);
    import->last_frames.depth = 0;
}

/* Gives the entry's time, after its thread's last interval. False if it has none. */
static bool place(struct rt_import_thread *thread, const struct rt_import_entry *entry, uint64_t *time)
{
    uint64_t length = 0;
    for (size_t index = 0; index < entry->amount_count; index++)
        if (entry->amounts[index].measure <= RT_MEASURE_WALL)
            length = RT_MAX(length, entry->amounts[index].value);
    uint64_t begin = RT_MAX(entry->time, thread->clock);
    if (!entry->is_timed || begin - entry->time > MOST_SHIFT + length)
        return false;
    *time = begin;
    thread->clock = begin + length;
    return true;
}

void rt_import_put(struct rt_import *import, const struct rt_import_entry *entry)
{
    if (start(import))
        return;
    struct rt_import_thread *thread = &import->threads[entry->thread];
    struct rt_event event = {RT_EVENT_AMOUNT};
    event.amount.timed = place(thread, entry, &event.time);
    if (event.time > RT_MAX_TIME || thread->clock > RT_MAX_TIME) {
        rt_import_fail(import, RT_TIMES_TOO_LONG);
        return;
    }
    if (rt_import_is_full(import))
        rt_import_flush(import, event.time);
    event.thread = write_thread(import, thread);
    event.amount.stack = write_stack(import, entry->stack);
    event.amount.class_name = rt_writer_string(import->writer, rt_import_text(import, entry->class_name));
    for (const struct rt_import_amount *amount = entry->amounts;
         amount < entry->amounts + entry->amount_count; amount++) {
        event.amount.measure = amount->measure;
        event.amount.value = amount->value;
        event.amount.samples = amount->samples;
        event.amount.blocks = amount->blocks;
        event.amount.primary = amount->measure == import->primary;
        rt_writer_event(import->writer, &event);
    }
    import->written++;
    check_writer(import);
}

void rt_import_call(struct rt_import *import, uint32_t thread, uint64_t time, uint32_t frame)
{
    if (start(import))
        return;
    struct rt_event event = {frame ? RT_EVENT_CALL : RT_EVENT_RETURN,
                             write_thread(import, &import->threads[thread]), time};
    event.call.method = frame ? written_frame(import, frame, rt_writer_epoch(import->writer)).method : 0;
    rt_writer_event(import->writer, &event);
    import->written++;
    check_writer(import);
}

static void write_loss(struct rt_import *import, uint64_t count, const char *reason)
{
    if (count)
        rt_writer_event(
            import->writer,
            &(struct rt_event){RT_EVENT_LOST,
                               .lost = {count, rt_writer_string(import->writer, rt_text_of(reason))}});
}

int rt_import_finish(struct rt_import *import)
{
    if (import->first_skipped)
        rt_import_notice(import, "skipped %s line%s that it couldn't use; the first is line %" PRIu64,
                         rt_format_count(import->skipped).text, import->skipped == 1 ? "" : "s",
                         import->first_skipped);
    if (import->invalid_names)
        rt_import_notice(
            import,
            "kept %s name%s in an encoding other than UTF-8, whose odd bytes show in hexadecimal; "
            "iconv converts such a file",
            rt_format_count(import->invalid_names).text, import->invalid_names == 1 ? "" : "s");
    if (!import->written)
        rt_import_notice(import, "found no stacks in it");
    if (rt_import_check(import, import->notices.failed ? -ENOMEM : 0) || start(import))
        return import->failure;
    write_loss(import, import->skipped, RT_IMPORT_SKIPPED);
    write_loss(import, import->missed, "missed_samples");
    for (size_t at = 0; at < import->notices.size; at += strlen(import->notices.bytes + at) + 1) {
        uint32_t text = rt_writer_string(import->writer, rt_text_of(import->notices.bytes + at));
        rt_writer_event(import->writer, &(struct rt_event){RT_EVENT_NOTICE, .notice.text = text});
    }
    rt_writer_finish(import->writer, RT_MIN(import->duration, RT_MAX_TIME), "imported");
    return check_writer(import);
}
