/* A kernel function's arguments, as people read them. */
#include "kernel/functions/signature.h"

#include "kernel/functions/glob.h"

#include <bpf/btf.h>
#include <inttypes.h>
#include <string.h>

/* Unsigned numbers that are sets of bits, by the name of their type or their own. */
static const char octal_types[] = "umode_t mode_t";
static const char hexadecimal_names[] = "*flags *flag *mask gfp* prot fmode_t *addr *address";

struct value {
    const struct btf *btf;
    const char *name;
    uint32_t type;
    uint64_t bits;
    unsigned bit_count; /* 0 unless it is a bit field */
};

static const char *enum_name(const struct btf *btf, const struct btf_type *type, uint64_t value)
{
    for (uint32_t index = 0; index < btf_vlen(type); index++) {
        if (btf_is_enum(type) && (uint32_t)btf_enum(type)[index].val == (uint32_t)value)
            return btf__name_by_offset(btf, btf_enum(type)[index].name_off);
        if (btf_is_enum64(type) && btf_enum64_value(&btf_enum64(type)[index]) == value)
            return btf__name_by_offset(btf, btf_enum64(type)[index].name_off);
    }
    return NULL;
}

static void put_integer(const struct value *value, const struct btf_type *type, struct rt_buffer *out)
{
    bool is_signed = rt_btf_is_signed(type);
    uint64_t number = rt_extend(value->bits, value->bit_count ? value->bit_count : type->size * 8, is_signed);
    const char *type_name =
        btf__name_by_offset(value->btf, btf__type_by_id(value->btf, value->type)->name_off);
    const char *word = btf_is_any_enum(type)                   ? enum_name(value->btf, type, number)
                       : btf_int_encoding(type) & BTF_INT_BOOL ? (number ? "true" : "false")
                                                               : NULL;
    if (word)
        rt_buffer_put_string(out, word);
    else if (is_signed && (int64_t)number < 0)
        rt_buffer_printf(out, "%" PRId64, (int64_t)number);
    else if (rt_glob_list_has(octal_types, type_name))
        rt_buffer_printf(out, "%#" PRIo64, number);
    else if (number > UINT32_MAX || rt_glob_list_has(hexadecimal_names, value->name) ||
             rt_glob_list_has(hexadecimal_names, type_name))
        rt_buffer_printf(out, "%#" PRIx64, number);
    else
        rt_buffer_printf(out, "%" PRIu64, number);
}

/* A struct within a struct, or an array, is shown as its bits if one word has them all. */
static void put_word(const struct value *value, struct rt_buffer *out)
{
    const struct btf_type *type = rt_btf_plain_type(value->btf, value->type);
    int64_t size = btf__resolve_size(value->btf, value->type);
    if (!type || size <= 0 || size > 8)
        rt_buffer_put_string(out, "...");
    else if (btf_is_int(type) || btf_is_any_enum(type))
        put_integer(value, type, out);
    else if (btf_is_ptr(type) && !value->bits)
        rt_buffer_put_string(out, "NULL");
    else
        rt_buffer_printf(out, "%#" PRIx64, rt_extend(value->bits, (unsigned)size * 8, false));
}

static void put_name(const char *name, struct rt_buffer *out)
{
    if (*name)
        rt_buffer_printf(out, "%s=", name);
}

static void put_struct(const struct btf *btf, const struct btf_type *type, const __u64 *words,
                       struct rt_buffer *out)
{
    rt_buffer_put_byte(out, '{');
    for (uint32_t index = 0; index < btf_vlen(type); index++) {
        const struct btf_member *member = &btf_members(type)[index];
        uint32_t bit = btf_member_bit_offset(type, index);
        if (bit >= type->size * 8)
            break;
        uint64_t bits = words[bit / 64] >> bit % 64;
        if (bit && bit < 64 && type->size > 8)
            bits |= words[1] << (64 - bit);
        struct value value = {btf, btf__name_by_offset(btf, member->name_off), member->type, bits,
                              btf_member_bitfield_size(type, index)};
        rt_buffer_put_string(out, index ? ", " : "");
        put_name(value.name, out);
        put_word(&value, out);
    }
    rt_buffer_put_byte(out, '}');
}

/* `size` counts the NUL. One that fills its room may go on. Control characters are left to each output. */
static void put_text(const char *text, size_t size, struct rt_buffer *out)
{
    rt_buffer_put_byte(out, '"');
    for (const char *at = text; at < text + size - 1; at++) {
        if (*at == '"' || *at == '\\')
            rt_buffer_put_byte(out, '\\');
        rt_buffer_put(out, at, 1);
    }
    rt_buffer_put_string(out, size == RT_FUNCTION_TEXT_SIZE ? "\"..." : "\"");
}

void rt_signature_put_arguments(const struct rt_signature *signature, const struct rt_function_call *call,
                                struct rt_buffer *out)
{
    const struct rt_function_plan *plan = &signature->plan;
    const struct btf *btf = signature->btf;
    if (!signature->argument_count || call->size < sizeof *call + plan->word_count * sizeof(__u64))
        return;
    const struct btf_type *prototype = btf__type_by_id(btf, btf__type_by_id(btf, signature->id)->type);
    const __u64 *words = (const __u64 *)(call + 1);
    const char *text = (const char *)(words + plan->word_count);
    unsigned word = signature->first_word;
    unsigned texts = 0;
    for (unsigned index = 0; index < signature->argument_count; index++) {
        const struct btf_param *parameter = &btf_params(prototype)[index];
        const struct btf_type *type = rt_btf_plain_type(btf, parameter->type);
        struct value value = {btf, btf__name_by_offset(btf, parameter->name_off), parameter->type,
                              words[word]};
        bool is_text = texts < plan->text_count && plan->texts[texts].word == word;
        size_t text_size = is_text ? call->text_sizes[texts++] : 0;
        rt_buffer_put_string(out, index ? ", " : "");
        put_name(value.name, out);
        if (text_size && text + text_size <= (const char *)call + call->size)
            put_text(text, text_size, out);
        else if (btf_is_composite(type))
            put_struct(btf, type, words + word, out);
        else
            put_word(&value, out);
        text += text_size;
        word += rt_btf_word_count(type);
    }
    if (signature->argument_count < btf_vlen(prototype))
        rt_buffer_put_string(out, ", ...");
}
