/* 16 threads swap blocks through a few shared places, so that each frees and reallocates the others', and
 * addresses are reused at once. Each leaks 1,000 bytes, and leaves a block for its destructor. The argument
 * is the rounds of each. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define SEPARATE __attribute__((noinline))

enum {
    THREADS = 16,
    PLACES = 4
};

static _Atomic(void *) places[PLACES];
static void *volatile leaked;
static pthread_key_t key;
static long rounds;

static SEPARATE void swap(long round)
{
    void *theirs = atomic_exchange(&places[round % PLACES], malloc(48));
    free(atomic_exchange(&places[(round + 1) % PLACES], realloc(theirs, 200)));
}

static SEPARATE void leak(void)
{
    leaked = malloc(1000);
}

static void *work(void *unused)
{
    pthread_setspecific(key, malloc(64));
    for (long round = 0; round < rounds; round++)
        swap(round);
    leak();
    return unused;
}

int main(int count, char **arguments)
{
    pthread_t threads[THREADS];
    rounds = count > 1 ? strtol(arguments[1], NULL, 10) : 0;
    pthread_key_create(&key, free);
    for (int index = 0; index < THREADS; index++)
        if (pthread_create(&threads[index], NULL, work, NULL))
            abort();
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    for (int index = 0; index < PLACES; index++)
        free(places[index]);
    return 0;
}
