/* Memory for yajl, from the budget. yajl never checks for NULL, so a failure jumps out of it instead. The
 * parser is then of no use, not even to yajl_free, so this keeps a list of its blocks. */
#ifndef RT_JSON_MEMORY_H
#define RT_JSON_MEMORY_H

#include <setjmp.h>
#include <yajl/yajl_common.h>

/* Zeroed is empty. Set `exhausted` before any call of yajl. */
struct rt_json_memory {
    jmp_buf exhausted;
    void *blocks[32]; /* a parser has 8 at most */
};

yajl_alloc_funcs rt_json_memory_functions(struct rt_json_memory *memory);
/* In place of yajl_free. */
void rt_json_memory_free(struct rt_json_memory *memory);

#endif
