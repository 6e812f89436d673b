#include "native/naming.h"

#include "budget.h"
#include "machine/code.h"
#include "native/demangle.h"
#include "native/regions.h"

#include <inttypes.h>
#include <string.h>

enum {
    DEPTH_LIMIT = RT_MAX_DEPTH / 2 /* of frames with those inlined; leaves room for Ruby's and the kernel's */
};

/* What the cache holds for an address. A 0 ends it, and so can't stand for no function. */
enum {
    ENTRY_PART_OF,
    ENTRY_HEAD_OF,
    ENTRY_FRAMES,
    ENTRY_LIMIT = ENTRY_FRAMES + RT_INLINE_LIMIT + 1,
    NO_FUNCTION = 1,
};

static uint32_t plain_method(struct rt_writer *writer, const char *name, enum rt_method_kind kind)
{
    return rt_writer_method(writer, &(struct rt_method){.name = rt_text_of(name), .kind = kind});
}

static uint32_t method_outside_files(struct rt_space *space, struct rt_writer *writer, uint64_t address)
{
    const struct rt_region *region = rt_space_known_region(space, address);
    if (!region || region->image)
        return plain_method(writer, "[unknown]", RT_METHOD_MARKER);
    const char *name = rt_jit_name(&space->jit_names, space->process, space->root, address);
    return name ? plain_method(writer, name, RT_METHOD_NATIVE)
                : plain_method(writer, "[jit]", RT_METHOD_MARKER);
}

/* Without the mark that the map puts on a file that has been deleted or replaced. */
static struct rt_text module_of(const struct rt_image *image)
{
    static const char mark[] = " (deleted)";
    struct rt_text path = rt_text_of(image->path);
    if (path.size > strlen(mark) && strcmp(image->path + path.size - strlen(mark), mark) == 0)
        path.size -= strlen(mark);
    return path;
}

static void spell(struct rt_native_description *description, const struct rt_image *image,
                  const struct rt_source_frame *source, uint64_t offset)
{
    struct rt_method method = {.line = source->first_line,
                               .kind = RT_METHOD_NATIVE,
                               .module = module_of(image),
                               .build_id = rt_text_of(image->file.build_id),
                               .offset = offset};
    struct rt_buffer *name = &description->name;
    struct rt_buffer *file = &description->file;
    if (source->symbol && *source->symbol) {
        rt_demangle(name, source->symbol);
    } else {
        const char *slash = strrchr(image->path, '/');
        const char *base = slash ? slash + 1 : image->path;
        rt_buffer_printf(name, "%.*s+0x%" PRIx64, (int)(image->path + method.module.size - base), base,
                         offset);
    }
    if (source->file && *source->file != '/' && source->folder && *source->folder == '/')
        rt_buffer_printf(file, "%.4096s/", source->folder);
    if (source->file)
        rt_buffer_printf(file, "%.4096s", source->file);
    method.name = rt_text_of(name->failed ? "[unknown]" : rt_buffer_string(name));
    method.file = file->size ? rt_text_of(rt_buffer_string(file)) : method.module;
    description->method = method;
}

void rt_native_description_free(struct rt_native_description *description)
{
    rt_buffer_free(&description->name);
    rt_buffer_free(&description->file);
}

static uint32_t native_method(struct rt_writer *writer, const struct rt_image *image,
                              const struct rt_source_frame *source, uint64_t offset)
{
    struct rt_native_description description = {0};
    spell(&description, image, source, offset);
    uint32_t id = rt_writer_method(writer, &description.method);
    rt_native_description_free(&description);
    return id;
}

/* What runs at an address of an image. */
struct running {
    struct rt_source_frame sources[RT_INLINE_LIMIT]; /* the outermost first */
    size_t count;
    uint64_t start;   /* of the outermost */
    uint32_t part_of; /* the function that the outermost was split from */
    uint32_t head_of; /* the innermost, if it calls a part here and is none itself */
};

/* Stands for a function, whatever suffixes its symbol has. */
static uint32_t identity_of(const char *symbol)
{
    return (uint32_t)rt_hash(symbol, strcspn(symbol, ".")) | (NO_FUNCTION + 1);
}

/* Whether the instruction that ends with this byte is a direct call of a part. One of the whole function,
 * which may then jump to its part, is recursion. */
static bool calls_part(struct rt_image *image, int root, uint64_t address)
{
    uint8_t code[RT_CALL_WINDOW];
    uint64_t target;
    return rt_image_read(image, address + 1 - sizeof code, code, sizeof code) &&
           rt_code_call(code, address + 1, &target) == RT_CALL_DIRECT &&
           rt_symbol_is_part(rt_symbols_find(rt_image_symbols(image, root), target, &target));
}

static void describe(struct rt_image *image, int root, uint64_t address, struct running *running)
{
    struct rt_source_frame *sources = running->sources;
    uint64_t *start = &running->start;
    struct rt_debug_info *info = rt_image_debug_info(image, root);
    size_t count = info ? rt_debug_info_frames(info, address, sources) : 0;
    if (!count)
        sources[count++] = (struct rt_source_frame){0};
    /* The symbol is preferred, so that a name is the same with debug information as without. */
    const char *symbol = rt_symbols_find(rt_image_symbols(image, root), address, start);
    running->count = count;
    running->part_of = running->head_of = NO_FUNCTION;
    if (rt_symbol_is_part(symbol)) {
        sources->is_part = true;
        running->part_of = identity_of(sources->symbol ? sources->symbol : symbol);
    }
    const struct rt_source_frame *last = &sources[count - 1];
    const char *name = last->symbol || count > 1 ? last->symbol : symbol;
    if (name && *name && !last->is_part && calls_part(image, root, address))
        running->head_of = identity_of(name);
    if (symbol) {
        sources->symbol = symbol;
    } else {
        uint64_t function = rt_rule_at(image, root, address)->function;
        *start = function ? function : address;
    }
}

/* An entry of the cache, which lasts until the next call. `fresh` is room for one. */
static const uint32_t *entry_at(struct rt_space *space, struct rt_writer *writer,
                                const struct rt_region *region, uint64_t address, uint32_t fresh[ENTRY_LIMIT])
{
    struct rt_image *image = region->image;
    address -= region->bias;
    const uint32_t *cached = rt_frame_cache_get(&image->frames, writer, address);
    if (cached)
        return cached;
    struct running running;
    describe(image, space->root, address, &running);
    fresh[ENTRY_PART_OF] = running.part_of;
    fresh[ENTRY_HEAD_OF] = running.head_of;
    size_t kept = ENTRY_FRAMES;
    for (size_t index = 0; index < running.count; index++) {
        const struct rt_source_frame *source = &running.sources[index];
        /* An inlined function has no address of its own. */
        if (!index || (source->symbol && *source->symbol))
            fresh[kept++] = rt_writer_frame(
                writer, native_method(writer, image, source, index ? 0 : running.start), source->line);
    }
    fresh[kept] = 0;
    rt_frame_cache_put(&image->frames, address, fresh);
    return fresh;
}

/* `callee` is the address in the next frame, or 0. If that is in a part of the function that is running here,
 * the two are one call, and the part stands for it. Adds no more than `*room` inlined frames, and takes them
 * from it. */
static uint32_t push_in_image(struct rt_space *space, struct rt_writer *writer, uint32_t parent,
                              const struct rt_region *region, uint64_t address, uint64_t callee, size_t *room)
{
    uint32_t fresh[ENTRY_LIMIT];
    const uint32_t *entry = entry_at(space, writer, region, address, fresh);
    uint32_t head_of = entry[ENTRY_HEAD_OF];
    bool is_continued = false;
    if (head_of != NO_FUNCTION && callee >= region->range.start && callee < region->range.end) {
        is_continued = entry_at(space, writer, region, callee, fresh)[ENTRY_PART_OF] == head_of;
        entry = entry_at(space, writer, region, address, fresh);
    }
    const uint32_t *frames = entry + ENTRY_FRAMES;
    for (size_t index = 0; frames[index] && frames[index + is_continued] && (!index || *room); index++) {
        parent = rt_writer_stack(writer, parent, frames[index]);
        *room -= index > 0;
    }
    return *frames ? parent : 0;
}

static uint32_t push(struct rt_space *space, struct rt_writer *writer, uint32_t parent,
                     const struct rt_region *region, uint64_t address, uint64_t callee, size_t *room)
{
    if (region && region->image)
        return push_in_image(space, writer, parent, region, address, callee, room);
    return rt_writer_stack(writer, parent,
                           rt_writer_frame(writer, method_outside_files(space, writer, address), 0));
}

uint32_t rt_native_push_frames(struct rt_space *space, struct rt_writer *writer, uint32_t parent,
                               const struct rt_native_stack *stack, size_t outer, size_t inner)
{
    /* A stack may be pushed in pieces, each with its share. */
    size_t room = (DEPTH_LIMIT - RT_MIN(stack->depth, DEPTH_LIMIT)) * (outer + 1 - inner) / stack->depth;
    for (size_t index = outer + 1; index-- > inner;) {
        const struct rt_native_frame *frame = &stack->frames[index];
        /* The space may have been refreshed since the stack was unwound. */
        const struct rt_region *region = rt_space_known_region(space, frame->address);
        parent = push(space, writer, parent, region && region->image == frame->image ? region : NULL,
                      frame->address, index ? frame[-1].address : 0, &room);
    }
    return parent;
}

uint32_t rt_native_intern(struct rt_space *space, struct rt_writer *writer,
                          const struct rt_native_stack *stack)
{
    if (!stack->depth)
        return 0;
    uint32_t root = 0;
    if (!stack->is_complete)
        root = rt_writer_stack(
            writer, 0, rt_writer_frame(writer, plain_method(writer, "[truncated]", RT_METHOD_MARKER), 0));
    return rt_native_push_frames(space, writer, root, stack, stack->depth - 1, 0);
}

void rt_native_describe(struct rt_space *space, uint64_t function, struct rt_native_description *description)
{
    const struct rt_region *region = rt_space_known_region(space, function);
    *description = (struct rt_native_description){
        {.name = rt_text_of(region ? "[jit]" : "[unknown]"), .kind = RT_METHOD_MARKER}};
    if (!region || !region->image)
        return;
    struct running running;
    describe(region->image, space->root, function - region->bias, &running);
    spell(description, region->image, running.sources, running.start);
}
