#include "sampler/weave.h"

#include "budget.h"
#include "native/naming.h"

/* Native frames are taken from the outermost, and so by falling index. */
struct weaving {
    struct rt_weaver *weaver;
    const struct rt_image *interpreter;
    const struct rt_site *sites;
    size_t depth;
    const struct rt_native_stack *native;
    size_t leaf_count; /* of the frames that the interpreter has called last */

    size_t next_site;
    uint32_t stack;
};

uint32_t rt_site_method(struct rt_writer *writer, const struct rt_site *site)
{
    struct rt_code *code = site->code;
    if (!code->method_id || code->method_epoch != rt_writer_epoch(writer)) {
        code->method_id = rt_writer_method(writer, &code->method);
        code->method_epoch = rt_writer_epoch(writer);
    }
    return code->method_id;
}

uint32_t rt_site_push(struct rt_writer *writer, uint32_t parent, const struct rt_site *site)
{
    return rt_writer_stack(writer, parent, rt_writer_frame(writer, rt_site_method(writer, site), site->line));
}

static bool is_interpreter(const struct weaving *weaving, size_t index)
{
    return index < weaving->native->depth && weaving->native->frames[index].image == weaving->interpreter;
}

static bool is_jit(const struct weaving *weaving, size_t index)
{
    return !weaving->native->frames[index].image && is_interpreter(weaving, index + 1);
}

static bool is_foreign(const struct weaving *weaving, size_t index)
{
    return !is_interpreter(weaving, index) && !is_jit(weaving, index);
}

static uint64_t function_at(const struct weaving *weaving, size_t index)
{
    return is_interpreter(weaving, index) ? weaving->native->frames[index].function : 0;
}

static bool is_entry(const struct weaving *weaving, size_t index)
{
    const struct rt_weaver *weaver = weaving->weaver;
    for (size_t each = 0; each < weaver->entry_count; each++)
        if (weaver->entries[each] == function_at(weaving, index))
            return true;
    return false;
}

/* One entry may call another on the way in. */
static bool starts_run(const struct weaving *weaving, size_t index)
{
    return is_entry(weaving, index) && !is_entry(weaving, index + 1);
}

/* An instruction is stored as the address of the code that runs it. */
static void find_core(struct weaving *weaving)
{
    struct rt_weaver *weaver = weaving->weaver;
    const struct rt_code *code = weaving->sites[0].code;
    uint64_t label = code->iseq ? rt_memory_word(weaver->ruby->pid, code->instructions.start) : 0;
    if (label && rt_space_image(weaver->space, label) == weaving->interpreter)
        weaver->core = rt_space_function(weaver->space, label);
}

static void learn(struct weaving *weaving)
{
    struct rt_weaver *weaver = weaving->weaver;
    if (!weaver->core)
        find_core(weaving);
    for (size_t index = 0; weaver->core && index < weaving->native->depth; index++) {
        uint64_t caller = function_at(weaving, index + 1);
        /* JIT code that the core calls goes on with the same run. */
        bool is_run = function_at(weaving, index) == weaver->core ||
                      (is_jit(weaving, index) && function_at(weaving, index + 2) != weaver->core);
        if (is_run && caller && caller != weaver->core && !is_entry(weaving, index + 1) &&
            weaver->entry_count < RT_COUNT(weaver->entries))
            weaver->entries[weaver->entry_count++] = caller;
    }
}

/* The innermost run may be caught while only one of its two frames is there. */
static bool runs_pair_off(const struct weaving *weaving)
{
    size_t runs = 0;
    size_t marked = weaving->sites[weaving->depth - 1].run;
    for (size_t index = 0; index < weaving->native->depth; index++)
        runs += starts_run(weaving, index);
    return weaving->native->is_complete && runs + 1 >= marked && runs <= marked + 1;
}

static void put_marker(struct weaving *weaving, const char *name)
{
    weaving->stack = rt_journal_push_marker(weaving->weaver->journal, weaving->stack, name);
}

static void put_sites(struct weaving *weaving, size_t end)
{
    while (weaving->next_site < end)
        weaving->stack = rt_site_push(weaving->weaver->journal->writer, weaving->stack,
                                      &weaving->sites[weaving->next_site++]);
}

static void put_frame(struct weaving *weaving, size_t index)
{
    const struct rt_weaver *weaver = weaving->weaver;
    if (weaver->shows_interpreter || is_foreign(weaving, index))
        weaving->stack = rt_native_push_frames(weaver->space, weaver->journal->writer, weaving->stack,
                                               weaving->native, index, index);
}

static bool is_start_up_code(const struct rt_image *image)
{
    static const char *const prefixes[] = {"/ruby", "/libc.", "/libc-", "/libpthread", "/ld-"};
    const char *name = image ? strrchr(rt_image_path(image), '/') : NULL;
    for (size_t index = 0; name && index < RT_COUNT(prefixes); index++)
        if (strncmp(name, prefixes[index], strlen(prefixes[index])) == 0)
            return true;
    return false;
}

/* How many frames are left without those that only start the interpreter. A program that embeds it has more.
 */
static size_t skip_start_up(const struct weaving *weaving)
{
    const struct rt_native_stack *native = weaving->native;
    size_t count = native->depth;
    while (count && is_foreign(weaving, count - 1) && is_start_up_code(native->frames[count - 1].image))
        count--;
    return count && is_interpreter(weaving, count - 1) && !weaving->weaver->shows_interpreter ? count
                                                                                              : native->depth;
}

/* A run is Ruby code and then C methods. This gives where those start, and where they end. */
static size_t find_c_methods(const struct weaving *weaving, uint32_t run, size_t *end)
{
    size_t start = weaving->next_site;
    for (*end = start; *end < weaving->depth && weaving->sites[*end].run <= run; ++*end)
        if (weaving->sites[*end].run < run || !weaving->sites[*end].code->function)
            start = *end + 1;
    return start;
}

static void interleave(struct weaving *weaving)
{
    uint32_t run = 0;
    size_t end;
    size_t start = find_c_methods(weaving, run, &end);
    for (size_t index = skip_start_up(weaving); index--;) {
        if (starts_run(weaving, index)) {
            put_sites(weaving, end);
            put_frame(weaving, index);
            start = find_c_methods(weaving, ++run, &end);
            put_sites(weaving, start);
            continue;
        }
        size_t site = weaving->next_site;
        while (site < end && weaving->sites[site].code->function != weaving->native->frames[index].function)
            site++;
        if (index < weaving->leaf_count)
            put_sites(weaving, weaving->depth);
        else if (site < end)
            put_sites(weaving, site + 1);
        /* The first method's own function may have left no frame. */
        else if (is_foreign(weaving, index))
            put_sites(weaving, RT_MIN(start + 1, end));
        put_frame(weaving, index);
    }
    put_sites(weaving, weaving->depth);
}

/* Only the innermost frames have a certain place. */
static void append(struct weaving *weaving)
{
    const struct rt_weaver *weaver = weaving->weaver;
    bool has_all_of_leaf = weaving->leaf_count < weaving->native->depth;
    while (weaving->next_site < weaving->depth) {
        uint64_t function = weaving->sites[weaving->next_site].code->function;
        put_sites(weaving, weaving->next_site + 1);
        bool is_extension = function && rt_space_image(weaver->space, function) != weaving->interpreter;
        bool is_last = weaving->next_site == weaving->depth;
        bool is_there = is_last && has_all_of_leaf && weaving->leaf_count &&
                        weaving->native->frames[weaving->leaf_count - 1].function == function;
        if ((is_extension && !is_there) ||
            (is_last && (weaver->shows_interpreter || (weaving->leaf_count && !has_all_of_leaf))))
            put_marker(weaving, "[truncated]");
    }
    for (size_t index = weaving->leaf_count; index--;)
        put_frame(weaving, index);
}

/* A thread of a C library, or Ruby before its first frame and after its last. */
static void put_native_alone(struct weaving *weaving)
{
    if (!weaving->native->is_complete && weaving->native->depth)
        put_marker(weaving, "[truncated]");
    for (size_t index = skip_start_up(weaving); index--;) {
        if (!weaving->stack && is_interpreter(weaving, index) && !weaving->weaver->shows_interpreter)
            put_marker(weaving, "[interpreter]");
        put_frame(weaving, index);
    }
}

uint32_t rt_weave(struct rt_weaver *weaver, const struct rt_site *sites, size_t depth,
                  const struct rt_native_stack *native)
{
    struct weaving weaving = {weaver, rt_space_image(weaver->space, weaver->ruby->code), sites, depth,
                              native};
    while (weaving.leaf_count < native->depth && is_foreign(&weaving, weaving.leaf_count))
        weaving.leaf_count++;
    if (!depth) {
        put_native_alone(&weaving);
        return weaving.stack;
    }
    learn(&weaving);
    if (runs_pair_off(&weaving))
        interleave(&weaving);
    else
        append(&weaving);
    return weaving.stack;
}
