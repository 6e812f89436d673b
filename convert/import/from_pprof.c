/* pprof's protocol buffer. Its parts come in any order and refer to each other, so its bytes are kept, and
 * walked once for each kind of part. */
#include "budget.h"
#include "effort.h"
#include "importer.h"
#include "privacy.h"
#include "traced.h"
#include "wire.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MOST_TYPES 64
#define MOST_FIELDS 16

/* The numbers of the fields. */
// clang-format off
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, DROP_FRAMES, KEEP_FRAMES, TIME, DURATION,
       PERIOD_TYPE, PERIOD, COMMENT, DEFAULT_TYPE, DOCUMENTATION };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_FILE, MAPPING_BUILD_ID };
enum { LOCATION_MAPPING = 2, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 2, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_LINE };
// clang-format on

/* The fields of a message that are single numbers. */
struct numbers {
    uint64_t at[MOST_FIELDS];
};

/* Messages, or strings, by their ids. */
struct table {
    struct rt_text *items;
    size_t count;
    size_t capacity;
    struct rt_map positions; /* plus 1 */
};

struct column {
    struct rt_text name;
    struct rt_text unit;
    enum rt_measure measure;
    int power; /* of ten, to nanoseconds */
    bool is_kept;
};

struct reader {
    struct rt_import *import;
    struct rt_text profile;
    struct numbers header;
    struct table strings, mappings, functions, locations;
    struct column columns[MOST_TYPES];
    size_t column_count;
    size_t column_of[RT_MEASURE_KIND_COUNT]; /* plus 1 */
    struct column period;
    uint64_t effort;

    uint32_t *frames; /* of all locations, innermost first, and a 0 after each location's */
    size_t frame_count;
    size_t frame_capacity;
    size_t *first_frames; /* by location */
    struct rt_import_stack stack;
};

static bool recognises(struct rt_text head)
{
    const unsigned messages = 1 << SAMPLE_TYPE | 1 << SAMPLE | 1 << MAPPING | 1 << LOCATION | 1 << FUNCTION |
                              1 << STRING | 1 << PERIOD_TYPE;
    size_t count = 0;
    struct rt_wire_field field;
    for (struct rt_text rest = head; count < 20 && rt_wire_next(&rest, &field); count++)
        if (field.number > DOCUMENTATION ||
            (field.number != COMMENT && field.has_bytes != (messages >> field.number & 1)))
            return false;
    return count >= 2 && rt_text_is_binary((struct rt_text){head.bytes, RT_MIN(head.size, 512)});
}

static void check_end(struct reader *reader, struct rt_text rest)
{
    if (rest.size)
        rt_import_fail(reader->import, "this pprof profile is damaged or cut short, at byte %zu",
                       (size_t)(rest.bytes - reader->profile.bytes));
}

static struct numbers numbers_of(struct reader *reader, struct rt_text message)
{
    struct numbers numbers = {0};
    for (struct rt_wire_field field; rt_wire_next(&message, &field);)
        if (field.number < MOST_FIELDS)
            numbers.at[field.number] = field.value;
    check_end(reader, message);
    return numbers;
}

static void add(struct reader *reader, struct table *table, struct rt_text item)
{
    if (rt_import_check(reader->import, RT_RESERVE(table->items, table->capacity, table->count + 1)))
        return;
    table->items[table->count++] = item;
    if (table == &reader->strings)
        return;
    uint64_t id = numbers_of(reader, item).at[ID];
    if (rt_map_get(&table->positions, id))
        rt_import_fail(reader->import,
                       "this pprof profile uses the id %" PRIu64
                       " twice; if it is several that were joined, name each",
                       id);
    rt_import_check(reader->import, rt_map_put(&table->positions, id, (uint32_t)table->count));
}

static void fail_for_lack(struct reader *reader, const char *what, uint64_t id)
{
    rt_import_fail(reader->import, "this pprof profile is damaged or cut short: it lacks %s %" PRIu64, what,
                   id);
}

static struct numbers find(struct reader *reader, const struct table *table, uint64_t id, const char *what)
{
    uint32_t position = rt_map_get(&table->positions, id);
    if (!position && what)
        fail_for_lack(reader, what, id);
    if (!position || reader->import->failure)
        return (struct numbers){0};
    rt_import_spend(reader->import, &reader->effort, table->items[position - 1].size);
    return numbers_of(reader, table->items[position - 1]);
}

static struct rt_text text_at(struct reader *reader, uint64_t index)
{
    if (index >= reader->strings.count) {
        fail_for_lack(reader, "string", index);
        return rt_text_of("");
    }
    rt_import_spend(reader->import, &reader->effort, reader->strings.items[index].size);
    return reader->import->failure ? rt_text_of("") : reader->strings.items[index];
}

static uint32_t string_at(struct reader *reader, uint64_t index)
{
    return rt_import_string(reader->import, text_at(reader, index));
}

static struct column parse_type(struct reader *reader, struct rt_text message)
{
    static const struct {
        const char *names;
        enum rt_measure general;
        enum rt_measure measure;
    } known[] = {
        {"cpu,cpu-time,cpu_time,cpu-clock,task-clock", RT_MEASURE_TIME, RT_MEASURE_CPU},
        {"wall,wall-time,wall_time", RT_MEASURE_TIME, RT_MEASURE_WALL},
        {"samples,sample,cpu-samples", RT_MEASURE_COUNT, RT_MEASURE_SAMPLES},
        {"alloc_objects,alloc-samples,allocations", RT_MEASURE_COUNT, RT_MEASURE_ALLOC},
        {"inuse_objects,heap-live-samples", RT_MEASURE_COUNT, RT_MEASURE_RETAINED},
        {"calls", RT_MEASURE_COUNT, RT_MEASURE_CALLS},
        {"exceptions", RT_MEASURE_COUNT, RT_MEASURE_RAISE},
        {"alloc_space", RT_MEASURE_BYTES, RT_MEASURE_MALLOC},
        {"inuse_space,heap-live-size", RT_MEASURE_BYTES, RT_MEASURE_LEAKED},
    };
    struct numbers type = numbers_of(reader, message);
    struct column column = {text_at(reader, type.at[TYPE_NAME]), text_at(reader, type.at[TYPE_UNIT])};
    column.measure = rt_import_unit(column.unit, &column.power);
    for (size_t index = 0; index < RT_COUNT(known); index++)
        if (column.measure == known[index].general &&
            rt_text_lists(rt_text_of(known[index].names), column.name))
            column.measure = known[index].measure;
    return column;
}

static void gather(struct reader *reader)
{
    struct table *tables[MOST_FIELDS] = {[MAPPING] = &reader->mappings,
                                         [LOCATION] = &reader->locations,
                                         [FUNCTION] = &reader->functions,
                                         [STRING] = &reader->strings};
    struct rt_wire_field field;
    reader->header = numbers_of(reader, reader->profile);
    for (struct rt_text rest = reader->profile; !reader->import->failure && rt_wire_next(&rest, &field);)
        if (field.number < MOST_FIELDS && tables[field.number])
            add(reader, tables[field.number], field.bytes);
    for (struct rt_text rest = reader->profile; !reader->import->failure && rt_wire_next(&rest, &field);) {
        if (field.number == PERIOD_TYPE)
            reader->period = parse_type(reader, field.bytes);
        else if (field.number == SAMPLE_TYPE && reader->column_count == MOST_TYPES)
            rt_import_fail(reader->import, "this pprof profile has more than %d sample types", MOST_TYPES);
        else if (field.number == SAMPLE_TYPE)
            reader->columns[reader->column_count++] = parse_type(reader, field.bytes);
    }
    if (!reader->column_count)
        fail_for_lack(reader, "sample type", 1);
}

/* pprof shows the type that is named as the default, or else the last. */
static void choose_columns(struct reader *reader)
{
    struct rt_import *import = reader->import;
    struct rt_text wanted = text_at(reader, reader->header.at[DEFAULT_TYPE]);
    size_t primary = reader->column_count - 1;
    for (size_t index = 0; wanted.size && index < reader->column_count; index++)
        if (reader->columns[index].name.size == wanted.size &&
            memcmp(reader->columns[index].name.bytes, wanted.bytes, wanted.size) == 0)
            primary = index;
    import->primary = reader->columns[primary].measure;
    reader->column_of[import->primary] = primary + 1;
    for (size_t index = 0; index < reader->column_count; index++) {
        struct column *column = &reader->columns[index];
        if (!reader->column_of[column->measure])
            reader->column_of[column->measure] = index + 1;
        column->is_kept = reader->column_of[column->measure] == index + 1;
        if (!column->is_kept)
            rt_import_notice(import, "left out the sample type '%.*s', which has no profile of its own here",
                             (int)RT_MIN(column->name.size, 80), column->name.bytes);
    }
    int64_t period = 0;
    if (reader->period.unit.size && reader->period.measure <= RT_MEASURE_WALL &&
        reader->header.at[PERIOD] <= RT_MAX_TIME &&
        rt_decimal_scale((struct rt_decimal){(int64_t)reader->header.at[PERIOD]}, reader->period.power,
                         &period, NULL) &&
        period > 1)
        import->sample_period = (uint64_t)period;
    import->origin_unix = reader->header.at[TIME];
    import->duration = reader->header.at[DURATION] <= RT_MAX_TIME ? reader->header.at[DURATION] : 0;
}

static void add_frame(struct reader *reader, uint32_t frame)
{
    if (!rt_import_check(reader->import,
                         RT_RESERVE(reader->frames, reader->frame_capacity, reader->frame_count + 1)))
        reader->frames[reader->frame_count++] = frame;
}

static void add_line(struct reader *reader, struct rt_import_frame frame, struct rt_text message)
{
    struct numbers line = numbers_of(reader, message);
    struct numbers function =
        find(reader, &reader->functions, line.at[LINE_FUNCTION], line.at[LINE_FUNCTION] ? "function" : NULL);
    frame.name =
        string_at(reader, function.at[function.at[FUNCTION_NAME] ? FUNCTION_NAME : FUNCTION_SYSTEM_NAME]);
    frame.file = string_at(reader, function.at[FUNCTION_FILE]);
    rt_import_spend(reader->import, &reader->effort, rt_import_text(reader->import, frame.module).size);
    frame.first_line = (int32_t)function.at[FUNCTION_LINE];
    frame.line = (int32_t)line.at[LINE_NUMBER];
    add_frame(reader, rt_import_frame(reader->import, &frame));
}

/* As the recorder names code that has no name. */
static void add_address(struct reader *reader, struct rt_import_frame frame, uint64_t address)
{
    struct rt_import *import = reader->import;
    const char *module = rt_import_text(import, frame.module).bytes;
    const char *slash = strrchr(module, '/');
    struct rt_buffer name = {0};
    rt_buffer_printf(&name, "%.255s%s0x%" PRIx64, slash ? slash + 1 : module, *module ? "+" : "", address);
    rt_import_check(import, name.failed ? -ENOMEM : 0);
    frame.name = rt_import_string(import, (struct rt_text){name.bytes, name.size});
    frame.kind = frame.module ? frame.kind : RT_METHOD_NATIVE;
    frame.offset = frame.module ? address : 0;
    add_frame(reader, rt_import_frame(import, &frame));
    rt_buffer_free(&name);
}

static void add_location(struct reader *reader, struct rt_text message)
{
    struct numbers location = numbers_of(reader, message);
    struct numbers mapping = find(reader, &reader->mappings, location.at[LOCATION_MAPPING], NULL);
    struct rt_import_frame frame = {.module = string_at(reader, mapping.at[MAPPING_FILE]),
                                    .kind = RT_METHOD_OTHER};
    if (frame.module)
        frame.kind = rt_text_starts(rt_import_text(reader->import, frame.module), "[kernel")
                         ? RT_METHOD_KERNEL
                         : RT_METHOD_NATIVE;
    if (frame.module && rt_text_is_build_id(text_at(reader, mapping.at[MAPPING_BUILD_ID])))
        frame.build_id = string_at(reader, mapping.at[MAPPING_BUILD_ID]);
    size_t first = reader->frame_count;
    for (struct rt_wire_field field; !reader->import->failure && rt_wire_next(&message, &field);)
        if (field.number == LOCATION_LINE)
            add_line(reader, frame, field.bytes);
    if (reader->frame_count == first)
        add_address(reader, frame,
                    location.at[LOCATION_ADDRESS] - mapping.at[MAPPING_START] + mapping.at[MAPPING_OFFSET]);
    add_frame(reader, 0);
}

struct sample {
    uint64_t values[MOST_TYPES];
    size_t value_count;
    uint32_t class_name;
    struct {
        uint64_t tid;
        uint32_t pid, name;
    } thread;
};

static void take_number(struct reader *reader, struct sample *sample, uint64_t field, uint64_t number)
{
    if (field == SAMPLE_VALUE) {
        sample->values[sample->value_count++ % MOST_TYPES] = number;
        return;
    }
    uint32_t position = rt_map_get(&reader->locations.positions, number);
    if (!position || !reader->frames) {
        fail_for_lack(reader, "location", number);
        return;
    }
    for (size_t at = reader->first_frames[position - 1]; !reader->import->failure && reader->frames[at]; at++)
        rt_import_push(reader->import, &reader->stack, reader->frames[at]);
}

static void take_label(struct reader *reader, struct sample *sample, struct rt_text message)
{
    struct numbers label = numbers_of(reader, message);
    struct rt_text key = text_at(reader, label.at[LABEL_KEY]);
    uint64_t number = label.at[LABEL_NUMBER];
    rt_decimal_count(text_at(reader, label.at[LABEL_TEXT]), INT64_MAX, &number);
    if (rt_text_is(key, "pid"))
        sample->thread.pid = (uint32_t)number;
    else if (rt_text_lists(rt_text_of("tid,thread id,thread_id"), key))
        sample->thread.tid = number;
    else if (rt_text_lists(rt_text_of("thread,thread name,thread_name"), key))
        sample->thread.name = string_at(reader, label.at[LABEL_TEXT]);
    else if (rt_text_lists(rt_text_of("class,allocation class"), key))
        sample->class_name = string_at(reader, label.at[LABEL_TEXT]);
}

static uint64_t value_of(const struct reader *reader, const struct sample *sample, enum rt_measure measure)
{
    return reader->column_of[measure] ? sample->values[reader->column_of[measure] - 1] : 0;
}

/* How many samples a row rests on, at least. Few profiles say so outright. */
static uint64_t count_samples(const struct reader *reader, const struct sample *sample,
                              enum rt_measure measure)
{
    if (reader->column_of[RT_MEASURE_SAMPLES])
        return value_of(reader, sample, RT_MEASURE_SAMPLES);
    uint64_t period = RT_MAX(reader->header.at[PERIOD], 1);
    bool is_in_use = measure == RT_MEASURE_RETAINED || measure == RT_MEASURE_LEAKED;
    uint64_t objects = value_of(reader, sample, is_in_use ? RT_MEASURE_RETAINED : RT_MEASURE_ALLOC);
    uint64_t bytes = value_of(reader, sample, is_in_use ? RT_MEASURE_LEAKED : RT_MEASURE_MALLOC);
    uint64_t count = value_of(reader, sample, RT_MEASURE_CALLS);
    if (measure >= RT_MEASURE_ALLOC && measure <= RT_MEASURE_LEAKED)
        count = RT_MIN(objects, (bytes ? bytes : objects) / period);
    else if (measure <= RT_MEASURE_WALL && reader->import->sample_period)
        count = value_of(reader, sample, measure) / reader->import->sample_period;
    else if (measure > RT_MEASURE_WALL && measure != RT_MEASURE_BYTES)
        count = value_of(reader, sample, measure) / period;
    return RT_MAX(count, measure <= RT_MEASURE_WALL || value_of(reader, sample, measure));
}

static void put_sample(struct reader *reader, struct sample *sample)
{
    struct rt_import *import = reader->import;
    struct rt_import_amount amounts[RT_MEASURE_KIND_COUNT];
    size_t count = 0;
    for (size_t index = 0; index < reader->column_count; index++) {
        const struct column *column = &reader->columns[index];
        if (column->is_kept)
            sample->values[index] =
                rt_import_value(import, (struct rt_decimal){(int64_t)sample->values[index]}, column->power);
    }
    for (enum rt_measure measure = 0; measure < RT_MEASURE_KIND_COUNT; measure++) {
        if (!reader->column_of[measure])
            continue;
        uint64_t blocks = measure == RT_MEASURE_MALLOC   ? value_of(reader, sample, RT_MEASURE_ALLOC)
                          : measure == RT_MEASURE_LEAKED ? value_of(reader, sample, RT_MEASURE_RETAINED)
                                                         : 0;
        amounts[count++] = (struct rt_import_amount){measure, value_of(reader, sample, measure),
                                                     count_samples(reader, sample, measure), blocks};
    }
    uint32_t id = rt_import_thread(import, &sample->thread, sizeof sample->thread);
    if (!id)
        return;
    struct rt_import_thread *thread = &import->threads[id];
    thread->process = thread->pid = sample->thread.pid;
    thread->tid = sample->thread.tid <= UINT32_MAX ? (uint32_t)sample->thread.tid : 0;
    thread->name = sample->thread.name;
    /* rbspy's ids are addresses. */
    if (!thread->name && sample->thread.tid > UINT32_MAX) {
        char name[32];
        snprintf(name, sizeof name, "0x%" PRIx64, sample->thread.tid);
        thread->name = rt_import_string(import, rt_text_of(name));
    }
    rt_import_reverse(&reader->stack);
    rt_import_put(import, &(struct rt_import_entry){id, &reader->stack, amounts, count,
                                                    .class_name = sample->class_name});
}

static void add_sample(struct reader *reader, struct rt_text message)
{
    struct sample sample = {0};
    reader->stack.depth = 0;
    for (struct rt_wire_field field; rt_wire_next(&message, &field);) {
        if (field.number == SAMPLE_LABEL)
            take_label(reader, &sample, field.bytes);
        if (field.number > SAMPLE_VALUE)
            continue;
        if (!field.has_bytes)
            take_number(reader, &sample, field.number, field.value);
        while (rt_wire_varint(&field.bytes, &field.value))
            take_number(reader, &sample, field.number, field.value);
        check_end(reader, field.bytes);
    }
    check_end(reader, message);
    if (sample.value_count != reader->column_count)
        rt_import_fail(reader->import,
                       "this pprof profile has %zu sample types, but a sample with %zu values",
                       reader->column_count, sample.value_count);
    else
        put_sample(reader, &sample);
}

static void convert(struct reader *reader)
{
    struct rt_import *import = reader->import;
    choose_columns(reader);
    reader->first_frames = rt_allocate(reader->locations.count, sizeof *reader->first_frames);
    if (!reader->first_frames) {
        rt_import_check(import, -ENOMEM);
        return;
    }
    for (size_t index = 0; !import->failure && index < reader->locations.count; index++) {
        reader->first_frames[index] = reader->frame_count;
        add_location(reader, reader->locations.items[index]);
    }
    struct rt_wire_field field;
    for (struct rt_text rest = reader->profile; !import->failure && rt_wire_next(&rest, &field);)
        if (field.number == SAMPLE)
            add_sample(reader, field.bytes);
}

static void read_pprof(struct rt_import *import)
{
    int result = 1;
    while (result > 0)
        result = rt_source_more(import->source);
    struct reader reader = {import, rt_source_ahead(import->source)};
    if (!rt_import_check(import, result))
        gather(&reader);
    if (!import->failure)
        convert(&reader);
    struct table *tables[] = {&reader.strings, &reader.mappings, &reader.functions, &reader.locations};
    for (size_t index = 0; index < RT_COUNT(tables); index++) {
        rt_free(tables[index]->items);
        rt_map_free(&tables[index]->positions);
    }
    rt_free(reader.frames);
    rt_free(reader.first_frames);
    rt_free(reader.stack.frames);
}

const struct rt_importer rt_pprof_importer = {"pprof", recognises, read_pprof};
