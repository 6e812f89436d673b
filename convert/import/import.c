/* What an importer gathers and says. writing.c turns it into a capture. */
#include "import.h"

#include "budget.h"
#include "escape.h"
#include "fail.h"
#include "traced.h"
#include "units.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MOST_THREADS 100000
/* Where a few bytes can name a deep stack, a small file could take hours. */
#define FREE_FRAMES (UINT64_C(1) << 24)
#define FRAMES_PER_BYTE 512
#define MOST_MISPLACED_SHARE (1.0 / 3)

void rt_import_free(struct rt_import *import)
{
    rt_buffer_free(&import->notices);
    rt_interner_free(&import->strings);
    rt_interner_free(&import->frames);
    rt_interner_free(&import->thread_keys);
    rt_free(import->threads);
    rt_free(import->named_frames);
    rt_map_free(&import->processes);
    rt_writer_free(import->writer);
    rt_free(import->written_frames);
    rt_free(import->last_frames.frames);
    rt_free(import->last_stacks.frames);
    rt_buffer_free(&import->scratch);
}

int rt_import_check(struct rt_import *import, int result)
{
    if (!import->failure && result < 0)
        import->failure = result;
    return import->failure;
}

int rt_import_fail(struct rt_import *import, const char *format, ...)
{
    if (import->failure)
        return import->failure;
    struct rt_buffer text = {0};
    if (import->line)
        rt_buffer_printf(&text, "line %" PRIu64 ": ", import->line);
    va_list arguments;
    va_start(arguments, format);
    rt_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    rt_error_set(import->source->error, "%s", rt_buffer_string(&text));
    import->failure = text.failed ? -ENOMEM : -EILSEQ;
    rt_buffer_free(&text);
    return import->failure;
}

const char *rt_import_file_name(const struct rt_import *import)
{
    const char *slash = strrchr(import->name, '/');
    return slash ? slash + 1 : import->name;
}

void rt_import_notice(struct rt_import *import, const char *format, ...)
{
    rt_buffer_printf(&import->notices, RT_CONVERTER_NOTICE "imported %s, and ", rt_import_file_name(import));
    va_list arguments;
    va_start(arguments, format);
    rt_buffer_vprintf(&import->notices, format, arguments);
    va_end(arguments);
    rt_buffer_put_byte(&import->notices, 0);
}

void rt_import_skip_line(struct rt_import *import)
{
    if (!import->skipped++)
        import->first_skipped = import->line;
}

bool rt_import_line(struct rt_import *import, struct rt_text *line)
{
    int result = import->failure ? 0 : rt_source_line(import->source, line);
    import->line = result > 0 ? import->source->line : 0;
    rt_import_check(import, result);
    return result > 0;
}

static uint32_t intern(struct rt_import *import, struct rt_interner *interner, const void *bytes, size_t size)
{
    uint32_t id = import->failure ? 0 : rt_interner_add(interner, bytes, size);
    rt_import_check(import, id ? 0 : -ENOMEM);
    return id;
}

uint32_t rt_import_string(struct rt_import *import, struct rt_text text)
{
    if (text.size > RT_MAX_STRING)
        rt_import_fail(import, "a name is longer than %s", rt_format_size(RT_MAX_STRING).text);
    uint32_t known = import->strings.count;
    uint32_t id = text.size ? intern(import, &import->strings, text.bytes, text.size) : 0;
    import->invalid_names += id > known && !rt_is_utf8(text.bytes, text.size);
    return id;
}

struct rt_text rt_import_text(const struct rt_import *import, uint32_t string)
{
    struct rt_text text = {""};
    if (string)
        text.bytes = rt_interner_get(&import->strings, string, &text.size);
    return text;
}

uint32_t rt_import_frame(struct rt_import *import, const struct rt_import_frame *frame)
{
    return intern(import, &import->frames, frame, sizeof *frame);
}

uint32_t rt_import_frame_called(struct rt_import *import, uint32_t string)
{
    if (rt_import_check(import, RT_RESERVE(import->named_frames, import->named_capacity, (size_t)string + 1)))
        return 0;
    uint32_t *frame = &import->named_frames[string];
    if (!*frame)
        *frame = rt_import_frame(import, &(struct rt_import_frame){string, .kind = RT_METHOD_OTHER});
    return *frame;
}

uint32_t rt_import_thread(struct rt_import *import, const void *key, size_t size)
{
    uint32_t id = intern(import, &import->thread_keys, key, size);
    if (id > MOST_THREADS)
        rt_import_fail(import, "it has more than %s threads", rt_format_count(MOST_THREADS).text);
    return rt_import_check(import, RT_RESERVE(import->threads, import->thread_capacity, (size_t)id + 1)) ? 0
                                                                                                         : id;
}

void rt_import_push(struct rt_import *import, struct rt_import_stack *stack, uint32_t frame)
{
    if (stack->depth == RT_MAX_DEPTH)
        rt_import_fail(import, "a stack is more than %s frames deep", rt_format_count(RT_MAX_DEPTH).text);
    else if (++import->pushed > FREE_FRAMES + FRAMES_PER_BYTE * import->source->bytes_read)
        rt_import_fail(import, "its stacks have far more frames than those of any real profile of its size");
    else if (!rt_import_check(import, RT_RESERVE(stack->frames, stack->capacity, stack->depth + 1)))
        stack->frames[stack->depth++] = frame;
}

void rt_import_reverse(struct rt_import_stack *stack)
{
    for (size_t index = 0; index < stack->depth / 2; index++) {
        uint32_t frame = stack->frames[index];
        stack->frames[index] = stack->frames[stack->depth - 1 - index];
        stack->frames[stack->depth - 1 - index] = frame;
    }
}

enum rt_measure rt_import_unit(struct rt_text unit, int *power)
{
    static const char *const times[] = {"nanoseconds,nanosecond,ns", "microseconds,microsecond,us",
                                        "milliseconds,millisecond,ms", "seconds,second,s"};
    for (size_t index = 0; index < RT_COUNT(times); index++) {
        *power = 3 * (int)index;
        if (rt_text_lists(rt_text_of(times[index]), unit))
            return RT_MEASURE_TIME;
    }
    *power = 0;
    return rt_text_lists(rt_text_of("bytes,byte"), unit) ? RT_MEASURE_BYTES : RT_MEASURE_COUNT;
}

uint64_t rt_import_value(struct rt_import *import, struct rt_decimal number, int power)
{
    int64_t whole = 0;
    double rest = 0;
    if (number.digits < 0)
        rt_import_fail(
            import, "a value is negative, as in a difference of two profiles; import each, and use --base");
    else if (!rt_decimal_scale(number, power, &whole, &rest) ||
             (uint64_t)whole >= RT_MAX_TIME - import->total)
        rt_import_fail(import, "the values add up to more than 2^60, which no real profile's do");
    if (import->failure)
        return 0;
    if (rest > 0) {
        bool goes_up = import->carried + rest >= 0.5;
        import->carried += rest - goes_up;
        import->misplaced += fabs(rest - goes_up);
        import->fractions++;
        whole += goes_up;
    }
    import->total += (uint64_t)whole;
    return (uint64_t)whole;
}

void rt_import_report_fractions(struct rt_import *import)
{
    if (import->misplaced > MOST_MISPLACED_SHARE * (double)import->total)
        rt_import_fail(
            import,
            "its counts are small fractions, and a capture holds whole numbers; multiply them by 1000 first");
    else if (import->fractions)
        rt_import_notice(import, "rounded %s fractional count%s up or down, in a way that keeps the total",
                         rt_format_count(import->fractions).text, import->fractions == 1 ? "" : "s");
}
