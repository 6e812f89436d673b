/* A handle on one process. It holds the process's /proc directory open, so it never comes to mean another
 * process that was given the same pid. */
#ifndef RT_TARGET_PROCESS_H
#define RT_TARGET_PROCESS_H

#include "target/procfs.h"

#include <rtrace/error.h>

struct rt_handle {
    pid_t pid;
    struct rt_status status; /* when it was opened */
    int directory;
    int program; /* /proc/PID/mem, which stays bound to one program's address space; -1 if not allowed */
    /* A child of vfork runs in its parent's address space, which outlasts the child's exec or exit. */
    bool may_borrow;
    /* Memory, the map and files are seen through a live thread: the main one, unless it has called
     * pthread_exit. */
    pid_t member;
    int member_directory; /* may be `directory` itself */
};

enum rt_fate {
    RT_FATE_SAME_PROGRAM,
    RT_FATE_NEW_PROGRAM, /* it called exec, or is on its way out */
    RT_FATE_GONE,
};

/* Fails with -ESRCH if there is no such live process. Close the handle even then. */
int rt_handle_open(struct rt_handle *handle, pid_t pid, struct rt_error *error);
void rt_handle_close(struct rt_handle *handle);

/* Binds the handle to the program that the process runs now. */
void rt_handle_rebind(struct rt_handle *handle);
/* Chooses another member if that one has exited, and then returns true. Mostly one system call. */
bool rt_handle_follow_threads(struct rt_handle *handle);
/* For what is read from /proc once and kept. Calls `look` with the member's directory, and again with another
 * thread's if the member had exited by the end of that. */
void rt_handle_look(const struct rt_handle *handle, void (*look)(int directory, void *context),
                    void *context);
/* Reads the process's memory, even if the member has just exited. */
bool rt_handle_read(const struct rt_handle *handle, uint64_t address, void *into, size_t size);
/* Mostly one system call. If it is true after a read by pid, that read was of this process and this program.
 */
bool rt_handle_is_same_program(const struct rt_handle *handle);
/* What became of the process since it was bound. Rebind it once all that concerns the old program is done. */
enum rt_fate rt_handle_fate(const struct rt_handle *handle);

/* 0 if the recorder may read the process's memory; otherwise says which permission is missing. */
int rt_handle_check_access(const struct rt_handle *handle, struct rt_error *error);

/* Whether it still runs the program that it was forked from. */
bool rt_handle_is_fork(const struct rt_handle *handle);
/* Whether its main thread has begun to exit. False once it has been reaped. */
bool rt_handle_is_exiting(const struct rt_handle *handle);
/* Whether its program's file has a name like ruby or ruby3.1. */
bool rt_handle_is_named_ruby(const struct rt_handle *handle);
/* Whether the program of a near descendant, other than the recorder, has no such name. */
bool rt_handle_has_native_descendant(const struct rt_handle *handle);
/* Where its main thread's frames begin, or 0. */
uint64_t rt_handle_stack_top(const struct rt_handle *handle);
/* 0 once it is gone. */
size_t rt_handle_thread_count(const struct rt_handle *handle);

/* Replaces `out` with the command line, quoted as for a shell. */
void rt_handle_command(const struct rt_handle *handle, struct rt_buffer *out);
/* The same for words that each end in a NUL. */
void rt_command_quote(const char *words, size_t size, struct rt_buffer *out);

#endif
