#include "trace/preload.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "trace/doorbell.h"

#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    enum rt_trace_kind kind;
    const char *file;
} agents[] = {
    {RT_TRACE_CALLS, "rtrace_calls.so"},
    {RT_TRACE_MALLOC, "rtrace_malloc.so"},
};

struct file_start {
    char bytes[4096];
    size_t size;
};

static bool read_if_program(const char *path, struct file_start *start)
{
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || access(path, X_OK))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = fd < 0 ? 0 : rt_read_some(fd, start->bytes, sizeof start->bytes - 1);
    start->size = size > 0 ? (size_t)size : 0;
    rt_close(&fd);
    return true;
}

/* Of the file that execvp would run. */
static void read_start(const char *command, struct file_start *start)
{
    *start = (struct file_start){0};
    if (strchr(command, '/')) {
        read_if_program(command, start);
        return;
    }
    for (const char *folder = getenv("PATH"); folder; folder = strchr(folder, ':')) {
        folder += *folder == ':';
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", (int)strcspn(folder, ":"), folder, command);
        if (read_if_program(path, start))
            return;
    }
}

static bool is_evidently_ruby(const char *command)
{
    const char *name = strrchr(command, '/') ? strrchr(command, '/') + 1 : command;
    if (strncmp(name, "ruby", 4) == 0 && !name[4 + strspn(name + 4, "0123456789.-")])
        return true;
    struct file_start start;
    read_start(command, &start);
    start.bytes[strcspn(start.bytes, "\n")] = '\0';
    return strncmp(start.bytes, "#!", 2) == 0 && strstr(start.bytes, "ruby");
}

bool rt_command_is_static(const char *command)
{
    struct file_start start;
    read_start(command, &start);
    Elf64_Ehdr header;
    memcpy(&header, start.bytes, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phoff > start.size || header.e_phnum > (start.size - header.e_phoff) / sizeof(Elf64_Phdr))
        return false;
    for (size_t index = 0; index < header.e_phnum; index++) {
        Elf64_Phdr segment;
        memcpy(&segment, start.bytes + header.e_phoff + index * sizeof segment, sizeof segment);
        if (segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

static int preload(const char *file, struct rt_error *error)
{
    struct rt_buffer path = {0};
    int result = rt_agent_folder(&path, error);
    rt_buffer_printf(&path, "/%s", file);
    const char *text = rt_buffer_string(&path);
    if (!result && access(text, R_OK))
        result = rt_fail(error, -ENOENT, "can't read the agent, %s: %s", text, strerror(errno));
    /* LD_PRELOAD has no quoting, but a bare name is looked for in LD_LIBRARY_PATH. */
    bool is_set = true;
    if (!result && strchr(text, ' ')) {
        *strrchr(path.bytes, '/') = '\0';
        is_set = rt_set_joined("LD_LIBRARY_PATH", getenv("LD_LIBRARY_PATH"), ':', text);
        text = file;
    }
    /* Ours come first, or a preloaded allocator would hide the hooks on malloc.
     * AddressSanitizer refuses to start unless it is the first library, though it works under ours. */
    if (!result && !(is_set && rt_set_joined("LD_PRELOAD", text, ':', getenv("LD_PRELOAD")) &&
                     rt_set_joined("ASAN_OPTIONS", "verify_asan_link_order=0", ':', getenv("ASAN_OPTIONS"))))
        result = rt_fail_memory(error);
    rt_buffer_free(&path);
    return result;
}

int rt_preload_set_environment(const struct rt_settings *settings, struct rt_error *error)
{
    unsigned kinds = settings->trace;
    if (settings->paused || is_evidently_ruby(settings->command[0]))
        kinds &= ~RT_TRACE_CALLS;
    int result = 0;
    for (size_t index = 0; !result && index < RT_COUNT(agents); index++)
        if (kinds & agents[index].kind)
            result = preload(agents[index].file, error);
    return result;
}
