#include "kernel/outsiders.h"

#include "units.h"

#include <dirent.h>
#include <limits.h>

void rt_outsiders_admit_rubies(struct rt_programs *programs)
{
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        uint64_t pid;
        if (!rt_parse_count(entry->d_name, &pid) || pid > INT_MAX)
            continue;
        struct rt_handle handle;
        if (!rt_handle_open(&handle, (pid_t)pid, NULL) && rt_handle_is_named_ruby(&handle))
            rt_programs_admit(programs, &handle, &(struct rt_member){.is_outsider = 1}, 0);
        rt_handle_close(&handle);
    }
    if (processes)
        closedir(processes);
}
