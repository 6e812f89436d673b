/* The text of `perf script`. A sample is a header, then a line for each frame, leaf first:
 *
 *     COMMAND [PID/]TID [CPU] TIME: PERIOD EVENT:
 *             ADDRESS SYMBOL+0xOFFSET (MODULE)
 *
 * Any field may be left out, and without call graphs the one frame follows the header on its line. */
#include "budget.h"
#include "importer.h"
#include "traced.h"
#include "units.h"

#include <string.h>

#define MOST_WORDS 24
#define MOST_HEAD_LINES 50
#define HEXADECIMAL "0123456789abcdef"
#define DIGITS "0123456789"
/* perf pads its numbers, and without an event's name nothing else tells them apart. */
#define PERIOD_WIDTH 10
#define ADDRESS_WIDTH 16
#define ADVICE "run perf script without -F, or with at least -F comm,tid,time,ip,sym"

struct header {
    struct rt_text command;
    struct rt_text event;
    struct rt_text rest;
    uint64_t pid;
    uint64_t tid;
    uint64_t cpu;
    uint64_t period;
    int64_t time;
    bool has_time;
    bool has_thread;
    bool has_padded_address;
    bool is_certain; /* else it is a header only if frames follow */
};

struct reader {
    struct rt_import *import;
    bool is_open; /* there is a sample, which these describe */
    struct header header;
    uint64_t header_line;
    uint32_t command;
    uint32_t event;
    uint32_t own_frame; /* on the header's line */
    struct rt_import_stack stack;

    bool has_origin; /* these come from the first sample */
    int64_t origin;
    bool starts_at_zero;
    int64_t last_time;
    uint32_t chosen_event;
    bool has_modules;
    bool has_call_graphs;
    bool has_adjacent_lines; /* so a blank line isn't just double spacing */
    bool follows_blank;
    uint64_t other_samples;
    uint32_t other_event;
};

static size_t span_of(struct rt_text text, const char *allowed)
{
    size_t size = 0;
    while (size < text.size && text.bytes[size] && strchr(allowed, text.bytes[size]))
        size++;
    return size;
}

static struct rt_text take_word(struct rt_text *text)
{
    struct rt_text word = rt_text_trim(*text);
    size_t size = 0;
    while (size < word.size && !rt_is_blank(word.bytes[size]))
        size++;
    *text = rt_text_trim(rt_text_after(word, size));
    return (struct rt_text){word.bytes, size};
}

static bool parse_digits(struct rt_text word, uint64_t most, uint64_t *number)
{
    return span_of(word, DIGITS) == word.size && rt_decimal_count(word, most, number);
}

static bool parse_id(struct rt_text word, uint64_t *id)
{
    *id = 0;
    return rt_text_is(word, "-1") || parse_digits(word, UINT32_MAX, id);
}

static bool parse_thread(struct rt_text word, struct header *header)
{
    const char *slash = memchr(word.bytes, '/', word.size);
    size_t size = slash ? (size_t)(slash - word.bytes) : word.size;
    return parse_id((struct rt_text){word.bytes, size}, &header->pid) &&
           parse_id(slash ? rt_text_after(word, size + 1) : word, &header->tid);
}

static bool parse_cpu(struct rt_text word, uint64_t *cpu)
{
    return word.size > 2 && rt_text_starts(word, "[") && rt_text_ends(word, "]") &&
           parse_id((struct rt_text){word.bytes + 1, word.size - 2}, cpu);
}

static bool parse_time(struct rt_text word, int64_t *time)
{
    return rt_text_ends(word, ":") && span_of(word, DIGITS ".") == word.size - 1 &&
           memchr(word.bytes, '.', word.size) &&
           rt_decimal_round((struct rt_text){word.bytes, word.size - 1}, 9, time);
}

static bool is_event(struct rt_text word)
{
    return word.size > 1 && rt_text_ends(word, ":");
}

/* With its padding, but not the space after the word before. */
static size_t width_of(const struct rt_text *word)
{
    return (size_t)(word->bytes - word[-1].bytes) + word->size - word[-1].size - (word[-1].size > 0);
}

static bool parse_padded_period(const struct rt_text *word, struct header *header)
{
    return width_of(word) >= PERIOD_WIDTH && parse_digits(*word, RT_MAX_TIME, &header->period);
}

static bool is_padded_address(const struct rt_text *word)
{
    return word->size <= ADDRESS_WIDTH && width_of(word) >= ADDRESS_WIDTH &&
           span_of(*word, HEXADECIMAL) == word->size;
}

/* A command may have spaces and digits, so the fields are read outward from the time, or else the event.
 * Returns how many words come before the thread's fields end, and sets `*next` to the first that is no field.
 */
static size_t parse_middle(const struct rt_text *words, size_t count, struct header *header, size_t *next)
{
    size_t at = 0;
    while (at < count && !parse_time(words[at], &header->time))
        at++;
    header->has_time = at < count;
    if (header->has_time) {
        *next = at + 1;
        /* A number with a symbol after it may be an address. */
        if (*next < count &&
            (*next + 1 == count || is_event(words[*next + 1]) || width_of(&words[*next]) >= PERIOD_WIDTH))
            *next += parse_digits(words[*next], RT_MAX_TIME, &header->period);
        if (*next < count && is_event(words[*next]))
            header->event = words[(*next)++];
        return at;
    }
    for (at = 1; at < count && !is_event(words[at]);)
        at++;
    *next = RT_MIN(at + 1, count);
    if (at >= count)
        return count - (count && parse_padded_period(&words[count - 1], header));
    header->event = words[at];
    if (parse_padded_period(&words[at - 1], header))
        return at - 1;
    bool follows_thread =
        at > 2 && (parse_thread(words[at - 2], header) || parse_cpu(words[at - 2], &header->cpu));
    return at - (follows_thread && parse_digits(words[at - 1], RT_MAX_TIME, &header->period));
}

/* Returns how many words come before the first padded address. With the field addr there are two, and the
 * code's, at `*last`, follows the data's. */
static size_t find_addresses(const struct rt_text *words, size_t count, size_t *last)
{
    size_t first = count;
    for (size_t index = 1; index < count; index++) {
        if (is_padded_address(&words[index])) {
            first = RT_MIN(first, index);
            *last = index;
        }
    }
    return first;
}

static bool parse_header(struct rt_text line, struct header *header)
{
    struct rt_text all[1 + MOST_WORDS] = {{line.bytes}}; /* so that the first word has a width too */
    struct rt_text *words = all + 1;
    size_t count = 0;
    for (struct rt_text rest = line; count < MOST_WORDS && rest.size;)
        words[count++] = take_word(&rest);
    *header = (struct header){.command = {""}, .event = {""}, .rest = {""}};
    size_t next;
    size_t address = 0;
    size_t at = parse_middle(words, find_addresses(words, count, &address), header, &next);
    header->has_padded_address = address;
    next = address ? address : next;
    /* The field misc is a few letters, such as K for the kernel. */
    at -= at > 1 && span_of(words[at - 1], "KUHGgMESp") == words[at - 1].size &&
          (parse_cpu(words[at - 2], &header->cpu) || parse_thread(words[at - 2], header));
    at -= at && parse_cpu(words[at - 1], &header->cpu);
    header->has_thread = at && parse_thread(words[at - 1], header);
    if (!header->has_thread)
        header->pid = header->tid = 0;
    at -= header->has_thread;
    if (at)
        header->command = (struct rt_text){words[0].bytes, (size_t)(words[at - 1].bytes - words[0].bytes) +
                                                               words[at - 1].size};
    if (next < count)
        header->rest = rt_text_after(line, (size_t)(words[next].bytes - line.bytes));
    header->event.size -= header->event.size > 0;
    header->is_certain =
        header->has_time || header->has_thread + (header->event.size > 0) + (address > 0) >= 2;
    return (header->is_certain || header->has_thread || header->event.size) &&
           !rt_text_holds(line, "PERF_RECORD_");
}

static bool starts_with_address(struct rt_text text)
{
    struct rt_text word = take_word(&text);
    return word.size && word.size <= 16 && span_of(word, HEXADECIMAL) == word.size;
}

static bool is_frame(struct rt_text line)
{
    return starts_with_address(line) && (rt_is_blank(line.bytes[0]) || rt_text_ends(line, ")"));
}

/* Such a file is perf's even if its samples have no headers, and can be told what it lacks. */
static bool is_padded_frame(struct rt_text line)
{
    struct rt_text rest = line;
    struct rt_text address = take_word(&rest);
    return line.bytes[0] == '\t' && starts_with_address(line) &&
           address.bytes + address.size == line.bytes + 1 + ADDRESS_WIDTH;
}

static bool recognises(struct rt_text head)
{
    struct header header;
    bool follows_header = false;
    size_t count = 0;
    if (rt_text_is_binary((struct rt_text){head.bytes, RT_MIN(head.size, 512)}))
        return false;
    for (struct rt_text line; count < MOST_HEAD_LINES && rt_text_next_line(&head, &line);) {
        if (!line.size || line.bytes[0] == '#' || rt_text_holds(line, "PERF_RECORD_"))
            continue;
        bool is_header = parse_header(line, &header);
        bool has_own_frame = is_header && header.is_certain && starts_with_address(header.rest) &&
                             (rt_text_ends(line, ")") || header.has_padded_address);
        if (has_own_frame || is_padded_frame(line) ||
            (is_header && header.has_time && header.has_thread &&
             (header.event.size || starts_with_address(header.rest))) ||
            (follows_header && is_frame(line) && (rt_text_ends(line, ")") || line.bytes[0] == '\t') &&
             !memchr(line.bytes, ';', line.size)))
            return true;
        follows_header = is_header;
        count++;
    }
    return false;
}

/* Both a symbol and a path may have brackets of their own, but only the module's follow a space. */
static struct rt_text take_module(struct rt_text *text)
{
    size_t depth = 0;
    size_t at = rt_text_ends(*text, ")") ? text->size : 0;
    while (at) {
        char letter = text->bytes[--at];
        depth += letter == ')';
        if (letter != '(' || --depth)
            continue;
        if (at && !rt_is_blank(text->bytes[at - 1]))
            break;
        struct rt_text module = {text->bytes + at + 1, text->size - at - 2};
        *text = rt_text_trim((struct rt_text){text->bytes, at});
        return module;
    }
    return rt_text_of("");
}

/* Fields such as insnlen and iregs follow the module. */
static struct rt_text without_later_fields(struct rt_text text)
{
    size_t size = text.size;
    while (size && text.bytes[size - 1] != ')')
        size--;
    struct rt_text frame = {text.bytes, size};
    struct rt_text module = take_module(&frame);
    return rt_text_starts(module, "/") || rt_text_starts(module, "[") ? (struct rt_text){text.bytes, size}
                                                                      : text;
}

static struct rt_text without_offset(struct rt_text symbol)
{
    size_t size = symbol.size;
    while (size && span_of(rt_text_after(symbol, size - 1), HEXADECIMAL) && symbol.size - size < 16)
        size--;
    if (rt_text_ends((struct rt_text){symbol.bytes, size}, "+0x"))
        symbol.size = size - strlen("+0x");
    return symbol;
}

/* Returns 0 for a frame that the end of the file has cut. */
static uint32_t parse_frame(struct reader *reader, struct rt_text text)
{
    struct rt_import *import = reader->import;
    struct rt_text address = take_word(&text);
    text = without_later_fields(text);
    struct rt_text module = take_module(&text);
    if (import->source->line_is_open && !module.size && (reader->has_modules || !import->written))
        return 0;
    reader->has_modules |= module.size > 0;
    bool is_kernel =
        (address.size == 16 && rt_text_starts(address, "ffff")) || rt_text_starts(module, "[kernel.");
    if (rt_text_is(module, "inlined") || rt_text_is(module, "[unknown]"))
        module.size = 0;
    if (is_kernel && (!module.size || rt_text_starts(module, "[kernel.")))
        module = rt_text_of("[kernel]");
    struct rt_import_frame frame = {rt_import_string(import, without_offset(text)),
                                    .kind = is_kernel ? RT_METHOD_KERNEL : RT_METHOD_NATIVE};
    frame.module = rt_import_string(import, module);
    return rt_import_frame(import, &frame);
}

static uint32_t find_thread(struct reader *reader)
{
    struct rt_import *import = reader->import;
    const struct header *header = &reader->header;
    /* Each processor has an idle thread, and all have the id 0. */
    uint64_t key[] = {header->pid, header->tid, header->tid ? 0 : header->cpu,
                      header->tid ? 0 : reader->command};
    uint32_t id = rt_import_thread(import, key, sizeof key);
    if (!id)
        return 0;
    struct rt_import_thread *thread = &import->threads[id];
    thread->process = thread->pid = (uint32_t)header->pid;
    thread->tid = (uint32_t)header->tid;
    thread->name = reader->command;
    thread->command = header->pid == header->tid ? reader->command : 0;
    return id;
}

static void put_sample(struct reader *reader)
{
    struct rt_import *import = reader->import;
    const struct header *header = &reader->header;
    struct rt_text event = rt_import_text(import, reader->event);
    bool is_clock = rt_text_starts(event, "cpu-clock") || rt_text_starts(event, "task-clock");
    int64_t begin = header->time - (is_clock ? (int64_t)header->period : 0);
    if (!reader->has_origin) {
        reader->has_origin = true;
        reader->origin = begin;
        reader->starts_at_zero = header->has_time && !header->time;
        reader->chosen_event = reader->event;
        import->sample_period = is_clock ? header->period : 0;
    }
    if (reader->event != reader->chosen_event) {
        reader->other_samples++;
        reader->other_event = reader->event;
        return;
    }
    if (reader->starts_at_zero && header->time < reader->last_time) {
        import->line = reader->header_line;
        rt_import_fail(import,
                       "this sample is earlier than the one before it; run perf script without --deltatime");
    }
    reader->last_time = header->time;
    struct rt_import_amount amounts[] = {{is_clock ? RT_MEASURE_CPU : RT_MEASURE_COUNT, header->period, 1},
                                         {RT_MEASURE_SAMPLES, 1, 1}};
    bool has_period = header->period;
    uint64_t time = begin > reader->origin ? (uint64_t)begin - (uint64_t)reader->origin : 0;
    /* Where files were joined, a sample may be from before the capture's start. */
    bool is_timed = header->has_time && header->time >= reader->origin;
    rt_import_reverse(&reader->stack);
    rt_import_put(import, &(struct rt_import_entry){find_thread(reader), &reader->stack,
                                                    amounts + !has_period, 1 + has_period, is_timed, time});
}

static void skip_sample(struct reader *reader)
{
    uint64_t line = reader->import->line;
    reader->import->line = reader->header_line;
    for (size_t index = 0; index <= reader->stack.depth; index++)
        rt_import_skip_line(reader->import);
    reader->import->line = line;
    reader->is_open = false;
}

static void close_sample(struct reader *reader)
{
    if (reader->is_open && !reader->header.is_certain && !reader->stack.depth)
        skip_sample(reader);
    if (reader->is_open && !reader->stack.depth && reader->own_frame)
        rt_import_push(reader->import, &reader->stack, reader->own_frame);
    if (reader->is_open)
        put_sample(reader);
    reader->is_open = false;
}

static void open_sample(struct reader *reader, const struct header *header)
{
    close_sample(reader);
    reader->is_open = true;
    reader->header = *header;
    reader->header_line = reader->import->line;
    reader->command = rt_import_string(reader->import, header->command);
    reader->event = rt_import_string(reader->import, header->event);
    reader->own_frame = starts_with_address(header->rest) ? parse_frame(reader, header->rest) : 0;
    reader->stack.depth = 0;
    if (reader->import->source->line_is_open && !reader->own_frame)
        skip_sample(reader);
}

static void add_frame(struct reader *reader, struct rt_text line)
{
    if (reader->follows_blank && reader->has_adjacent_lines)
        close_sample(reader);
    uint32_t frame = reader->is_open ? parse_frame(reader, line) : 0;
    if (frame) {
        reader->has_adjacent_lines |= !reader->follows_blank;
        reader->has_call_graphs = true;
        rt_import_push(reader->import, &reader->stack, frame);
        return;
    }
    if (reader->is_open)
        skip_sample(reader);
    rt_import_skip_line(reader->import);
}

static void read_line(struct reader *reader, struct rt_text line)
{
    struct header header;
    bool may_be_frame = is_frame(line);
    /* A command may be indented too, and look like an address: cc1, dd. */
    bool is_header = !(may_be_frame && line.bytes[0] == '\t') && !rt_text_starts(line, "# ") &&
                     parse_header(line, &header);
    if (is_header && (header.is_certain || (!may_be_frame && !rt_is_blank(line.bytes[0])))) {
        open_sample(reader, &header);
    } else if (may_be_frame) {
        add_frame(reader, line);
    } else if (line.bytes[0] != '#') {
        if (reader->follows_blank || !rt_is_blank(line.bytes[0]))
            close_sample(reader);
        rt_import_skip_line(reader->import);
    }
}

static void read_perf(struct rt_import *import)
{
    struct reader reader = {import};
    import->primary = RT_MEASURE_SAMPLES;
    for (struct rt_text line; rt_import_line(import, &line);
         reader.follows_blank = !line.size && !import->source->line_is_open)
        if (line.size)
            read_line(&reader, line);
    if (reader.is_open && reader.has_call_graphs && reader.has_adjacent_lines && !reader.follows_blank)
        rt_import_notice(
            import, "found no blank line at its end; if it was cut short, the last stack lacks its callers");
    close_sample(&reader);
    if (!import->written || !import->frames.count) {
        import->line = import->written ? 0 : import->first_skipped;
        rt_import_fail(import,
                       "it looks like the text of perf script, but has no whole sample with %s; " ADVICE,
                       import->written ? "a frame" : "a thread or a time");
    }
    if (reader.other_samples)
        rt_import_notice(import,
                         "kept the samples of %.80s, but not the %s of other events, such as %.80s; perf "
                         "script --per-event-dump writes a file for each",
                         rt_import_text(import, reader.chosen_event).bytes,
                         rt_format_count(reader.other_samples).text,
                         rt_import_text(import, reader.other_event).bytes);
    rt_free(reader.stack.frames);
}

const struct rt_importer rt_perf_importer = {"perf", recognises, read_perf};
