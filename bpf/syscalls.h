/* What the program that reports system calls shares with the recorder. */
#ifndef RT_BPF_SYSCALLS_H
#define RT_BPF_SYSCALLS_H

#include "hits.h"

/* Numbers from the limit up, and calls made the 32-bit way, are wanted only with all the others. */
enum {
    RT_SYSCALL_LIMIT = 1024
};
#define RT_SYSCALL_IS_32_BIT (1LL << 32)

struct rt_syscall_choice {
    __u8 is_wanted[RT_SYSCALL_LIMIT];
    __u64 wants_all;
};

enum rt_syscall_detail {
    RT_SYSCALL_BEGINS, /* the value is its number */
    RT_SYSCALL_ENDS,   /* the value is its result */
};

struct rt_syscall_record {
    struct rt_hit_head head;
    __s64 value;
};

#endif
