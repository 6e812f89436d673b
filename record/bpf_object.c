#include "bpf_object.h"

#include "fail.h"
#include "io.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

static bool shows_log;
/* libbpf often returns another error for a failed allocation, but errno still tells as it logs the failure.
 */
static bool lacked_memory;

static int print_log(enum libbpf_print_level level, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
static int print_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
    (void)level;
    lacked_memory |= errno == ENOMEM;
    return shows_log ? vfprintf(stderr, format, arguments) : 0;
}

int rt_bpf_open(const char *name, const void *bytes, size_t size, bool is_verbose, struct bpf_object **object,
                struct rt_error *error)
{
    shows_log = is_verbose;
    lacked_memory = false;
    errno = 0;
    libbpf_set_print(print_log);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name,
                .kernel_log_level = is_verbose ? 4 /* statistics */ : 0);
    *object = bpf_object__open_mem(bytes, size, &options);
    return *object ? 0 : rt_bpf_explain(rt_errno(), "open the BPF program", error);
}

int rt_bpf_explain(int code, const char *doing, struct rt_error *error)
{
    if (code == -EPERM || (code == -EACCES && geteuid() != 0))
        return rt_fail(error, -EPERM, "no permission to %s: that takes root, or CAP_BPF and CAP_PERFMON; %s",
                       doing,
                       geteuid() ? "run rt-record with sudo" : "in a container, add them with --cap-add");
    if (code == -ENOMEM || lacked_memory)
        return rt_fail(error, code, "can't %s: out of memory", doing);
    if (access("/sys/kernel/btf/vmlinux", R_OK))
        return rt_fail(error, code,
                       "can't %s: this kernel has no BTF (CONFIG_DEBUG_INFO_BTF), or /sys isn't mounted",
                       doing);
    return rt_fail(error, code, "can't %s: %s. It takes Linux 5.15 or later; -v shows the kernel's reasons",
                   doing, strerror(-code));
}

bool rt_linux_is_since(unsigned long major, unsigned long minor)
{
    struct utsname system = {0};
    char *dot;
    uname(&system);
    unsigned long found = strtoul(system.release, &dot, 10);
    return found > major || (found == major && *dot == '.' && strtoul(dot + 1, NULL, 10) >= minor);
}

static int open_pidfd(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int rt_bpf_store(int map, const struct rt_handle *process, const void *value, uint64_t flags)
{
    int pidfd = open_pidfd(process->pid);
    /* If the process is still there after this, the pidfd can't be that of a later one with its pid. */
    int result = pidfd < 0 ? rt_errno()
                 : faccessat(process->directory, "stat", F_OK, 0)
                     ? -ESRCH
                     : bpf_map_update_elem(map, &pidfd, value, flags);
    rt_close(&pidfd);
    return result;
}

bool rt_bpf_look_up(int map, pid_t pid, void *value)
{
    int pidfd = open_pidfd(pid);
    bool is_there = pidfd >= 0 && bpf_map_lookup_elem(map, &pidfd, value) == 0;
    rt_close(&pidfd);
    return is_there;
}
