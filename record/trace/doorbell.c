#include "trace/doorbell.h"

#include "console.h"
#include "fail.h"
#include "io.h"
#include "target/own_filters.h"
#include "units.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    RINGS_AT_ONCE = 64
};

static uint64_t ring_count;

int rt_agent_folder(struct rt_buffer *folder, struct rt_error *error)
{
    char program[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", program, sizeof program - 1);
    program[size > 0 ? size : 0] = '\0';
    for (int level = 0; level < 2 && strrchr(program, '/'); level++)
        *strrchr(program, '/') = '\0';
    rt_buffer_printf(folder, "%s/lib/rtrace/" RT_AGENT_FILE, program);
    if (access(rt_buffer_string(folder), R_OK))
        return rt_fail(
            error, -ENOENT,
            "can't read the agent, %s: %s; keep bin/ and lib/rtrace/ side by side, as 'make' builds them",
            rt_buffer_string(folder), strerror(errno));
    folder->size -= strlen("/" RT_AGENT_FILE);
    return 0;
}

const char *rt_doorbell_name(void)
{
    static char name[RT_DOORBELL_SIZE];
    uint64_t words[2] = {rt_now(), (uint64_t)getpid()};
    if (*name)
        return name;
    if (getrandom(words, sizeof words, GRND_NONBLOCK) < 0)
        words[0] = rt_hash(words, sizeof words);
    snprintf(name, sizeof name, "rtrace-1-%016" PRIx64 "%016" PRIx64, words[0], words[1]);
    return name;
}

static int open_named(const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    size_t size = strnlen(name, RT_DOORBELL_SIZE);
    memcpy(address.sun_path + 1, name, size);
    int doorbell = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (doorbell >= 0 && bind(doorbell, (struct sockaddr *)&address,
                              (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + size)) == 0)
        return doorbell;
    int result = rt_errno();
    rt_close(&doorbell);
    return result;
}

int rt_doorbell_open(struct rt_error *error)
{
    int doorbell = open_named(rt_doorbell_name());
    return doorbell >= 0
               ? doorbell
               : rt_fail(error, -EIO, "can't make a local socket for the agent: %s", strerror(-doorbell));
}

/* The name is a target's word, so nothing is sent to it. */
bool rt_doorbell_is_taken(const char name[RT_DOORBELL_SIZE])
{
    int doorbell = strncmp(name, "rtrace-", strlen("rtrace-")) == 0 ? open_named(name) : -EINVAL;
    bool is_taken = doorbell == -EADDRINUSE;
    rt_close(&doorbell);
    return is_taken;
}

bool rt_doorbell_has_rung(int doorbell, uint64_t *gave_up)
{
    int rings = 0;
    for (char byte; rings < RINGS_AT_ONCE && recv(doorbell, &byte, 1, 0) >= 0; rings++)
        *gave_up += byte == RT_RING_GAVE_UP;
    ring_count += (uint64_t)rings;
    return rings > 0;
}

uint64_t rt_doorbell_ring_count(void)
{
    return ring_count;
}

bool rt_set_joined(const char *variable, const char *first, char separator, const char *second)
{
    struct rt_buffer value = {0};
    rt_buffer_put_string(&value, first ? first : "");
    if (value.size && second && *second)
        rt_buffer_put_byte(&value, (uint8_t)separator);
    rt_buffer_put_string(&value, second ? second : "");
    bool is_set = setenv(variable, rt_buffer_string(&value), 1) == 0 && !value.failed;
    rt_buffer_free(&value);
    return is_set;
}

static bool is_open_to_all(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/", folder);
    struct stat status;
    for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
        *slash = '\0';
        if (stat(path, &status) == 0 && !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

static int load_at_start(const char *folder, struct rt_error *error)
{
    if (strchr(folder, ':'))
        return rt_fail(error, -EINVAL, "Ruby's load path can't hold %s, which has a colon; move rtrace",
                       folder);
    if (geteuid() == 0 && !getenv("SUDO_UID") && !is_open_to_all(folder))
        rt_say("warning: other users can't read %s, so a Ruby that the command starts as one of them won't "
               "start; "
               "move rtrace, or unset RUBYOPT for those",
               folder);
    /* RUBYOPT has no quoting. A whole path is safer, since a program may clear RUBYLIB alone. */
    struct rt_buffer option = {0};
    rt_buffer_printf(&option, strpbrk(folder, " \t\n\v\f\r") ? "-r%.0srtrace/boot" : "-r%s/rtrace/boot.rb",
                     folder);
    bool is_set = rt_set_joined("RUBYOPT", rt_buffer_string(&option), ' ', getenv("RUBYOPT")) &&
                  rt_set_joined("RUBYLIB", getenv("RUBYLIB"), ':', folder);
    rt_buffer_free(&option);
    return is_set ? 0 : rt_fail_memory(error);
}

int rt_doorbell_set_environment(const struct rt_settings *settings, struct rt_error *error)
{
    if (!rt_settings_need_agent(settings))
        return 0;
    struct rt_buffer folder = {0};
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    char filters[24];
    snprintf(filters, sizeof filters, "%" PRIu64,
             settings->trust_seccomp ? UINT32_MAX : rt_own_filter_count());
    int result = rt_agent_folder(&folder, error);
    if (!result &&
        !(rt_set_joined(RT_DOORBELL_VARIABLE, rt_doorbell_name(), ':', settings->no_children ? pid : NULL) &&
          setenv(RT_FILTERS_VARIABLE, filters, 1) == 0 &&
          rt_set_joined(RT_AGENT_VARIABLE, rt_buffer_string(&folder), '/', RT_AGENT_FILE)))
        result = rt_fail_memory(error);
    if (!result)
        result = load_at_start(rt_buffer_string(&folder), error);
    rt_buffer_free(&folder);
    return result;
}
