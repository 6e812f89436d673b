#include "kernel/functions/dry_run.h"

#include "budget.h"
#include "console.h"
#include "escape.h"
#include "fail.h"
#include "kernel/functions/choice.h"
#include "kernel/functions/orders.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDEST_COLUMN = 48
};

static const char *describe_result(const struct rt_signature *signature)
{
    static const char *const kinds[] = {
        [RT_RESULT_VOID] = "void",
        [RT_RESULT_SIGNED] = "integer",
        [RT_RESULT_UNSIGNED] = "unsigned",
        [RT_RESULT_BOOLEAN] = "bool",
        [RT_RESULT_POINTER] = "pointer, error or NULL",
        [RT_RESULT_RAW] = "struct",
    };
    uint8_t test = signature->plan.failure_test;
    if (test == RT_FAILS_INT || test == RT_FAILS_LONG)
        return "integer or error";
    return signature->btf ? kinds[signature->result_kind] : "no type";
}

static void put_label(const struct rt_function *function, struct rt_buffer *out)
{
    rt_buffer_clear(out);
    rt_escape_printable(out, function->name, strlen(function->name), NULL);
    if (!function->module)
        return;
    rt_buffer_put_string(out, " [");
    rt_escape_printable(out, function->module, strlen(function->module), NULL);
    rt_buffer_put_byte(out, ']');
}

static int compare_functions(const void *left, const void *right)
{
    const struct rt_function *a = left;
    const struct rt_function *b = right;
    int order = b->signature.plan.is_entry - a->signature.plan.is_entry;
    return order ? order : strcmp(a->name, b->name);
}

static void print_list(struct rt_function_list *list)
{
    if (!list->count)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare_functions);
    struct rt_buffer label = {0};
    size_t width = 0;
    for (size_t index = 0; index < list->count; index++) {
        put_label(&list->items[index], &label);
        width = RT_MAX(width, RT_MIN(label.size, WIDEST_COLUMN));
    }
    for (const struct rt_function *function = list->items; function < list->items + list->count; function++) {
        put_label(function, &label);
        printf("%-6s  %-*s  %s\n",
               function->obstacle                  ? "skip"
               : function->signature.plan.is_entry ? "entry"
                                                   : "follow",
               (int)width, rt_buffer_string(&label),
               function->obstacle ? function->obstacle : describe_result(&function->signature));
    }
    rt_buffer_free(&label);
}

int rt_functions_list(const struct rt_settings *settings, struct rt_error *error)
{
    if (!settings->kernel.dry_run)
        return 0;
    struct rt_function_orders orders;
    struct rt_function_choice choice = {0};
    int result = rt_function_orders_read(&settings->kernel, &orders, &(uint64_t){0}, error);
    result = result ? result : rt_function_choice_begin(&choice, &settings->kernel, error);
    bool lacks_mode = result == -ENOSYS;
    if (lacks_mode)
        rt_say("warning: %s", error->message);
    if (!result || lacks_mode)
        result = rt_function_choice_make(&choice, &settings->kernel, error);
    if (!result) {
        for (const char *line = rt_buffer_string(&choice.warnings); *line; line += strcspn(line, "\n") + 1)
            rt_say("warning: %.*s", (int)strcspn(line, "\n"), line);
        print_list(&choice.followed);
        print_list(&choice.skipped);
        fflush(stdout);
    }
    if (!result && !settings->quiet)
        rt_say("would follow %s", rt_function_choice_describe(&choice).message);
    rt_function_choice_free(&choice);
    return result;
}
