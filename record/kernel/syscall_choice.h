/* What the words of --syscalls stand for. */
#ifndef RT_KERNEL_SYSCALL_CHOICE_H
#define RT_KERNEL_SYSCALL_CHOICE_H

#include "settings.h"
#include "syscalls.h"

/* Fails at a word that stands for nothing. */
int rt_syscalls_choose(const struct rt_patterns *lists, struct rt_syscall_choice *choice,
                       struct rt_error *error);

/* For `--syscalls list`: prints all the names, one a line. */
int rt_syscalls_list(const struct rt_settings *settings, struct rt_error *error);

#endif
