#include "trace/catalog.h"

#include "budget.h"
#include "ruby/code.h"
#include "wildcards.h"

enum {
    ENCODING_LIMIT = 64
};

/* Room for the way from a stack towards its root. */
static uint32_t path[RT_SITE_LIMIT];

static uint64_t total_of(const uint32_t sizes[4])
{
    return (uint64_t)sizes[0] + sizes[1] + sizes[2] + sizes[3];
}

static bool parse_text(const char **at, const uint32_t sizes[2], struct rt_text *text)
{
    *text = (struct rt_text){*at, sizes[0], sizes[1] ? *at + sizes[0] : NULL};
    *at += (size_t)sizes[0] + sizes[1];
    return sizes[0] <= RT_MAX_STRING && sizes[1] <= ENCODING_LIMIT &&
           (!sizes[1] || (sizes[1] > 1 && strnlen(text->encoding, sizes[1]) == sizes[1] - 1));
}

/* A native method's record goes on with this, and then the two texts. */
struct native_origin {
    uint64_t offset;
    uint32_t sizes[4]; /* as for a name and a file: of the module and the build id */
};

static bool parse_origin(const char *at, size_t size, struct rt_method *method)
{
    struct native_origin origin;
    if (size < sizeof origin)
        return false;
    memcpy(&origin, at, sizeof origin);
    at += sizeof origin;
    method->offset = origin.offset;
    return total_of(origin.sizes) == size - sizeof origin && parse_text(&at, origin.sizes, &method->module) &&
           parse_text(&at, origin.sizes + 2, &method->build_id);
}

static bool parse_record(const char *payload, size_t size, struct rt_method *method, uint32_t *flags)
{
    struct rt_name_record record;
    if (size < sizeof record)
        return false;
    memcpy(&record, payload, sizeof record);
    const uint32_t *sizes = record.sizes;
    const char *at = payload + sizeof record;
    *method = (struct rt_method){.line = record.line, .kind = (enum rt_method_kind)record.kind};
    *flags = record.flags;
    if (total_of(sizes) > size - sizeof record || !parse_text(&at, sizes, &method->name) ||
        !parse_text(&at, sizes + 2, &method->file))
        return false;
    size_t rest = (size_t)(payload + size - at);
    return record.kind == RT_METHOD_NATIVE ? parse_origin(at, rest, method)
                                           : record.kind <= RT_METHOD_MARKER && !rest;
}

static struct rt_method method_of(const struct rt_catalog *catalog, uint32_t name)
{
    size_t size;
    const char *payload = rt_interner_get(&catalog->records, name, &size);
    struct rt_method method = {0};
    uint32_t flags;
    parse_record(payload, size, &method, &flags);
    return method;
}

struct rt_text rt_catalog_text(const struct rt_catalog *catalog, uint32_t name)
{
    return method_of(catalog, name).name;
}

/* Returns 0 for a record that makes no sense. */
static uint32_t add_name(struct rt_catalog *catalog, const char *payload, size_t size)
{
    struct rt_method method;
    uint32_t flags;
    if (!parse_record(payload, size, &method, &flags))
        return 0;
    if (!method.name.size)
        return catalog->unknown;
    uint32_t count = catalog->records.count;
    uint32_t name = RT_RESERVE(catalog->names, catalog->name_capacity, (size_t)count + 2)
                        ? 0
                        : rt_interner_add(&catalog->records, payload, size);
    catalog->failed |= !name;
    if (name <= count)
        return name;
    bool is_wanted = !catalog->only->count;
    for (size_t index = 0; index < catalog->only->count && method.kind != RT_METHOD_MARKER; index++)
        if (rt_wildcards_match(catalog->only->list[index], strlen(catalog->only->list[index]),
                               method.name.bytes, method.name.size, RT_STAR_ONLY))
            is_wanted = catalog->matched[index] = true;
    catalog->names[name] =
        (struct rt_known_name){.flags = flags, .kind = method.kind, .is_wanted = is_wanted};
    return name;
}

uint32_t rt_catalog_add(struct rt_catalog *catalog, const struct rt_method *method)
{
    const struct rt_name_record record = {method->kind,
                                          0,
                                          method->line,
                                          {(uint32_t)RT_MIN(method->name.size, RT_MAX_STRING), 0,
                                           (uint32_t)RT_MIN(method->file.size, RT_MAX_STRING)}};
    struct rt_buffer payload = {0};
    rt_buffer_put(&payload, &record, sizeof record);
    rt_buffer_put(&payload, method->name.bytes, record.sizes[0]);
    rt_buffer_put(&payload, method->file.bytes, record.sizes[2]);
    if (method->kind == RT_METHOD_NATIVE) {
        const struct native_origin origin = {
            method->offset, {(uint32_t)method->module.size, 0, (uint32_t)method->build_id.size}};
        rt_buffer_put(&payload, &origin, sizeof origin);
        rt_buffer_put(&payload, method->module.bytes, method->module.size);
        rt_buffer_put(&payload, method->build_id.bytes, method->build_id.size);
    }
    catalog->failed |= payload.failed;
    uint32_t name = payload.failed ? 0 : add_name(catalog, payload.bytes, payload.size);
    rt_buffer_free(&payload);
    return name ? name : catalog->unknown;
}

static uint32_t add_marker(struct rt_catalog *catalog, const char *text)
{
    return rt_catalog_add(catalog, &(struct rt_method){.name = rt_text_of(text), .kind = RT_METHOD_MARKER});
}

void rt_catalog_open(struct rt_catalog *catalog, struct rt_journal *journal, const struct rt_patterns *only,
                     bool *matched)
{
    *catalog = (struct rt_catalog){journal, only};
    catalog->matched = matched;
    catalog->unknown = add_marker(catalog, "[unknown]");
    catalog->truncated = add_marker(catalog, "[truncated]");
    catalog->failed |= RT_RESERVE(catalog->stacks, catalog->stack_capacity, 1) != 0;
    if (!catalog->failed)
        catalog->stacks[0].is_wanted = !only->count;
}

void rt_catalog_close(struct rt_catalog *catalog)
{
    rt_interner_free(&catalog->records);
    rt_interner_free(&catalog->stack_keys);
    rt_free(catalog->names);
    rt_free(catalog->by_agent_id);
    rt_free(catalog->stacks);
}

uint32_t rt_catalog_copy_name(struct rt_catalog *catalog, const struct rt_catalog *from, uint32_t name)
{
    size_t size;
    const char *payload = rt_interner_get(&from->records, name, &size);
    name = add_name(catalog, payload, size);
    return name ? name : catalog->unknown;
}

bool rt_catalog_define(struct rt_catalog *catalog, uint32_t agent_id, const char *payload, size_t size)
{
    if (agent_id != catalog->agent_id_count + 1 || agent_id >= RT_NAME_LIMIT)
        return false;
    uint32_t name = add_name(catalog, payload, size);
    catalog->failed |= RT_RESERVE(catalog->by_agent_id, catalog->agent_id_capacity, agent_id) != 0;
    if (!name || catalog->failed)
        return false;
    catalog->by_agent_id[catalog->agent_id_count++] = name;
    return true;
}

static uint32_t add_stack(struct rt_catalog *catalog, uint32_t parent, uint32_t name, int32_t line)
{
    const uint32_t key[] = {parent, name, (uint32_t)line};
    uint32_t count = catalog->stack_keys.count;
    uint32_t stack = RT_RESERVE(catalog->stacks, catalog->stack_capacity, (size_t)count + 2)
                         ? 0
                         : rt_interner_add(&catalog->stack_keys, key, sizeof key);
    catalog->failed |= !stack;
    if (stack > count)
        catalog->stacks[stack] = (struct rt_known_stack){parent, name, line,
                                                         .is_wanted = catalog->stacks[parent].is_wanted ||
                                                                      catalog->names[name].is_wanted};
    return stack;
}

uint32_t rt_catalog_copy_stack(struct rt_catalog *catalog, const struct rt_catalog *from, uint32_t stack,
                               uint32_t *copies)
{
    size_t count = 0;
    for (uint32_t each = stack; each && !copies[each]; each = from->stacks[each].parent)
        path[count++] = each;
    while (count--) {
        const struct rt_known_stack *known = &from->stacks[path[count]];
        copies[path[count]] = add_stack(catalog, copies[known->parent],
                                        rt_catalog_copy_name(catalog, from, known->name), known->line);
    }
    return copies[stack];
}

static uint32_t push(struct rt_catalog *catalog, uint32_t parent, uint32_t name, int32_t line)
{
    if (parent) {
        const struct rt_known_name *caller = &catalog->names[catalog->stacks[parent].name];
        const struct rt_known_name *callee = &catalog->names[name];
        enum rt_joining joining = rt_code_joining(caller->kind, caller->flags & RT_NAME_IS_INTERNAL,
                                                  callee->kind, callee->flags & RT_NAME_IS_HANDLER);
        if (joining == RT_JOIN_HIDES)
            return parent;
        if (joining == RT_JOIN_REPLACES)
            parent = catalog->stacks[parent].parent;
    }
    return add_stack(catalog, parent, name, line);
}

static void resolve_sites(struct rt_catalog *catalog, size_t from)
{
    for (struct rt_known_site *site = catalog->sites + from; site < catalog->sites + catalog->depth; site++)
        site->stack = push(catalog, site > catalog->sites ? site[-1].stack : 0, site->name, site->line);
}

bool rt_catalog_set_stack(struct rt_catalog *catalog, uint32_t kept, const struct rt_site_record *sites,
                          size_t count)
{
    if (kept > catalog->depth || kept + count > RT_SITE_LIMIT)
        return false;
    for (size_t index = 0; index < count; index++)
        catalog->sites[kept + index] =
            (struct rt_known_site){rt_catalog_name(catalog, sites[index].name), sites[index].line};
    catalog->depth = kept + count;
    resolve_sites(catalog, kept);
    return !catalog->failed;
}

void rt_catalog_begin_epoch(struct rt_catalog *catalog, bool keeps_stacks)
{
    for (uint32_t name = 1; name <= catalog->records.count; name++)
        catalog->names[name].method = catalog->names[name].string = 0;
    for (uint32_t stack = 1; stack <= catalog->stack_keys.count; stack++)
        catalog->stacks[stack].stack = 0;
    if (!keeps_stacks) {
        rt_interner_free(&catalog->stack_keys);
        resolve_sites(catalog, 0);
    }
}

uint32_t rt_catalog_intern_method(struct rt_catalog *catalog, uint32_t name)
{
    struct rt_method method = method_of(catalog, name);
    return catalog->names[name].method = rt_writer_method(catalog->journal->writer, &method);
}

uint32_t rt_catalog_string(struct rt_catalog *catalog, uint32_t name)
{
    struct rt_known_name *known = &catalog->names[name];
    if (!known->string)
        known->string = rt_writer_string(catalog->journal->writer, method_of(catalog, name).name);
    return known->string;
}

uint32_t rt_catalog_stack(struct rt_catalog *catalog, uint32_t stack)
{
    struct rt_writer *writer = catalog->journal->writer;
    struct rt_known_stack *stacks = catalog->stacks;
    size_t count = 0;
    for (uint32_t each = stack; each && !stacks[each].stack; each = stacks[each].parent)
        path[count++] = each;
    while (count--) {
        struct rt_known_stack *known = &stacks[path[count]];
        uint32_t frame = rt_writer_frame(writer, rt_catalog_method(catalog, known->name), known->line);
        known->stack = rt_writer_stack(writer, stacks[known->parent].stack, frame);
    }
    return stacks[stack].stack;
}
