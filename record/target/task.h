/* One kernel thread of a target, and what the scheduler has counted for it. */
#ifndef RT_TARGET_TASK_H
#define RT_TARGET_TASK_H

#include "target/process.h"

/* Totals since the task was born. While it runs, `cpu` is behind by up to a scheduler tick; while it waits
 * for a processor, `queued` lacks that wait. */
struct rt_task_clocks {
    uint64_t cpu;
    uint64_t queued;
    uint64_t turns; /* how often it was put on a processor */
};

struct rt_task {
    pid_t tid;
    pid_t namespace_tid;
    int directory; /* the process's */
    int clocks_fd; /* these two are -1 if descriptors are scarce, and the file is opened for each read */
    int state_fd;
};

/* Returns 0 or a negative errno: -ENOENT or -ESRCH if the task is gone. Close the task even then. */
int rt_task_open(struct rt_task *task, const struct rt_handle *process, pid_t tid);
/* The calling thread, of which only the clocks can be read. */
int rt_task_open_self(struct rt_task *task);
void rt_task_close(struct rt_task *task);

/* False once the task is gone. */
bool rt_task_read_clocks(const struct rt_task *task, struct rt_task_clocks *clocks);
/* 'R' if it runs or is ready to, another letter if it sleeps or is stopped, 0 once it is gone.
 * `name`, unless NULL, gets the kernel's name for it. */
char rt_task_read_state(const struct rt_task *task, char name[16]);

/* Where it left user space. False if it is running. */
bool rt_task_read_position(const struct rt_task *task, uint64_t *stack_pointer, uint64_t *program_counter);
/* Appends /proc's text, which takes CAP_SYS_ADMIN. */
void rt_task_read_kernel_stack(const struct rt_task *task, struct rt_buffer *text);

/* 0 if this kernel keeps the clocks; otherwise says what it lacks. */
int rt_task_check_kernel(struct rt_error *error);

#endif
