/* Each part makes calls whose stacks are known, through something that could confuse a tracer. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART static __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))
#define UNSEEN static __attribute__((no_instrument_function, noinline))

enum {
    FIRST_RING_WORD = 21 << 10 /* past the orders and the requests */
};

static char **arguments;
static volatile long sink;
static sigjmp_buf landing;
static volatile sig_atomic_t signal_count;

APART void leaf(void)
{
    sink++;
}

INLINED void folded(void)
{
    leaf();
}

APART void work(long count)
{
    for (long index = 0; index < count; index++)
        leaf();
}

/* Its frame covers those that a jump has left behind. */
APART void wide(void)
{
    volatile char room[600];
    room[sink % sizeof room] = 1;
}

APART void eight(long a, long b, long c, long d, long e, long f, long g, long h)
{
    sink += a + b + c + d + e + f + g + h;
}

APART void frames(void)
{
    for (int round = 0; round < 10; round++) {
        eight(sink, sink, sink, sink, sink, sink, sink, sink);
        folded();
        volatile char *room = __builtin_alloca(100 + sink % 5000);
        *room = 1;
        folded();
        wide();
    }
}

APART void *worker(void *count)
{
    work((long)count);
    return NULL;
}

UNSEEN void run_threads(int count, void *(*start)(void *), long argument)
{
    pthread_t list[200];
    for (int index = 0; index < count; index++)
        if (pthread_create(&list[index], NULL, start, (void *)argument))
            abort();
    for (int index = 0; index < count; index++)
        pthread_join(list[index], NULL);
}

APART void threads(void)
{
    run_threads(16, worker, 100000);
}

static pthread_barrier_t all_there;

APART void *guest(void *unused)
{
    pthread_barrier_wait(&all_there);
    leaf();
    return unused;
}

UNSEEN int count_channels(void)
{
    FILE *map = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, map);)
        count += strstr(line, "rtrace-rings") != NULL;
    fclose(map);
    return count;
}

APART void crowd(void)
{
    pthread_barrier_init(&all_there, NULL, 200);
    run_threads(200, guest, 0);
    for (int round = 0; round < 200; round++)
        run_threads(10, worker, 1);
    printf("%d\n", count_channels());
}

INLINED void leap(void)
{
    siglongjmp(landing, 1);
}

APART void dive(int depth)
{
    if (depth)
        dive(depth - 1);
    leap();
}

APART void recurse(int depth)
{
    if (depth == 2 && sigsetjmp(landing, 0))
        return;
    if (depth)
        recurse(depth - 1);
    else
        leap();
    leaf();
}

APART void jumps(void)
{
    for (volatile int round = 0; round < 10; round++) {
        if (!sigsetjmp(landing, 0))
            dive(1);
        wide();
        if (!sigsetjmp(landing, 0))
            leap();
        folded();
        recurse(3);
    }
}

APART void in_handler(void)
{
    signal_count++;
}

APART void handler(int number)
{
    in_handler();
    if (number == SIGUSR2 || number == SIGPROF)
        siglongjmp(landing, 1);
}

UNSEEN void handle(int number, int flags)
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags | SA_RESTART}, NULL);
}

APART void trip(int number)
{
    raise(number);
    leaf();
}

/* The handler's stack lies above the frames that it interrupts. */
APART void alternate(void)
{
    char stack[1 << 16];
    sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL);
    handle(SIGUSR1, SA_ONSTACK);
    handle(SIGUSR2, SA_ONSTACK);
    for (volatile int round = 0; round < 10; round++) {
        trip(SIGUSR1);
        if (!sigsetjmp(landing, 1))
            trip(SIGUSR2);
        wide();
    }
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

UNSEEN void tick(int number, long nanoseconds)
{
    timer_t timer;
    handle(number, 0);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number},
                 &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, nanoseconds}, {0, nanoseconds}}, NULL);
}

/* Nearly all of the time is in the hooks, so that is where most signals land. */
APART void storm(void)
{
    long calls = 0;
    tick(SIGALRM, 50000);
    for (; signal_count < 1000; calls++)
        leaf();
    signal(SIGALRM, SIG_IGN);
    printf("%ld %d\n", calls, signal_count);
}

APART void escapes(void)
{
    if (!sigsetjmp(landing, 1))
        tick(SIGPROF, 100000);
    while (signal_count < 300)
        leaf();
    signal(SIGPROF, SIG_IGN);
    wide();
    printf("%d\n", signal_count);
}

APART void farewell(void *unused)
{
    (void)unused;
    leaf();
}

APART void *quitter(void *key)
{
    pthread_setspecific((pthread_key_t)(long)key, &landing);
    pthread_exit(NULL);
}

APART void *sleeper(void *unused)
{
    work(1000);
    pause();
    return unused;
}

APART void endings(void)
{
    pthread_key_t key;
    pthread_key_create(&key, farewell);
    run_threads(3, quitter, key);
    pthread_t thread;
    pthread_create(&thread, NULL, sleeper, NULL);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
}

APART void become(const char *part)
{
    execl(arguments[0], arguments[0], part, NULL);
}

APART void children(void)
{
    if (!fork()) {
        work(3);
        _exit(0);
    }
    wait(NULL);
    if (!vfork()) {        /* NOLINT(clang-analyzer-security.insecureAPI.vfork): the hazard */
        become("nothing"); /* NOLINT(clang-analyzer-unix.Vfork) */
        _exit(1);
    }
    wait(NULL);
    wide();
    become("crash");
}

APART void nothing(void)
{
}

APART void crash(void)
{
    work(5);
    raise(SIGKILL);
}

/* The two libraries are alike but for their names, and take turns at one address. */
APART void plugins(void)
{
    for (int round = 0; round < 6; round++) {
        void *library = dlopen(arguments[2 + round % 2], RTLD_NOW);
        void (*const *entry)(void) = dlsym(library, "entry");
        (*entry)();
        dlclose(library);
    }
}

APART int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

UNSEEN void unseen_inner(void)
{
    leaf();
    sink++;
}

UNSEEN void unseen_outer(void)
{
    unseen_inner();
    sink++;
}

APART void callbacks(void)
{
    unseen_outer();
    leaf();
    qsort((int[]){2, 1}, 2, sizeof(int), compare);
}

APART void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
}

APART void mixed(void)
{
    for (int round = 0; round < 8; round++) {
        work(100);
        nap();
    }
}

APART void deep(int depth)
{
    if (depth)
        deep(depth - 1);
    sink++;
}

APART void depths(void)
{
    deep(4999);
}

/* Fills its ring while the test has the recorder stopped, and then goes on. */
APART void flood(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
    long changed = 0;
    for (long index = 0; index < 1000000; index++) {
        errno = EDOM;
        leaf();
        changed += errno != EDOM;
    }
    run_threads(8, worker, 1);
    printf("%ld\n", changed);
    fflush(stdout);
    getchar();
    wide();
}

/* Goes on making calls for longer than the agent bears a silent recorder. */
APART void outlast(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
    for (int round = 0; round < 600; round++) {
        for (int index = 0; index < 100; index++)
            leaf();
        usleep(10000);
    }
    puts("done");
}

/* A program with a wild pointer: it overwrites some words of its channel, which the seed chooses. */
APART void scribble(void)
{
    FILE *map = fopen("/proc/self/maps", "r");
    unsigned seed = (unsigned)strtoul(arguments[2], NULL, 10);
    unsigned *channel = NULL;
    for (char line[512]; !channel && fgets(line, sizeof line, map);)
        channel = strstr(line, "rtrace-rings") ? (unsigned *)strtoul(line, NULL, 16) : NULL;
    fclose(map);
    for (int round = 0; channel && round < 200; round++) {
        callbacks();
        for (int count = 0; count < 200; count++)
            channel[FIRST_RING_WORD + rand_r(&seed) % (1 << 16)] =
                (unsigned)rand_r(&seed) >> rand_r(&seed) % 31;
    }
    puts(channel ? "done" : "no channel");
}

#define PART(name)  \
    {               \
#name, name \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {PART(frames), PART(threads),  PART(crowd),   PART(jumps),    PART(alternate),
                 PART(storm),  PART(escapes),  PART(endings), PART(children), PART(nothing),
                 PART(crash),  PART(plugins),  PART(mixed),   PART(depths),   PART(callbacks),
                 PART(flood),  PART(scribble), PART(outlast)};
    arguments = argv;
    for (size_t index = 0; argc > 1 && index < sizeof parts / sizeof *parts; index++)
        if (strcmp(argv[1], parts[index].name) == 0)
            parts[index].run();
    return 0;
}
