#include "ruby/encodings.h"

#include "budget.h"
#include "target/memory.h"

/* The same in every version. */
enum {
    BINARY,
    UTF_8,
    US_ASCII
};
enum {
    NAME_SIZE = 32
};

static bool is_named(const struct rt_ruby *ruby, uint64_t address, const char *name)
{
    char found[NAME_SIZE];
    return address >= 4096 && rt_memory_string(ruby->pid, address, found, sizeof found) &&
           strcmp(found, name) == 0;
}

/* Ruby's table has three or four words for each encoding, of which the first points to its name and the
 * second to its struct. Copies the names if these words start that table. */
static bool try_table(struct rt_ruby *ruby, const uint64_t *words, size_t count)
{
    for (size_t stride = 3; stride <= 4; stride++) {
        if (count < 3 * stride || !rt_is_pointer(words[1]) || !rt_is_pointer(words[stride + 1]) ||
            words[stride + 2] || !is_named(ruby, words[UTF_8 * stride], "UTF-8") ||
            !is_named(ruby, words[US_ASCII * stride], "US-ASCII"))
            continue;
        char name[NAME_SIZE];
        for (size_t index = US_ASCII + 1; index < RT_ENCODING_COUNT && index * stride < count; index++)
            if (rt_memory_string(ruby->pid, words[index * stride], name, sizeof name))
                ruby->encodings[index] = rt_duplicate(name, strlen(name));
        return true;
    }
    return false;
}

static void seek_table(struct rt_ruby *ruby)
{
    size_t count;
    uint64_t *data = rt_copy_words(ruby->pid, ruby->data, &count);
    for (size_t index = 0; index + 1 < count; index++) {
        if (try_table(ruby, data + index, count - index))
            break;
        /* Before 3.2 the table is on the heap, and the variable beside its address says how much is in use.
         */
        uint32_t used = (uint32_t)data[index + 1];
        uint64_t words[RT_ENCODING_COUNT * 3];
        size_t size = RT_MIN(used, RT_ENCODING_COUNT) * 3;
        if (rt_is_pointer(data[index]) && used > US_ASCII && used < 1024 &&
            rt_memory_read(ruby->pid, data[index], words, size * sizeof *words) &&
            try_table(ruby, words, size))
            break;
    }
    rt_free(data);
}

const char *rt_ruby_encoding(struct rt_ruby *ruby, unsigned index)
{
    /* Under the C locale Ruby calls every path US-ASCII, whatever it holds. */
    if (index == UTF_8 || index == US_ASCII)
        return NULL;
    if (index != BINARY && !ruby->encodings_were_sought) {
        ruby->encodings_were_sought = true;
        seek_table(ruby);
    }
    return index < RT_ENCODING_COUNT && ruby->encodings[index] ? ruby->encodings[index] : "BINARY";
}
