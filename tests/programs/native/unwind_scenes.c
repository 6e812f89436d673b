/* Runs the scene that its argument names. Each stops at a breakpoint, or rests, in a stack that is known. */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline))
/* After a call, this keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")
#define MARK() __asm__ volatile("int3; nop" ::: "memory")

static char **arguments;
static char other_stack[1 << 16];

FRAME void leaf(void)
{
    MARK();
}

FRAME void plain(void)
{
    leaf();
    STAY();
}

FRAME void handler(int number)
{
    (void)number;
    leaf();
    STAY();
}

FRAME void interrupted(void)
{
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = arguments[0] ? SA_ONSTACK : 0},
              NULL);
    raise(SIGUSR1);
    STAY();
}

FRAME void ask_time(void)
{
    struct timespec now;
    MARK();
    for (int round = 0; round < 100; round++)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FRAME void realigned(void)
{
    _Alignas(64) char aligned[64];
    char *more = alloca(strlen(arguments[-1]));
    __asm__ volatile("" ::"r"(aligned), "r"(more) : "memory");
    leaf();
    STAY();
}

FRAME void large(void)
{
    char room[3 * 4096];
    memset(room, 1, sizeof room);
    __asm__ volatile("" ::"r"(room) : "memory");
    leaf();
    STAY();
}

FRAME void *in_thread(void *unused)
{
    leaf();
    STAY();
    return unused;
}

FRAME void thread(void)
{
    pthread_t id;
    if (!pthread_create(&id, NULL, in_thread, NULL))
        pthread_join(id, NULL);
}

#ifdef __GLIBC__
FRAME void coroutine(void)
{
    static ucontext_t outer;
    static ucontext_t inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack};
    inner.uc_link = &outer;
    makecontext(&inner, plain, 0);
    swapcontext(&outer, &inner);
}
#endif

/* Each library is unloaded before the next. One whose name has "doomed" in it is deleted first. */
FRAME void load(void)
{
    for (char **path = arguments; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        if (!library)
            exit(1);
        if (strstr(*path, "doomed"))
            unlink(*path);
        ((void (*)(void (*)(void)))dlsym(library, "enter"))(leaf);
        dlclose(library);
    }
}

/* Three functions that call their argument: with a frame pointer, with pushes only, and one whose return
 * address is too far away to look for. */
FRAME void generate(void)
{
    static const char functions[3][32] = {
        "\x55\x48\x89\xe5\x48\x81\xec\x00\x04\x00\x00\xff\xd7\xc9\xc3",
        "\x53\x41\x54\x41\x55\xff\xd7\x41\x5d\x41\x5c\x5b\xc3",
        "\x55\x31\xed\x48\x81\xec\x00\x40\x00\x00\xff\xd7\x48\x81\xc4\x00\x40\x00\x00\x5d\xc3",
    };
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, functions, sizeof functions);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "wx");
    if (!map)
        exit(1);
    fprintf(map, "%lx 20 replaced\n%lx 20 JS:with frame\n", (unsigned long)code, (unsigned long)code);
    fclose(map);
    for (size_t index = 0; index < 3; index++)
        ((void (*)(void (*)(void)))(code + index * sizeof *functions))(leaf);
    unlink(path);
}

FRAME void wait_for_ever(int a, int b, int c, int d, int e, int f, int g, int h)
{
    char room[200] = {(char)(a + b + c + d + e + f + g + h)};
    pause();
    __asm__ volatile("" ::"r"(room) : "memory");
}

FRAME void rest(void)
{
    wait_for_ever(1, 2, 3, 4, 5, 6, 7, 8);
    STAY();
}

/* Leaves the return addresses of finished calls where the next frames will be. */
FRAME void litter(int depth)
{
    void (*volatile self)(int) = litter;
    if (depth)
        self(depth - 1);
    STAY();
}

FRAME void rest_above_alloca(void)
{
    char *room = alloca(16 * strlen(arguments[-1]));
    __asm__ volatile("" ::"r"(room) : "memory");
    pause();
    STAY();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
        {"plain", plain},         {"signal", interrupted},
        {"time", ask_time},       {"realigned", realigned},
        {"large", large},         {"thread", thread},
        {"load", load},           {"generate", generate},
        {"rest", rest},           {"alloca", rest_above_alloca},
#ifdef __GLIBC__
        {"coroutine", coroutine},
#endif
    };
    arguments = argv + 2;
    for (size_t index = 0; argc > 1 && index < sizeof scenes / sizeof *scenes; index++) {
        if (strcmp(scenes[index].name, argv[1]) == 0) {
            litter(100);
            scenes[index].run();
        }
    }
    return 0;
}
