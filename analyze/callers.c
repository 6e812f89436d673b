#include "callers.h"

#include "budget.h"
#include "public_paths.h"

#include <string.h>

#define MOST_FRAMES 256

static bool starts_with(struct rt_text text, const char *start)
{
    return text.size >= strlen(start) && memcmp(text.bytes, start, strlen(start)) == 0;
}

/* In a static program, the library is known only by the names that C reserves for it. */
static bool is_c_library(const struct rt_method *method)
{
    static const char *const modules[] = {"libc.",   "libc-",  "libpthread", "ld-linux",
                                          "ld-musl", "[vdso]", "linux-vdso"};
    struct rt_text directory;
    struct rt_text module = rt_module_split(method->module, &directory);
    for (size_t index = 0; index < RT_COUNT(modules); index++)
        if (starts_with(module, modules[index]))
            return true;
    return starts_with(method->name, "__") || starts_with(method->name, "_IO_");
}

uint32_t rt_find_caller(const struct rt_reader *reader, uint32_t stack)
{
    uint32_t native = 0;
    uint32_t at = stack;
    for (int step = 0; at && step < MOST_FRAMES; step++, at = rt_reader_stack(reader, at).parent) {
        struct rt_method method =
            rt_reader_method(reader, rt_reader_frame(reader, rt_reader_stack(reader, at).frame).method);
        if (method.kind == RT_METHOD_RUBY && !starts_with(method.file, "<internal:"))
            return at;
        if (method.kind == RT_METHOD_MARKER)
            return native ? native : at;
        if (!native && method.kind == RT_METHOD_NATIVE && !is_c_library(&method))
            native = at;
    }
    return native ? native : stack;
}
