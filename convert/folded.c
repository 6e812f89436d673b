/* Folded stacks: a line for each, its frames root first and joined by ";", then a space and its value. */
#include "budget.h"
#include "call_tree.h"
#include "converter.h"

#include <errno.h>
#include <string.h>

/* The format knows a frame only by its text, so locations that read the same become one. */
struct frames {
    struct rt_interner texts;
    uint32_t *text_ids; /* by location */
    uint32_t *aliases;  /* by location: the first with the same text */
    bool has_aliases;
};

/* The size of the space that the text begins with, or 0. flamegraph.pl takes all of Unicode's for spaces. */
static size_t size_of_space(const char *text)
{
    static const char *const spaces[] = {" ",      "\u00A0", "\u1680", "\u2000", "\u2001", "\u2002",
                                         "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008",
                                         "\u2009", "\u200A", "\u202F", "\u205F", "\u3000"};
    for (size_t index = 0; index < RT_COUNT(spaces); index++)
        if (*text == *spaces[index] && strncmp(text, spaces[index], strlen(spaces[index])) == 0)
            return strlen(spaces[index]);
    return 0;
}

/* How many bytes from `at` on a reader would misread. flamegraph.pl takes the number in a leaf such as
 * "Thread 12" for a second value, some readers trim, and some take a line that begins "# " for a comment. */
static size_t misleading_bytes(const char *label, size_t at)
{
    size_t size = size_of_space(label + at);
    if (!size)
        return label[at] == ';';
    const char *rest = label + at + size;
    return !at || (at == 1 && *label == '#') || !rest[strspn(rest, "0123456789.")] ? size : 0;
}

static uint32_t add_text(struct frames *frames, const char *label, struct rt_buffer *text)
{
    text->size = 0;
    for (size_t at = 0, escaped_end = 0; label[at]; at++) {
        if (at >= escaped_end)
            escaped_end = at + misleading_bytes(label, at);
        if (at < escaped_end)
            rt_buffer_printf(text, "\\x%02X", (uint8_t)label[at]);
        else
            rt_buffer_put_byte(text, (uint8_t)label[at]);
    }
    return text->failed ? 0 : rt_interner_add(&frames->texts, text->bytes, text->size);
}

static int name_frames(const struct rt_analysis *analysis, struct frames *frames)
{
    size_t count = (size_t)analysis->names.location_count + 1;
    struct rt_buffer label = {0};
    struct rt_buffer text = {0};
    uint32_t *owners = rt_allocate(count, sizeof *owners);
    frames->text_ids = rt_allocate(count, sizeof *frames->text_ids);
    frames->aliases = rt_allocate(count, sizeof *frames->aliases);
    bool failed = !owners || !frames->text_ids || !frames->aliases;
    for (uint32_t location = 1; !failed && location < count; location++) {
        rt_analysis_label(analysis, location, &label);
        uint32_t id = frames->text_ids[location] = add_text(frames, rt_buffer_string(&label), &text);
        if (!owners[id])
            owners[id] = location;
        frames->aliases[location] = owners[id];
        frames->has_aliases |= owners[id] != location;
        failed = !id || label.failed;
    }
    rt_free(owners);
    rt_buffer_free(&label);
    rt_buffer_free(&text);
    return failed ? -ENOMEM : 0;
}

/* A line is written frame by frame, since a deep stack of long names may not fit in memory. */
static int write_line(const struct rt_conversion *conversion, const struct frames *frames,
                      const struct rt_path *path, uint64_t value)
{
    struct rt_buffer *out = &conversion->output->buffer;
    int result = 0;
    for (size_t index = 0; !result && index < path->depth; index++) {
        size_t size;
        uint32_t location = path->locations[conversion->reverse ? index : path->depth - 1 - index];
        const char *text = rt_interner_get(&frames->texts, frames->text_ids[location], &size);
        rt_buffer_put(out, text, size);
        rt_buffer_put_byte(out, index + 1 < path->depth ? ';' : ' ');
        result = rt_output_drain(conversion->output);
    }
    rt_put_number(out, value);
    rt_buffer_put_byte(out, '\n');
    return result;
}

static int write_folded(struct rt_conversion *conversion)
{
    struct frames frames = {0};
    struct rt_call_tree tree = {0};
    struct rt_path path = {0};
    int result = rt_conversion_limit_depth(conversion);
    if (!result)
        result = name_frames(conversion->analysis, &frames);
    if (!result)
        result = frames.has_aliases ? rt_call_tree_build_aliased(&tree, conversion->analysis, frames.aliases)
                                    : rt_call_tree_build(&tree, conversion->analysis);
    if (!result)
        result = rt_call_tree_link(&tree, 0, &conversion->analysis->names);
    for (struct rt_walk walk = {0}; !result && rt_call_tree_next(&tree, &walk);) {
        uint64_t value = walk.leaving ? 0 : rt_call_tree_self(&tree, walk.node);
        if (value)
            result = rt_stacks_path(tree.stacks, walk.node, &path);
        if (value && !result)
            result = write_line(conversion, &frames, &path, value);
    }
    rt_free(path.locations);
    rt_call_tree_free(&tree);
    rt_interner_free(&frames.texts);
    rt_free(frames.text_ids);
    rt_free(frames.aliases);
    return result;
}

const struct rt_converter rt_folded_converter = {
    .name = "folded",
    .suffix = ".folded",
    .description = "a line for each stack, for flamegraph.pl and grep",
    .can_reverse = true,
    .write = write_folded,
};
