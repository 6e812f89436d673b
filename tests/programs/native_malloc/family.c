/* Calls each function of the malloc family from a function of its own, and checks that each behaves as it
 * should. The argument says how it ends. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

static void *volatile kept[32];
static size_t kept_count;
static volatile size_t too_much = SIZE_MAX / 2;

static void check(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "wrong: %s\n", what);
        _exit(1);
    }
}

static void *keep(void *block, size_t alignment)
{
    check(block && (uintptr_t)block % alignment == 0, "alignment");
    return kept[kept_count++] = block;
}

static SEPARATE void by_malloc(void)
{
    errno = EDOM;
    for (int round = 0; round < 1000; round++) {
        free(keep(malloc(100), 16));
        kept_count--;
    }
    keep(malloc(7), 8);
    check(errno == EDOM, "errno after a success");
    check(!(kept[kept_count] = malloc(too_much)) && errno == ENOMEM, "errno after a failure");
}

static SEPARATE void by_calloc(void)
{
    check(!((volatile char *)keep(calloc(30, 10), 16))[299], "zeros");
    check(!(kept[kept_count] = calloc(too_much, 4)), "an overflow");
}

static SEPARATE void by_realloc(void)
{
    keep(realloc(NULL, 50), 16);
    keep(realloc(kept[--kept_count], 500000), 16);
    check(!realloc(kept[kept_count - 1], too_much), "a realloc that fails");
    keep(malloc(9), 8);
    keep(realloc(kept[--kept_count], 20), 16);
    free(kept[--kept_count]);
}

static SEPARATE void by_reallocarray(void)
{
    keep(reallocarray(NULL, 6, 100), 16);
    check(!(kept[kept_count] = reallocarray(NULL, too_much, 4)) && errno == ENOMEM, "an overflow");
}

static SEPARATE void by_alignment(void)
{
    void *block = NULL;
    check(posix_memalign(&block, 3, 8) == EINVAL && !posix_memalign(&block, 256, 1000), "posix_memalign");
    keep(block, 256);
    keep(aligned_alloc(512, 1024), 512);
    keep(memalign(1024, 2000), 1024);
    keep(valloc(4000), 4096);
    keep(pvalloc(8000), 4096);
}

static SEPARATE void by_strdup(void)
{
    keep(strdup("twelve bytes"), 8);
}

static SEPARATE void in_child(void)
{
    free(kept[0]);
    keep(malloc(77), 16);
    _exit(0);
}

static SEPARATE void after_exec(void)
{
    keep(malloc(55), 16);
}

static __attribute__((constructor)) void before_main(void)
{
    keep(malloc(11), 8);
}

static __attribute__((destructor)) void after_main(void)
{
    free(kept[0]);
}

int main(int count, char **arguments)
{
    const char *ending = count > 1 ? arguments[1] : "";
    if (strcmp(ending, "again") == 0) {
        after_exec();
        return 0;
    }
    by_malloc();
    by_calloc();
    by_realloc();
    by_reallocarray();
    by_alignment();
    by_strdup();
    if (strcmp(ending, "fork") == 0 && fork() == 0)
        in_child();
    wait(NULL);
    if (strcmp(ending, "exec") == 0)
        execl(arguments[0], arguments[0], "again", (char *)NULL);
    if (strcmp(ending, "_exit") == 0)
        _exit(0);
    if (strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    return 0;
}
