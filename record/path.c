#include "path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void rt_path_append(struct rt_path *path, const char *format, ...)
{
    size_t size = strlen(path->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path->text + size, sizeof path->text - size, format, arguments);
    va_end(arguments);
}

size_t rt_path_folder_size(const struct rt_path *path)
{
    const char *slash = strrchr(path->text, '/');
    return slash ? (size_t)(slash + 1 - path->text) : 0;
}
