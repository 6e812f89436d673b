/* The command of `rt-record -- COMMAND`. It is forked first and held, so that it inherits nothing of the
 * recorder's set-up, and runs only once recording is sure to work. */
#ifndef RT_LAUNCH_H
#define RT_LAUNCH_H

#include "bystander.h"

#include <rtrace/error.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    RT_STATUS_FAILED = 125,
    RT_STATUS_NOT_RUNNABLE = 126,
    RT_STATUS_NOT_FOUND = 127
};

struct rt_launch {
    pid_t pid; /* 0 if there is no command */
    int channel;
    bool has_exited;
    int wait_status;
    uint64_t reaped_cpu; /* its children's, when it exited */
    struct rt_bystander bystander;
};

/* With `stdout_is_taken`, the command's stdout goes to stderr. It isn't run unless it can read `needed_file`,
 * if that isn't NULL. */
int rt_launch_fork(struct rt_launch *launch, char **command, bool stdout_is_taken, const char *needed_file,
                   struct rt_error *error);
/* Lets it exec. Returns 0 once it has, or the exit status that says why it couldn't. */
int rt_launch_release(struct rt_launch *launch, struct rt_error *error);
/* Makes a command that wasn't released exit without running, and waits for that. */
void rt_launch_cancel(struct rt_launch *launch);

/* Reaps it if it has exited, and says whether it has. */
bool rt_launch_poll(struct rt_launch *launch);
/* Passes a signal on, unless the command was sent it too. */
void rt_launch_signal(struct rt_launch *launch, int signal_number);
/* As a shell reports it: 128 plus the number of a fatal signal. */
int rt_launch_status(const struct rt_launch *launch);

#endif
