/* A C program to try rtrace on. From the top folder, after make:
 *
 *   cc -O2 -g -pthread -finstrument-functions samples/kitchen.c -o kitchen \
 *       $(PKG_CONFIG_PATH=build/lib/pkgconfig pkg-config --cflags --libs rtrace-collector)
 *   build/bin/rt-record -o kitchen.rtf --trace calls -- ./kitchen
 *   build/bin/rt-analyze spans kitchen.rtf
 *   build/bin/rt-analyze tree kitchen.rtf
 */
#include <rtrace/collector.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum {
    COOKS = 2,
    ORDERS = 40,
};

static const struct dish {
    const char *name;
    unsigned cuts;
    long oven_nanoseconds;
} menu[] = {{"salad", 900000, 0}, {"soup", 300000, 2000000}, {"pie", 100000, 6000000}};

static atomic_int waiting = ORDERS;
static atomic_uint crumbs;

static void chop(unsigned cuts)
{
    unsigned pieces = 1;
    for (unsigned cut = 0; cut < cuts; cut++)
        pieces = pieces * 31 + cut;
    crumbs += pieces;
}

static void bake(long nanoseconds)
{
    rtrace_span span = rtrace_span_begin("oven");
    nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
    rtrace_span_end(span);
}

static void prepare(const struct dish *dish, int order)
{
    RTRACE_SCOPEF("order of %s", dish->name);
    chop(dish->cuts);
    if (dish->oven_nanoseconds)
        bake(dish->oven_nanoseconds);
    rtrace_logf("order %d is ready", order);
}

static void *cook(void *unused)
{
    for (int order; (order = waiting--) > 0;) {
        rtrace_counter("orders waiting", order - 1);
        prepare(&menu[order % 3], order);
    }
    rtrace_mark("apron off");
    return unused;
}

int main(void)
{
    pthread_t cooks[COOKS];
    for (int index = 0; index < COOKS; index++)
        if (pthread_create(&cooks[index], NULL, cook, NULL))
            return 1;
    for (int index = 0; index < COOKS; index++)
        pthread_join(cooks[index], NULL);
    printf("served %d orders\n", ORDERS);
    return 0;
}
