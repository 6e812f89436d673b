#include "kernel/functions/glob.h"

#include "fail.h"
#include "wildcards.h"

#include <string.h>

static bool matches(const char *pattern, size_t pattern_size, const char *text, size_t size)
{
    return rt_wildcards_match(pattern, pattern_size, text, size, RT_STAR_AND_QUESTION_MARK);
}

int rt_glob_parse(const char *text, struct rt_glob *glob, struct rt_error *error)
{
    *glob = (struct rt_glob){text, *text == ':' && text[1] ? text + 1 : NULL, "*"};
    if (glob->file)
        return 0;
    size_t name_size = strcspn(text, " [],:");
    const char *module = text + name_size + strspn(text + name_size, " ");
    size_t module_size = *module == '[' ? strcspn(++module, " [],") : 0;
    bool is_valid = module_size ? strcmp(module + module_size, "]") == 0 : name_size && !text[name_size];
    if (!is_valid || name_size >= RT_GLOB_LIMIT || module_size >= RT_GLOB_LIMIT)
        return rt_fail(error, -EINVAL,
                       "'%.300s' is no glob of kernel functions: give NAME, 'NAME [MODULE]', '[MODULE]' or "
                       ":FILE, and repeat the option for more",
                       text);
    if (name_size)
        memcpy(glob->name, text, name_size);
    /* modprobe takes either, and the kernel has only the second. */
    for (size_t index = 0; index < module_size; index++)
        glob->module[index] = (char)(module[index] == '-' ? '_' : module[index]);
    return 0;
}

static bool is_in_module(const char *pattern, const char *module)
{
    if (!*pattern)
        return true;
    return module ? matches(pattern, strlen(pattern), module, strlen(module))
                  : strcmp(pattern, "kernel") == 0 || strcmp(pattern, "vmlinux") == 0;
}

bool rt_glob_matches(const struct rt_glob *glob, const char *name, const char *module)
{
    if (glob->file || !is_in_module(glob->module, module))
        return false;
    size_t pattern_size = strlen(glob->name);
    size_t base_size = strcspn(name, ".");
    return matches(glob->name, pattern_size, name, base_size) ||
           (name[base_size] && matches(glob->name, pattern_size, name, strlen(name)));
}

bool rt_glob_list_has(const char *list, const char *name)
{
    size_t size = strcspn(name, ".");
    for (size_t length; (length = strcspn(list, " ")); list += length + (list[length] == ' '))
        if (matches(list, length, name, size))
            return true;
    return false;
}
