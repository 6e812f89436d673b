#include "ruby/code.h"

#include "budget.h"
#include "ruby/classes.h"

enum {
    NESTING_LIMIT = 1024,
    DEFINITION_TYPE_BITS = 4
};

/* A code under construction. */
struct draft {
    struct rt_ruby *ruby;
    struct rt_code *code;
    struct rt_name name;
    struct rt_name file;
    bool has_eval;         /* between the iseq and its root */
    bool is_held_by_entry; /* the method keeps the iseq alive, and has a number that is never reused */
};

void rt_code_free(struct rt_code *code)
{
    if (code)
        rt_free(code->lines.starts);
    rt_free(code);
}

struct rt_code *rt_code_marker(const char *name)
{
    struct rt_code *code = rt_allocate(1, sizeof *code);
    if (code)
        code->method = (struct rt_method){.name = rt_text_of(name), .kind = RT_METHOD_MARKER};
    return code;
}

static void witness(struct draft *draft, uint64_t address, const void *bytes, size_t size)
{
    struct rt_witnesses *witnesses = &draft->code->witnesses;
    /* Names and paths tend to differ at their ends. */
    size_t skipped = size - RT_MIN(size, RT_WITNESS_SIZE);
    if (!size || witnesses->count == RT_WITNESS_COUNT)
        return;
    witnesses->addresses[witnesses->count] = address + skipped;
    witnesses->sizes[witnesses->count++] = (uint8_t)(size - skipped);
    witnesses->hash = rt_witness_hash(witnesses->hash, (const char *)bytes + skipped, size - skipped);
}

/* The words from `first` to `last`. */
static void witness_fields(struct draft *draft, const struct rt_struct *copy, uint32_t first, uint32_t last)
{
    if (first <= last && (size_t)last + 8 <= copy->size)
        witness(draft, copy->address + first, copy->bytes + first, last + 8 - first);
}

static bool add_string(struct draft *draft, struct rt_name *name, uint64_t string)
{
    struct rt_range source;
    if (!rt_name_add_string(draft->ruby, name, string, &source))
        return false;
    size_t size = source.end - source.start;
    if (!draft->is_held_by_entry)
        witness(draft, source.start, name->bytes.bytes + name->bytes.size - size, size);
    return true;
}

/* Up to 3.2 two bits count the collections survived. Later only the last step shows. */
static void note_age(struct draft *draft, const struct rt_struct *object)
{
    uint32_t mask = draft->ruby->layout.flag_age;
    uint32_t bits = (uint32_t)rt_object_flags(object) & mask;
    unsigned age = bits == mask ? RT_AGE_OLD : bits >> __builtin_ctz(mask);
    draft->code->age = RT_MIN(draft->code->age, age);
}

static bool read_iseq(const struct rt_ruby *ruby, uint64_t address, struct rt_struct *iseq,
                      struct rt_struct *body)
{
    const struct rt_layout *layout = &ruby->layout;
    return rt_object_read(ruby, address, iseq) && rt_object_is_internal(ruby, iseq, layout->internal_iseq) &&
           rt_struct_read(body, ruby->pid, rt_struct_word(iseq, layout->iseq_body),
                          RT_SPAN_OF(layout->body_code, layout->body_label, layout->body_first_line,
                                     layout->body_line_index, layout->body_parent, layout->body_attributes));
}

static bool read_entry(struct draft *draft, struct rt_struct *entry, struct rt_struct *definition)
{
    const struct rt_ruby *ruby = draft->ruby;
    const struct rt_layout *layout = &ruby->layout;
    uint32_t last = rt_has(layout->definition_serial) ? layout->definition_serial : layout->definition_name;
    if (!rt_object_read(ruby, draft->code->entry, entry) ||
        !rt_object_is_internal(ruby, entry, layout->internal_entry) ||
        !rt_struct_read(definition, ruby->pid, rt_struct_word(entry, layout->entry_definition),
                        RT_SPAN_OF(last)))
        return false;
    note_age(draft, entry);
    witness_fields(draft, entry, layout->entry_definition, layout->entry_owner);
    draft->code->witnesses.entry_hash = draft->code->witnesses.hash;
    witness_fields(draft, definition, layout->definition_name, last);
    return true;
}

static bool add_owner(struct draft *draft, const struct rt_struct *entry)
{
    if (!draft->ruby->has_class_names)
        return true;
    enum rt_owner_result result =
        rt_name_add_owner(draft->ruby, &draft->name, rt_struct_word(entry, draft->ruby->layout.entry_owner));
    draft->code->is_provisional = result == RT_OWNER_NAMELESS;
    return result != RT_OWNER_UNREADABLE;
}

static bool name_c_method(struct draft *draft)
{
    struct rt_struct entry;
    struct rt_struct definition;
    draft->code->method.kind = RT_METHOD_C;
    if (!read_entry(draft, &entry, &definition))
        return false;
    /* It is in a union with the iseq. */
    draft->code->function = rt_struct_word(&definition, draft->ruby->layout.definition_iseq);
    return add_owner(draft, &entry) &&
           rt_name_add_id(draft->ruby, &draft->name,
                          rt_struct_word(&definition, draft->ruby->layout.definition_name));
}

static bool is_handler(const struct rt_layout *layout, uint32_t type)
{
    return type == layout->iseq_type_rescue || type == layout->iseq_type_ensure;
}

static int32_t first_line(const struct rt_layout *layout, const struct rt_struct *body)
{
    /* Up to 3.1 it is a tagged Integer. */
    if (layout->body_first_line_size == 8)
        return (int32_t)(rt_struct_word(body, layout->body_first_line) >> 1);
    return (int32_t)rt_struct_u32(body, layout->body_first_line);
}

/* Climbs from a block, handler or eval to the method, class body or file that it is in, which `iseq` and
 * `body` then hold, and starts the name with "block (2 levels) in ". */
static bool climb(struct draft *draft, struct rt_struct *iseq, struct rt_struct *body)
{
    const struct rt_layout *layout = &draft->ruby->layout;
    unsigned blocks = 0;
    bool is_in_block = false;
    bool has_line = false;
    for (int level = 0;; level++) {
        uint32_t type = rt_struct_u32(body, layout->body_type);
        /* A handler is part of the function that it is written in. */
        if (!has_line)
            draft->code->method.line = first_line(layout, body);
        has_line |= !is_handler(layout, type);
        bool is_block = type == layout->iseq_type_block || type == layout->iseq_type_plain;
        uint64_t parent = rt_struct_word(body, layout->body_parent);
        if (!parent || !(is_block || is_handler(layout, type) || type == layout->iseq_type_eval))
            break;
        blocks += type == layout->iseq_type_block;
        is_in_block |= is_block;
        draft->has_eval |= type == layout->iseq_type_eval;
        if (level == NESTING_LIMIT || !read_iseq(draft->ruby, parent, iseq, body))
            return false;
    }
    if (blocks > 1)
        rt_buffer_printf(&draft->name.bytes, "block (%u levels) in ", blocks);
    else if (is_in_block)
        rt_buffer_put_string(&draft->name.bytes, "block in ");
    return true;
}

static bool add_method_owner(struct draft *draft, const struct rt_struct *root)
{
    const struct rt_layout *layout = &draft->ruby->layout;
    struct rt_struct entry;
    struct rt_struct definition;
    if (!read_entry(draft, &entry, &definition))
        return false;
    /* A method made by define_method runs a block from elsewhere, so only an ordinary one can be checked. */
    if (rt_struct_bits(&definition, layout->definition_type, DEFINITION_TYPE_BITS) ==
        layout->definition_type_iseq) {
        struct rt_struct own;
        uint64_t address = rt_struct_word(&definition, layout->definition_iseq);
        if (address != root->address &&
            !(rt_object_read(draft->ruby, address, &own) && own.address == root->address))
            return false;
        draft->is_held_by_entry = !draft->has_eval && rt_has(layout->definition_serial);
    }
    return add_owner(draft, &entry);
}

static bool read_file(struct draft *draft, const struct rt_struct *body)
{
    /* Either the path, or an array of the path and the real path. */
    struct rt_ruby *ruby = draft->ruby;
    struct rt_struct object;
    uint64_t path = rt_struct_word(body, ruby->layout.body_path);
    if (rt_object_read(ruby, path, &object) && rt_object_is(ruby, &object, ruby->layout.type_array))
        path = rt_array_entry(ruby, &object, 0);
    return add_string(draft, &draft->file, path);
}

static bool acts_as_c(const struct draft *draft, const struct rt_struct *body)
{
    const struct rt_layout *layout = &draft->ruby->layout;
    return draft->code->is_internal ||
           (rt_has(layout->attribute_acts_as_c) &&
            (rt_struct_u32(body, layout->body_attributes) & layout->attribute_acts_as_c));
}

static bool name_ruby_code(struct draft *draft)
{
    struct rt_ruby *ruby = draft->ruby;
    const struct rt_layout *layout = &ruby->layout;
    struct rt_code *code = draft->code;
    struct rt_struct iseq;
    struct rt_struct body;
    if (!read_iseq(ruby, code->iseq, &iseq, &body))
        return false;
    note_age(draft, &iseq);
    code->instructions.start = rt_struct_word(&body, layout->body_code);
    code->instructions.end =
        code->instructions.start + (uint64_t)rt_struct_u32(&body, layout->body_code_size) * 8;
    code->is_handler = is_handler(layout, rt_struct_u32(&body, layout->body_type));

    struct rt_struct root = iseq;
    struct rt_struct root_body = body;
    if (!climb(draft, &root, &root_body))
        return false;
    code->is_in_method = rt_struct_u32(&root_body, layout->body_type) == layout->iseq_type_method;
    if (code->is_in_method && code->entry && !add_method_owner(draft, &root))
        return false;
    witness_fields(draft, &iseq, layout->iseq_body, layout->iseq_body);
    if (!draft->is_held_by_entry) {
        witness_fields(draft, &body, layout->body_type, layout->body_first_line);
        code->witnesses.entry_hash = 0;
    }
    if (!add_string(draft, &draft->name, rt_struct_word(&root_body, layout->body_label)) ||
        !read_file(draft, &body))
        return false;

    static const char internal[] = "<internal:";
    code->is_internal = ruby->hides_internal_frames &&
                        strncmp(rt_buffer_string(&draft->file.bytes), internal, sizeof internal - 1) == 0;
    if (!acts_as_c(draft, &body))
        return rt_lines_read(ruby, &body, &code->lines);
    code->method.kind = RT_METHOD_C;
    code->method.line = 0;
    rt_name_clear(&draft->file);
    return true;
}

/* Moves the names into the code's own block. */
static bool finish(struct draft *draft)
{
    const struct rt_buffer *name = &draft->name.bytes;
    const struct rt_buffer *file = &draft->file.bytes;
    size_t size = sizeof *draft->code + name->size + file->size;
    struct rt_code *code =
        name->size && !name->failed && !file->failed ? rt_reallocate(draft->code, 1, size) : NULL;
    if (!code)
        return false;
    draft->code = code;
    code->size = size + code->lines.count * sizeof *code->lines.starts;
    memcpy(code->text, name->bytes, name->size);
    if (file->size)
        memcpy(code->text + name->size, file->bytes, file->size);
    code->method.name = (struct rt_text){code->text, name->size, draft->name.encoding};
    code->method.file = (struct rt_text){code->text + name->size, file->size, draft->file.encoding};
    return true;
}

struct rt_code *rt_code_read(struct rt_ruby *ruby, uint64_t iseq, uint64_t entry)
{
    struct draft draft = {.ruby = ruby, .code = rt_allocate(1, sizeof *draft.code)};
    if (!draft.code)
        return NULL;
    *draft.code = (struct rt_code){.iseq = iseq, .entry = entry, .age = RT_AGE_OLD};
    if (!(iseq ? name_ruby_code(&draft) : name_c_method(&draft)) || !finish(&draft)) {
        rt_code_free(draft.code);
        draft.code = NULL;
    }
    rt_buffer_free(&draft.name.bytes);
    rt_buffer_free(&draft.file.bytes);
    return draft.code;
}
