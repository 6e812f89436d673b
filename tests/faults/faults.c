/* Preloaded into a program, and into nothing that it starts, to cause a fault.
 *
 * FAULT=allocation   an allocation fails, be it the program's or a library's
 * FAULT=allocations  so do all after it
 * FAULT=death        rt-record's target is killed just before a system call. It is FAULT_PID, or else the
 *                    first fork
 *
 * Those come at the first call stack that the file FAULT_LOG doesn't list, which is added to it. So runs that
 * share the file try every place once, in whatever order the places are reached. If FAULT_AFTER is set,
 * nothing happens until that file exists.
 *
 * FAULT=numbered     the allocations from FAULT_FIRST to FAULT_LAST fail, counted from 1 as this library
 *                    starts. At exit, the file FAULT_COUNT is told how many there were */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    OWN_FRAMES = 2,
    FRAMES = OWN_FRAMES + 5,
    LOG_LIMIT = 4 << 20,
};

enum fault {
    NONE,
    ALLOCATION,
    ALLOCATIONS,
    DEATH,
    NUMBERED
};

static enum fault fault;
static const char *log_path;
static const char *trigger;
static char tried[LOG_LIMIT];
static int victim = -1; /* a pidfd, which can't come to mean another process */
static atomic_ulong allocations;
static unsigned long first_refused, last_refused;
static bool has_struck;
static _Thread_local bool is_inside __attribute__((tls_model("initial-exec")));

static void choose_victim(pid_t pid)
{
    if (victim < 0)
        victim = (int)syscall(SYS_pidfd_open, pid, 0);
}

static unsigned long setting(const char *name)
{
    const char *value = getenv(name);
    return value ? strtoul(value, NULL, 10) : 0;
}

__attribute__((constructor)) static void arm(void)
{
    const char *name = getenv("FAULT");
    pid_t pid = (pid_t)setting("FAULT_PID");
    first_refused = setting("FAULT_FIRST");
    last_refused = setting("FAULT_LAST");
    log_path = getenv("FAULT_LOG");
    trigger = getenv("FAULT_AFTER");
    unsetenv("LD_PRELOAD");
    if (name && strcmp(name, "numbered") == 0)
        fault = NUMBERED;
    if (fault || !name || !log_path)
        return;
    if (pid)
        choose_victim(pid);
    FILE *log = fopen(log_path, "re");
    if (log) {
        tried[fread(tried, 1, sizeof tried - 1, log)] = '\0';
        fclose(log);
    }
    /* The first one loads the unwinder. */
    backtrace((void *[1]){0}, 1);
    fault = strcmp(name, "death") == 0 ? DEATH : strcmp(name, "allocations") == 0 ? ALLOCATIONS : ALLOCATION;
}

__attribute__((destructor)) static void tell_count(void)
{
    unsigned long total = allocations;
    const char *path = getenv("FAULT_COUNT");
    FILE *file = path ? fopen(path, "we") : NULL;
    if (file) {
        fprintf(file, "%lu\n", total);
        fclose(file);
    }
}

/* A line of "file+offset", innermost first, which is the same in every run. */
static void name_place(void *const *frames, int count, char *line, size_t room)
{
    size_t size = 0;
    for (int index = OWN_FRAMES; index < count; index++) {
        struct dl_find_object object;
        if (_dl_find_object(frames[index], &object))
            continue;
        const char *slash = strrchr(object.dlfo_link_map->l_name, '/');
        size += (size_t)snprintf(line + size, room - size, "%.40s+%#tx ", slash ? slash + 1 : "",
                                 (char *)frames[index] - (char *)object.dlfo_map_start);
    }
    snprintf(line + size, room - size, "\n");
}

/* Unless it has been there before: the log is too long to search at every call. */
static bool is_first_visit(void *const *frames, int count)
{
    static uint64_t visited[1 << 16];
    uint64_t hash = 1;
    for (int index = 0; index < count; index++)
        hash = (hash ^ (uintptr_t)frames[index]) * 0x9e3779b97f4a7c15;
    bool is_first = visited[hash >> 48] != hash;
    visited[hash >> 48] = hash;
    return is_first;
}

__attribute__((noinline)) static bool strikes_here(void)
{
    if (has_struck || is_inside)
        return false;
    int saved = errno;
    is_inside = true;
    void *frames[FRAMES];
    int count = trigger && access(trigger, F_OK) ? 0 : backtrace(frames, FRAMES);
    char line[64 * FRAMES];
    if (count && is_first_visit(frames, count)) {
        name_place(frames, count, line, sizeof line);
        has_struck = !strstr(tried, line);
    }
    if (has_struck) {
        dprintf(STDERR_FILENO, "fault at %s", line);
        int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
        dprintf(log, "%s", line);
        close(log);
    }
    is_inside = false;
    errno = saved;
    return has_struck;
}

__attribute__((always_inline)) static inline bool refuses(void)
{
    if (is_inside)
        return false;
    bool is_refused = false;
    if (fault == NUMBERED) {
        unsigned long number = ++allocations;
        is_refused = number >= first_refused && number <= last_refused;
    } else if (fault == ALLOCATION || fault == ALLOCATIONS) {
        is_refused = strikes_here() || (has_struck && fault == ALLOCATIONS);
    }
    if (is_refused)
        errno = ENOMEM;
    return is_refused;
}

/* The next definition, which may be a sanitizer's. */
#define NEXT(name)                 \
    static __typeof__(name) *next; \
    if (!next)                     \
    next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

void *malloc(size_t size)
{
    NEXT(malloc);
    return refuses() ? NULL : next(size);
}

void *calloc(size_t count, size_t size)
{
    NEXT(calloc);
    return refuses() ? NULL : next(count, size);
}

void *realloc(void *block, size_t size)
{
    NEXT(realloc);
    return refuses() ? NULL : next(block, size);
}

/* AddressSanitizer calls this as each thread starts, and aborts if it fails. */
int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    NEXT(pthread_getattr_np);
    bool was_inside = is_inside;
    is_inside = true;
    int result = next(thread, attributes);
    is_inside = was_inside;
    return result;
}

/* Waits until it is dead, but not for long: threads that the recorder has halted die only once it lets go. */
static void kill_victim(void)
{
    int saved = errno;
    syscall(SYS_pidfd_send_signal, victim, SIGKILL, NULL, 0);
    poll(&(struct pollfd){victim, POLLIN}, 1, 300);
    errno = saved;
}

pid_t fork(void)
{
    NEXT(fork);
    pid_t pid = next();
    if (pid > 0 && fault == DEATH)
        choose_victim(pid);
    return pid;
}

/* All of these take up to six arguments, each in a register, so one shape passes them on. The names are given
 * to the assembler because the headers declare other shapes. */
#define DEATH_BEFORE(name)                                                                       \
    long before_##name(long, long, long, long, long, long) __asm__(#name);                       \
    long before_##name(long first, long second, long third, long fourth, long fifth, long sixth) \
    {                                                                                            \
        static long (*real)(long, long, long, long, long, long);                                 \
        if (!real)                                                                               \
            real = (long (*)(long, long, long, long, long, long))dlsym(RTLD_NEXT, #name);        \
        if (fault == DEATH && victim >= 0 && strikes_here())                                     \
            kill_victim();                                                                       \
        return real(first, second, third, fourth, fifth, sixth);                                 \
    }

DEATH_BEFORE(ptrace)
DEATH_BEFORE(waitid)
DEATH_BEFORE(process_vm_readv)
DEATH_BEFORE(process_vm_writev)
DEATH_BEFORE(openat64)
DEATH_BEFORE(read)
DEATH_BEFORE(pread64)
DEATH_BEFORE(pwrite64)
DEATH_BEFORE(readlinkat)
DEATH_BEFORE(fstatat64)
DEATH_BEFORE(readdir64)
DEATH_BEFORE(mmap64)
DEATH_BEFORE(ioctl)
DEATH_BEFORE(send)
DEATH_BEFORE(syscall)
