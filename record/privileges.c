#include "privileges.h"

#include "fail.h"
#include "units.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CAPABILITY(number) (UINT64_C(1) << (number))

static const uint64_t needed = CAPABILITY(CAP_SYS_PTRACE) |      /* the target's memory */
                               CAPABILITY(CAP_DAC_READ_SEARCH) | /* its files under /proc */
                               CAPABILITY(CAP_BPF) |             /* adding a process to the sampler */
                               CAPABILITY(CAP_PERFMON) | /* a timer for a processor that comes online */
                               CAPABILITY(CAP_KILL);     /* passing a signal on to the command */

static const uint64_t on_files = CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_DAC_READ_SEARCH);

static struct {
    bool can_switch;
    uint64_t for_recording;
    uint64_t for_files;
} kept;

static bool read_id(const char *variable, uint32_t *id)
{
    const char *text = getenv(variable);
    uint64_t value = 0;
    bool is_valid = text && rt_parse_count(text, &value) && value < UINT32_MAX;
    *id = (uint32_t)value;
    return is_valid;
}

/* Returns 1 if there was such a user, who is then in `*account` if they have one. */
static int become_invoker(const struct passwd **account, struct rt_error *error)
{
    uint32_t uid;
    uint32_t gid;
    if (geteuid() != 0 || !read_id("SUDO_UID", &uid) || !uid)
        return 0;
    *account = getpwuid(uid);
    if (!read_id("SUDO_GID", &gid))
        gid = *account ? (*account)->pw_gid : uid;
    if ((*account ? initgroups((*account)->pw_name, gid) : setgroups(0, NULL)) || setresgid(gid, gid, gid) ||
        setresuid(uid, uid, uid))
        return rt_fail(error, -EPERM, "can't become user %u, who ran sudo: %s; unset SUDO_UID to stay root",
                       uid, strerror(errno));
    return 1;
}

int rt_privileges_give_up(struct rt_error *error)
{
    const struct passwd *account = NULL;
    int result = become_invoker(&account, error);
    if (account) {
        setenv("HOME", account->pw_dir, 1);
        setenv("USER", account->pw_name, 1);
        setenv("LOGNAME", account->pw_name, 1);
    }
    return result < 0 ? result : 0;
}

int rt_privileges_set_aside(struct rt_error *error)
{
    const struct passwd *account;
    prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
    int result = become_invoker(&account, error);
    return result < 0 ? result : 0;
}

static int set_capabilities(uint64_t effective, uint64_t permitted)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{(uint32_t)effective, (uint32_t)permitted},
                                             {(uint32_t)(effective >> 32), (uint32_t)(permitted >> 32)}};
    return (int)syscall(SYS_capset, &header, sets);
}

int rt_privileges_keep_least(bool needs_admin, bool needs_leases, bool makes_files, struct rt_error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{0}};
    long result = syscall(SYS_capget, &header, sets);
    uint64_t held = sets[0].permitted | (uint64_t)sets[1].permitted << 32;
    if (!result && !held)
        return 0;
    /* Some containers grant BPF only by way of CAP_SYS_ADMIN. */
    kept.for_recording =
        held & ((held & CAPABILITY(CAP_BPF)) && !needs_admin ? needed : needed | CAPABILITY(CAP_SYS_ADMIN));
    kept.for_recording |= needs_leases ? held & CAPABILITY(CAP_LEASE) : 0;
    kept.for_files = makes_files ? sets[0].effective & on_files : 0;
    kept.can_switch = makes_files;
    if (result || set_capabilities(kept.for_recording, kept.for_recording | kept.for_files) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return rt_fail(error, -EPERM, "can't drop the privileges that recording doesn't need: %s",
                       strerror(errno));
    return 0;
}

void rt_privileges_for_files(bool is_on)
{
    if (kept.can_switch)
        set_capabilities(is_on ? kept.for_files : kept.for_recording, kept.for_recording | kept.for_files);
}
