#include "target/own_filters.h"

#include "io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

/* The count follows the mode, where there is one. */
static void take_line(const char *line, uint64_t *count)
{
    const char *value = strchr(line, '\t');
    if (value && (strncmp(line, "Seccomp:", 8) == 0 || strncmp(line, "Seccomp_filters:", 16) == 0))
        *count = strtoull(value, NULL, 10);
}

uint64_t rt_own_filter_count(void)
{
    int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    char piece[256];
    char line[40];
    size_t size = 0;
    uint64_t count = 0;
    for (ssize_t got; fd >= 0 && (got = rt_read_some(fd, piece, sizeof piece)) > 0;) {
        for (const char *byte = piece; byte < piece + got; byte++) {
            line[size] = '\0';
            if (*byte == '\n') {
                take_line(line, &count);
                size = 0;
            } else if (size + 1 < sizeof line) {
                line[size++] = *byte;
            }
        }
    }
    rt_close(&fd);
    return count;
}
