#include "target/own_filters.h"

#include "io.h"

#include <fcntl.h>
#include <string.h>

uint64_t rt_own_filter_count(void)
{
    struct rt_buffer file = {0};
    rt_read_file(AT_FDCWD, "/proc/thread-self/status", 1 << 20, &file);
    const char *line = strstr(rt_buffer_string(&file), "\nSeccomp_filters:\t");
    line = line ? line : strstr(rt_buffer_string(&file), "\nSeccomp:\t");
    uint64_t count = 0;
    for (const char *digit = line ? line + strcspn(line, "\t") + 1 : ""; *digit >= '0' && *digit <= '9';
         digit++)
        count = count * 10 + (uint64_t)(*digit - '0');
    rt_buffer_free(&file);
    return count;
}
