/* Prints fib(N), and the nanoseconds that it took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static __attribute__((noinline)) long fib(long number)
{
    return number < 2 ? number : fib(number - 1) + fib(number - 2);
}

int main(int argc, char **argv)
{
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    long result = fib(argc > 1 ? strtol(argv[1], NULL, 10) : 10);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld %ld\n", result, (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
    return 0;
}
