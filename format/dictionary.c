#include "dictionary.h"

#include "budget.h"

#include <errno.h>
#include <string.h>

void rt_dictionary_free(struct rt_dictionary *dictionary)
{
    rt_interner_free(&dictionary->strings);
    rt_interner_free(&dictionary->methods);
    rt_map_free(&dictionary->frame_ids);
    rt_map_free(&dictionary->stack_ids);
    rt_free(dictionary->frames);
    rt_free(dictionary->stacks);
    rt_buffer_free(&dictionary->key);
    *dictionary = (struct rt_dictionary){0};
}

static uint32_t fail(struct rt_dictionary *dictionary, int code)
{
    if (!dictionary->failure)
        dictionary->failure = code;
    return 0;
}

/* Accounts for `id`, which may be new, known already, or 0 from a failed allocation. */
static uint32_t admit(struct rt_dictionary *dictionary, enum rt_table table, uint32_t id, size_t bytes)
{
    if (!id || id > RT_MAX_ENTRIES)
        return fail(dictionary, id ? -E2BIG : -ENOMEM);
    if (id > dictionary->sizes[table]) {
        dictionary->sizes[table] = id;
        dictionary->unwritten_bytes += bytes;
    }
    return id;
}

static uint32_t add_string(struct rt_dictionary *dictionary, uint32_t encoding, const char *bytes,
                           size_t size)
{
    if (!size)
        return 0;
    if (size > RT_MAX_STRING)
        return fail(dictionary, -E2BIG);
    struct rt_buffer *key = &dictionary->key;
    rt_buffer_clear(key);
    rt_buffer_put(key, &encoding, sizeof encoding);
    rt_buffer_put(key, bytes, size);
    uint32_t id = key->failed ? 0 : rt_interner_add(&dictionary->strings, key->bytes, key->size);
    return admit(dictionary, RT_TABLE_STRINGS, id, size + 8);
}

uint32_t rt_dictionary_string(struct rt_dictionary *dictionary, struct rt_text text)
{
    uint32_t encoding =
        text.encoding && text.size ? add_string(dictionary, 0, text.encoding, strlen(text.encoding)) : 0;
    return add_string(dictionary, encoding, text.bytes, text.size);
}

static const char *get_string(const struct rt_dictionary *dictionary, uint32_t id, size_t *size,
                              uint32_t *encoding)
{
    const char *entry = rt_interner_get(&dictionary->strings, id, size);
    memcpy(encoding, entry, sizeof *encoding);
    *size -= sizeof *encoding;
    return entry + sizeof *encoding;
}

static uint32_t add_method(struct rt_dictionary *dictionary, struct rt_table_method entry)
{
    if (!entry.name)
        return fail(dictionary, -EINVAL);
    return admit(dictionary, RT_TABLE_METHODS, rt_interner_add(&dictionary->methods, &entry, sizeof entry),
                 40);
}

static struct rt_table_method get_method(const struct rt_dictionary *dictionary, uint32_t id)
{
    struct rt_table_method entry;
    memcpy(&entry, rt_interner_get(&dictionary->methods, id, NULL), sizeof entry);
    return entry;
}

uint32_t rt_dictionary_method(struct rt_dictionary *dictionary, const struct rt_method *method)
{
    if ((unsigned)method->kind > RT_METHOD_OTHER)
        return fail(dictionary, -EINVAL);
    uint32_t name = rt_dictionary_string(dictionary, method->name);
    uint32_t file = rt_dictionary_string(dictionary, method->file);
    uint32_t module = rt_dictionary_string(dictionary, method->module);
    uint32_t build_id = rt_dictionary_string(dictionary, method->build_id);
    return add_method(dictionary, (struct rt_table_method){name, file, method->line, method->kind, module,
                                                           build_id, method->offset});
}

uint32_t rt_dictionary_frame(struct rt_dictionary *dictionary, uint32_t method, int32_t line)
{
    uint64_t key = rt_pair(method, (uint32_t)line);
    uint32_t id = rt_map_get(&dictionary->frame_ids, key);
    if (id)
        return id;
    if (!method || method > dictionary->sizes[RT_TABLE_METHODS])
        return fail(dictionary, -EINVAL);
    id = dictionary->sizes[RT_TABLE_FRAMES] + 1;
    if (RT_RESERVE(dictionary->frames, dictionary->frame_capacity, id + 1) ||
        rt_map_put(&dictionary->frame_ids, key, id))
        return fail(dictionary, -ENOMEM);
    dictionary->frames[id] = (struct rt_frame){method, line};
    return admit(dictionary, RT_TABLE_FRAMES, id, 10);
}

/* Most stacks are added right after their parents. Those are found there, and stay out of the hash table. */
static uint32_t find_stack(const struct rt_dictionary *dictionary, uint32_t parent, uint32_t frame)
{
    if (parent >= dictionary->sizes[RT_TABLE_STACKS])
        return 0;
    const struct rt_stack *next = &dictionary->stacks[parent + 1];
    if (next->parent == parent && next->frame == frame)
        return parent + 1;
    return rt_map_get(&dictionary->stack_ids, rt_pair(parent, frame));
}

uint32_t rt_dictionary_stack(struct rt_dictionary *dictionary, uint32_t parent, uint32_t frame)
{
    uint32_t id = find_stack(dictionary, parent, frame);
    if (id)
        return id;
    if (parent > dictionary->sizes[RT_TABLE_STACKS] || !frame || frame > dictionary->sizes[RT_TABLE_FRAMES])
        return fail(dictionary, -EINVAL);
    uint32_t depth = parent ? dictionary->stacks[parent].depth + 1 : 1;
    if (depth > RT_MAX_DEPTH)
        return fail(dictionary, -E2BIG);
    id = dictionary->sizes[RT_TABLE_STACKS] + 1;
    if (RT_RESERVE(dictionary->stacks, dictionary->stack_capacity, id + 1) ||
        (id != parent + 1 && rt_map_put(&dictionary->stack_ids, rt_pair(parent, frame), id)))
        return fail(dictionary, -ENOMEM);
    dictionary->stacks[id] = (struct rt_stack){parent, frame, depth};
    return admit(dictionary, RT_TABLE_STACKS, id, 8);
}

struct rt_text rt_dictionary_get_string(const struct rt_dictionary *dictionary, uint32_t id)
{
    struct rt_text text = {""};
    uint32_t encoding;
    size_t size;
    if (!id || id > dictionary->sizes[RT_TABLE_STRINGS])
        return text;
    text.bytes = get_string(dictionary, id, &text.size, &encoding);
    if (encoding)
        text.encoding = get_string(dictionary, encoding, &size, &encoding);
    return text;
}

struct rt_method rt_dictionary_get_method(const struct rt_dictionary *dictionary, uint32_t id)
{
    struct rt_table_method entry = {0};
    if (id && id <= dictionary->sizes[RT_TABLE_METHODS])
        entry = get_method(dictionary, id);
    return (struct rt_method){.name = rt_dictionary_get_string(dictionary, entry.name),
                              .file = rt_dictionary_get_string(dictionary, entry.file),
                              .line = entry.line,
                              .kind = (enum rt_method_kind)entry.kind,
                              .module = rt_dictionary_get_string(dictionary, entry.module),
                              .build_id = rt_dictionary_get_string(dictionary, entry.build_id),
                              .offset = entry.offset};
}

uint32_t rt_dictionary_copy_string(struct rt_dictionary *to, const struct rt_dictionary *from, uint32_t id)
{
    return rt_dictionary_string(to, rt_dictionary_get_string(from, id));
}

uint32_t rt_dictionary_copy_method(struct rt_dictionary *to, const struct rt_dictionary *from, uint32_t id)
{
    struct rt_table_method entry = get_method(from, id);
    entry.name = rt_dictionary_copy_string(to, from, entry.name);
    entry.file = rt_dictionary_copy_string(to, from, entry.file);
    entry.module = rt_dictionary_copy_string(to, from, entry.module);
    entry.build_id = rt_dictionary_copy_string(to, from, entry.build_id);
    return add_method(to, entry);
}

uint32_t rt_dictionary_copy_stack(struct rt_dictionary *to, const struct rt_dictionary *from, uint32_t id)
{
    if (id > from->sizes[RT_TABLE_STACKS])
        return fail(to, -EINVAL);
    uint32_t depth = id ? from->stacks[id].depth : 0;
    uint32_t *frames = rt_allocate(depth, sizeof *frames);
    if (!frames)
        return fail(to, -ENOMEM);
    for (uint32_t index = depth; index--; id = from->stacks[id].parent)
        frames[index] = from->stacks[id].frame;
    uint32_t stack = 0;
    for (uint32_t index = 0; index < depth && !to->failure; index++) {
        struct rt_frame frame = from->frames[frames[index]];
        uint32_t method = rt_dictionary_copy_method(to, from, frame.method);
        stack = rt_dictionary_stack(to, stack, rt_dictionary_frame(to, method, frame.line));
    }
    rt_free(frames);
    return stack;
}

static void add_row(const struct rt_dictionary *dictionary, enum rt_table table, uint32_t id,
                    struct rt_rows *rows)
{
    if (table == RT_TABLE_STRINGS) {
        size_t size;
        uint32_t encoding;
        const char *bytes = get_string(dictionary, id, &size, &encoding);
        RT_ROWS_ADD(rows, size, encoding);
        rt_buffer_put(&rows->columns[2], bytes, size);
    } else if (table == RT_TABLE_METHODS) {
        struct rt_table_method method = get_method(dictionary, id);
        RT_ROWS_ADD(rows, method.name, method.file, rt_signed_encode(method.line), method.kind, method.module,
                    method.build_id, method.offset);
    } else if (table == RT_TABLE_FRAMES) {
        RT_ROWS_ADD(rows, dictionary->frames[id].method, rt_signed_encode(dictionary->frames[id].line));
    } else {
        RT_ROWS_ADD(rows, id - dictionary->stacks[id].parent, dictionary->stacks[id].frame);
    }
}

void rt_dictionary_put(struct rt_dictionary *dictionary, struct rt_rows *rows, struct rt_buffer *out)
{
    for (enum rt_table table = 0; table < RT_TABLE_COUNT; table++)
        rt_buffer_put_varint(&rows->body, dictionary->written[table]);
    rt_put_block(out, RT_BLOCK_SIZES, &rows->body);
    for (enum rt_table table = 0; table < RT_TABLE_COUNT; table++) {
        while (dictionary->written[table] < dictionary->sizes[table])
            add_row(dictionary, table, ++dictionary->written[table], rows);
        rt_rows_put(rows, (enum rt_block_type)(RT_BLOCK_STRINGS + table), out);
    }
    dictionary->unwritten_bytes = 0;
}
