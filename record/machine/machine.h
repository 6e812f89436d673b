/* All that the recorder knows about the processor. Another one needs a file beside x86_64.c, and its
 * registers in bpf/. */
#ifndef RT_MACHINE_H
#define RT_MACHINE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#if !defined(__x86_64__) || defined(__ILP32__)
#error "rt-record runs on x86-64 only. The tools that read captures build anywhere: make offline"
#endif

#define RT_MACHINE_NAME "x86-64"

/* Whether an ELF e_machine is this processor. */
bool rt_machine_matches(unsigned elf_machine);

/* A pthread_t is the thread pointer, and static thread-local storage lies this far below it at most. */
enum {
    RT_MACHINE_TLS_REACH = 16 << 10
};

/* Where a C library keeps the kernel's tid in what a pthread_t points to: offsets to try, ending in 0. */
const uint32_t *rt_machine_tid_offsets(bool is_musl);

/* NULL if no system call is known to have this number. */
const char *rt_machine_syscall_name(uint64_t number);

/* What a function that only reads a few variables did. */
struct rt_getter {
    struct {
        uint64_t address;
        uint64_t value;
    } loads[8]; /* in order: the last is what it returns */
    unsigned load_count;
    unsigned shift; /* the bits by which it then shifted that right */
};

/* Works out what such a function in the target would do, by following its instructions. Nothing runs in the
 * target. False if it does anything more. */
bool rt_machine_follow_getter(pid_t pid, uint64_t function, struct rt_getter *getter);

#endif
