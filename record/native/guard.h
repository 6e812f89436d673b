/* Runs libdw on an untrusted file. Left to itself, libdw takes whatever memory the file asks for, which can
 * be gigabytes for a few bytes, and it ends the process when an allocation fails. */
#ifndef RT_NATIVE_GUARD_H
#define RT_NATIVE_GUARD_H

#include <elfutils/libdw.h>
#include <stdbool.h>

/* When libdw has taken too much in all, debug information goes without first. */
enum rt_guard_purpose {
    RT_GUARD_DEBUG_INFO,
    RT_GUARD_UNWINDING,
};

/* Calls `work` with a limit on memory. False if it had to be left at some point inside libdw. For one thread
 * only, and never from within such work. */
bool rt_guard_run(enum rt_guard_purpose purpose, void (*work)(void *argument), void *argument);
/* Whether any work so far was left, or refused memory. */
bool rt_guard_has_given_up(void);
/* Every Dwarf that is read in that way needs this first. */
void rt_guard_adopt(Dwarf *dwarf);

#endif
