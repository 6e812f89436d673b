#include "ruby/stack.h"

#include "budget.h"
#include "units.h"

enum {
    ENVIRONMENT_CHAIN_LIMIT = 1024,
    PARENT_TAG_MASK = 3,
    HOLDER_WORDS = 2,
    FRAME_ENDS_RUN =
        0x20, /* VM_FRAME_FLAG_FINISH in every version; whoever relies on it counts the runs too */
};

/* Each frame of a corrupt stack may lead through a thousand structs. */
static const uint64_t longest_decoding = 2 * RT_SECOND;

/* The three words that end at a frame's `ep`. */
struct environment {
    uint64_t holder; /* a method entry, a cref, an svar that hides one of those, or 0 */
    uint64_t parent; /* tagged; only if it isn't local */
    uint64_t flags;
};

enum presence {
    PRESENT,
    CUT_OUT,
    UNREADABLE
};

struct rt_raw_frame {
    uint64_t pc;
    uint64_t iseq;
    uint64_t ep;
    struct environment environment;
    enum presence presence;
    uint64_t holder; /* the first in its chain of environments, as far as the copy shows */
    uint64_t holder_object[HOLDER_WORDS];
};

void rt_stack_reader_free(struct rt_stack_reader *reader)
{
    rt_cache_free(&reader->cache);
    rt_free(reader->sites);
    rt_free(reader->raw);
    rt_free(reader->reads);
    rt_buffer_free(&reader->bytes);
    rt_code_free(reader->truncated);
    rt_code_free(reader->unknown);
}

/* Plans the reads for one part, as copy_part in the BPF program does them. */
static struct rt_read *plan_part(struct rt_read *read, void *into, uint64_t low, uint64_t high, size_t room,
                                 size_t low_share)
{
    *read = (struct rt_read){low, high - low <= room ? high - low : low_share, into};
    if (high - low > room)
        *++read = (struct rt_read){high - (room - low_share), room - low_share, (char *)into + low_share};
    return read + 1;
}

bool rt_stack_copy(struct rt_stack_reader *reader, uint64_t context, struct rt_stack_copy *copy)
{
    const struct rt_ruby *ruby = reader->cache.ruby;
    const struct rt_layout *layout = &ruby->layout;
    struct rt_struct fields;
    *copy = (struct rt_stack_copy){0};
    if (!rt_struct_read(&fields, ruby->pid, context,
                        RT_SPAN_OF(layout->context_stack, layout->context_stack_size, layout->context_frame)))
        return false;
    struct rt_stack_bounds bounds = {.start = rt_struct_word(&fields, layout->context_stack),
                                     .frames = rt_struct_word(&fields, layout->context_frame)};
    bounds.end = bounds.start + rt_struct_word(&fields, layout->context_stack_size) * 8;
    if (!bounds.start || bounds.frames < bounds.start || bounds.frames >= bounds.end)
        return true;
    if (!rt_struct_read(&fields, ruby->pid, bounds.frames, layout->frame_size))
        return false;
    bounds.values_end = rt_values_end(&bounds, rt_struct_word(&fields, layout->frame_sp),
                                      rt_struct_word(&fields, layout->frame_ep));

    size_t frames_size = RT_MIN(bounds.end - bounds.frames, RT_FRAMES_LIMIT);
    if (!rt_buffer_reserve(&reader->bytes,
                           frames_size + RT_MIN(bounds.values_end - bounds.start, RT_VALUES_LIMIT)))
        return false;
    char *frames = reader->bytes.bytes;
    *copy = (struct rt_stack_copy){bounds, (uint8_t *)frames, (uint8_t *)frames + frames_size};
    struct rt_read reads[6];
    struct rt_read *end =
        plan_part(reads, frames, bounds.frames, bounds.end, RT_FRAMES_LIMIT, RT_FRAMES_LIMIT - RT_ROOT_BYTES);
    end =
        plan_part(end, frames + frames_size, bounds.start, bounds.values_end, RT_VALUES_LIMIT, RT_ROOT_BYTES);
    if (ruby->gc_flags) {
        *end++ = (struct rt_read){ruby->gc_count, sizeof copy->gc.count, &copy->gc.count};
        *end++ = (struct rt_read){ruby->gc_flags, 1, &copy->gc.flags};
    }
    return rt_memory_read_many(ruby->pid, reads, (size_t)(end - reads));
}

/* Where `size` bytes at `address` are in the copy of the part [low, high), or NULL. */
static const uint8_t *locate(const uint8_t *bytes, uint64_t low, uint64_t high, size_t room, size_t low_share,
                             uint64_t address, size_t size)
{
    if (address < low || address > high || high - address < size)
        return NULL;
    if (high - low <= room || address - low + size <= low_share)
        return bytes + (address - low);
    return high - address <= room - low_share ? bytes + room - (high - address) : NULL;
}

static uint64_t environment_start(uint64_t ep)
{
    return ep - offsetof(struct environment, flags);
}

static bool is_on_stack(const struct rt_stack_copy *copy, uint64_t ep)
{
    return ep >= copy->bounds.start && ep < copy->bounds.end;
}

static enum presence copied_environment(const struct rt_stack_copy *copy, uint64_t ep,
                                        struct environment *environment)
{
    const struct rt_stack_bounds *bounds = &copy->bounds;
    const uint8_t *bytes = locate(copy->values, bounds->start, bounds->values_end, RT_VALUES_LIMIT,
                                  RT_ROOT_BYTES, environment_start(ep), sizeof *environment);
    if (bytes)
        memcpy(environment, bytes, sizeof *environment);
    return bytes ? PRESENT : bounds->values_end - bounds->start > RT_VALUES_LIMIT ? CUT_OUT : UNREADABLE;
}

/* An environment that a Proc or a Binding holds is on the heap, and is read after the fact. */
static enum presence check_escaped(const struct rt_layout *layout, bool is_read,
                                   const struct environment *environment)
{
    return is_read && (environment->flags & 1) && (environment->flags & layout->env_is_escaped) ? PRESENT
                                                                                                : UNREADABLE;
}

static uint64_t word_at(const uint8_t *bytes, uint32_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof word);
    return word;
}

/* Fills `raw`, root first, with one entry for all the frames that were cut out. Returns how many, or 0. */
static size_t gather(struct rt_stack_reader *reader, const struct rt_stack_copy *copy)
{
    const struct rt_layout *layout = &reader->cache.ruby->layout;
    const struct rt_stack_bounds *bounds = &copy->bounds;
    uint64_t size = bounds->end - bounds->frames;
    size_t most = RT_MIN(size, RT_FRAMES_LIMIT) / layout->frame_size + 1;
    if (size % layout->frame_size || RT_RESERVE(reader->raw, reader->raw_capacity, most) ||
        RT_RESERVE(reader->reads, reader->read_capacity, most))
        return 0;
    size_t count = 0;
    size_t read_count = 0;
    for (uint64_t address = bounds->end; address > bounds->frames && count < most;) {
        address -= layout->frame_size;
        struct rt_raw_frame *frame = &reader->raw[count++];
        const uint8_t *bytes = locate(copy->frames, bounds->frames, bounds->end, RT_FRAMES_LIMIT,
                                      RT_FRAMES_LIMIT - RT_ROOT_BYTES, address, layout->frame_size);
        if (!bytes) {
            *frame = (struct rt_raw_frame){.presence = CUT_OUT};
            address =
                bounds->frames + (RT_FRAMES_LIMIT - RT_ROOT_BYTES) / layout->frame_size * layout->frame_size;
            continue;
        }
        *frame = (struct rt_raw_frame){word_at(bytes, layout->frame_pc), word_at(bytes, layout->frame_iseq),
                                       word_at(bytes, layout->frame_ep), .presence = UNREADABLE};
        if (is_on_stack(copy, frame->ep))
            frame->presence = copied_environment(copy, frame->ep, &frame->environment);
        else if (rt_is_pointer(frame->ep))
            reader->reads[read_count++] = (struct rt_read){environment_start(frame->ep),
                                                           sizeof frame->environment, &frame->environment};
    }
    rt_memory_read_many(reader->cache.ruby->pid, reader->reads, read_count);
    for (const struct rt_read *read = reader->reads; read < reader->reads + read_count; read++) {
        struct rt_raw_frame *frame =
            (void *)((char *)read->into - offsetof(struct rt_raw_frame, environment));
        frame->presence = check_escaped(layout, read->is_done, &frame->environment);
    }
    return count;
}

static uint32_t magic_of(const struct rt_layout *layout, const struct rt_raw_frame *frame)
{
    return frame->presence == PRESENT ? frame->environment.flags & layout->magic_mask : 0;
}

/* A frame of a C method may still have the iseq of an earlier frame. */
static uint64_t iseq_of(const struct rt_layout *layout, const struct rt_raw_frame *frame)
{
    return magic_of(layout, frame) == layout->magic_cfunc ? 0 : frame->iseq;
}

static uint64_t parent_of(const struct environment *environment)
{
    return environment->parent & ~(uint64_t)PARENT_TAG_MASK;
}

static uint64_t first_holder(const struct rt_layout *layout, const struct rt_stack_copy *copy,
                             struct environment environment)
{
    for (int level = 0; level < ENVIRONMENT_CHAIN_LIMIT && !environment.holder &&
                        !(environment.flags & layout->env_is_local);
         level++)
        if (!is_on_stack(copy, parent_of(&environment)) ||
            copied_environment(copy, parent_of(&environment), &environment) != PRESENT)
            return 0;
    return environment.holder;
}

/* Tells the cache what most frames will ask for, which turns a system call for each into two for all. */
static void look_ahead(struct rt_stack_reader *reader, const struct rt_stack_copy *copy, size_t count)
{
    const struct rt_ruby *ruby = reader->cache.ruby;
    const struct rt_layout *layout = &ruby->layout;
    size_t read_count = 0;
    for (struct rt_raw_frame *frame = reader->raw; frame < reader->raw + count; frame++) {
        uint32_t magic = magic_of(layout, frame);
        if (!magic || rt_frame_is_hidden(layout, magic, frame->pc))
            continue;
        frame->holder = first_holder(layout, copy, frame->environment);
        if (rt_cache_expect(&reader->cache, iseq_of(layout, frame), frame->holder))
            continue;
        if (magic != layout->magic_top && magic != layout->magic_class && magic != layout->magic_eval &&
            rt_is_pointer(frame->holder))
            reader->reads[read_count++] =
                (struct rt_read){frame->holder, sizeof frame->holder_object, frame->holder_object};
        else
            rt_cache_expect(&reader->cache, frame->iseq, 0);
    }
    rt_memory_read_many(ruby->pid, reader->reads, read_count);
    for (const struct rt_read *read = reader->reads; read < reader->reads + read_count; read++) {
        struct rt_raw_frame *frame =
            (void *)((char *)read->into - offsetof(struct rt_raw_frame, holder_object));
        if (read->is_done && rt_flags_are_internal(ruby, frame->holder_object[0], layout->internal_svar) &&
            layout->svar_entry < sizeof frame->holder_object)
            frame->holder = frame->holder_object[layout->svar_entry / 8];
        if (!rt_cache_expect(&reader->cache, iseq_of(layout, frame), frame->holder))
            rt_cache_expect(&reader->cache, frame->iseq, 0);
    }
}

/* The method entry that a holder is or hides, or 0 if it has none. */
static uint64_t entry_in(const struct rt_ruby *ruby, uint64_t holder, enum presence *presence)
{
    const struct rt_layout *layout = &ruby->layout;
    struct rt_struct object = {0};
    if (holder && rt_object_read(ruby, holder, &object) &&
        rt_object_is_internal(ruby, &object, layout->internal_svar)) {
        holder = rt_struct_word(&object, layout->svar_entry);
        rt_object_read(ruby, holder, &object);
    }
    if (rt_object_is_internal(ruby, &object, layout->internal_entry))
        return holder;
    if (holder && !rt_object_is_internal(ruby, &object, layout->internal_cref))
        *presence = UNREADABLE;
    return 0;
}

/* A block's method entry is in the first environment around it that has one. */
static struct rt_code *code_in_method(struct rt_stack_reader *reader, const struct rt_stack_copy *copy,
                                      struct rt_raw_frame *frame, uint64_t iseq)
{
    const struct rt_ruby *ruby = reader->cache.ruby;
    struct environment environment = frame->environment;
    for (int level = 0; level < ENVIRONMENT_CHAIN_LIMIT && frame->presence == PRESENT; level++) {
        struct rt_code *code =
            environment.holder ? rt_cache_find(&reader->cache, iseq, environment.holder) : NULL;
        if (code)
            return code;
        uint64_t entry = entry_in(ruby, environment.holder, &frame->presence);
        if (entry)
            return rt_cache_get(&reader->cache, iseq, entry);
        if (frame->presence != PRESENT || (environment.flags & ruby->layout.env_is_local))
            break;
        uint64_t ep = parent_of(&environment);
        frame->presence = is_on_stack(copy, ep)
                              ? copied_environment(copy, ep, &environment)
                              : check_escaped(&ruby->layout,
                                              rt_memory_read(ruby->pid, environment_start(ep), &environment,
                                                             sizeof environment),
                                              &environment);
    }
    return NULL;
}

static struct rt_code *code_of(struct rt_stack_reader *reader, const struct rt_stack_copy *copy,
                               struct rt_raw_frame *frame, uint32_t magic)
{
    const struct rt_layout *layout = &reader->cache.ruby->layout;
    struct rt_code *code =
        frame->holder ? rt_cache_find(&reader->cache, iseq_of(layout, frame), frame->holder) : NULL;
    if (code || rt_stint_is_over(&reader->stint))
        return code;
    if (magic == layout->magic_cfunc)
        return code_in_method(reader, copy, frame, 0);
    if (!frame->iseq)
        return NULL;
    if (magic == layout->magic_method)
        return code_in_method(reader, copy, frame, frame->iseq);
    if (magic != layout->magic_block && magic != layout->magic_class && magic != layout->magic_top &&
        magic != layout->magic_eval && magic != layout->magic_rescue)
        return NULL;
    code = rt_cache_get(&reader->cache, frame->iseq, 0);
    return code && code->is_in_method ? code_in_method(reader, copy, frame, frame->iseq) : code;
}

static void push(struct rt_stack_reader *reader, struct rt_code *code, int32_t line)
{
    if (reader->depth) {
        const struct rt_code *caller = reader->sites[reader->depth - 1].code;
        enum rt_joining joining =
            rt_code_joining(caller->method.kind, caller->is_internal, code->method.kind, code->is_handler);
        if (joining == RT_JOIN_HIDES || (code == caller && code == reader->truncated))
            return;
        reader->depth -= joining == RT_JOIN_REPLACES;
    }
    reader->sites[reader->depth++] = (struct rt_site){code, line, reader->run};
}

static void add_frame(struct rt_stack_reader *reader, const struct rt_stack_copy *copy,
                      struct rt_raw_frame *frame, bool is_leaf)
{
    const struct rt_layout *layout = &reader->cache.ruby->layout;
    uint32_t magic = magic_of(layout, frame);
    if (rt_frame_is_hidden(layout, magic, frame->pc))
        return;
    reader->run += magic && magic != layout->magic_cfunc && (frame->environment.flags & FRAME_ENDS_RUN);
    struct rt_code *code = magic ? code_of(reader, copy, frame, magic) : NULL;
    bool has_pc =
        code && code->iseq && frame->pc >= code->instructions.start && frame->pc <= code->instructions.end;
    /* JIT code stores its program counter only when it calls something. */
    if (code && (has_pc || is_leaf || code->method.kind == RT_METHOD_C)) {
        push(reader, code,
             has_pc ? rt_lines_find(&code->lines, (frame->pc - code->instructions.start) / 8) : 0);
    } else if (frame->presence == CUT_OUT) {
        push(reader, reader->truncated, 0);
    } else if (!is_leaf || copy->is_between_steps ||
               rt_ruby_read_gc(reader->cache.ruby).count != copy->gc.count ||
               rt_ruby_is_collecting(reader->cache.ruby, copy->gc)) {
        push(reader, reader->unknown, 0);
        reader->has_unknown = true;
    }
    /* Otherwise it is a leaf that was only half pushed, and the time is still its caller's. */
}

bool rt_stack_decode(struct rt_stack_reader *reader, const struct rt_stack_copy *copy)
{
    reader->depth = reader->run = 0;
    reader->has_unknown = false;
    if (!copy->bounds.start)
        return true;
    reader->truncated = reader->truncated ? reader->truncated : rt_code_marker("[truncated]");
    reader->unknown = reader->unknown ? reader->unknown : rt_code_marker("[unknown]");
    size_t count = gather(reader, copy);
    if (!count || !reader->truncated || !reader->unknown ||
        RT_RESERVE(reader->sites, reader->site_capacity, count))
        return false;

    reader->stint = (struct rt_stint){longest_decoding};
    rt_cache_begin(&reader->cache, copy->gc);
    look_ahead(reader, copy, count);
    for (size_t index = 0; index < count; index++)
        add_frame(reader, copy, &reader->raw[index], index == count - 1);
    return true;
}
