/* pprof's gzipped protocol buffer. Messages that follow each other merge into one, so each sample, location,
 * function and string goes out as a Profile of its own, and the whole is never in memory. */
#include "budget.h"
#include "converter.h"
#include "gzip.h"
#include "pprof.pb-c.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

typedef Perftools__Profiles__Profile Profile;
typedef Perftools__Profiles__ValueType ValueType;
typedef Perftools__Profiles__Sample Sample;
typedef Perftools__Profiles__Label Label;
typedef Perftools__Profiles__Mapping Mapping;
typedef Perftools__Profiles__Location Location;
typedef Perftools__Profiles__Line Line;
typedef Perftools__Profiles__Function Function;

struct encoder {
    const struct rt_analysis *analysis;
    struct rt_gzip gzip;
    int failure;
    struct rt_interner strings;
    struct rt_map function_ids; /* by function and file */
    struct rt_map mapping_ids;  /* by module and build id */
    uint32_t *location_ids;     /* 0 until written; Parca wants them to count up */
    uint32_t location_count;
    struct rt_path path;
    uint64_t *ids;
    size_t id_capacity;
};

static void fail(struct encoder *encoder, int result)
{
    if (!encoder->failure)
        encoder->failure = result;
}

static void emit(struct encoder *encoder, const Profile *part)
{
    struct rt_buffer *plain = &encoder->gzip.plain;
    if (encoder->failure)
        return;
    if (rt_buffer_reserve(plain, perftools__profiles__profile__get_packed_size(part)))
        plain->size += perftools__profiles__profile__pack(part, (uint8_t *)plain->bytes + plain->size);
    fail(encoder, rt_gzip_drain(&encoder->gzip));
}

/* The index of a printable string. The first must be the empty one. */
static int64_t add_text(struct encoder *encoder, struct rt_text text)
{
    uint32_t known = encoder->strings.count;
    uint32_t id = rt_interner_add(&encoder->strings, text.bytes, text.size);
    if (!id) {
        fail(encoder, -ENOMEM);
    } else if (id > known) {
        char *string = (char *)rt_interner_get(&encoder->strings, id, NULL);
        Profile part = PERFTOOLS__PROFILES__PROFILE__INIT;
        part.n_string_table = 1;
        part.string_table = &string;
        emit(encoder, &part);
    }
    return (int64_t)id - 1;
}

static int64_t add_string(struct encoder *encoder, const char *string)
{
    return add_text(encoder, rt_text_of(string));
}

static int64_t add_name(struct encoder *encoder, uint32_t string)
{
    return add_text(encoder, rt_names_text(&encoder->analysis->names, string));
}

/* A file belongs to a function here, so a C method is one function for each file that calls it. pprof joins
 * functions by name unless asked to tell files or lines apart. */
static uint32_t add_function(struct encoder *encoder, const struct rt_location *location)
{
    uint64_t key = rt_pair(location->function, location->file);
    uint32_t id = rt_map_get(&encoder->function_ids, key);
    if (id)
        return id;
    id = (uint32_t)encoder->function_ids.count + 1;
    fail(encoder, rt_map_put(&encoder->function_ids, key, id));

    /* With a system_name, pprof would take "<main>" for a C++ template and strip it. */
    const struct rt_function *source = &encoder->analysis->names.functions[location->function];
    Function function = PERFTOOLS__PROFILES__FUNCTION__INIT;
    function.id = id;
    function.name = add_name(encoder, source->name);
    function.filename = add_name(encoder, location->file);
    function.start_line = source->line;
    Profile part = PERFTOOLS__PROFILES__PROFILE__INIT;
    part.n_function = 1;
    part.function = (Function *[]){&function};
    emit(encoder, &part);
    return id;
}

/* Without a mapping that says it has names, pprof looks for a binary to get them from; so code without a
 * module has one too. A mapping of the whole address space tells pprof that addresses are the file's own. */
static uint32_t add_mapping(struct encoder *encoder, const struct rt_function *function)
{
    uint64_t key = function->module ? rt_pair(function->module, function->build_id) : 0;
    uint32_t id = rt_map_get(&encoder->mapping_ids, key);
    if (id)
        return id;
    id = (uint32_t)encoder->mapping_ids.count + 1;
    fail(encoder, rt_map_put(&encoder->mapping_ids, key, id));
    Mapping mapping = PERFTOOLS__PROFILES__MAPPING__INIT;
    mapping.id = id;
    mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers = true;
    if (function->module) {
        mapping.memory_limit = UINT64_MAX;
        mapping.filename = add_name(encoder, function->module);
        mapping.build_id = add_name(encoder, function->build_id);
    }
    Profile part = PERFTOOLS__PROFILES__PROFILE__INIT;
    part.n_mapping = 1;
    part.mapping = (Mapping *[]){&mapping};
    emit(encoder, &part);
    return id;
}

/* Neither a library, nor a module such as "[kernel]". */
static bool is_program(const char *module)
{
    const char *slash = strrchr(module, '/');
    const char *name = slash ? slash + 1 : module;
    for (const char *at = strstr(name, ".so"); at; at = strstr(at + 1, ".so"))
        if (at[3] == '\0' || at[3] == '.')
            return false;
    return *name && *name != '[';
}

/* pprof takes the first mapping for the main program, which a binary on its command line replaces. */
static void add_first_mapping(struct encoder *encoder)
{
    const struct rt_names *names = &encoder->analysis->names;
    uint32_t id = 1;
    while (id <= names->function_count &&
           !is_program(rt_names_text(names, names->functions[id].module).bytes))
        id++;
    add_mapping(encoder, id <= names->function_count ? &names->functions[id] : &(struct rt_function){0});
}

static void add_location(struct encoder *encoder, uint32_t id)
{
    const struct rt_location *source = &encoder->analysis->names.locations[id];
    const struct rt_function *function = rt_names_function_at(&encoder->analysis->names, id);
    Line line = PERFTOOLS__PROFILES__LINE__INIT;
    line.function_id = add_function(encoder, source);
    line.line = source->line;
    Location location = PERFTOOLS__PROFILES__LOCATION__INIT;
    location.id = encoder->location_ids[id] = ++encoder->location_count;
    location.mapping_id = add_mapping(encoder, function);
    location.address = function->offset;
    location.n_line = 1;
    location.line = (Line *[]){&line};
    Profile part = PERFTOOLS__PROFILES__PROFILE__INIT;
    part.n_location = 1;
    part.location = (Location *[]){&location};
    emit(encoder, &part);
}

static Label make_label(struct encoder *encoder, const char *key, int64_t value)
{
    Label label = PERFTOOLS__PROFILES__LABEL__INIT;
    label.key = add_string(encoder, key);
    label.str = value;
    return label;
}

/* Ids are strings, because pprof would scale numbers and Pyroscope would drop them. */
static int64_t add_id(struct encoder *encoder, uint32_t id)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%" PRIu32, id);
    return add_string(encoder, digits);
}

static void add_sample(struct encoder *encoder, const struct rt_row *row)
{
    const struct rt_analysis *analysis = encoder->analysis;
    struct rt_path *path = &encoder->path;
    const struct rt_profile_type *type = rt_profile_type(analysis->profile.kind);
    const struct rt_node *leaf = &analysis->stacks.nodes[row->stack];
    bool has_class = type->origin == RT_FROM_OBJECTS;
    bool has_label = rt_has_labels(analysis->profile.kind);
    bool hides_leaf = has_label && !(has_class && analysis->selection.classes);
    if (rt_stacks_path(&analysis->stacks, hides_leaf ? leaf->parent : row->stack, path) ||
        RT_RESERVE(encoder->ids, encoder->id_capacity, path->depth)) {
        fail(encoder, -ENOMEM);
        return;
    }
    for (size_t index = 0; index < path->depth; index++) {
        if (!encoder->location_ids[path->locations[index]])
            add_location(encoder, path->locations[index]);
        encoder->ids[index] = encoder->location_ids[path->locations[index]];
    }
    const struct rt_thread_summary *thread = &analysis->summary.threads[row->thread];
    Label pid = make_label(encoder, "pid", add_id(encoder, analysis->summary.processes[thread->process].pid));
    Label tid = make_label(encoder, "tid", add_id(encoder, thread->tid));
    Label name = make_label(encoder, "thread", add_name(encoder, thread->name));
    Label last;
    Label *labels[4];
    Sample sample = PERFTOOLS__PROFILES__SAMPLE__INIT;
    sample.n_location_id = path->depth;
    sample.location_id = encoder->ids;
    sample.n_value = type->unit == RT_UNIT_COUNT ? 1 : 2;
    uint64_t count = type->unit == RT_UNIT_COUNT      ? row->value
                     : type->origin == RT_FROM_BLOCKS ? row->blocks
                                                      : row->count;
    sample.value = (int64_t[]){(int64_t)count, (int64_t)row->value};
    sample.label = labels;
    if (analysis->summary.processes[thread->process].pid)
        labels[sample.n_label++] = &pid;
    if (thread->tid)
        labels[sample.n_label++] = &tid;
    if (thread->name)
        labels[sample.n_label++] = &name;
    if (has_class)
        last =
            make_label(encoder, "class", add_text(encoder, rt_analysis_class_name(analysis, leaf->location)));
    else if (has_label)
        last = make_label(encoder, "state",
                          add_name(encoder, rt_names_function_at(&analysis->names, leaf->location)->name));
    if (has_label)
        labels[sample.n_label++] = &last;
    Profile part = PERFTOOLS__PROFILES__PROFILE__INIT;
    part.n_sample = 1;
    part.sample = (Sample *[]){&sample};
    emit(encoder, &part);
}

static ValueType make_type(struct encoder *encoder, const char *name, enum rt_unit unit)
{
    ValueType type = PERFTOOLS__PROFILES__VALUE_TYPE__INIT;
    type.type = add_string(encoder, name);
    type.unit = add_string(encoder, rt_unit_name(unit));
    return type;
}

/* When the selected part of the earliest run began, in Unix time, or 0 if no run says. */
static int64_t start_time(const struct rt_analysis *analysis)
{
    uint64_t earliest = UINT64_MAX;
    for (size_t index = 0; index < analysis->summary.run_count; index++) {
        const struct rt_run_summary *run = &analysis->summary.runs[index];
        if (run->origin_unix)
            earliest = RT_MIN(earliest, rt_add_capped(run->start, run->origin_unix));
    }
    return earliest == UINT64_MAX ? 0 : (int64_t)rt_add_capped(earliest, analysis->selection.since);
}

static void add_header(struct encoder *encoder, const char *note)
{
    /* Pyroscope goes by these names. */
    static const char *const counted[RT_PROFILE_KIND_COUNT] = {
        [RT_PROFILE_CPU] = "samples",          [RT_PROFILE_WALL] = "samples",
        [RT_PROFILE_CALLS] = "calls",          [RT_PROFILE_CALL_COUNT] = "calls",
        [RT_PROFILE_ALLOC] = "alloc_objects",  [RT_PROFILE_RETAINED] = "inuse_objects",
        [RT_PROFILE_RAISE] = "exceptions",     [RT_PROFILE_SPANS] = "spans",
        [RT_PROFILE_MALLOC] = "alloc_objects", [RT_PROFILE_LEAKED] = "inuse_objects",
        [RT_PROFILE_SYSCALLS] = "syscalls",    [RT_PROFILE_PROBES] = "hits",
        [RT_PROFILE_SAMPLES] = "samples",      [RT_PROFILE_TIME] = "samples",
        [RT_PROFILE_COUNT] = "events",         [RT_PROFILE_BYTES] = "samples"};
    static const char *const measured[RT_PROFILE_KIND_COUNT] = {[RT_PROFILE_CPU] = "cpu",
                                                                [RT_PROFILE_MALLOC] = "alloc_space",
                                                                [RT_PROFILE_LEAKED] = "inuse_space",
                                                                [RT_PROFILE_TIME] = "time",
                                                                [RT_PROFILE_BYTES] = "space"};
    const struct rt_summary *summary = &encoder->analysis->summary;
    const struct rt_run_summary *run = &summary->runs[0];
    enum rt_profile_kind kind = encoder->analysis->profile.kind;
    const struct rt_profile_type *type = rt_profile_type(kind);
    add_string(encoder, "");
    ValueType count = make_type(encoder, counted[kind], RT_UNIT_COUNT);
    ValueType amount = make_type(encoder, measured[kind] ? measured[kind] : "wall", type->unit);
    ValueType period = type->unit == RT_UNIT_BYTES ? make_type(encoder, "space", RT_UNIT_BYTES) : amount;

    add_first_mapping(encoder);

    Profile part = PERFTOOLS__PROFILES__PROFILE__INIT;
    part.n_sample_type = type->unit == RT_UNIT_COUNT ? 1 : 2;
    part.sample_type = (ValueType *[]){&count, &amount};
    part.period_type = type->unit == RT_UNIT_COUNT ? &count : &period;
    part.period = type->origin == RT_FROM_SAMPLES ? (int64_t)RT_MIN(run->sample_period, INT64_MAX) : 1;
    part.time_nanos = start_time(encoder->analysis);
    part.duration_nanos = (int64_t)rt_summary_selected_duration(summary, &encoder->analysis->selection);
    int64_t comment = add_string(encoder, note);
    part.n_comment = *note ? 1 : 0;
    part.comment = &comment;
    emit(encoder, &part);
}

static int write_pprof(struct rt_conversion *conversion)
{
    const struct rt_analysis *analysis = conversion->analysis;
    struct encoder encoder = {.analysis = analysis};
    if (rt_conversion_limit_depth(conversion))
        return -ENOMEM;
    encoder.location_ids =
        rt_allocate((size_t)analysis->names.location_count + 1, sizeof *encoder.location_ids);
    int result = rt_gzip_init(&encoder.gzip, conversion->output);
    if (!result && encoder.location_ids) {
        add_header(&encoder, rt_buffer_string(&conversion->note));
        for (size_t index = 0; !encoder.failure && index < analysis->profile.row_count; index++)
            add_sample(&encoder, &analysis->profile.rows[index]);
        result = encoder.failure ? encoder.failure : rt_gzip_finish(&encoder.gzip);
    } else {
        result = -ENOMEM;
    }
    rt_gzip_free(&encoder.gzip);
    rt_interner_free(&encoder.strings);
    rt_map_free(&encoder.function_ids);
    rt_map_free(&encoder.mapping_ids);
    rt_free(encoder.location_ids);
    rt_free(encoder.path.locations);
    rt_free(encoder.ids);
    return result;
}

const struct rt_converter rt_pprof_converter = {
    .name = "pprof",
    .suffix = ".pb.gz",
    .description = "for go tool pprof, Pyroscope and Parca",
    .is_binary = true,
    .needs = {.by_thread = true, .labels = true, .lines = true},
    .write = write_pprof,
};
