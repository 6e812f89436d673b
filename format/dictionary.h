/* The writer's tables for one epoch: strings, methods, frames and stacks, interned. Zeroed is empty. */
#ifndef RT_DICTIONARY_H
#define RT_DICTIONARY_H

#include "columns.h"
#include "interner.h"

struct rt_dictionary {
    uint32_t sizes[RT_TABLE_COUNT];
    uint32_t written[RT_TABLE_COUNT];
    size_t unwritten_bytes; /* an upper bound on what rt_dictionary_put will add */
    int failure;            /* why the last id was 0: -ENOMEM, -E2BIG or -EINVAL */

    struct rt_interner strings; /* the encoding's id, then the bytes */
    struct rt_interner methods;
    struct rt_map frame_ids;
    struct rt_frame *frames;
    size_t frame_capacity;
    struct rt_map stack_ids;
    struct rt_stack *stacks;
    size_t stack_capacity;
    struct rt_buffer key;
};

void rt_dictionary_free(struct rt_dictionary *dictionary);

/* On failure these set `failure`, which stays set, and return 0. */
uint32_t rt_dictionary_string(struct rt_dictionary *dictionary, struct rt_text text);
uint32_t rt_dictionary_method(struct rt_dictionary *dictionary, const struct rt_method *method);
uint32_t rt_dictionary_frame(struct rt_dictionary *dictionary, uint32_t method, int32_t line);
uint32_t rt_dictionary_stack(struct rt_dictionary *dictionary, uint32_t parent, uint32_t frame);

/* The text lasts until the next entry is added. An id that isn't defined gives an empty entry. */
struct rt_text rt_dictionary_get_string(const struct rt_dictionary *dictionary, uint32_t id);
struct rt_method rt_dictionary_get_method(const struct rt_dictionary *dictionary, uint32_t id);

/* Intern an entry of another dictionary, with all that it refers to. */
uint32_t rt_dictionary_copy_string(struct rt_dictionary *to, const struct rt_dictionary *from, uint32_t id);
uint32_t rt_dictionary_copy_method(struct rt_dictionary *to, const struct rt_dictionary *from, uint32_t id);
uint32_t rt_dictionary_copy_stack(struct rt_dictionary *to, const struct rt_dictionary *from, uint32_t id);

/* Appends the sizes block and the entries added since the last call. `rows` is scratch space. */
void rt_dictionary_put(struct rt_dictionary *dictionary, struct rt_rows *rows, struct rt_buffer *out);

#endif
