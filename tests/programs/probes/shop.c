/* Calls its probed functions in the ways that its arguments name. Where the recorder needs a moment, it waits
 * for its semaphore to be set. */
#include "note.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __clang__
#define PROBED __attribute__((noinline, optnone))
#else
#define PROBED __attribute__((noipa))
#endif

SEMAPHORE(sale_is_watched);
long stock[4] = {10, 20, 30, 40};
volatile int sink;

struct pair {
    long one, other, third;
};

PROBED static void sell(const char *item, int count)
{
    if (sale_is_watched)
        PROBE(sale, sale_is_watched, "8@%%rdi -4@%%esi", "D"(item), "S"(count));
}

PROBED static void weigh(const char *label, short tare, bool is_wet, double price, const char *bytes,
                         size_t size)
{
    sink = label || tare || is_wet || price > 0 || bytes || size;
}

PROBED static void count_eight(long a, long b, long c, long d, long e, long f, int g, const char *h)
{
    sink = a + b + c + d + e + f + g + *h;
}

PROBED static void take_pair(struct pair pair, int after)
{
    sink = pair.one + after;
}

static void show_operands(void)
{
    float half = 0.5F;
    PROBE(
        operands, 0,
        "-4@$-7 1@%%al -1@%%al -2@%%bx 8@8(%%rcx) -8@(%%rcx,%%rdx,8) -8@24+stock(%%rip) 4f@(%%rsi) 8f@%%xmm0",
        "a"(0x1ffL), "b"(0x1fffeL), "c"(stock), "d"(2L), "S"(&half));
    weigh("net", -3, true, 1.5, "abc", 2);
    count_eight(1, 2, 3, 4, 5, 6, -7, "eighth");
    take_pair((struct pair){1, 2, 3}, 9);
}

static void show_strings(void)
{
    char line[300] = "";
    sell("a \"b\"\\\n\033[2J", 1);
    sell(NULL, 2);
    sell((const char *)8, 3);
    memset(line, 'x', 256);
    sell(line, 4);
    memset(line, 'x', 257);
    sell(line, 5);
    /* Neither of its two pages is mapped in yet. */
    FILE *file = tmpfile();
    fprintf(file, "%4100s%c", "untouched", 0);
    fflush(file);
    sell((char *)mmap(NULL, 8192, PROT_READ, MAP_PRIVATE, fileno(file), 0) + 4091, 6);
}

static void *sell_hundred(void *item)
{
    for (int count = 0; count < 100; count++)
        sell(item, 1);
    return NULL;
}

static void run_threads(void)
{
    pthread_t threads[4];
    for (int index = 0; index < 4; index++)
        pthread_create(&threads[index], NULL, sell_hundred, "thread");
    for (int index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
}

static void wait_for_line(void)
{
    printf("%d\n", getpid());
    fflush(stdout);
    for (char byte = 0; byte != '\n' && read(0, &byte, 1) == 1;)
        continue;
}

/* The child sells until it is told that the recorder has seen that. */
static void run_child(void)
{
    if (fork()) {
        wait(NULL);
        return;
    }
    for (; access("seen", F_OK); usleep(2000))
        sell("early", 1);
    sell_hundred("child");
    _exit(0);
}

/* The kernel sets a semaphore just before the breakpoint, and holds the map's lock for both. */
static void await_breakpoint(void)
{
    munmap(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

static void await_sale(void)
{
    for (int tries = 0; !sale_is_watched && tries < 30000; tries++)
        usleep(2000);
    await_breakpoint();
}

static void run_plugin(const char *path, bool waits)
{
    int (*run)(int) = (int (*)(int))dlsym(dlopen(path, RTLD_NOW), "plugin_run");
    for (int tries = 0; waits && !run(0) && tries < 30000; tries++)
        usleep(2000);
    await_breakpoint();
    for (int count = 0; count < 100; count++)
        run(1);
}

static void *run_again(void *words)
{
    execv("/proc/self/exe", words);
    abort();
}

int main(int count, char **words)
{
    for (int index = 1; index < count; index++) {
        const char *word = words[index];
        pthread_t thread;
        if (strcmp(word, "operands") == 0)
            show_operands();
        else if (strcmp(word, "strings") == 0)
            show_strings();
        else if (strcmp(word, "threads") == 0)
            run_threads();
        else if (strcmp(word, "wait") == 0)
            wait_for_line();
        else if (strcmp(word, "fork") == 0)
            run_child();
        else if (strcmp(word, "plugin") == 0 || strcmp(word, "await-plugin") == 0)
            run_plugin(words[++index], *word == 'a');
        else if (strcmp(word, "exec-in-thread") == 0)
            pthread_create(&thread, NULL, run_again, words + index), pthread_join(thread, NULL);
        else if (strcmp(word, "await") == 0)
            await_sale();
        else
            for (long round = atol(word); round > 0; round--)
                sell("tea", 1);
    }
    return 0;
}
