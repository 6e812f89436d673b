/* A library whose functions' names begin with NAME. */
#ifndef NAME
#define NAME plugin
#endif
#define JOINED(first, second) first##second
#define NAMED(first, second) JOINED(first, second)

static volatile int sink;

static __attribute__((constructor)) void NAMED(NAME, _load)(void)
{
    sink++;
}

static void NAMED(NAME, _run)(void)
{
    sink++;
}

static __attribute__((destructor)) void NAMED(NAME, _unload)(void)
{
    sink++;
}

void (*const entry)(void) = NAMED(NAME, _run);
