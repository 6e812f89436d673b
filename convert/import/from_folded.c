/* Folded stacks: frames joined by ";", root first, then a count. Nothing says of what. */
#include "budget.h"
#include "importer.h"

#include <string.h>

#define LONGEST_QUOTE 40

struct reader {
    struct rt_import *import;
    struct rt_import_stack stack;
    struct rt_buffer last; /* the text of that stack */
    uint64_t lines_with_callers;
    bool has_two_counts; /* every line so far */
};

static bool has_callers(struct rt_text text)
{
    return memchr(text.bytes, ';', text.size) != NULL;
}

/* Takes the last word off the text. */
static struct rt_text take_last_word(struct rt_text *text)
{
    size_t start = text->size;
    while (start && !rt_is_blank(text->bytes[start - 1]))
        start--;
    struct rt_text word = rt_text_after(*text, start);
    *text = rt_text_trim((struct rt_text){text->bytes, start});
    return word;
}

static bool is_comment(struct rt_text line)
{
    return rt_text_starts(rt_text_trim(line), "# ");
}

static bool split(struct rt_text line, struct rt_text *stack, struct rt_decimal *count)
{
    *stack = line;
    return rt_decimal_parse(take_last_word(stack), count) && !is_comment(line);
}

/* Any text may have a line that ends in a number. */
static bool is_mostly_stacks(uint64_t stacks, uint64_t with_callers, uint64_t others)
{
    return stacks > others || (with_callers && stacks * 10 > others);
}

static bool recognises(struct rt_text head)
{
    uint64_t counts[2] = {0};
    uint64_t with_callers = 0;
    if (rt_text_is_binary((struct rt_text){head.bytes, RT_MIN(head.size, 512)}) ||
        rt_text_starts(head, "<?xml") || rt_text_starts(head, "version https://"))
        return false;
    struct rt_text stack;
    struct rt_decimal count;
    for (struct rt_text line; rt_text_next_line(&head, &line);) {
        if (!line.size || is_comment(line))
            continue;
        bool is_stack = split(line, &stack, &count) && stack.size;
        /* One stack may be longer than the head. */
        if (!is_stack && !head.size && line.size > UINT16_MAX / 2 && has_callers(line))
            return true;
        counts[is_stack]++;
        with_callers += is_stack && has_callers(stack);
    }
    return is_mostly_stacks(counts[true], with_callers, counts[false]);
}

/* The lines are usually sorted, so most frames are those of the line before. */
static void parse_stack(struct reader *reader, struct rt_text text)
{
    size_t start = 0;
    size_t depth = 0;
    size_t common = RT_MIN(text.size, reader->last.size);
    for (const char *end; start < common && (end = memchr(text.bytes + start, ';', common - start));) {
        size_t size = (size_t)(end - text.bytes) - start;
        if (memcmp(text.bytes + start, reader->last.bytes + start, size + 1) != 0)
            break;
        depth += size > 0;
        start += size + 1;
    }
    reader->stack.depth = depth;
    while (start < text.size && !reader->import->failure) {
        const char *end = memchr(text.bytes + start, ';', text.size - start);
        struct rt_text name = {text.bytes + start,
                               end ? (size_t)(end - text.bytes) - start : text.size - start};
        if (name.size)
            rt_import_push(reader->import, &reader->stack,
                           rt_import_named_frame(reader->import, rt_text_trim(name)));
        start += name.size + 1;
    }
    reader->last.size = 0;
    rt_buffer_put(&reader->last, text.bytes, text.size);
}

/* "1,234" may be more than a thousand, or less than two. */
static void skip(struct reader *reader, struct rt_text line)
{
    struct rt_text word = take_last_word(&line);
    size_t size = 0;
    while (size < word.size && word.bytes[size] && strchr("0123456789,.'_", word.bytes[size]))
        size++;
    if (size == word.size && has_callers(line) && !is_comment(line))
        rt_import_fail(reader->import, "the count '%.*s' is unclear; write it as in 1234 or 1.5",
                       (int)RT_MIN(size, LONGEST_QUOTE), word.bytes);
    else
        rt_import_skip_line(reader->import);
}

static void read_line(struct reader *reader, struct rt_text line, uint32_t thread)
{
    struct rt_text stack;
    struct rt_decimal count;
    /* A line of only a count is of samples without a stack, and has the space before it. */
    if (!split(line, &stack, &count) || (!stack.size && !rt_is_blank(line.bytes[0]))) {
        skip(reader, line);
        return;
    }
    uint64_t value = rt_import_value(reader->import, count, 0);
    parse_stack(reader, stack);
    rt_import_put(reader->import,
                  &(struct rt_import_entry){thread, &reader->stack,
                                            &(struct rt_import_amount){RT_MEASURE_COUNT, value, value}, 1});
    reader->lines_with_callers += reader->stack.depth > 1;
    reader->has_two_counts =
        reader->has_two_counts && rt_decimal_parse(take_last_word(&stack), &count) && stack.size;
}

static void read_folded(struct rt_import *import)
{
    struct reader reader = {import, .has_two_counts = true};
    import->primary = RT_MEASURE_COUNT;
    uint32_t thread = rt_import_thread(import, "", 0);
    for (struct rt_text line; rt_import_line(import, &line);)
        if (line.size)
            read_line(&reader, line, thread);
    if (!import->written || (!reader.lines_with_callers && import->skipped > 10 * import->written)) {
        import->line = import->first_skipped;
        rt_import_fail(import, "expected frames joined by ';', a space and a count");
    }
    if (reader.has_two_counts)
        rt_import_notice(import, "took the last of the two numbers that end each line; if they are two "
                                 "profiles, import each and use --base");
    rt_import_report_fractions(import);
    rt_free(reader.stack.frames);
    rt_buffer_free(&reader.last);
}

const struct rt_importer rt_folded_importer = {"folded", recognises, read_folded};
