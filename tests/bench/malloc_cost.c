/* Prints the nanoseconds of processor time that a malloc and a free of 16 bytes take, through whatever is
 * preloaded and straight from glibc. The two take turns, and the median counts. The argument is the number of
 * pairs in a turn. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    TURNS = 41
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static double measure(const char *allocator, const char *releaser, long pairs)
{
    void *(*allocate)(size_t) = __extension__(void *(*)(size_t)) dlsym(RTLD_DEFAULT, allocator);
    void (*release)(void *) = __extension__(void (*)(void *)) dlsym(RTLD_DEFAULT, releaser);
    double start = now();
    for (long pair = 0; pair < pairs; pair++)
        release(allocate(16));
    return (now() - start) / (double)pairs;
}

static int compare(const void *first, const void *second)
{
    return *(const double *)first < *(const double *)second ? -1 : 1;
}

int main(int count, char **arguments)
{
    long pairs = count > 1 ? strtol(arguments[1], NULL, 10) : 1000000;
    double hooked[TURNS];
    double plain[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        hooked[turn] = measure("malloc", "free", pairs);
        plain[turn] = measure("__libc_malloc", "__libc_free", pairs);
    }
    qsort(hooked, TURNS, sizeof *hooked, compare);
    qsort(plain, TURNS, sizeof *plain, compare);
    printf("%.1f %.1f\n", hooked[TURNS / 2], plain[TURNS / 2]);
    return 0;
}
