/* Whether a process's seccomp filters could kill it for the system calls that attaching has it make. */
#ifndef RT_TARGET_SECCOMP_H
#define RT_TARGET_SECCOMP_H

#include "target/process.h"

#include <linux/filter.h>

/* Returns 0 if it has no filters, 1 if they are harmless, -EACCES if they can't be read, and -EPERM if they
 * may kill. Reading them halts each thread for a moment, and takes CAP_SYS_ADMIN. */
int rt_seccomp_check(const struct rt_handle *process, struct rt_error *error);

enum rt_verdict {
    RT_VERDICT_ALLOWS,
    RT_VERDICT_MAY_REFUSE,
    RT_VERDICT_MAY_KILL,
};

/* The worst that one filter can do to this system call, whatever its arguments. */
enum rt_verdict rt_seccomp_judge(const struct sock_filter *code, size_t count, uint32_t number);

#endif
