/* Nothing in a capture says where a checkout begins, and a method may move between Ruby, a gem and C. So a
 * function is its name, and only where one run has that name in several files, as much of the end of its path
 * as tells them apart. Native code is also told apart by its module's file name, likewise. */
#include "matching.h"

#include "budget.h"
#include "privacy.h"
#include "public_paths.h"
#include "traced.h"

#include <string.h>

#define MOST_FOLDERS 32
#define EVALUATED "(eval at "
#define UNNAMED "+0x"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define ADDRESS_DIGITS 8   /* at least */
#define REVISION_DIGITS 12 /* in the folder of a gem that Bundler took from git */

/* A location of one side, in one run. */
struct sighting {
    enum rt_side side;
    uint32_t location;
    uint32_t run;   /* counted over both sides */
    uint32_t group; /* in `keys`: those that can't be told apart so far */
    size_t root;    /* how much of the path is the checkout */
    size_t end;     /* how much of the path is still unused */
    bool is_pooled; /* with all the code of its module that has no name */
};

struct matcher {
    const struct rt_analysis *const *sides;
    struct sighting *sightings; /* those of the base come first */
    size_t count;
    size_t capacity;
    struct rt_interner keys;
    struct rt_buffer key;
};

static const struct rt_function *function_of(const struct matcher *matcher, const struct sighting *sighting)
{
    return rt_names_function_at(&matcher->sides[sighting->side]->names, sighting->location);
}

static const char *path_of(const struct matcher *matcher, const struct sighting *sighting)
{
    return rt_names_text(&matcher->sides[sighting->side]->names, function_of(matcher, sighting)->file).bytes;
}

static struct rt_text module_of(const struct matcher *matcher, const struct sighting *sighting)
{
    struct rt_text directory;
    return rt_module_split(
        rt_names_text(&matcher->sides[sighting->side]->names, function_of(matcher, sighting)->module),
        &directory);
}

static int sight_side(struct matcher *matcher, enum rt_side side, uint32_t first_run)
{
    const struct rt_analysis *analysis = matcher->sides[side];
    const struct rt_node *nodes = analysis->stacks.nodes;
    uint32_t *node_runs = rt_allocate(analysis->stacks.count, sizeof *node_runs);
    struct rt_map seen = {0};
    int result = node_runs ? 0 : -ENOMEM;
    for (size_t index = 0; !result && index < analysis->profile.row_count; index++) {
        const struct rt_row *row = &analysis->profile.rows[index];
        uint32_t run = first_run + analysis->summary.threads[row->thread].run;
        for (uint32_t node = row->stack; !result && node && node_runs[node] != run;
             node = nodes[node].parent) {
            node_runs[node] = run;
            if (rt_map_get(&seen, rt_pair(run, nodes[node].location)))
                continue;
            result = RT_RESERVE(matcher->sightings, matcher->capacity, matcher->count + 1);
            if (!result) {
                matcher->sightings[matcher->count++] = (struct sighting){side, nodes[node].location, run};
                result = rt_map_put(&seen, rt_pair(run, nodes[node].location), 1);
            }
        }
    }
    rt_map_free(&seen);
    rt_free(node_runs);
    return result;
}

static bool is_in_checkout(const struct matcher *matcher, const struct sighting *sighting)
{
    return function_of(matcher, sighting)->category == RT_CATEGORY_APP &&
           path_of(matcher, sighting)[0] == '/';
}

/* How much of a path is the same in another run. None is of "(eval at app.rb:7)", whose line moves and which
 * is
 * "(eval)" before Ruby 3.3, or of a redacted "file-2". Redacting also takes the brackets off
 * <internal:a/b.rb>. */
static size_t stable_size(const char *path)
{
    struct rt_text text = rt_text_of(path);
    if (rt_text_is(text, "(eval)") || strncmp(path, EVALUATED, strlen(EVALUATED)) == 0 ||
        rt_text_is_neutral(RT_TOPIC_FILE, text))
        return 0;
    return text.size - (path[0] == '<' && path[text.size - 1] == '>');
}

/* A run's checkout is taken to be the deepest folder that holds all of its own code. */
static int find_roots(struct matcher *matcher, size_t run_count)
{
    struct rt_text *roots = rt_allocate(run_count + 1, sizeof *roots);
    if (!roots)
        return -ENOMEM;
    for (size_t index = 0; index < matcher->count; index++) {
        const char *path = path_of(matcher, &matcher->sightings[index]);
        struct rt_text *root = &roots[matcher->sightings[index].run];
        if (!is_in_checkout(matcher, &matcher->sightings[index]))
            continue;
        if (!root->bytes)
            *root = rt_text_of(path);
        size_t shared = 0;
        for (size_t at = 0; at < root->size && path[at] == root->bytes[at]; at++)
            shared = path[at] == '/' ? at + 1 : shared;
        root->size = shared;
    }
    for (size_t index = 0; index < matcher->count; index++) {
        struct sighting *sighting = &matcher->sightings[index];
        sighting->root = is_in_checkout(matcher, sighting) ? roots[sighting->run].size : 0;
        sighting->end = stable_size(path_of(matcher, sighting));
    }
    rt_free(roots);
    return 0;
}

/* Whether its name is just an address, as in libfoo.so.1+0x1a2b0. */
static bool is_unnamed(const struct matcher *matcher, const struct sighting *sighting)
{
    struct rt_text module = module_of(matcher, sighting);
    const char *name =
        rt_names_text(&matcher->sides[sighting->side]->names, function_of(matcher, sighting)->name).bytes;
    return module.size && strncmp(name, module.bytes, module.size) == 0 &&
           strncmp(name + module.size, UNNAMED, strlen(UNNAMED)) == 0;
}

/* Addresses mean the same only within one build, so those of a module that may have been rebuilt are pooled.
 */
static int find_pools(struct matcher *matcher)
{
    const uint32_t several = UINT32_MAX;
    struct rt_interner texts = {0};
    struct rt_map builds = {0}; /* by module */
    int result = 0;
    for (size_t index = 0; !result && index < matcher->count; index++) {
        const struct sighting *sighting = &matcher->sightings[index];
        struct rt_text name = module_of(matcher, sighting);
        if (!name.size)
            continue;
        struct rt_text id =
            rt_names_text(&matcher->sides[sighting->side]->names, function_of(matcher, sighting)->build_id);
        uint32_t module = rt_interner_add(&texts, name.bytes, name.size);
        uint32_t build = id.size ? rt_interner_add(&texts, id.bytes, id.size) : several;
        uint32_t other = rt_map_get(&builds, module);
        result = module && build ? rt_map_put(&builds, module, other && other != build ? several : build)
                                 : -ENOMEM;
    }
    for (struct sighting *sighting = matcher->sightings;
         sighting && sighting < matcher->sightings + matcher->count; sighting++) {
        struct rt_text name = module_of(matcher, sighting);
        sighting->is_pooled = is_unnamed(matcher, sighting) &&
                              rt_map_get(&builds, rt_interner_find(&texts, name.bytes, name.size)) == several;
    }
    rt_interner_free(&texts);
    rt_map_free(&builds);
    return result;
}

static void put_pool_name(struct rt_buffer *out, struct rt_text module)
{
    rt_buffer_put(out, module.bytes, module.size);
    rt_buffer_put_string(out, UNNAMED "*");
}

/* Leaves out the endings of the copies that a compiler makes of a function, which come and go with a build.
 */
static void put_uncloned_name(struct rt_buffer *key, const char *name)
{
    static const char *const endings[] = {" [clone .",  ".constprop.", ".isra.", ".part.",
                                          ".lto_priv.", ".llvm.",      ".cold"};
    size_t size = strlen(name);
    for (size_t index = 0; index < RT_COUNT(endings); index++) {
        const char *found = strstr(name, endings[index]);
        size = found ? RT_MIN(size, (size_t)(found - name)) : size;
    }
    rt_buffer_put(key, name, size);
}

/* Leaves out what differs from process to process: the address in #<Class:0x000055d0>, and the numbers that
 * end a compiled template's name, as in _app_views_index_html_erb__4183_2020. */
static void put_stable_name(struct rt_buffer *key, const char *name)
{
    const char *end = name + strlen(name);
    const char *numbers = end;
    while (numbers > name && strchr(DIGITS "_", numbers[-1]))
        numbers--;
    if (strncmp(numbers, "__", 2) == 0 && end - numbers > ADDRESS_DIGITS)
        end = numbers;
    while (name < end) {
        size_t digits = strncmp(name, ":0x", 3) == 0 ? strspn(name + 3, HEX_DIGITS) : 0;
        rt_buffer_put_byte(key, (uint8_t)*name);
        name += digits >= ADDRESS_DIGITS ? 3 + digits : 1;
    }
}

/* The size of a folder's name without its version: "rack" for rack-3.0.8, and nothing for 3.1.0. */
static size_t size_without_version(const char *folder, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        if (at && folder[at - 1] != '-')
            continue;
        size_t digits = strspn(folder + at, DIGITS);
        if ((digits && folder[at + digits] == '.') ||
            (size - at == REVISION_DIGITS && strspn(folder + at, HEX_DIGITS) == REVISION_DIGITS))
            return at;
    }
    return size;
}

static int join_group(struct matcher *matcher, struct sighting *sighting)
{
    sighting->group =
        matcher->key.failed ? 0 : rt_interner_add(&matcher->keys, matcher->key.bytes, matcher->key.size);
    return sighting->group ? 0 : -ENOMEM;
}

static int group_by_name(struct matcher *matcher, struct sighting *sighting)
{
    const struct rt_names *names = &matcher->sides[sighting->side]->names;
    rt_buffer_clear(&matcher->key);
    rt_buffer_put_varint(&matcher->key, 0);
    const char *name = rt_names_text(names, function_of(matcher, sighting)->name).bytes;
    if (sighting->is_pooled)
        put_pool_name(&matcher->key, module_of(matcher, sighting));
    else if (function_of(matcher, sighting)->module)
        put_uncloned_name(&matcher->key, name);
    else
        put_stable_name(&matcher->key, name);
    return join_group(matcher, sighting);
}

static int group_by_module(struct matcher *matcher, struct sighting *sighting)
{
    struct rt_text module = module_of(matcher, sighting);
    rt_buffer_clear(&matcher->key);
    rt_buffer_put_varint(&matcher->key, sighting->group);
    /* libfoo.so.1.2 is libfoo.so.1.3, a release later. */
    const char *ending = strstr(module.bytes, ".so.");
    rt_buffer_put(&matcher->key, module.bytes, ending ? (size_t)(ending - module.bytes) : module.size);
    return join_group(matcher, sighting);
}

/* Moves it to the part of its group that shares one more part of its path. */
static int group_by_path(struct matcher *matcher, struct sighting *sighting)
{
    const char *path = path_of(matcher, sighting);
    size_t begin = sighting->end;
    while (begin > sighting->root && path[begin - 1] != '/')
        begin--;
    size_t size = sighting->end - begin;
    bool is_folder = path[sighting->end] == '/';
    rt_buffer_clear(&matcher->key);
    rt_buffer_put_varint(&matcher->key, sighting->group);
    rt_buffer_put(&matcher->key, path + begin, is_folder ? size_without_version(path + begin, size) : size);
    sighting->end = begin > sighting->root ? begin - 1 : begin;
    return join_group(matcher, sighting);
}

/* Splits each group that has two files, or two modules, in one run. */
static int split_groups(struct matcher *matcher, bool by_module, bool *has_split)
{
    bool *is_mixed = rt_allocate((size_t)matcher->keys.count + 1, sizeof *is_mixed);
    struct rt_map files = {0};
    int result = is_mixed ? 0 : -ENOMEM;
    for (size_t index = 0; !result && index < matcher->count; index++) {
        const struct sighting *sighting = &matcher->sightings[index];
        const struct rt_function *function = function_of(matcher, sighting);
        uint32_t file = (by_module ? function->module : function->file) + 1;
        uint32_t other = rt_map_get(&files, rt_pair(sighting->group, sighting->run));
        is_mixed[sighting->group] |= other && other != file;
        result = rt_map_put(&files, rt_pair(sighting->group, sighting->run), file);
    }
    *has_split = false;
    for (size_t index = 0; !result && index < matcher->count; index++) {
        struct sighting *sighting = &matcher->sightings[index];
        if (is_mixed[sighting->group]) {
            *has_split |= sighting->end > sighting->root;
            result = by_module ? group_by_module(matcher, sighting) : group_by_path(matcher, sighting);
        }
    }
    rt_map_free(&files);
    rt_free(is_mixed);
    return result;
}

/* The strings are printable already, so they are copied as they are. */
static uint32_t copy_location(struct rt_names *names, struct matcher *matcher,
                              const struct sighting *sighting)
{
    const struct rt_names *source = &matcher->sides[sighting->side]->names;
    struct rt_function function = *function_of(matcher, sighting);
    struct rt_text name = rt_names_text(source, function.name);
    if (sighting->is_pooled) {
        rt_buffer_clear(&matcher->key);
        put_pool_name(&matcher->key, module_of(matcher, sighting));
        names->failed |= matcher->key.failed;
        name = rt_text_of(rt_buffer_string(&matcher->key));
        function.offset = 0;
    }
    function.name = rt_names_add_text(names, name);
    function.module = rt_names_add_text(names, rt_names_text(source, function.module));
    function.build_id = rt_names_add_text(names, rt_names_text(source, function.build_id));
    function.file = rt_names_add_text(names, rt_names_text(source, function.file));
    uint32_t id = rt_names_append_function(names, function);
    return id ? rt_names_add_location(names, id, function.file, 0) : 0;
}

/* Fills in the merged location for each location of each side. */
static int merge_names(struct matcher *matcher, struct rt_names *names, uint32_t *const *aliases)
{
    uint32_t *locations = rt_allocate((size_t)matcher->keys.count + 1, sizeof *locations);
    if (!locations)
        return -ENOMEM;
    for (size_t index = matcher->count; index-- && !names->failed;) {
        const struct sighting *sighting = &matcher->sightings[index];
        uint32_t *location = &locations[sighting->group];
        if (!*location)
            *location = copy_location(names, matcher, sighting);
        aliases[sighting->side][sighting->location] = *location;
    }
    rt_free(locations);
    return names->failed ? -ENOMEM : 0;
}

static int merge_stacks(struct rt_stacks *merged, const struct rt_stacks *source, const uint32_t *aliases,
                        uint32_t *nodes)
{
    for (uint32_t node = 1; node < source->count; node++) {
        const struct rt_node *original = &source->nodes[node];
        if (!aliases[original->location] || (original->parent && !nodes[original->parent]))
            continue;
        nodes[node] = rt_stacks_push(merged, nodes[original->parent], aliases[original->location]);
        if (!nodes[node])
            return -ENOMEM;
    }
    return 0;
}

static int merge(struct matcher *matcher, struct rt_matching *matching)
{
    uint32_t *aliases[RT_SIDE_COUNT];
    int result = rt_stacks_init(&matching->merged->stacks);
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        const struct rt_analysis *analysis = matcher->sides[side];
        aliases[side] = rt_allocate((size_t)analysis->names.location_count + 1, sizeof **aliases);
        matching->nodes[side] = rt_allocate(analysis->stacks.count, sizeof **matching->nodes);
        if (!aliases[side] || !matching->nodes[side])
            result = -ENOMEM;
    }
    if (!result)
        result = merge_names(matcher, &matching->merged->names, aliases);
    for (int side = 0; side < RT_SIDE_COUNT; side++) {
        if (!result)
            result = merge_stacks(&matching->merged->stacks, &matcher->sides[side]->stacks, aliases[side],
                                  matching->nodes[side]);
        rt_free(aliases[side]);
    }
    return result;
}

int rt_match(struct rt_matching *matching, const struct rt_analysis *const sides[RT_SIDE_COUNT])
{
    struct matcher matcher = {sides};
    size_t base_runs = sides[RT_BASE]->summary.run_count;
    *matching = (struct rt_matching){rt_allocate(1, sizeof *matching->merged)};
    int result = matching->merged ? sight_side(&matcher, RT_BASE, 1) : -ENOMEM;
    if (!result)
        result = sight_side(&matcher, RT_NEW, (uint32_t)base_runs + 1);
    if (!result)
        result = find_roots(&matcher, base_runs + sides[RT_NEW]->summary.run_count);
    if (!result)
        result = find_pools(&matcher);
    for (size_t index = 0; !result && index < matcher.count; index++)
        result = group_by_name(&matcher, &matcher.sightings[index]);
    bool has_split;
    if (!result)
        result = split_groups(&matcher, true, &has_split);
    has_split = true;
    for (int depth = 0; !result && has_split && depth < MOST_FOLDERS; depth++)
        result = split_groups(&matcher, false, &has_split);
    if (!result)
        result = merge(&matcher, matching);
    rt_free(matcher.sightings);
    rt_interner_free(&matcher.keys);
    rt_buffer_free(&matcher.key);
    return result;
}

void rt_matching_free(struct rt_matching *matching)
{
    rt_analysis_free(matching->merged);
    for (int side = 0; side < RT_SIDE_COUNT; side++)
        rt_free(matching->nodes[side]);
    *matching = (struct rt_matching){0};
}
