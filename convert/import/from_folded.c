/* Folded stacks: frames joined by ";", root first, then a count. Nothing says of what. */
#include "budget.h"
#include "importer.h"

#include <string.h>

#define LONGEST_QUOTE 40
#define MANY_LINES 100

/* What followed a name last time. */
struct callee {
    uint32_t name;
    uint32_t frame;
};

struct reader {
    struct rt_import *import;
    struct callee *callees; /* by the caller's name */
    size_t callee_capacity;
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

static bool has_time_of_day(struct rt_text text)
{
    static const char shape[] = "00:00:00";
    for (size_t start = 0; start + strlen(shape) <= text.size && text.bytes[start] != ';'; start++) {
        size_t size = 0;
        for (const char *at = text.bytes + start;
             shape[size] && (shape[size] == ':' ? *at == ':' : *at >= '0' && *at <= '9'); at++)
            size++;
        if (!shape[size])
            return true;
    }
    return false;
}

/* As in "Ann; 31;". */
static bool ends_with_cell(struct rt_text text)
{
    if (!rt_text_ends(text, ";"))
        return false;
    size_t start = --text.size;
    while (start && text.bytes[start - 1] != ';')
        start--;
    return rt_decimal_parse(rt_text_trim(rt_text_after(text, start)), &(struct rt_decimal){0});
}

/* Logs, tables and settings have lines that end in a number too. */
static bool is_other_text(struct rt_text stack)
{
    return has_time_of_day(stack) || ends_with_cell(stack) ||
           (!has_callers(stack) && (rt_text_ends(stack, ",") || rt_text_ends(stack, ":") ||
                                    rt_text_ends(stack, " =") || memchr(stack.bytes, '\t', stack.size)));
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
        bool is_stack = split(line, &stack, &count) && stack.size && !is_other_text(stack);
        /* One stack may be longer than the head. */
        if (!is_stack && !head.size && line.size > UINT16_MAX / 2 && has_callers(line))
            return true;
        /* The head may end in the middle of a line. */
        counts[is_stack] += is_stack || head.size || counts[true] < MANY_LINES;
        with_callers += is_stack && has_callers(stack);
    }
    return with_callers ? counts[true] * 10 > counts[false] : counts[true] && !counts[false];
}

/* Whether the text begins with a whole frame of that name. */
static bool starts_with_frame(struct rt_text text, struct rt_text name)
{
    return name.size && name.size < text.size && text.bytes[name.size] == ';' &&
           memcmp(text.bytes, name.bytes, name.size) == 0;
}

/* A function mostly calls what it called before, and checking that guess is far cheaper than a look-up. */
static void push_frames(struct reader *reader, struct rt_text text)
{
    struct rt_import *import = reader->import;
    for (uint32_t caller = 0; text.size && !import->failure;) {
        if (caller >= reader->callee_capacity &&
            rt_import_check(import, RT_RESERVE(reader->callees, reader->callee_capacity, (size_t)caller + 1)))
            return;
        struct callee *callee = &reader->callees[caller];
        struct rt_text name = rt_import_text(import, callee->name);
        if (!starts_with_frame(text, name)) {
            const char *end = memchr(text.bytes, ';', text.size);
            name = (struct rt_text){text.bytes, end ? (size_t)(end - text.bytes) : text.size};
            callee->name = rt_import_string(import, rt_text_trim(name));
            callee->frame = name.size ? rt_import_frame_called(import, callee->name) : 0;
        }
        if (name.size)
            rt_import_push(import, &reader->stack, callee->frame);
        caller = callee->name;
        text = rt_text_after(text, RT_MIN(name.size + 1, text.size));
    }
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
    push_frames(reader, rt_text_after(text, start));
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
    /* Early versions of rbspy end each frame with "line 12". */
    reader->has_two_counts = reader->has_two_counts && rt_decimal_parse(take_last_word(&stack), &count) &&
                             stack.size && !rt_text_ends(stack, " line");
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
        rt_import_fail(import,
                       "every line ends in two numbers, as difffolded.pl writes them; convert the two "
                       "profiles that it was made from: rt-convert NEW --base OLD");
    if (!reader.lines_with_callers)
        rt_import_notice(import, "took it for folded stacks, though no line has frames joined by ';'");
    rt_import_report_fractions(import);
    rt_free(reader.callees);
    rt_free(reader.stack.frames);
    rt_buffer_free(&reader.last);
}

const struct rt_importer rt_folded_importer = {"folded", recognises, read_folded};
