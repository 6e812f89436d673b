#include "kernel/functions/signature.h"

#include "budget.h"
#include "kernel/btf_types.h"
#include "kernel/functions/glob.h"

#include <string.h>

/* A small negative number from these is an order, a time, a distance, or a register that is put back. */
static const char infallible[] = "*cmp *_cmp_* cmp_* *compare* *_delta *_diff *sigreturn";
static const char quantities[] = "ktime_t time64_t";
/* These return an address or an errno, as an unsigned long. */
static const char mappers[] = "*mmap *mmap_pgoff *mmap_region *get_unmapped_area* *unmapped_area "
                              "unmapped_area_topdown move_vma mremap_to";
/* A `const char *` before one of these is counted bytes. */
static const char lengths[] = "*len *length *count *size *bytes n nr cnt";

/* Structs that are best known by a string that they point to. */
static const struct {
    const char *name;
    const char *members[2];
} named_structs[] = {
    {"filename", {"name"}},
    {"dentry", {"d_name", "name"}},
};

const struct btf_type *rt_btf_plain_type(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = rt_btf_resolve(btf, id);
    return type && !btf_is_void(type) ? type : NULL;
}

unsigned rt_btf_word_count(const struct btf_type *type)
{
    if (type && btf_is_ptr(type))
        return 1;
    bool is_value = type && (btf_is_int(type) || btf_is_any_enum(type) || btf_is_composite(type));
    return is_value && type->size <= 16 ? (type->size + 7) / 8 : 0;
}

bool rt_btf_is_signed(const struct btf_type *type)
{
    if (btf_is_int(type))
        return btf_int_encoding(type) & BTF_INT_SIGNED;
    return btf_is_any_enum(type) && btf_kflag(type);
}

uint64_t rt_extend(uint64_t value, unsigned bits, bool is_signed)
{
    if (!bits || bits >= 64)
        return value;
    uint64_t sign = is_signed ? UINT64_C(1) << (bits - 1) : 0;
    return ((value & ((UINT64_C(1) << bits) - 1)) ^ sign) - sign;
}

static const char *name_of(const struct btf *btf, uint32_t offset)
{
    const char *name = btf__name_by_offset(btf, offset);
    return name ? name : "";
}

static enum rt_failure_test test_for_integer(const struct btf *btf, const char *function, uint32_t id)
{
    const struct btf_type *type = rt_btf_plain_type(btf, id);
    if (!rt_btf_is_signed(type))
        return type->size == 8 && rt_glob_list_has(mappers, function) ? RT_FAILS_LONG : RT_FAILS_NEVER;
    if (btf_is_any_enum(type) || type->size < 4 || rt_glob_list_has(infallible, function) ||
        rt_glob_list_has(quantities, name_of(btf, btf__type_by_id(btf, id)->name_off)))
        return RT_FAILS_NEVER;
    return type->size == 4 ? RT_FAILS_INT : RT_FAILS_LONG;
}

static void read_result(struct rt_signature *signature, const char *function, uint32_t id)
{
    const struct btf_type *type = rt_btf_plain_type(signature->btf, id);
    signature->plan.failure_test = RT_FAILS_NEVER;
    if (!type) {
        signature->result_kind = RT_RESULT_VOID;
        signature->plan.failure_test = RT_FAILS_VOID;
    } else if (btf_is_ptr(type)) {
        signature->result_kind = RT_RESULT_POINTER;
        signature->plan.failure_test = RT_FAILS_POINTER;
    } else if ((btf_is_int(type) || btf_is_any_enum(type)) && type->size <= 8) {
        bool is_boolean = btf_is_int(type) && (btf_int_encoding(type) & BTF_INT_BOOL);
        signature->result_kind = is_boolean               ? RT_RESULT_BOOLEAN
                                 : rt_btf_is_signed(type) ? RT_RESULT_SIGNED
                                                          : RT_RESULT_UNSIGNED;
        signature->result_size = (uint8_t)type->size;
        signature->plan.failure_test = test_for_integer(signature->btf, function, id);
    } else {
        signature->result_size = (uint8_t)RT_MIN(type->size, 8);
        signature->first_word = type->size > 16;
        signature->suits_fentry = false;
    }
}

static bool plan_named_struct(const struct btf *btf, const struct btf_type *type, struct rt_text_plan *text)
{
    for (size_t index = 0; index < RT_COUNT(named_structs); index++) {
        if (strcmp(name_of(btf, type->name_off), named_structs[index].name) != 0)
            continue;
        const char *const *members = named_structs[index].members;
        __s64 offset = 0;
        for (size_t step = 0; step < RT_COUNT(named_structs->members) && members[step]; step++)
            type = rt_btf_find_member(btf, type, members[step], &offset);
        text->is_member = 1;
        text->offset = (uint16_t)offset;
        return type && btf_is_ptr(type);
    }
    return false;
}

/* Without `const`, a `char *` is a buffer that is yet to be filled. `next` may be NULL. */
static bool plan_text(const struct btf *btf, const struct btf_type *pointer, const struct btf_param *next,
                      struct rt_text_plan *text)
{
    const struct btf_type *target = btf_is_ptr(pointer) ? rt_btf_plain_type(btf, pointer->type) : NULL;
    if (!target || btf_is_struct(target))
        return target && plan_named_struct(btf, target, text);
    bool is_constant = false;
    for (const struct btf_type *type = btf__type_by_id(btf, pointer->type); btf_is_mod(type);
         type = btf__type_by_id(btf, type->type))
        is_constant |= btf_is_const(type);
    return is_constant && strcmp(name_of(btf, target->name_off), "char") == 0 &&
           !(next && rt_glob_list_has(lengths, name_of(btf, next->name_off)));
}

/* It stops at one that is passed in another way, after which the others' places are in doubt. */
static void read_arguments(struct rt_signature *signature, const struct btf_type *prototype)
{
    struct rt_function_plan *plan = &signature->plan;
    const struct btf_param *parameters = btf_params(prototype);
    unsigned word = signature->first_word;
    for (uint32_t index = 0; index < btf_vlen(prototype); index++) {
        const struct btf_type *type = rt_btf_plain_type(signature->btf, parameters[index].type);
        unsigned count = rt_btf_word_count(type);
        if (!count || word + count > RT_FUNCTION_WORDS ||
            (count > 1 && word + count > RT_FUNCTION_REGISTERS)) {
            signature->suits_fentry = false;
            break;
        }
        const struct btf_param *next = index + 1 < btf_vlen(prototype) ? &parameters[index + 1] : NULL;
        struct rt_text_plan text = {(uint8_t)word};
        if (plan->text_count < RT_FUNCTION_TEXTS && plan_text(signature->btf, type, next, &text))
            plan->texts[plan->text_count++] = text;
        word += count;
        signature->argument_count++;
    }
    plan->word_count = (uint8_t)word;
}

struct rt_signature rt_signature_read(const struct btf *btf, uint32_t id)
{
    const struct btf_type *function = btf && id ? btf__type_by_id(btf, id) : NULL;
    const struct btf_type *prototype = function ? btf__type_by_id(btf, function->type) : NULL;
    if (!prototype || !btf_is_func_proto(prototype))
        return (struct rt_signature){.result_kind = RT_RESULT_RAW, .plan.failure_test = RT_FAILS_UNTYPED};
    struct rt_signature signature = {btf, id, RT_RESULT_RAW, .suits_fentry = true};
    read_result(&signature, name_of(btf, function->name_off), prototype->type);
    read_arguments(&signature, prototype);
    return signature;
}

void rt_signature_forget_arguments(struct rt_signature *signature)
{
    signature->argument_count = signature->plan.word_count = signature->plan.text_count = 0;
    signature->suits_fentry = false;
}

uint64_t rt_signature_result(const struct rt_signature *signature, uint64_t value)
{
    if (signature->result_kind == RT_RESULT_VOID)
        return 0;
    value = rt_extend(value, signature->result_size * 8U, signature->result_kind == RT_RESULT_SIGNED);
    return signature->result_kind == RT_RESULT_BOOLEAN ? value != 0 : value;
}
