#include "target/memory.h"

#include "budget.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

enum {
    BATCH = 256,
    PAGE = 4096,
    COPY_LIMIT = 16 << 20
};

bool rt_memory_read(pid_t pid, uint64_t address, void *into, size_t size)
{
    struct iovec local = {into, size};
    struct iovec remote = {(void *)(uintptr_t)address, size};
    ssize_t count = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    if (count >= 0 && (size_t)count < size)
        errno = EFAULT;
    return count >= 0 && (size_t)count == size;
}

bool rt_memory_write(pid_t pid, uint64_t address, const void *bytes, size_t size)
{
    struct iovec local = {(void *)bytes, size};
    struct iovec remote = {(void *)(uintptr_t)address, size};
    return process_vm_writev(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

uint64_t rt_memory_word(pid_t pid, uint64_t address)
{
    uint64_t word;
    return address >= PAGE && rt_memory_read(pid, address, &word, sizeof word) ? word : 0;
}

bool rt_memory_read_many(pid_t pid, struct rt_read *reads, size_t count)
{
    bool all = true;
    while (count) {
        struct iovec local[BATCH];
        struct iovec remote[BATCH];
        size_t batch = RT_MIN(count, BATCH);
        for (size_t index = 0; index < batch; index++) {
            local[index] = (struct iovec){reads[index].into, reads[index].size};
            remote[index] = (struct iovec){(void *)(uintptr_t)reads[index].address, reads[index].size};
        }
        ssize_t result = process_vm_readv(pid, local, batch, remote, batch, 0);
        size_t bytes = result < 0 ? 0 : (size_t)result;
        size_t done = 0;
        for (; done < batch && reads[done].size <= bytes; done++) {
            bytes -= reads[done].size;
            reads[done].is_done = true;
        }
        /* The kernel stops at the first range that fails. */
        if (done < batch)
            all = reads[done++].is_done = false;
        reads += done;
        count -= done;
    }
    return all;
}

bool rt_memory_string(pid_t pid, uint64_t address, char *into, size_t size)
{
    /* The string may end just before an unmapped page. */
    size_t first = RT_MIN(size, PAGE - address % PAGE);
    if (!rt_memory_read(pid, address, into, first))
        return false;
    if (memchr(into, 0, first))
        return true;
    return rt_memory_read(pid, address + first, into + first, size - first) && memchr(into, 0, size);
}

uint64_t *rt_copy_words(pid_t pid, struct rt_range range, size_t *count)
{
    *count = RT_MIN(range.end - range.start, COPY_LIMIT) / sizeof(uint64_t);
    uint64_t *words = rt_allocate(*count, sizeof *words);
    if (words && rt_memory_read(pid, range.start, words, *count * sizeof *words))
        return words;
    rt_free(words);
    *count = 0;
    return NULL;
}
