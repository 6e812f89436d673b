#include "trace/preload.h"

#include "budget.h"
#include "fail.h"
#include "program_file.h"
#include "trace/doorbell.h"

#include <stdlib.h>
#include <unistd.h>

static const struct {
    enum rt_trace_kind kind;
    const char *file;
} agents[] = {
    {RT_TRACE_CALLS, "rtrace_calls.so"},
    {RT_TRACE_MALLOC, "rtrace_malloc.so"},
};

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
    if (settings->paused || rt_command_is_ruby(settings->command[0]))
        kinds &= ~RT_TRACE_CALLS;
    int result = 0;
    for (size_t index = 0; !result && index < RT_COUNT(agents); index++)
        if (kinds & agents[index].kind)
            result = preload(agents[index].file, error);
    return result;
}
