/* What BTF says of a kernel function: how to read its result and its arguments. */
#ifndef RT_FUNCTIONS_SIGNATURE_H
#define RT_FUNCTIONS_SIGNATURE_H

#include "buffer.h"
#include "functions.h"

#include <rtrace/capture.h>

struct btf;

struct rt_signature {
    const struct btf *btf; /* borrowed; NULL if the function has no type */
    uint32_t id;           /* of the function in it */
    enum rt_result_kind result_kind;
    uint8_t result_size;
    uint8_t first_word;     /* 1 if the first register says where a large result goes */
    uint8_t argument_count; /* of those that are read, from the first */
    bool suits_fentry;
    struct rt_function_plan plan;
};

/* `btf` may be NULL. */
struct rt_signature rt_signature_read(const struct btf *btf, uint32_t id);
/* For a clone, which has the result of its original but other arguments. */
void rt_signature_forget_arguments(struct rt_signature *signature);

/* The result as a capture has it, from the register. */
uint64_t rt_signature_result(const struct rt_signature *signature, uint64_t value);

/* Appends `dfd=-100, filename="/etc/motd", flags=0`. The words and strings follow the call. */
void rt_signature_put_arguments(const struct rt_signature *signature, const struct rt_function_call *call,
                                struct rt_buffer *out);

/* For those two files: the type without its typedefs and qualifiers, which is NULL for void; and how many
 * words an argument of it takes, 0 if it isn't passed in general registers. */
const struct btf_type *rt_btf_plain_type(const struct btf *btf, uint32_t id);
unsigned rt_btf_word_count(const struct btf_type *type);
bool rt_btf_is_signed(const struct btf_type *type);
/* The low `bits` of the value, extended. */
uint64_t rt_extend(uint64_t value, unsigned bits, bool is_signed);

#endif
