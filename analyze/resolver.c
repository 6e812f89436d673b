#include "resolver.h"

#include "budget.h"
#include "callers.h"
#include "fail.h"
#include "text.h"

#include <string.h>

/* Many methods can share one long path, of which each would keep a copy. */
#define LONGEST_DEFINITION 512

struct rt_pending_stack {
    uint32_t stack;
    uint32_t frame;
};

enum {
    FOCUS,
    IGNORE,
    MARKS_KNOWN = 1 << 2,
};

static int compile(struct rt_resolver *resolver, int filter, const char *pattern, struct rt_error *error)
{
    if (!pattern)
        return 0;
    int result = regcomp(&resolver->patterns[filter], pattern, REG_EXTENDED | REG_NOSUB);
    if (result == REG_ESPACE)
        return rt_fail_memory(error);
    if (result) {
        char reason[128];
        regerror(result, &resolver->patterns[filter], reason, sizeof reason);
        return rt_fail(error, -EINVAL, "--%s '%s': %s; expected a POSIX extended regular expression",
                       filter == FOCUS ? "focus" : "ignore", pattern, reason);
    }
    resolver->filters |= 1U << filter;
    return 0;
}

int rt_resolver_init(struct rt_resolver *resolver, struct rt_names *names, struct rt_stacks *stacks,
                     const struct rt_selection *selection, struct rt_error *error)
{
    *resolver = (struct rt_resolver){.names = names,
                                     .stacks = stacks,
                                     .lines = selection->lines,
                                     .wanted_marks = selection->focus ? 1U << FOCUS : 0};
    int result = compile(resolver, FOCUS, selection->focus, error);
    return result ? result : compile(resolver, IGNORE, selection->ignore, error);
}

void rt_resolver_free(struct rt_resolver *resolver)
{
    for (int filter = FOCUS; filter <= IGNORE; filter++)
        if (resolver->filters & 1U << filter)
            regfree(&resolver->patterns[filter]);
    rt_free(resolver->function_marks.values);
    rt_interner_free(&resolver->definitions);
    rt_free(resolver->defined.values);
    rt_free(resolver->methods.values);
    rt_free(resolver->frames.values);
    rt_free(resolver->sampled_stacks.values);
    rt_free(resolver->call_stacks.values);
    rt_free(resolver->strings.values);
    rt_free(resolver->classes.values);
    rt_free(resolver->hits[0].values);
    rt_free(resolver->hits[1].values);
    rt_free(resolver->callers.values);
    rt_free(resolver->pending);
    *resolver = (struct rt_resolver){0};
}

static uint32_t recall(const struct rt_id_cache *cache, uint32_t id)
{
    return id < cache->used ? cache->values[id] : 0;
}

static inline uint32_t remember(struct rt_resolver *resolver, struct rt_id_cache *cache, uint32_t id,
                                uint32_t value)
{
    if (RT_RESERVE(cache->values, cache->capacity, (size_t)id + 1)) {
        resolver->names->failed = true;
        return 0;
    }
    cache->used = RT_MAX(cache->used, (size_t)id + 1);
    return cache->values[id] = value;
}

static void forget(struct rt_id_cache *cache)
{
    if (cache->used)
        memset(cache->values, 0, cache->used * sizeof *cache->values);
    cache->used = 0;
}

void rt_resolver_start_epoch(struct rt_resolver *resolver, const struct rt_reader *reader)
{
    resolver->reader = reader;
    forget(&resolver->methods);
    forget(&resolver->frames);
    forget(&resolver->sampled_stacks);
    forget(&resolver->call_stacks);
    forget(&resolver->strings);
    forget(&resolver->classes);
    forget(&resolver->hits[0]);
    forget(&resolver->hits[1]);
    forget(&resolver->callers);
}

/* A bit for each filter that the name matches. */
static uint32_t match(const struct rt_resolver *resolver, const char *name)
{
    uint32_t marks = 0;
    for (int filter = FOCUS; filter <= IGNORE; filter++) {
        if (!(resolver->filters & 1U << filter))
            continue;
        errno = 0;
        int result = regexec(&resolver->patterns[filter], name, 0, NULL, 0);
        if (!result)
            marks |= 1U << filter;
        /* glibc reports a lack of memory as no match. */
        else if (result != REG_NOMATCH || errno == ENOMEM)
            resolver->names->failed = true;
    }
    return marks;
}

bool rt_resolver_selects_name(const struct rt_resolver *resolver, const char *name)
{
    return match(resolver, name) == resolver->wanted_marks;
}

static uint32_t marks_of(struct rt_resolver *resolver, uint32_t function)
{
    uint32_t marks = recall(&resolver->function_marks, function);
    if (!marks) {
        marks =
            match(resolver, rt_names_text(resolver->names, resolver->names->functions[function].name).bytes);
        remember(resolver, &resolver->function_marks, function, marks | MARKS_KNOWN);
    }
    return marks & ~(uint32_t)MARKS_KNOWN;
}

static uint32_t add_node(struct rt_resolver *resolver, uint32_t parent, uint32_t location)
{
    uint32_t node = location ? rt_stacks_add(resolver->stacks, parent, location) : 0;
    if (!node) {
        resolver->names->failed = true;
    } else if (resolver->filters) {
        struct rt_node *nodes = resolver->stacks->nodes;
        nodes[node].marks =
            nodes[parent].marks | marks_of(resolver, resolver->names->locations[location].function);
    }
    return node;
}

static inline uint32_t push(struct rt_resolver *resolver, uint32_t parent, uint32_t location)
{
    struct rt_names *names = resolver->names;
    if (resolver->lines && !names->locations[location].file &&
        rt_names_function_at(names, location)->category == RT_CATEGORY_C)
        location = rt_names_add_callee(names, names->locations[location].function,
                                       resolver->stacks->nodes[parent].location);
    uint32_t node = rt_stacks_find(resolver->stacks, parent, location);
    return node ? node : add_node(resolver, parent, location);
}

uint32_t rt_resolver_push(struct rt_resolver *resolver, uint32_t parent, uint32_t location)
{
    return push(resolver, parent, location);
}

/* The id of all that the method consists of, or 0 if it isn't kept. */
static uint32_t add_definition(struct rt_resolver *resolver, const struct rt_method *method)
{
    const struct rt_text *texts[] = {&method->name, &method->file, &method->module, &method->build_id};
    uint64_t head[] = {method->offset, rt_pair((uint32_t)method->line, method->kind), 0 /* the sizes */};
    char bytes[LONGEST_DEFINITION];
    size_t size = sizeof head;
    for (size_t index = 0; index < RT_COUNT(texts); index++) {
        const struct rt_text *text = texts[index];
        if (text->encoding || text->size > sizeof bytes - size)
            return 0;
        if (text->size)
            memcpy(bytes + size, text->bytes, text->size);
        size += text->size;
        head[2] = head[2] << 16 | text->size;
    }
    memcpy(bytes, head, sizeof head);
    uint32_t definition = rt_interner_add(&resolver->definitions, bytes, size);
    resolver->names->failed |= !definition;
    return definition;
}

static uint32_t resolve_method(struct rt_resolver *resolver, uint32_t id)
{
    struct rt_names *names = resolver->names;
    struct rt_method method = rt_reader_method(resolver->reader, id);
    uint32_t definition = add_definition(resolver, &method);
    uint32_t location = recall(&resolver->defined, definition);
    if (!location) {
        uint32_t function = rt_names_add_function(names, &method);
        location = rt_names_add_location(names, function, names->functions[function].file,
                                         resolver->lines ? method.line : 0);
        if (definition)
            remember(resolver, &resolver->defined, definition, location);
    }
    return remember(resolver, &resolver->methods, id, location);
}

static inline uint32_t method_location(struct rt_resolver *resolver, uint32_t id)
{
    uint32_t location = recall(&resolver->methods, id);
    return location ? location : resolve_method(resolver, id);
}

static uint32_t line_location(struct rt_resolver *resolver, struct rt_frame frame)
{
    uint32_t location = method_location(resolver, frame.method);
    if (!location)
        return 0;
    struct rt_location definition = resolver->names->locations[location];
    return rt_names_add_location(resolver->names, definition.function, definition.file, frame.line);
}

static uint32_t frame_location(struct rt_resolver *resolver, uint32_t id)
{
    uint32_t location = recall(&resolver->frames, id);
    if (location)
        return location;
    struct rt_frame frame = rt_reader_frame(resolver->reader, id);
    location = resolver->lines ? line_location(resolver, frame) : method_location(resolver, frame.method);
    return remember(resolver, &resolver->frames, id, location);
}

uint32_t rt_resolver_call(struct rt_resolver *resolver, uint32_t parent, uint32_t method)
{
    return push(resolver, parent, method_location(resolver, method));
}

static uint32_t resolve_stack(struct rt_resolver *resolver, struct rt_id_cache *cache, uint32_t stack)
{
    size_t count = 0;
    while (stack && !recall(cache, stack)) {
        if (RT_RESERVE(resolver->pending, resolver->pending_capacity, count + 1)) {
            resolver->names->failed = true;
            return 0;
        }
        struct rt_stack entry = rt_reader_stack(resolver->reader, stack);
        resolver->pending[count++] = (struct rt_pending_stack){stack, entry.frame};
        stack = entry.parent;
    }
    uint32_t node = recall(cache, stack);
    while (count && !resolver->names->failed) {
        stack = resolver->pending[--count].stack;
        uint32_t frame = resolver->pending[count].frame;
        uint32_t location = cache == &resolver->call_stacks
                                ? method_location(resolver, rt_reader_frame(resolver->reader, frame).method)
                                : frame_location(resolver, frame);
        node = remember(resolver, cache, stack, push(resolver, node, location));
    }
    return node;
}

uint32_t rt_resolver_sampled_stack(struct rt_resolver *resolver, uint32_t stack)
{
    return resolve_stack(resolver, &resolver->sampled_stacks, stack);
}

uint32_t rt_resolver_call_stack(struct rt_resolver *resolver, uint32_t stack)
{
    return resolve_stack(resolver, &resolver->call_stacks, stack);
}

uint32_t rt_resolver_string(struct rt_resolver *resolver, uint32_t string)
{
    uint32_t known = recall(&resolver->strings, string);
    if (known || !string)
        return known;
    return remember(resolver, &resolver->strings, string,
                    rt_names_add_printable(resolver->names, rt_reader_string(resolver->reader, string)));
}

uint32_t rt_resolver_class(struct rt_resolver *resolver, uint32_t string)
{
    uint32_t location = recall(&resolver->classes, string);
    if (location)
        return location;
    struct rt_buffer name = {0};
    rt_buffer_put_byte(&name, '[');
    rt_text_decode(&name, string ? rt_reader_string(resolver->reader, string) : rt_text_of("no class"));
    rt_buffer_put_byte(&name, ']');
    resolver->names->failed |= name.failed;
    location = rt_names_add_label(resolver->names, (struct rt_text){name.bytes, name.size});
    rt_buffer_free(&name);
    return remember(resolver, &resolver->classes, string, location);
}

uint32_t rt_resolver_hit(struct rt_resolver *resolver, enum rt_category category, uint32_t string)
{
    struct rt_id_cache *cache = &resolver->hits[category == RT_CATEGORY_PROBE];
    uint32_t location = recall(cache, string);
    if (location)
        return location;
    struct rt_text name = string ? rt_reader_string(resolver->reader, string) : rt_text_of(NULL);
    return remember(resolver, cache, string, rt_names_add_hit(resolver->names, name, category));
}

uint32_t rt_resolver_caller(struct rt_resolver *resolver, uint32_t stack)
{
    const struct rt_reader *reader = resolver->reader;
    uint32_t location = recall(&resolver->callers, stack);
    if (location)
        return location;
    uint32_t frame = rt_reader_stack(reader, rt_find_caller(reader, stack)).frame;
    return remember(resolver, &resolver->callers, stack,
                    line_location(resolver, rt_reader_frame(reader, frame)));
}
