/* The name of a file that the recorder makes. It needs no allocation, so a flight recorder that has run out
 * of memory can still write its dump. Zeroed is empty. */
#ifndef RT_PATH_H
#define RT_PATH_H

#include <limits.h>
#include <stddef.h>

struct rt_path {
    /* A name that had to be cut is still too long for the kernel, which refuses it. */
    char text[PATH_MAX + 1];
};

void rt_path_append(struct rt_path *path, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The length up to and with the last slash. */
size_t rt_path_folder_size(const struct rt_path *path);

static inline void rt_path_clear(struct rt_path *path)
{
    *path->text = '\0';
}

#endif
