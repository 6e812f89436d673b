/* Trace events as tracefs describes them. Nothing in it is ever written. */
#include "kernel/probes/tracepoints.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FORMAT_LIMIT = 64 << 10
};

int rt_tracefs_open(void)
{
    /* Not under debugfs, where merely looking would mount it. */
    return open("/sys/kernel/tracing/events", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static DIR *open_folder(int at, const char *path)
{
    int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        rt_close(&fd);
    return folder;
}

static const char *next_match(DIR *folder, const char *glob)
{
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_type == DT_DIR && *entry->d_name != '.' && rt_probe_glob_matches(glob, entry->d_name))
            return entry->d_name;
    return NULL;
}

int rt_tracefs_each(int events, const struct rt_probe_spec *spec,
                    int (*visit)(void *context, const char *path), void *context)
{
    int result = 0;
    DIR *categories = open_folder(events, ".");
    for (const char *category;
         !result && (category = next_match(categories, spec->group ? spec->group : "*"));) {
        /* Those are the tracer's own records. */
        DIR *names = strcmp(category, "ftrace") == 0 ? NULL : open_folder(events, category);
        for (const char *name; !result && (name = next_match(names, spec->name));) {
            char path[2 * NAME_MAX + 2];
            snprintf(path, sizeof path, "%s/%s", category, name);
            result = visit(context, path);
        }
        if (names)
            closedir(names);
    }
    if (categories)
        closedir(categories);
    return result;
}

static unsigned long number_after(const char *line, const char *key)
{
    const char *found = strstr(line, key);
    return found ? strtoul(found + strlen(key), NULL, 10) : 0;
}

/* A system call's characters may as well be a buffer, as those of write are. */
static bool is_path_or_name(const char *type, const char *name)
{
    return strcmp(type, "const char *") == 0 && (strstr(name, "name") || strstr(name, "path"));
}

/* Its arguments are all stored as unsigned longs, whatever they were. */
static struct rt_probe_argument describe_syscall_field(const char *type, const char *name, bool is_signed)
{
    if (is_path_or_name(type, name))
        return rt_probe_argument_of(name, RT_FORM_STRING, 8);
    if (strchr(type, '*'))
        return rt_probe_argument_of(name, RT_FORM_HEXADECIMAL, 8);
    if (strcmp(type, "int") == 0 || strcmp(type, "pid_t") == 0)
        return rt_probe_argument_of(name, RT_FORM_SIGNED, 4);
    if (strcmp(type, "unsigned int") == 0 || strcmp(type, "umode_t") == 0)
        return rt_probe_argument_of(name, RT_FORM_UNSIGNED, *type == 'u' && type[1] == 'm' ? 2 : 4);
    return rt_probe_argument_of(name, is_signed ? RT_FORM_SIGNED : RT_FORM_WORD, 8);
}

/* "field:const char * filename;	offset:24;	size:8;	signed:0;" */
static void add_field(char *type, bool is_syscall, struct rt_probe_site *site)
{
    unsigned long offset = number_after(type, "offset:");
    unsigned long size = number_after(type, "size:");
    bool is_signed = number_after(type, "signed:");
    type[strcspn(type, ";")] = '\0';
    char *bracket = *type && type[strlen(type) - 1] == ']' ? strrchr(type, '[') : NULL;
    if (bracket)
        *bracket = '\0';
    char *name = strrchr(type, ' ');
    if (!name || !size || offset > UINT16_MAX || rt_probe_glob_matches(" common_*", name) ||
        strcmp(name, " __syscall_nr") == 0)
        return;
    *name++ = '\0';
    /* Newer kernels add copies of a system call's strings to its event, but hand BPF only the arguments. */
    if (is_syscall && strstr(type, "_loc "))
        return;
    struct rt_probe_fetch fetch = {.base = (uint16_t)offset, .flags = is_syscall ? 0 : RT_FETCH_IN_KERNEL};
    struct rt_probe_argument argument = rt_probe_argument_of(name, RT_FORM_STRING, 8);
    if (strcmp(type, "__data_loc char[]") == 0) {
        /* Its lower half is the offset of the string. */
        fetch.base_size = 2;
        fetch.flags |= RT_FETCH_IN_CONTEXT;
    } else if (bracket && strcmp(type, "char") == 0) {
        fetch.displacement = (int64_t)offset;
        fetch.string_size = (uint16_t)RT_MIN(size, UINT16_MAX - 1);
        fetch.flags |= RT_FETCH_IN_CONTEXT;
    } else if (bracket || size > 8 || strstr(type, "_loc ")) {
        return;
    } else {
        enum rt_argument_form form = strchr(type, '*') ? RT_FORM_HEXADECIMAL
                                     : is_signed       ? RT_FORM_SIGNED
                                     : size == 8       ? RT_FORM_WORD
                                                       : RT_FORM_UNSIGNED;
        fetch.base_size = (uint8_t)size;
        argument = is_syscall ? describe_syscall_field(type, name, is_signed)
                              : rt_probe_argument_of(name, form, (unsigned)size);
    }
    rt_probe_site_add_argument(site, argument, fetch);
}

static void parse_format(char *format, bool is_syscall, struct rt_probe_site *site)
{
    site->event_id = number_after(format, "\nID: ");
    for (char *line; (line = strsep(&format, "\n"));)
        if (strncmp(line, "\tfield:", strlen("\tfield:")) == 0)
            add_field(line + strlen("\tfield:"), is_syscall, site);
}

int rt_tracefs_describe(int events, const char *path, struct rt_probe_site *site, struct rt_error *error)
{
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s/format", path);
    struct rt_buffer format = {0};
    int result = rt_read_file(events, file, FORMAT_LIMIT, &format);
    rt_buffer_put_byte(&format, 0);
    if (!result && !format.failed)
        parse_format(format.bytes, rt_probe_glob_matches("syscalls/*", path), site);
    rt_buffer_free(&format);
    if (!site->event_id)
        return rt_fail(error, -EIO, "can't read tracefs's %s: %s", file, strerror(result ? -result : EINVAL));
    return 0;
}
