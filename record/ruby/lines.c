#include "ruby/lines.h"

#include "budget.h"
#include "target/memory.h"

/* Ruby has an entry for each run of instructions, and an index that says where the runs start. For the first
 * 54 positions the index holds the number of runs begun so far, in 7 bits each, nine to a word. After those
 * come blocks of two words of sums and 512 bits, one for each position, set where a run starts. */
enum {
    DIRECT_POSITIONS = 54,
    DIRECT_PER_WORD = 9,
    DIRECT_WORDS = DIRECT_POSITIONS / DIRECT_PER_WORD,
    BLOCK_POSITIONS = 512,
    BLOCK_SUM_WORDS = 2,
    BLOCK_WORDS = BLOCK_SUM_WORDS + BLOCK_POSITIONS / 64,
    CODE_LIMIT = 1 << 22,
};

static size_t index_words(uint32_t positions)
{
    if (positions < DIRECT_POSITIONS)
        return (positions + DIRECT_PER_WORD - 1) / DIRECT_PER_WORD;
    return DIRECT_WORDS +
           (positions - DIRECT_POSITIONS + BLOCK_POSITIONS - 1) / BLOCK_POSITIONS * BLOCK_WORDS;
}

/* How many runs have begun at `position`, given how many had before it. */
static uint32_t runs_at(const uint64_t *index, uint32_t position, uint32_t before)
{
    if (position < DIRECT_POSITIONS)
        return index[position / DIRECT_PER_WORD] >> (position % DIRECT_PER_WORD * 7) & 0x7f;
    position -= DIRECT_POSITIONS;
    const uint64_t *bits = index + DIRECT_WORDS + position / BLOCK_POSITIONS * BLOCK_WORDS + BLOCK_SUM_WORDS;
    return before + (bits[position % BLOCK_POSITIONS / 64] >> position % 64 & 1);
}

static bool decode(const struct rt_layout *layout, const uint8_t *entries, uint32_t entry_count,
                   const uint64_t *index, uint32_t positions, struct rt_lines *lines)
{
    uint32_t runs = 0;
    for (uint32_t position = 0; position < positions && runs < entry_count; position++) {
        uint32_t now = entry_count == 1 ? 1 : runs_at(index, position, runs);
        if (now == runs)
            continue;
        if (now != ++runs)
            return false;
        int32_t line;
        memcpy(&line, entries + (size_t)(runs - 1) * layout->line_entry_size + layout->line_entry_line,
               sizeof line);
        if (!lines->count || lines->starts[lines->count - 1].line != line)
            lines->starts[lines->count++] = (struct rt_line_start){position, line};
    }
    return true;
}

bool rt_lines_read(const struct rt_ruby *ruby, const struct rt_struct *body, struct rt_lines *lines)
{
    const struct rt_layout *layout = &ruby->layout;
    uint32_t positions = rt_struct_u32(body, layout->body_code_size);
    uint32_t entry_count = rt_struct_u32(body, layout->body_line_count);
    *lines = (struct rt_lines){0};
    if (positions > CODE_LIMIT || entry_count > positions + 1)
        return false;
    if (!entry_count)
        return true;
    size_t words = entry_count > 1 ? index_words(positions) : 0;
    uint8_t *entries = rt_allocate(entry_count, layout->line_entry_size);
    uint64_t *index = rt_allocate(words, sizeof *index);
    lines->starts = rt_allocate(entry_count, sizeof *lines->starts);
    struct rt_read reads[] = {
        {rt_struct_word(body, layout->body_lines), (size_t)entry_count * layout->line_entry_size, entries},
        {rt_struct_word(body, layout->body_line_index), words * sizeof *index, index},
    };
    bool is_read = entries && index && lines->starts &&
                   rt_memory_read_many(ruby->pid, reads, words ? 2 : 1) &&
                   decode(layout, entries, entry_count, index, positions, lines);
    rt_free(entries);
    rt_free(index);
    /* There are several entries to a line, so most of the room is spare. */
    struct rt_line_start *shrunk =
        is_read ? rt_reallocate(lines->starts, lines->count, sizeof *shrunk) : NULL;
    if (shrunk)
        lines->starts = shrunk;
    return is_read;
}

int32_t rt_lines_find(const struct rt_lines *lines, uint64_t position)
{
    /* The program counter is already past the instruction that is running. */
    position -= position > 0;
    size_t low = 0;
    for (size_t high = lines->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (lines->starts[middle].position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? lines->starts[low - 1].line : 0;
}
