/* What the command line asks of the BPF programs. */
#ifndef RT_FUNCTIONS_ORDERS_H
#define RT_FUNCTIONS_ORDERS_H

#include "functions.h"
#include "kernel/wishes.h"

/* Fills in all but what depends on the kernel. `branch_kinds` is for perf, and 0 without --lbr. */
int rt_function_orders_read(const struct rt_kernel_wishes *wishes, struct rt_function_orders *orders,
                            uint64_t *branch_kinds, struct rt_error *error);

#endif
