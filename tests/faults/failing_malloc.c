/* Makes allocations fail, in a program and in its libraries. They count from 1, from when this library
 * starts. RT_FAIL_FIRST, RT_FAIL_LAST   the ones that fail RT_FAIL_COUNT                 a file that is told
 * at exit how many there were */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_ulong count;
static unsigned long first, last;

static unsigned long setting(const char *name)
{
    const char *value = getenv(name);
    return value ? strtoul(value, NULL, 10) : 0;
}

__attribute__((constructor)) static void start(void)
{
    count = 0;
    first = setting("RT_FAIL_FIRST");
    last = setting("RT_FAIL_LAST");
}

__attribute__((destructor)) static void report(void)
{
    unsigned long total = count;
    const char *path = getenv("RT_FAIL_COUNT");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%lu\n", total);
        fclose(file);
    }
}

static bool fails(void)
{
    unsigned long number = ++count;
    if (number < first || number > last)
        return false;
    errno = ENOMEM;
    return true;
}

#define NEXT(name)                 \
    static __typeof__(name) *next; \
    if (!next)                     \
    next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

void *malloc(size_t size)
{
    NEXT(malloc);
    return fails() ? NULL : next(size);
}

void *calloc(size_t items, size_t size)
{
    NEXT(calloc);
    return fails() ? NULL : next(items, size);
}

void *realloc(void *block, size_t size)
{
    NEXT(realloc);
    return fails() ? NULL : next(block, size);
}
