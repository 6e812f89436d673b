/* Prints the nanoseconds of CPU time that each call of the collector takes while nobody records, loop and
 * all. */
#include <rtrace/collector.h>

#include <stdio.h>
#include <time.h>

enum {
    CALLS = 20 * 1000 * 1000,
    ROUNDS = 7,
};

static double cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* The barrier keeps the compiler from sharing any of the work between two calls. */
#define MEASURE(name, call)                               \
    do {                                                  \
        double best = 1e9;                                \
        for (int round = 0; round < ROUNDS; round++) {    \
            double start = cpu_time();                    \
            for (int index = 0; index < CALLS; index++) { \
                call;                                     \
                __asm__ volatile("" ::: "memory");        \
            }                                             \
            double each = (cpu_time() - start) / CALLS;   \
            best = each < best ? each : best;             \
        }                                                 \
        printf("%s %f\n", name, best);                    \
    } while (0)

int main(void)
{
    MEASURE("span", rtrace_span_end(rtrace_span_begin("span")));
    MEASURE("mark", rtrace_mark("mark"));
    MEASURE("logf", rtrace_logf("call %d", index));
    MEASURE("counter", rtrace_counter("index", index));
    return 0;
}
