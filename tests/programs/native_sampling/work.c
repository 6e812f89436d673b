/* Native programs for the sampler, chosen by the first argument. Each prints what its own clocks measured. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* They are built without tail calls, and without clones. */
#define FRAME __attribute__((noinline))

static volatile unsigned long sink;

static double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static FRAME double burn(double seconds)
{
    double start = seconds_of(CLOCK_THREAD_CPUTIME_ID);
    double used = 0;
    while (used < seconds) {
        for (int step = 0; step < 100000; step++)
            sink++;
        used = seconds_of(CLOCK_THREAD_CPUTIME_ID) - start;
    }
    return used;
}

static FRAME double light(void)
{
    return burn(0.01);
}

static FRAME double heavy(void)
{
    return burn(0.03);
}

static int shares(void)
{
    double totals[2] = {0};
    for (int round = 0; round < 25; round++) {
        totals[0] += light();
        totals[1] += heavy();
    }
    printf("{\"light\": %f, \"heavy\": %f}\n", totals[0], totals[1]);
    return 0;
}

static FRAME void *sleeper(void *unused)
{
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL); /* so that it is seen before it has its name */
    pthread_setname_np(pthread_self(), "sleeper");
    nanosleep(&(struct timespec){.tv_nsec = 750000000}, NULL);
    sink++;
    return unused;
}

static FRAME void *spinner(void *pipe_end)
{
    pthread_setname_np(pthread_self(), "spinner");
    burn(0.8);
    close(*(int *)pipe_end);
    return NULL;
}

static FRAME void *reader(void *pipe_end)
{
    char byte;
    pthread_setname_np(pthread_self(), "reader");
    sink += (unsigned long)read(*(int *)pipe_end, &byte, 1);
    return NULL;
}

static int states(void)
{
    int ends[2];
    pthread_t threads[3];
    if (pipe(ends))
        return 1;
    pthread_create(&threads[0], NULL, sleeper, NULL);
    pthread_create(&threads[1], NULL, spinner, &ends[1]);
    pthread_create(&threads[2], NULL, reader, &ends[0]);
    for (int index = 0; index < 3; index++)
        pthread_join(threads[index], NULL);
    return 0;
}

static FRAME void *brief(void *unused)
{
    burn(0.003);
    return unused;
}

static int short_threads(void)
{
    for (int round = 0; round < 250; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, brief, NULL);
        pthread_join(thread, NULL);
    }
    printf("%f\n", seconds_of(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}

/* Most of each frame is never touched. */
static FRAME void descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile char room[20000];
    room[0] = 1;
    if (depth)
        descend(depth - 1);
    else
        burn(0.25);
    sink += (unsigned long)room[0];
}

static FRAME int read_zeros(void)
{
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    while (seconds_of(CLOCK_THREAD_CPUTIME_ID) < 0.5)
        if (read(fd, zeros, sizeof zeros) < 0)
            return 1;
    return close(fd);
}

/* A wait that the kernel doesn't restart after a stop. */
static int interruptions(void)
{
    int waiter = epoll_create1(0);
    int count = 0;
    struct epoll_event event;
    for (double end = seconds_of(CLOCK_MONOTONIC) + 1.5; seconds_of(CLOCK_MONOTONIC) < end;)
        count +=
            epoll_pwait2(waiter, &event, 1, &(struct timespec){.tv_nsec = 1000}, NULL) < 0 && errno == EINTR;
    printf("%d\n", count);
    return 0;
}

static int forks(void)
{
    pid_t child = fork();
    for (int round = 0; round < 20; round++)
        child ? light() : heavy();
    return child && waitpid(child, NULL, 0) != child;
}

/* The child lingers in its parent's memory for long enough to be recorded there. */
static int vforks(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (!child) {
        burn(0.2); // NOLINT(clang-analyzer-unix.Vfork)
        execl("/proc/self/exe", "second", "deep", "1", NULL);
        _exit(1);
    }
    return waitpid(child, NULL, 0) != child;
}

static FRAME void *late(void *unused)
{
    static void *volatile block;
    block = malloc(1000);
    nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
    return block ? unused : NULL;
}

static FRAME void *heir(void *unused)
{
    pthread_t threads[30];
    burn(0.3);
    for (int index = 0; index < 30; index++)
        pthread_create(&threads[index], NULL, late, NULL);
    return unused;
}

/* The process outlives its main thread, and then the next. */
static int main_exits(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, heir, NULL);
    pthread_exit(NULL);
}

static FRAME void *linger(void *unused)
{
    pause();
    return unused;
}

static int lingers(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, linger, NULL);
    pthread_exit(NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } parts[] = {{"shares", shares},
                 {"states", states},
                 {"short_threads", short_threads},
                 {"zeros", read_zeros},
                 {"interruptions", interruptions},
                 {"forks", forks},
                 {"main_exits", main_exits},
                 {"lingers", lingers},
                 {"vforks", vforks}};
    if (argc == 3) {
        descend((int)strtol(argv[2], NULL, 10));
        return 0;
    }
    int status = 2;
    for (size_t index = 0; argc == 2 && index < sizeof parts / sizeof *parts; index++)
        if (strcmp(argv[1], parts[index].name) == 0)
            status = parts[index].run();
    return status;
}
