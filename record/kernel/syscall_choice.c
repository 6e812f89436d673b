#include "kernel/syscall_choice.h"

#include "budget.h"
#include "fail.h"
#include "machine/machine.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static int choose_word(const char *word, struct rt_syscall_choice *choice, struct rt_error *error)
{
    bool has_match = strcmp(word, "all") == 0 || strcmp(word, "*") == 0;
    if (has_match) {
        memset(choice->is_wanted, 1, sizeof choice->is_wanted);
        choice->wants_all = 1;
    }
    for (size_t number = 0; number < RT_SYSCALL_LIMIT; number++) {
        const char *name = rt_machine_syscall_name(number);
        if (name && fnmatch(word, name, 0) == 0) {
            choice->is_wanted[number] = 1;
            has_match = true;
        }
    }
    return has_match ? 0
                     : rt_fail(error, -EINVAL,
                               "--syscalls: no system call is named '%s'; --syscalls list names them", word);
}

int rt_syscalls_choose(const struct rt_patterns *lists, struct rt_syscall_choice *choice,
                       struct rt_error *error)
{
    int result = 0;
    *choice = (struct rt_syscall_choice){0};
    for (size_t index = 0; index < lists->count && !result; index++) {
        char *words = rt_duplicate(lists->list[index], strlen(lists->list[index]));
        if (!words)
            return rt_fail_memory(error);
        for (char *rest = words; rest && !result;)
            result = choose_word(strsep(&rest, ","), choice, error);
        rt_free(words);
    }
    return result;
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

int rt_syscalls_list(const struct rt_settings *settings, struct rt_error *error)
{
    (void)error;
    if (!rt_patterns_ask_for_list(&settings->kernel.syscalls))
        return 0;
    const char *names[RT_SYSCALL_LIMIT];
    size_t count = 0;
    for (size_t number = 0; number < RT_SYSCALL_LIMIT; number++)
        count += (names[count] = rt_machine_syscall_name(number)) != NULL;
    qsort(names, count, sizeof *names, compare_names);
    for (size_t index = 0; index < count; index++)
        puts(names[index]);
    return 0;
}
