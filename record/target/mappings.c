#include "target/mappings.h"

#include "io.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAP_LIMIT = 64 << 20
};

static const char *next_field(const char *field)
{
    field += strcspn(field, " ");
    return field + strspn(field, " ");
}

/* A line is "start-end permissions offset device inode path". */
static bool parse_mapping(const char *line, struct rt_mapping *mapping)
{
    const char *permissions = next_field(line);
    const char *offset = next_field(permissions);
    const char *inode = next_field(next_field(offset));
    mapping->path = next_field(inode);
    if (!*inode)
        return false;
    char *dash;
    mapping->range.start = strtoull(line, &dash, 16);
    mapping->range.end = strtoull(dash + 1, NULL, 16);
    mapping->offset = strtoull(offset, NULL, 16);
    mapping->inode = strtoull(inode, NULL, 10);
    mapping->is_executable = permissions[2] == 'x';
    return true;
}

static int visit_mappings(const struct rt_handle *process, bool only_files,
                          int (*visit)(void *context, const struct rt_mapping *mapping), void *context)
{
    struct rt_buffer map = {0};
    int result = rt_read_file(process->member_directory, "maps", MAP_LIMIT, &map);
    rt_buffer_put_byte(&map, 0);
    char *rest = map.failed ? NULL : map.bytes;
    struct rt_mapping mapping;
    for (char *line; !result && (line = strsep(&rest, "\n"));)
        if (parse_mapping(line, &mapping) && (!only_files || *mapping.path == '/'))
            result = visit(context, &mapping);
    rt_buffer_free(&map);
    return result;
}

int rt_mappings_each(const struct rt_handle *process,
                     int (*visit)(void *context, const struct rt_mapping *mapping), void *context)
{
    return visit_mappings(process, true, visit, context);
}

int rt_mappings_each_of_all(const struct rt_handle *process,
                            int (*visit)(void *context, const struct rt_mapping *mapping), void *context)
{
    return visit_mappings(process, false, visit, context);
}
