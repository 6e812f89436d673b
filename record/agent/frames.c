/* Reads the running fiber's frames where they are. Unlike a copy taken from outside, they can't be torn. */
#include "agent/names.h"

#include "budget.h"

/* The last stack sent. The next mostly starts the same way, and only the rest is sent. */
static struct sent_frame {
    uint64_t iseq;
    uint64_t entry;
    uint64_t pc;
} sent[RT_SITE_LIMIT];
static size_t sent_depth;

void rt_frames_forget(void)
{
    sent_depth = 0;
}

static bool is_internal(uint64_t object, uint32_t kind)
{
    return rt_is_pointer(object) && rt_flags_are_internal(RT_RUBY, rt_word(object), kind);
}

uint64_t rt_entry_at(uint64_t ep, bool climbs)
{
    const struct rt_layout *layout = RT_LAYOUT;
    for (;; ep = rt_word(ep - 8) & ~(uint64_t)3) {
        uint64_t holder = rt_holder_at(ep);
        if (is_internal(holder, layout->internal_svar))
            holder = rt_word(holder + layout->svar_entry);
        if (is_internal(holder, layout->internal_entry))
            return holder;
        if (!climbs || (rt_word(ep) & layout->env_is_local))
            return 0;
    }
}

static uint32_t c_method_name(uint64_t entry)
{
    return rt_names_get(rt_key_for(RT_KEY_C_METHOD, 0, entry), 0, false)->id;
}

uint32_t rt_frames_call_name(uint64_t frame)
{
    uint64_t entry = rt_entry_at(rt_frame_ep(frame), true);
    uint32_t magic = rt_frame_magic(frame);
    if (magic == RT_LAYOUT->magic_cfunc)
        return c_method_name(entry);
    return rt_names_get(rt_key_for(RT_KEY_CALL, rt_word(frame + RT_LAYOUT->frame_iseq), entry), entry,
                        magic == RT_LAYOUT->magic_block)
        ->id;
}

/* A context has no frames at the very start and end of its thread. */
static uint64_t innermost_frame(uint64_t context)
{
    uint64_t frame = rt_word(context + RT_LAYOUT->context_frame);
    return frame && rt_word(context + RT_LAYOUT->context_stack) ? frame : rt_frames_start(context);
}

bool rt_frames_are_empty(uint64_t context)
{
    return rt_frames_start(context) - innermost_frame(context) <= RT_LAYOUT->frame_size;
}

static bool is_traced_call(uint64_t frame)
{
    const struct rt_layout *layout = RT_LAYOUT;
    uint32_t magic = rt_frame_magic(frame);
    if (magic == layout->magic_cfunc)
        return rt_agent.orders.kinds & RT_TRACE_C_CALLS;
    return (rt_agent.orders.kinds & RT_TRACE_CALLS) &&
           (magic == layout->magic_method ||
            (magic == layout->magic_block && rt_frame_is_block_method(frame)));
}

bool rt_frames_send_open_calls(uint64_t context, uint64_t frame)
{
    /* Untouched, it takes no memory. */
    static struct rt_open_call_record calls[RT_PAYLOAD_LIMIT / sizeof(struct rt_open_call_record)];
    size_t count = 0;
    uint32_t size = RT_LAYOUT->frame_size;
    uint64_t start = rt_frames_start(context);
    for (uint64_t at = start - size; at >= frame && count < RT_COUNT(calls); at -= size) {
        if (is_traced_call(at))
            calls[count++] =
                (struct rt_open_call_record){rt_frames_call_name(at), (uint32_t)((start - at) / 8)};
    }
    return rt_ring_put(RT_RECORD_OPEN_CALLS, rt_stamp(), 0, calls, count * sizeof *calls);
}

static struct rt_site_record site_of(const struct sent_frame *frame)
{
    if (!frame->iseq)
        return (struct rt_site_record){frame->entry ? c_method_name(frame->entry) : RT_NAME_TRUNCATED};
    const struct rt_key *key =
        rt_names_get(rt_key_for(RT_KEY_CODE, frame->iseq, frame->entry), frame->entry, false);
    const struct rt_code *code = key->code;
    bool has_pc = code && frame->pc >= code->instructions.start && frame->pc <= code->instructions.end;
    return (struct rt_site_record){
        key->id, has_pc ? rt_lines_find(&code->lines, (frame->pc - code->instructions.start) / 8) : 0};
}

/* False for a frame that no backtrace shows. */
static bool read_frame(uint64_t at, struct sent_frame *frame)
{
    const struct rt_layout *layout = RT_LAYOUT;
    uint32_t magic = rt_frame_magic(at);
    if (rt_frame_is_hidden(layout, magic, rt_word(at + layout->frame_pc)))
        return false;
    bool is_c = magic == layout->magic_cfunc;
    *frame =
        (struct sent_frame){is_c ? 0 : rt_word(at + layout->frame_iseq), rt_entry_at(rt_frame_ep(at), true),
                            is_c ? 0 : rt_word(at + layout->frame_pc)};
    return frame->iseq || frame->entry;
}

bool rt_frames_send_stack(uint64_t context)
{
    static struct rt_site_record sites[RT_SITE_LIMIT];
    uint32_t size = RT_LAYOUT->frame_size;
    uint64_t innermost = innermost_frame(context);
    size_t depth = 0;
    size_t kept = 0;
    for (uint64_t at = rt_frames_start(context); at > innermost;) {
        at -= size;
        struct sent_frame frame = {0};
        /* A stack that is too deep keeps its root and its leaf. */
        uint64_t leaf_part = innermost + (uint64_t)(RT_SITE_LIMIT / 2 - 1) * size;
        if (depth == RT_SITE_LIMIT / 2 && at > leaf_part)
            at = leaf_part;
        else if (!read_frame(at, &frame))
            continue;
        if (kept == depth && depth < sent_depth && sent[depth].iseq == frame.iseq &&
            sent[depth].entry == frame.entry && sent[depth].pc == frame.pc)
            kept++;
        else
            sites[depth - kept] = site_of(&frame);
        sent[depth++] = frame;
    }
    if (kept == depth && depth == sent_depth && depth)
        return true;
    if (!rt_ring_put(RT_RECORD_STACK, 0, (uint32_t)kept, sites, (depth - kept) * sizeof *sites))
        return false;
    sent_depth = depth;
    return true;
}
