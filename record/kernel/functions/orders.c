#include "kernel/functions/orders.h"

#include "budget.h"
#include "fail.h"
#include "kernel/error_names.h"
#include "kernel/functions/branches.h"

#include <ctype.h>
#include <string.h>

/* It takes "-enoent" for ENOENT too. Returns 0 for no failure's name. */
static int failure_of(const char *word, size_t size)
{
    char name[32] = "";
    size_t sign = size && *word == '-';
    for (size_t index = sign; size < sizeof name && index < size; index++)
        name[index - sign] = (char)toupper((unsigned char)word[index]);
    return strcmp(name, "NULL") == 0 ? RT_FAILURE_NULL : rt_error_number(name);
}

static int mark(const struct rt_patterns *lists, const char *option, bool is_kept,
                struct rt_function_orders *orders, struct rt_error *error)
{
    for (size_t index = 0; index < lists->count; index++) {
        const char *list = lists->list[index];
        do {
            size_t size = strcspn(list, ",");
            int failure = failure_of(list, size);
            if (!failure)
                return rt_fail(error, -EINVAL,
                               "%s: '%.*s' is no error's name; give names such as ENOMEM or NULL", option,
                               (int)RT_MIN(size, 40), list);
            orders->keeps[failure] = is_kept;
            list += size;
        } while (*list++);
    }
    return 0;
}

int rt_function_orders_read(const struct rt_kernel_wishes *wishes, struct rt_function_orders *orders,
                            uint64_t *branch_kinds, struct rt_error *error)
{
    memset(orders, 0, sizeof *orders);
    orders->slower_than = wishes->slower_than;
    orders->wants_calls = wishes->calls;
    orders->wants_arguments = wishes->arguments;
    orders->wants_branches = wishes->branches != NULL;
    memset(orders->keeps, !wishes->errors.count, sizeof orders->keeps);
    orders->keeps[0] = wishes->successes;
    *branch_kinds = 0;
    int result = mark(&wishes->errors, "--errors", true, orders, error);
    result = result ? result : mark(&wishes->ignored_errors, "--ignore-errors", false, orders, error);
    return result || !wishes->branches ? result
                                       : rt_branch_kinds_parse(wishes->branches, branch_kinds, error);
}
