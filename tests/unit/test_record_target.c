/* Halting a thread and opening a target's files, at the edges of what the kernel promises. */
#include "budget.h"
#include "io.h"
#include "target/halt.h"
#include "target/module.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    RENAMES = 1000
};

/* Returns 1 once the socket's other end has both written and read. */
static long wait_in(long call, int socket)
{
    static char bytes[4096];
    struct timeval timeout = {.tv_sec = 600};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    while (send(socket, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
        continue;
    int waiter = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    int ends[2];
    switch (call) {
    case SYS_epoll_pwait:
        epoll_ctl(waiter, EPOLL_CTL_ADD, socket, &event);
        return epoll_pwait(waiter, &event, 1, -1, NULL);
    case SYS_preadv2:
        return preadv2(socket, &(struct iovec){bytes, 1}, 1, -1, 0);
    case SYS_pwritev2:
        return pwritev2(socket, &(struct iovec){bytes, 1}, 1, -1, 0);
    case SYS_sendfile:
        return sendfile(socket, open("/proc/self/exe", O_RDONLY), NULL, 1);
    default:
        return pipe(ends) ? -1 : splice(socket, NULL, ends[1], NULL, 1, 0);
    }
}

/* False if the child has exited instead. */
static bool await_call(pid_t child, long call)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/syscall", child);
    for (siginfo_t info = {0}; !info.si_pid; usleep(1000)) {
        struct rt_buffer text = {0};
        rt_read_file(AT_FDCWD, path, 4096, &text);
        long number = strtol(rt_buffer_string(&text), NULL, 10);
        rt_buffer_free(&text);
        if (number == call)
            return true;
        assert_int_equal(waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT), 0);
    }
    return false;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void need_ptrace(void)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child)
        _exit(pause());
    struct rt_handle handle;
    struct rt_error error;
    bool is_refused = rt_handle_open(&handle, child, &error) || rt_halt_check(&handle, &error);
    rt_handle_close(&handle);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    if (is_refused) {
        print_message("%s\n", error.message);
        skip();
    }
}

static void a_halt_makes_no_wait_fail(void **state)
{
    (void)state;
    need_ptrace();
    static const long calls[] = {SYS_epoll_pwait, SYS_preadv2, SYS_pwritev2, SYS_sendfile, SYS_splice};
    for (size_t index = 0; index < RT_COUNT(calls); index++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        pid_t child = fork();
        assert_true(child >= 0);
        if (!child) {
            close(ends[0]);
            _exit(wait_in(calls[index], ends[1]) == 1 ? 0 : errno);
        }
        close(ends[1]);
        bool was_halted = await_call(child, calls[index]) && rt_halt_task(child, child, do_nothing, NULL);
        char bytes[4096];
        send(ends[0], "x", 1, MSG_NOSIGNAL);
        while (read(ends[0], bytes, sizeof bytes) > 0)
            continue;
        close(ends[0]);
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(was_halted);
        if (status)
            fail_msg("system call %ld failed with errno %d", calls[index], WEXITSTATUS(status));
    }
}

static void a_rename_elsewhere_does_not_hide_a_file(void **state)
{
    (void)state;
    char folder[] = "/tmp/rtrace-root-XXXXXX";
    assert_non_null(mkdtemp(folder));
    int root = open(folder, O_PATH | O_DIRECTORY);
    assert_int_equal(mkdirat(root, "bin", 0700), 0);
    assert_int_equal(close(openat(root, "library", O_CREAT | O_WRONLY, 0600)), 0);
    assert_int_equal(close(openat(root, "one", O_CREAT | O_WRONLY, 0600)), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        for (int count = 0; count < RENAMES; count++, usleep(20))
            if (renameat(root, count % 2 ? "other" : "one", root, count % 2 ? "one" : "other"))
                _exit(1);
        _exit(0);
    }
    int failures = 0;
    int status;
    do {
        int fd = rt_root_open_file(root, "/bin/../library");
        failures += fd < 0;
        rt_close(&fd);
    } while (!waitpid(child, &status, WNOHANG));
    unlinkat(root, "one", 0);
    unlinkat(root, "library", 0);
    unlinkat(root, "bin", AT_REMOVEDIR);
    close(root);
    rmdir(folder);
    assert_int_equal(status, 0);
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_halt_makes_no_wait_fail),
        cmocka_unit_test(a_rename_elsewhere_does_not_hide_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
