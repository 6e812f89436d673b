#include "repeat.h"

#include "console.h"
#include "io.h"
#include "launch.h"
#include "recording.h"
#include "signals.h"
#include "units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A baton, with its descriptor beside it. */
struct parcel {
    struct msghdr message;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void wrap(struct parcel *parcel, struct rt_baton *baton)
{
    *parcel = (struct parcel){.part = {baton, sizeof *baton}};
    parcel->message = (struct msghdr){.msg_iov = &parcel->part,
                                      .msg_iovlen = 1,
                                      .msg_control = parcel->control,
                                      .msg_controllen = sizeof parcel->control};
}

static void pass_baton(int channel, struct rt_baton *baton)
{
    struct parcel parcel;
    wrap(&parcel, baton);
    struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof baton->fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &baton->fd, sizeof baton->fd);
    sendmsg(channel, &parcel.message, MSG_NOSIGNAL);
}

static bool take_baton(int channel, struct rt_baton *baton)
{
    struct parcel parcel;
    wrap(&parcel, baton);
    rt_close(&baton->fd);
    bool has_come = recvmsg(channel, &parcel.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == sizeof *baton &&
                    CMSG_FIRSTHDR(&parcel.message);
    baton->fd = -1;
    if (has_come)
        memcpy(&baton->fd, CMSG_DATA(CMSG_FIRSTHDR(&parcel.message)), sizeof baton->fd);
    return has_come;
}

/* Returns its exit status. */
static int await_recorder(pid_t pid, bool *was_signalled)
{
    struct rt_launch recorder = {.pid = pid, .channel = -1};
    rt_bystander_start(&recorder.bystander);
    for (bool has_exited = false; !has_exited;) {
        has_exited = rt_launch_poll(&recorder);
        for (int number = rt_signals_wait(has_exited ? 0 : RT_SECOND); number; number = rt_signals_wait(0)) {
            *was_signalled |= number != SIGCHLD;
            if (number != SIGCHLD)
                rt_launch_signal(&recorder, number);
        }
    }
    return rt_launch_status(&recorder);
}

int rt_repeat_run(const struct rt_settings *settings)
{
    struct rt_baton baton = {.fd = -1};
    sigset_t original;
    signal(SIGCHLD, SIG_DFL);
    rt_signals_block(&original);
    int status = 0;
    for (bool is_over = false; !is_over;) {
        int channel[2] = {-1, -1};
        baton.run++;
        pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) ? -1 : fork();
        if (pid == 0) {
            close(channel[0]);
            sigprocmask(SIG_SETMASK, &original, NULL);
            status = rt_recording_run(settings, &baton);
            if (baton.fd >= 0)
                pass_baton(channel[1], &baton);
            exit(status);
        }
        if (pid < 0)
            rt_say("can't start a recorder: %s", strerror(errno));
        status = pid < 0 ? RT_STATUS_FAILED : await_recorder(pid, &is_over);
        uint64_t run = baton.run;
        is_over |= status || run == settings->repeat || !take_baton(channel[0], &baton);
        if (is_over && run < settings->repeat)
            rt_say("stopped at run %s of %s", rt_format_count(run).text,
                   rt_format_count(settings->repeat).text);
        rt_close(&channel[0]);
        rt_close(&channel[1]);
    }
    rt_close(&baton.fd);
    return status;
}
