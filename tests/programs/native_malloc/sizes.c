/* Allocates as many bytes in small blocks as in medium and in large ones, in a fixed rhythm that would
 * mislead a regular sampler, and leaks the medium ones. The argument is the number of rounds, of 64 KiB each
 * way. Prints the nanoseconds that a small block took to allocate and free. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SEPARATE __attribute__((noinline))

enum {
    ROUND = 65536,
    SMALL = 16,
    MEDIUM = 4096
};

static void *volatile latest;

static SEPARATE void small(void)
{
    for (int index = 0; index < ROUND / SMALL; index++)
        free(latest = malloc(SMALL));
}

static SEPARATE void medium(void)
{
    for (int index = 0; index < ROUND / MEDIUM; index++)
        latest = malloc(MEDIUM);
}

static SEPARATE void large(void)
{
    free(latest = malloc(ROUND));
    latest = NULL;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int count, char **arguments)
{
    long rounds = count > 1 ? strtol(arguments[1], NULL, 10) : 1;
    double spent = 0;
    for (long round = 0; round < rounds; round++) {
        spent -= now();
        small();
        spent += now();
        medium();
        large();
    }
    printf("%.1f\n", spent / (double)rounds * SMALL / ROUND);
    return 0;
}
