#include "agent/names.h"

#include "budget.h"
#include "ruby/classes.h"

#include <errno.h>

enum {
    FIRST_CAPACITY = 1024,
    MANY_NAMES = 200000
};
static const uint64_t longest_pin = 30 * RT_SECOND;

static struct rt_key no_slots[1];
struct rt_keys rt_keys = {no_slots};
static uint32_t last_id;
static uint64_t first_named_at;
static bool is_forgotten;

void rt_on_own_stack(void (*function)(void *argument), void *argument)
{
    static _Alignas(16) char stack[256 << 10];
    int saved_errno = errno;
    rt_machine_call_on_stack(argument, function, stack + sizeof stack);
    errno = saved_errno;
}

/* Ruby calls this again at the end of an incremental marking, so no key outlives its class. */
void rt_names_mark(void)
{
    for (struct rt_key *key = rt_keys.slots; key <= rt_keys.slots + rt_keys.mask; key++) {
        if (key->is_pinned) {
            rb_gc_mark(key->iseq);
            rb_gc_mark(key->owner);
        } else if (key->kind != RT_KEY_EMPTY) {
            key->kind = RT_KEY_DROPPED;
        }
    }
    rt_frames_forget();
}

static void free_keys(void *unused)
{
    (void)unused;
    for (size_t index = 0; index <= rt_keys.mask; index++)
        rt_code_free(rt_keys.slots[index].code);
    if (rt_keys.slots != no_slots)
        rt_free(rt_keys.slots);
    rt_keys = (struct rt_keys){no_slots};
}

void rt_names_forget(void)
{
    rt_on_own_stack(free_keys, NULL);
    rt_frames_forget();
    last_id = 0;
    is_forgotten = true;
}

bool rt_names_refresh(void)
{
    if (last_id &&
        (last_id >= MANY_NAMES || rt_read_clock(CLOCK_MONOTONIC_COARSE) - first_named_at >= longest_pin))
        rt_names_forget();
    if (is_forgotten)
        is_forgotten = !rt_ring_put(RT_RECORD_FORGET, 0, 0, NULL, 0);
    return !is_forgotten;
}

static bool make_room(void)
{
    if (rt_keys.used < rt_keys.mask / 2)
        return true;
    struct rt_key *end = rt_keys.slots + rt_keys.mask + 1;
    size_t used = 0;
    for (const struct rt_key *key = rt_keys.slots; key < end; key++)
        used += key->kind > RT_KEY_DROPPED;
    size_t capacity = FIRST_CAPACITY;
    while (capacity < 3 * used)
        capacity *= 2;
    struct rt_keys next = {rt_allocate(capacity, sizeof *next.slots), capacity - 1, used};
    if (!next.slots)
        return false;
    for (const struct rt_key *key = rt_keys.slots; key < end; key++) {
        if (key->kind > RT_KEY_DROPPED)
            *rt_key_find(&next, *key) = *key;
        else
            rt_code_free(key->code);
    }
    if (rt_keys.slots != no_slots)
        rt_free(rt_keys.slots);
    rt_keys = next;
    return true;
}

static bool send_name(uint32_t id, const struct rt_method *method, uint32_t flags)
{
    const char *name_encoding = method->name.encoding;
    const char *file_encoding = method->file.encoding;
    const char *texts[] = {method->name.bytes, name_encoding, method->file.bytes, file_encoding};
    struct rt_name_record record = {
        method->kind,
        flags,
        method->line,
        {(uint32_t)method->name.size, name_encoding ? (uint32_t)strlen(name_encoding) + 1 : 0,
         (uint32_t)method->file.size, file_encoding ? (uint32_t)strlen(file_encoding) + 1 : 0}};
    struct rt_buffer payload = {0};
    rt_buffer_put(&payload, &record, sizeof record);
    for (size_t index = 0; index < RT_COUNT(texts); index++)
        if (record.sizes[index])
            rt_buffer_put(&payload, texts[index], record.sizes[index]);
    bool is_sent = !payload.failed && rt_ring_put(RT_RECORD_NAME, 0, id, payload.bytes, payload.size);
    rt_buffer_free(&payload);
    return is_sent;
}

/* The name that the owner and the ID give. Says whether the owner may be pinned. */
static bool read_plain_name(struct rt_key *key, struct rt_name *name)
{
    struct rt_ruby *ruby = RT_RUBY;
    enum rt_owner_result result =
        key->owner && ruby->has_class_names ? rt_name_add_owner(ruby, name, key->owner) : RT_OWNER_NAMELESS;
    key->is_pinned = !key->owner || result == RT_OWNER_NAMED;
    if (key->kind != RT_KEY_CLASS)
        return result != RT_OWNER_UNREADABLE && key->method && rt_name_add_id(ruby, name, key->method);
    if (result == RT_OWNER_NAMED)
        name->bytes.size--;
    else if (ruby->has_class_names)
        rt_buffer_put_string(&name->bytes, "(anonymous)");
    return result != RT_OWNER_UNREADABLE;
}

struct request {
    struct rt_key key;
    uint64_t entry;
    bool is_block;
    const struct rt_key *result;
};

/* A name that can't be read is sent empty, so that it isn't tried again at every call. */
static void add_key(void *argument)
{
    struct request *request = argument;
    struct rt_key *key = &request->key;
    if (last_id + 1 >= RT_NAME_LIMIT || !make_room()) {
        rt_remark(RT_REMARK_NO_MEMORY);
        return;
    }
    struct rt_name name = {0};
    bool has_plain_name = read_plain_name(key, &name) && !name.bytes.failed;
    struct rt_code *code = key->iseq ? rt_code_read(RT_RUBY, key->iseq, request->entry) : NULL;
    if (key->iseq && !code)
        code = rt_code_read(RT_RUBY, key->iseq, 0);
    struct rt_method method = code ? code->method : (struct rt_method){.kind = RT_METHOD_C};
    /* With define_method the call is the method's, though the frame is its block's. */
    if (has_plain_name && (!key->iseq || request->is_block))
        method.name = (struct rt_text){name.bytes.bytes, name.bytes.size, name.encoding};
    if (!method.name.size)
        rt_remark(RT_REMARK_UNREADABLE_NAMES);
    uint32_t flags = request->is_block ? RT_NAME_IS_BLOCK : 0;
    if (code)
        flags |= (code->is_handler ? RT_NAME_IS_HANDLER : 0) | (code->is_internal ? RT_NAME_IS_INTERNAL : 0);
    if (send_name(last_id + 1, &method, flags)) {
        if (!last_id)
            first_named_at = rt_read_clock(CLOCK_MONOTONIC_COARSE);
        key->id = ++last_id;
        if (key->kind == RT_KEY_CODE) {
            key->code = code;
            code = NULL;
        }
        struct rt_key *slot = rt_key_find(&rt_keys, *key);
        *slot = *key;
        rt_keys.used++;
        request->result = slot;
    }
    rt_code_free(code);
    rt_buffer_free(&name.bytes);
}

const struct rt_key *rt_names_get(struct rt_key key, uint64_t entry, bool is_block)
{
    static const struct rt_key unknown;
    const struct rt_key *known = rt_key_find(&rt_keys, key);
    if (known->id)
        return known;
    struct request request = {key, entry, is_block, &unknown};
    if (!rt_agent.is_broken)
        rt_on_own_stack(add_key, &request);
    return request.result;
}
