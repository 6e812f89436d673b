/* Starts threads that do nothing, one after another, for half a second of processor time. */
#include <pthread.h>
#include <time.h>

static void *idle(void *unused)
{
    return unused;
}

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 2) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, idle, NULL) || pthread_join(thread, NULL))
            return 1;
    }
    return 0;
}
