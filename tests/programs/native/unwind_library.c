/* A library that calls back through a function of its own, which -DINNER names. -DGREEDY gives that a
 * rule for a register whose number makes libdw's table of registers 2 GB long. */
#ifndef INNER
#define INNER inner
#endif

void enter(void (*callback)(void));

static inline __attribute__((always_inline)) void inlined(void (*callback)(void))
{
    callback();
    __asm__ volatile("nop");
}

static __attribute__((noinline)) void INNER(void (*callback)(void))
{
#ifdef GREEDY
    __asm__ volatile(".cfi_undefined 250000000");
#endif
    inlined(callback);
}

void enter(void (*callback)(void))
{
    INNER(callback);
    __asm__ volatile("nop");
}
