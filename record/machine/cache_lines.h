/* Hints to the processor's caches. */
#ifndef RT_MACHINE_CACHE_LINES_H
#define RT_MACHINE_CACHE_LINES_H

#include "machine/machine.h"

/* Takes the line from the other processors ahead of a write. The compiler's own hint asks only to read it. */
static inline void rt_machine_prepare_write(const void *address)
{
    __asm__("prefetchw %a0" : : "p"(address));
}

#endif
