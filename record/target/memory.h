/* Reading another process's memory without stopping it. Whatever comes back is untrusted. */
#ifndef RT_TARGET_MEMORY_H
#define RT_TARGET_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct rt_range {
    uint64_t start;
    uint64_t end;
};

struct rt_read {
    uint64_t address;
    size_t size;
    void *into;
    bool is_done; /* set by rt_memory_read_many */
};

/* All of the bytes, or false with errno set. */
bool rt_memory_read(pid_t pid, uint64_t address, void *into, size_t size);
/* Only attaching the agent writes. */
bool rt_memory_write(pid_t pid, uint64_t address, const void *bytes, size_t size);
/* A 64-bit word, or 0 if it can't be read. */
uint64_t rt_memory_word(pid_t pid, uint64_t address);
/* Many ranges in few system calls. One that fails doesn't stop the others. Returns whether all were read. */
bool rt_memory_read_many(pid_t pid, struct rt_read *reads, size_t count);
/* A NUL-terminated string of fewer than `size` bytes, where `size` is at most a page. */
bool rt_memory_string(pid_t pid, uint64_t address, char *into, size_t size);
/* A copy of the range's first 16 MiB at most, as `*count` words, for the caller to rt_free; or NULL and 0. */
uint64_t *rt_copy_words(pid_t pid, struct rt_range range, size_t *count);

/* Whether a value could be the address of a struct. Saves a system call on what clearly isn't. */
static inline bool rt_is_pointer(uint64_t value)
{
    return value >= 4096 && value < UINT64_C(1) << 56 && value % 8 == 0;
}

#endif
