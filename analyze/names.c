#include "names.h"

#include "budget.h"
#include "escape.h"
#include "text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void rt_names_free(struct rt_names *names)
{
    rt_interner_free(&names->strings);
    rt_free(names->functions);
    rt_free(names->locations);
    rt_interner_free(&names->function_keys);
    rt_map_free(&names->function_ids);
    rt_map_free(&names->place_ids);
    rt_map_free(&names->location_ids);
    rt_buffer_free(&names->decoded);
    rt_buffer_free(&names->escaped);
    *names = (struct rt_names){0};
}

static uint32_t fail(struct rt_names *names)
{
    names->failed = true;
    return 0;
}

static uint32_t add_string(struct rt_names *names, const struct rt_buffer *string)
{
    if (names->decoded.failed || string->failed)
        return fail(names);
    if (!string->size)
        return 0;
    uint32_t id = rt_interner_add(&names->strings, string->bytes, string->size);
    return id ? id : fail(names);
}

uint32_t rt_names_add_text(struct rt_names *names, struct rt_text text)
{
    rt_buffer_clear(&names->decoded);
    rt_text_decode(&names->decoded, text);
    return add_string(names, &names->decoded);
}

uint32_t rt_names_add_printable(struct rt_names *names, struct rt_text text)
{
    rt_buffer_clear(&names->decoded);
    rt_buffer_clear(&names->escaped);
    rt_text_decode(&names->decoded, text);
    rt_escape_printable(&names->escaped, names->decoded.bytes, names->decoded.size, NULL);
    return add_string(names, &names->escaped);
}

struct rt_text rt_names_text(const struct rt_names *names, uint32_t string)
{
    struct rt_text text = {.bytes = ""};
    if (string)
        text.bytes = rt_interner_get(&names->strings, string, &text.size);
    return text;
}

/* Gems are installed as .../gems/NAME-VERSION/. An application may have a gems/ folder of its own. */
static bool is_in_gem(const char *file)
{
    for (const char *at = strstr(file, "/gems/"); at; at = strstr(at + 1, "/gems/")) {
        const char *folder = at + strlen("/gems/");
        for (const char *letter = folder; *letter && *letter != '/'; letter++)
            if (letter[0] == '-' && letter[1] >= '0' && letter[1] <= '9')
                return true;
    }
    return strstr(file, "/bundler/gems/") != NULL;
}

static enum rt_category categorize(enum rt_method_kind kind, const char *file)
{
    switch (kind) {
    case RT_METHOD_RUBY:
    case RT_METHOD_OTHER:
        if (is_in_gem(file))
            return RT_CATEGORY_GEM;
        if (strstr(file, "/lib/ruby/") || strstr(file, "/lib64/ruby/") || strstr(file, "/share/ruby/") ||
            strncmp(file, "<internal:", strlen("<internal:")) == 0)
            return RT_CATEGORY_STDLIB;
        return RT_CATEGORY_APP;
    case RT_METHOD_C:
        return RT_CATEGORY_C;
    case RT_METHOD_NATIVE:
        return RT_CATEGORY_NATIVE;
    case RT_METHOD_KERNEL:
        return RT_CATEGORY_KERNEL;
    default:
        return RT_CATEGORY_OTHER;
    }
}

uint32_t rt_names_append_function(struct rt_names *names, struct rt_function function)
{
    uint32_t id = names->function_count + 1;
    if (RT_RESERVE(names->functions, names->function_capacity, (size_t)id + 1))
        return fail(names);
    names->functions[id] = function;
    return names->function_count = id;
}

bool rt_method_lacks_source(const struct rt_method *method)
{
    return method->module.size && method->file.size == method->module.size &&
           memcmp(method->file.bytes, method->module.bytes, method->file.size) == 0;
}

/* Without their source files, only their addresses tell static functions of one name apart. */
static uint32_t add_key(struct rt_names *names, const struct rt_function *function)
{
    uint64_t key[] = {rt_pair(function->name, function->file), function->module, function->build_id,
                      function->offset};
    size_t count = !function->module ? 1 : function->file == function->module ? RT_COUNT(key) : 2;
    uint32_t id = rt_interner_add(&names->function_keys, key, count * sizeof *key);
    return id ? id : fail(names);
}

/* Its strings are here already. */
static uint32_t intern_function(struct rt_names *names, struct rt_function function)
{
    uint32_t key = add_key(names, &function);
    if (names->failed)
        return 0;
    uint32_t id = rt_map_get(&names->function_ids, key);
    if (id)
        return id;
    id = rt_names_append_function(names, function);
    return id && !rt_map_put(&names->function_ids, key, id) ? id : fail(names);
}

uint32_t rt_names_add_function(struct rt_names *names, const struct rt_method *method)
{
    uint32_t name = rt_names_add_printable(names, method->name.size ? method->name : rt_text_of("[unknown]"));
    uint32_t file = rt_names_add_printable(names, method->file);
    struct rt_function function = {name, file, method->line};
    if (method->module.size) {
        function.module = rt_names_add_printable(names, method->module);
        function.build_id = rt_names_add_printable(names, method->build_id);
        function.offset = method->offset;
    }
    uint32_t known = names->function_count;
    uint32_t id = intern_function(names, function);
    if (id > known)
        names->functions[id].category = categorize(method->kind, rt_names_text(names, file).bytes);
    return id;
}

uint32_t rt_names_copy_string(struct rt_names *names, const struct rt_names *from, uint32_t string)
{
    struct rt_text text = rt_names_text(from, string);
    uint32_t id = string ? rt_interner_add(&names->strings, text.bytes, text.size) : 0;
    return id || !string ? id : fail(names);
}

uint32_t rt_names_copy_function(struct rt_names *names, const struct rt_names *from, uint32_t id)
{
    struct rt_function function = from->functions[id];
    function.name = rt_names_copy_string(names, from, function.name);
    function.file = rt_names_copy_string(names, from, function.file);
    function.module = rt_names_copy_string(names, from, function.module);
    function.build_id = rt_names_copy_string(names, from, function.build_id);
    return intern_function(names, function);
}

static uint32_t add_location(struct rt_names *names, struct rt_location location)
{
    uint64_t key = rt_pair(location.function, location.place);
    uint32_t id = rt_map_get(&names->location_ids, key);
    if (id)
        return id;
    id = names->location_count + 1;
    if (names->failed || RT_RESERVE(names->locations, names->location_capacity, (size_t)id + 1) ||
        rt_map_put(&names->location_ids, key, id))
        return fail(names);
    names->locations[id] = location;
    return names->location_count = id;
}

uint32_t rt_names_add_location(struct rt_names *names, uint32_t function, uint32_t file, int32_t line)
{
    if (!file)
        return add_location(names, (struct rt_location){.function = function});
    uint64_t key = rt_pair(file, (uint32_t)line);
    uint32_t place = rt_map_get(&names->place_ids, key);
    if (!place) {
        place = (uint32_t)names->place_ids.count + 1;
        if (rt_map_put(&names->place_ids, key, place))
            return fail(names);
    }
    return add_location(names, (struct rt_location){function, file, line, place});
}

uint32_t rt_names_add_callee(struct rt_names *names, uint32_t function, uint32_t caller)
{
    struct rt_location location = names->locations[caller];
    location.function = function;
    return add_location(names, location);
}

uint32_t rt_names_add_label(struct rt_names *names, struct rt_text name)
{
    uint32_t function =
        rt_names_add_function(names, &(struct rt_method){.name = name, .kind = RT_METHOD_MARKER});
    return function ? rt_names_add_location(names, function, 0, 0) : 0;
}

uint32_t rt_names_add_marker(struct rt_names *names, const char *name, enum rt_category category)
{
    uint32_t location = rt_names_add_label(names, rt_text_of(name));
    if (location)
        names->functions[names->locations[location].function].category = category;
    return location;
}

uint32_t rt_names_add_hit(struct rt_names *names, struct rt_text name, enum rt_category category)
{
    struct rt_method method = {name, rt_text_of(category == RT_CATEGORY_SYSCALL ? "[syscall]" : "[probe]")};
    uint32_t function = rt_names_add_function(names, &method);
    if (!function)
        return 0;
    names->functions[function].category = category;
    return rt_names_add_location(names, function, names->functions[function].file, 0);
}

void rt_names_label(const struct rt_names *names, uint32_t location, bool lines, struct rt_buffer *out)
{
    const struct rt_location *at = &names->locations[location];
    struct rt_text name = rt_names_text(names, names->functions[at->function].name);
    out->size = 0;
    rt_buffer_put(out, name.bytes, name.size);
    enum rt_category category = names->functions[at->function].category;
    if (lines && at->file && category != RT_CATEGORY_SYSCALL && category != RT_CATEGORY_PROBE)
        rt_buffer_printf(out, " (%s:%" PRId32 ")", rt_names_text(names, at->file).bytes, at->line);
}

struct sort_key {
    const char *name;
    const char *file;
    int32_t line;
    uint32_t location;
};

static int compare_keys(const void *first, const void *second)
{
    const struct sort_key *left = first;
    const struct sort_key *right = second;
    /* Equal strings are the same string, however long. */
    if (left->name != right->name)
        return strcmp(left->name, right->name);
    if (left->file != right->file)
        return strcmp(left->file, right->file);
    if (left->line != right->line)
        return left->line < right->line ? -1 : 1;
    return left->location < right->location ? -1 : 1;
}

uint32_t *rt_names_rank(const struct rt_names *names)
{
    size_t count = names->location_count;
    struct sort_key *keys = rt_allocate(count, sizeof *keys);
    uint32_t *ranks = keys ? rt_allocate(count + 1, sizeof *ranks) : NULL;
    if (ranks) {
        for (uint32_t id = 1; id <= count; id++) {
            const struct rt_location *location = &names->locations[id];
            keys[id - 1] =
                (struct sort_key){rt_names_text(names, rt_names_function_at(names, id)->name).bytes,
                                  rt_names_text(names, location->file).bytes, location->line, id};
        }
        qsort(keys, count, sizeof *keys, compare_keys);
        for (uint32_t index = 0; index < count; index++)
            ranks[keys[index].location] = index + 1;
    }
    rt_free(keys);
    return ranks;
}

const char *rt_category_name(enum rt_category category)
{
    static const char *const category_names[RT_CATEGORY_COUNT] = {
        "app", "gem", "stdlib", "c", "native", "kernel", "syscall", "probe", "gc", "waiting", "other"};
    return category_names[category];
}
