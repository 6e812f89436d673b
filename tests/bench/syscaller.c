/* For each line of input, makes that many calls of getppid and prints the nanoseconds that each took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(void)
{
    char line[32];
    while (fgets(line, sizeof line, stdin)) {
        long count = strtol(line, NULL, 10);
        double start = now();
        for (long index = 0; index < count; index++)
            (void)getppid();
        if (printf("%f\n", (now() - start) / (double)count) < 0 || fflush(stdout))
            return 1;
    }
    return 0;
}
