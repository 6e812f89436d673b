/* Each part uses the collector in one way. */
#include <rtrace/collector.h>

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef void speaker(const char *name, void (*inside)(void));

static char **arguments;

static void nap(long milliseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
}

static void everything(void)
{
    static char long_text[RTRACE_TEXT_LIMIT + 2];
    memset(long_text, 'x', RTRACE_TEXT_LIMIT - 1);
    memcpy(long_text + RTRACE_TEXT_LIMIT - 1, "\xC3\xA9", 3);
    int evaluated = 0;
    errno = EDOM;
    rtrace_span first = rtrace_span_begin("first");
    rtrace_span second = rtrace_span_beginf("second %d", ++evaluated);
    rtrace_span_end(first);
    rtrace_mark(NULL);
    rtrace_markf("mark %d", ++evaluated);
    rtrace_span_end(second);
    rtrace_log(long_text);
    rtrace_logf("%d%s", ++evaluated, long_text);
    rtrace_counter("level", 2.5);
    rtrace_span_begin("endless");
    printf("%d %d\n", evaluated, errno == EDOM);
}

static void *chatter(void *unused)
{
    for (int index = 0; index < 2000; index++) {
        RTRACE_SCOPE("turn");
        rtrace_counter("index", index);
    }
    return unused;
}

static void threads(void)
{
    pthread_t list[16];
    for (int index = 0; index < 16; index++)
        pthread_create(&list[index], NULL, chatter, NULL);
    for (int index = 0; index < 16; index++)
        pthread_join(list[index], NULL);
}

static void forks(void)
{
    RTRACE_SCOPE("parent");
    if (!fork())
        rtrace_mark("child");
    wait(NULL);
}

static speaker *speaker_in(void *library)
{
    return __extension__(speaker *) dlsym(library, "speak");
}

static void *second_library;
static pthread_barrier_t unloaded;

static void speak_second(void)
{
    speaker_in(second_library)("second", NULL);
}

static void *outlive(void *unused)
{
    speaker_in(second_library)("outliving", NULL);
    pthread_barrier_wait(&unloaded);
    pthread_barrier_wait(&unloaded);
    return unused;
}

/* The first library is linked in. A thread that has used the second ends after that is gone. */
static void libraries(void)
{
    pthread_barrier_init(&unloaded, NULL, 2);
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        second_library = dlopen(arguments[2], RTLD_NOW);
        speaker_in(RTLD_DEFAULT)("first", speak_second);
        pthread_create(&thread, NULL, outlive, NULL);
        pthread_barrier_wait(&unloaded);
        dlclose(second_library);
        pthread_barrier_wait(&unloaded);
        pthread_join(thread, NULL);
    }
    printf("%d\n", dlopen(arguments[2], RTLD_NOW | RTLD_NOLOAD) != NULL);
}

static void starved(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max});
    rtrace_span_end(rtrace_span_beginf("no memory %d", 1));
    setrlimit(RLIMIT_AS, &limit);
    rtrace_mark("fed");
}

static void slow(void)
{
    rtrace_span span = rtrace_span_begin("slow");
    nap(60);
    rtrace_span_end(span);
    getchar();
}

/* Prints each change in whether it is recorded. */
static void server(void)
{
    for (int was_recording = -1;; nap(1)) {
        RTRACE_SCOPE("request");
        int is_recording = rtrace_is_recording();
        if (is_recording != was_recording) {
            printf("%d\n", was_recording = is_recording);
            fflush(stdout);
        }
    }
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
    } parts[] = {PART(everything), PART(threads), PART(forks), PART(libraries),
                 PART(starved),    PART(slow),    PART(server)};
    arguments = argv;
    for (size_t index = 0; argc > 1 && index < sizeof parts / sizeof *parts; index++)
        if (strcmp(argv[1], parts[index].name) == 0)
            parts[index].run();
    return 0;
}
