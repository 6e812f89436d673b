/* Stands in for libFuzzer in the quick run. It gives a target each seed, and then random changes of them. No
 * coverage guides it, so the inputs are the same every time, and the sanitized tests' objects will do. It
 * takes libFuzzer's arguments: folders or files of seeds, -runs, -max_len, -seed and -artifact_prefix. */
#include "../fuzz.h"
#include "budget.h"
#include "io.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma weak LLVMFuzzerInitialize
#pragma weak LLVMFuzzerCustomMutator

#define MOST_CHANGES 4
#define LONGEST_CHANGE 32

static unsigned state;

static size_t below(size_t bound)
{
    return bound ? (size_t)rand_r(&state) % bound : 0;
}

static size_t insert(uint8_t *data, size_t size, size_t most, size_t at, const void *bytes, size_t length)
{
    length = RT_MIN(length, most - size);
    memmove(data + at + length, data + at, size - at);
    memcpy(data + at, bytes, length);
    return size + length;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most)
{
    static const char *const words[] = {
        "-", "0", ".5", "e18", "4294967295", "9223372036854775807", "\xFF\xFF\xFF\xFF"};
    uint8_t piece[LONGEST_CHANGE];
    size_t at = below(size);
    size_t length = below(RT_MIN(LONGEST_CHANGE, size - at)) + 1;
    const char *word = words[below(RT_COUNT(words))];
    switch (size ? below(6) : 5) {
    case 0:
        data[at] = (uint8_t)below(256);
        return size;
    case 1:
        data[at] ^= 1U << below(8);
        return size;
    case 2:
        data[at] = data[below(size)];
        return size;
    case 3:
        memmove(data + at, data + at + length, size - at - length);
        return size - length;
    case 4:
        memcpy(piece, data + at, length);
        return insert(data, size, most, below(size), piece, length);
    default:
        return insert(data, size, most, at, word, strlen(word));
    }
}

static const char *flag(char **arguments, const char *name, const char *value)
{
    for (; *arguments; arguments++)
        if (strncmp(*arguments, name, strlen(name)) == 0)
            value = *arguments + strlen(name);
    return value;
}

static void find_seeds(char **arguments, glob_t *seeds)
{
    int append = 0;
    for (; *arguments; arguments++) {
        char pattern[4096];
        snprintf(pattern, sizeof pattern, "%s/.", *arguments);
        snprintf(pattern, sizeof pattern, access(pattern, F_OK) ? "%s" : "%s/*", *arguments);
        if (**arguments != '-' && glob(pattern, append, NULL, seeds) == 0)
            append = GLOB_APPEND;
    }
    if (!append)
        fuzz_fail("there are no seeds");
}

static void change(struct rt_buffer *input, size_t most)
{
    if (!rt_buffer_reserve(input, most))
        fuzz_fail("out of memory");
    uint8_t *data = (uint8_t *)input->bytes;
    input->size = RT_MIN(input->size, most);
    for (size_t count = 1 + below(MOST_CHANGES); count; count--)
        input->size = LLVMFuzzerCustomMutator
                          ? LLVMFuzzerCustomMutator(data, input->size, most, (unsigned)rand_r(&state))
                          : LLVMFuzzerMutate(data, input->size, most);
}

/* The file keeps an input that kills the process. The copy has the exact size, to catch a read past its end.
 */
static void try_input(const struct rt_buffer *input, int kept)
{
    uint8_t *copy = malloc(RT_MAX(input->size, 1));
    if (!copy || pwrite(kept, input->bytes, input->size, 0) < 0 || ftruncate(kept, (off_t)input->size))
        fuzz_fail("can't keep the input");
    LLVMFuzzerTestOneInput(memcpy(copy, input->bytes, input->size), input->size);
    free(copy);
}

int main(int argc, char **argv)
{
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);
    size_t runs = strtoul(flag(argv, "-runs=", "0"), NULL, 10);
    size_t most = strtoul(flag(argv, "-max_len=", "4096"), NULL, 10);
    state = (unsigned)strtoul(flag(argv, "-seed=", "1"), NULL, 10);
    char path[4096];
    snprintf(path, sizeof path, "%slast", flag(argv, "-artifact_prefix=", ""));
    int kept = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    glob_t seeds;
    find_seeds(argv + 1, &seeds);

    struct rt_buffer input = {0};
    size_t run = 0;
    for (; run < RT_MAX(runs, seeds.gl_pathc); run++) {
        const char *seed = seeds.gl_pathv[run % seeds.gl_pathc];
        if (rt_read_file(AT_FDCWD, seed, SIZE_MAX, &input))
            fuzz_fail("can't read %s", seed);
        if (run >= seeds.gl_pathc)
            change(&input, most);
        try_input(&input, kept);
    }
    unlink(path);
    rt_buffer_free(&input);
    globfree(&seeds);
    fprintf(stderr, "Done %zu runs\n", run);
    return 0;
}
