#include "ruby/objects.h"

#include "budget.h"
#include "ruby/encodings.h"
#include "target/memory.h"

enum {
    SLOT_SIZE = 40, /* the smallest that an object has */
    MOVED_DESTINATION = 16,
    STRING_LIMIT = 128 << 10,
    IDS_PER_PAGE = 512, /* the table of IDs is an array of pages, each an array of name, symbol, name, ... */
    ID_CACHE_BYTES = 1 << 20,
};

bool rt_object_read(const struct rt_ruby *ruby, uint64_t value, struct rt_struct *object)
{
    if (rt_struct_read(object, ruby->pid, value, SLOT_SIZE) &&
        rt_object_is(ruby, object, ruby->layout.type_moved))
        rt_struct_read(object, ruby->pid, rt_struct_word(object, MOVED_DESTINATION), SLOT_SIZE);
    return object->size > 0;
}

static uint64_t masked(uint64_t flags, uint32_t mask)
{
    return rt_has(mask) && mask ? (flags & mask) >> __builtin_ctz(mask) : 0;
}

uint64_t rt_array_entry(const struct rt_ruby *ruby, const struct rt_struct *array, uint64_t index)
{
    const struct rt_layout *layout = &ruby->layout;
    uint64_t flags = rt_object_flags(array);
    bool is_embedded = flags & layout->array_is_embedded;
    uint64_t size = is_embedded ? masked(flags, layout->array_embedded_size_mask)
                                : rt_struct_word(array, layout->array_size);
    uint64_t entries =
        is_embedded ? array->address + layout->array_embedded : rt_struct_word(array, layout->array_pointer);
    return rt_object_is(ruby, array, layout->type_array) && index < size
               ? rt_memory_word(ruby->pid, entries + index * 8)
               : 0;
}

/* Appends a string's first `most` bytes, and gives where all of it is and the index of its encoding. */
static bool read_string(const struct rt_ruby *ruby, uint64_t value, size_t most, struct rt_buffer *out,
                        struct rt_range *source, uint8_t *encoding)
{
    const struct rt_layout *layout = &ruby->layout;
    struct rt_struct string;
    if (!rt_object_read(ruby, value, &string) || !rt_object_is(ruby, &string, layout->type_string))
        return false;
    uint64_t flags = rt_object_flags(&string);
    bool is_embedded = !(flags & layout->string_is_outside);
    uint64_t size = is_embedded && rt_has(layout->string_embedded_size_mask)
                        ? masked(flags, layout->string_embedded_size_mask)
                        : rt_struct_word(&string, layout->string_size);
    uint64_t address = is_embedded ? string.address + layout->string_embedded
                                   : rt_struct_word(&string, layout->string_pointer);
    *source = (struct rt_range){address, address + size};
    size = RT_MIN(size, most);
    if (size > STRING_LIMIT || !rt_buffer_reserve(out, size))
        return false;
    if (is_embedded && layout->string_embedded + size <= string.size)
        memcpy(out->bytes + out->size, string.bytes + layout->string_embedded, size);
    else if (!rt_memory_read(ruby->pid, address, out->bytes + out->size, size))
        return false;
    out->size += size;
    /* The headers that Ruby 2 installs don't have the mask, which has never moved from above the user flags'
     * first ten. */
    *encoding = (uint8_t)(rt_has(layout->string_encoding_mask) ? masked(flags, layout->string_encoding_mask)
                                                               : flags >> (layout->internal_shift + 10)) %
                RT_ENCODING_COUNT;
    return true;
}

static void note_encoding(struct rt_ruby *ruby, struct rt_name *name, size_t from, uint8_t encoding)
{
    for (size_t index = from; index < name->bytes.size && !name->encoding; index++) {
        if (name->bytes.bytes[index] & 0x80) {
            name->encoding = rt_ruby_encoding(ruby, encoding);
            return;
        }
    }
}

bool rt_name_add_string(struct rt_ruby *ruby, struct rt_name *name, uint64_t string, struct rt_range *source)
{
    size_t from = name->bytes.size;
    struct rt_range unused;
    uint8_t encoding;
    if (!read_string(ruby, string, SIZE_MAX, &name->bytes, source ? source : &unused, &encoding))
        return false;
    note_encoding(ruby, name, from, encoding);
    return true;
}

bool rt_name_add_start_of_string(struct rt_ruby *ruby, struct rt_name *name, uint64_t string, size_t most)
{
    size_t from = name->bytes.size;
    struct rt_range source;
    uint8_t encoding;
    if (!read_string(ruby, string, most, &name->bytes, &source, &encoding))
        return false;
    note_encoding(ruby, name, from, encoding);
    if (source.end - source.start > most)
        rt_buffer_put_string(&name->bytes, " [truncated]");
    return true;
}

static uint64_t string_of_id(const struct rt_ruby *ruby, uint64_t pages, uint64_t id)
{
    uint64_t serial = id > ruby->layout.id_last_operator ? id >> ruby->layout.id_scope_shift : id;
    struct rt_struct array;
    if (!rt_object_read(ruby, pages, &array) ||
        !rt_object_read(ruby, rt_array_entry(ruby, &array, serial / IDS_PER_PAGE), &array))
        return 0;
    return rt_array_entry(ruby, &array, serial % IDS_PER_PAGE * 2);
}

/* The name's bytes, followed by its encoding's index; or NULL. An ID that names a method or a variable is
 * never freed, so the answer holds for good. */
static const char *look_up_id(struct rt_ruby *ruby, uint64_t id, size_t *size)
{
    uint32_t entry = rt_map_get(&ruby->id_entries, id);
    if (!entry && ruby->symbols) {
        if (ruby->id_names.bytes.size + ruby->id_entries.count * 64 > ID_CACHE_BYTES) {
            rt_map_free(&ruby->id_entries);
            rt_interner_free(&ruby->id_names);
        }
        struct rt_buffer text = {0};
        struct rt_range source;
        uint8_t encoding;
        if (read_string(ruby, string_of_id(ruby, rt_memory_word(ruby->pid, ruby->symbols), id), SIZE_MAX,
                        &text, &source, &encoding)) {
            rt_buffer_put_byte(&text, encoding);
            entry = text.failed ? 0 : rt_interner_add(&ruby->id_names, text.bytes, text.size);
        }
        if (entry)
            rt_map_put(&ruby->id_entries, id, entry);
        rt_buffer_free(&text);
    }
    if (!entry)
        return NULL;
    const char *bytes = rt_interner_get(&ruby->id_names, entry, size);
    --*size;
    return bytes;
}

bool rt_name_add_id(struct rt_ruby *ruby, struct rt_name *name, uint64_t id)
{
    size_t size;
    const char *bytes = look_up_id(ruby, id, &size);
    if (!bytes)
        return false;
    size_t from = name->bytes.size;
    rt_buffer_put(&name->bytes, bytes, size);
    note_encoding(ruby, name, from, (uint8_t)bytes[size]);
    return true;
}

bool rt_id_is(struct rt_ruby *ruby, uint64_t id, const char *text)
{
    size_t size;
    const char *bytes = look_up_id(ruby, id, &size);
    return bytes && size == strlen(text) && memcmp(bytes, text, size) == 0;
}

bool rt_ruby_find_symbols(struct rt_ruby *ruby, const uint64_t *data, size_t count)
{
    /* The table is a count, a pointer and the array of pages, in which an operator's ID is its character. */
    for (size_t index = 2; index < count; index++) {
        if (data[index - 2] <= ruby->layout.id_last_operator || data[index - 2] >= 1 << 28 ||
            !rt_is_pointer(data[index - 1]) || !rt_is_pointer(data[index]))
            continue;
        ruby->symbols = ruby->data.start + index * sizeof *data;
        if (rt_id_is(ruby, '+', "+"))
            return true;
        rt_map_free(&ruby->id_entries);
    }
    ruby->symbols = 0;
    return false;
}
