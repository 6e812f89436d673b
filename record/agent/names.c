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
static uint64_t first_named_at;

void rt_on_own_stack(void (*function)(void *argument), void *argument)
{
    static _Alignas(16) char stack[256 << 10];
    int saved_errno = errno;
    rt_machine_call_on_stack(argument, function, stack + sizeof stack);
    errno = saved_errno;
}

void rt_names_mark(void)
{
    for (const struct rt_key *key = rt_keys.slots; key <= rt_keys.slots + rt_keys.mask; key++) {
        if (key->object)
            rb_gc_mark(key->object);
        if (key->detail && key->kind != RT_KEY_C_CALL)
            rb_gc_mark(key->detail & ~(uint64_t)1);
    }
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
}

bool rt_names_refresh(void)
{
    if (!rt_keys.count ||
        (rt_keys.count < MANY_NAMES && rt_read_clock(CLOCK_MONOTONIC_COARSE) - first_named_at < longest_pin))
        return true;
    if (!rt_ring_put(RT_RECORD_FORGET, 0, 0, NULL, 0))
        return false;
    rt_names_forget();
    return true;
}

static bool make_room(void)
{
    if (rt_keys.count < rt_keys.mask / 2)
        return true;
    size_t capacity = RT_MAX((rt_keys.mask + 1) * 2, FIRST_CAPACITY);
    struct rt_keys larger = {rt_allocate(capacity, sizeof *larger.slots), capacity - 1, rt_keys.count};
    if (!larger.slots)
        return false;
    for (const struct rt_key *key = rt_keys.slots; key <= rt_keys.slots + rt_keys.mask; key++)
        if (key->object)
            *rt_key_find(&larger, key->object, key->detail) = *key;
    if (rt_keys.slots != no_slots)
        rt_free(rt_keys.slots);
    rt_keys = larger;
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

static bool read_plain_name(const struct rt_key *key, struct rt_name *name)
{
    struct rt_ruby *ruby = RT_RUBY;
    if (key->kind == RT_KEY_C_CALL)
        return (!ruby->has_class_names ||
                rt_name_add_owner(ruby, name, key->object) != RT_OWNER_UNREADABLE) &&
               rt_name_add_id(ruby, name, key->detail);
    enum rt_owner_result result = ruby->has_class_names
                                      ? rt_name_add_owner(ruby, name, rb_class_real(key->object))
                                      : RT_OWNER_UNREADABLE;
    if (result == RT_OWNER_NAMED)
        name->bytes.size--;
    else if (result == RT_OWNER_NAMELESS)
        rt_buffer_put_string(&name->bytes, "(anonymous)");
    return result != RT_OWNER_UNREADABLE;
}

static struct rt_code *read_code(const struct rt_key *key)
{
    if (key->kind == RT_KEY_C_CODE)
        return rt_code_read(RT_RUBY, 0, key->object);
    struct rt_code *code = rt_code_read(RT_RUBY, key->object, key->detail & ~(uint64_t)1);
    return code ? code : rt_code_read(RT_RUBY, key->object, 0);
}

struct request {
    struct rt_key key;
    bool is_block;
    const struct rt_key *result;
};

/* A name that can't be read is sent empty, so that it isn't tried again at every call. */
static void add_key(void *argument)
{
    struct request *request = argument;
    struct rt_key *key = &request->key;
    if (rt_keys.count + 1 >= RT_NAME_LIMIT || !make_room()) {
        rt_remark(RT_REMARK_NO_MEMORY);
        return;
    }
    struct rt_name name = {0};
    struct rt_method method = {.kind = RT_METHOD_C};
    struct rt_code *code = NULL;
    struct rt_code *entry = NULL;
    uint32_t flags = request->is_block ? RT_NAME_IS_BLOCK : 0;
    if (key->kind == RT_KEY_C_CALL || key->kind == RT_KEY_CLASS) {
        if (read_plain_name(key, &name) && !name.bytes.failed)
            method.name = (struct rt_text){name.bytes.bytes, name.bytes.size, name.encoding};
    } else if ((code = read_code(key))) {
        method = code->method;
        flags |= (code->is_handler ? RT_NAME_IS_HANDLER : 0) | (code->is_internal ? RT_NAME_IS_INTERNAL : 0);
        /* The call is the method's, though the frame is its block's. */
        if (request->is_block && (entry = rt_code_read(RT_RUBY, 0, key->detail - 1)))
            method.name = entry->method.name;
    }
    if (send_name(rt_keys.count + 1, &method, flags)) {
        if (!rt_keys.count)
            first_named_at = rt_read_clock(CLOCK_MONOTONIC_COARSE);
        key->id = ++rt_keys.count;
        if (key->kind == RT_KEY_CODE) {
            key->code = code;
            code = NULL;
        }
        struct rt_key *slot = rt_key_find(&rt_keys, key->object, key->detail);
        *slot = *key;
        request->result = slot;
    }
    rt_code_free(code);
    rt_code_free(entry);
    rt_buffer_free(&name.bytes);
}

const struct rt_key *rt_names_get(enum rt_key_kind kind, uint64_t object, uint64_t detail, bool is_block)
{
    static const struct rt_key unknown;
    const struct rt_key *key = rt_key_find(&rt_keys, object, detail);
    if (key->object)
        return key;
    struct request request = {{object, detail, .kind = kind}, is_block, &unknown};
    if (rt_is_pointer(object) && !rt_agent.is_broken)
        rt_on_own_stack(add_key, &request);
    return request.result;
}
