/* The Ruby decoder on corrupt memory. At the start it decodes real Rubies, the system's and those under
 * build/external, and keeps the pages that this reads. An input chooses one of them and changes words that
 * were read, between rounds of decoding. The decoder gets that memory through --wrap=process_vm_readv. */
#include "fuzz.h"
#include "rig.h"

#include "budget.h"
#include "ruby/discover.h"
#include "ruby/stack.h"
#include "ruby/verify.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    SPECIMEN_LIMIT = 16,
    CHANGE_LIMIT = 256,
    ROUND_LIMIT = 12,
    MOST_BYTES = 256 << 20,
    DEEP_STACK = 16 << 10, /* bytes of frames */
};

/* Those that cost much are rare. */
enum extra {
    SEARCHES = 1, /* for the tables of symbols and encodings */
    DEEP_STACKS = 2,
};

struct specimen {
    struct rt_ruby *ruby;
    struct rt_map page_numbers; /* by address: an index plus 1 */
    uint8_t **pages;
    size_t page_count;
    size_t page_capacity;
    struct rt_map is_listed;
    struct rt_addresses words; /* in the order in which they were first read */
    size_t usual_word_count;   /* those that were read without the extras */
};

struct change {
    uint8_t how;
    uint8_t word[3];
    uint8_t operand[4];
};

static struct specimen specimens[SPECIMEN_LIMIT];
static size_t specimen_count;
static struct specimen *specimen; /* or NULL, for the real memory */
static bool is_learning;
static struct rig rig;

ssize_t __real_process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                                const struct iovec *remote, unsigned long remote_count, unsigned long flags);
__typeof__(__real_process_vm_readv) __wrap_process_vm_readv;

/* Returns its number, or 0. */
static uint32_t copy_page(uint64_t start)
{
    uint8_t *page = rt_allocate(1, PAGE);
    if (!page || RT_RESERVE(specimen->pages, specimen->page_capacity, specimen->page_count + 1) ||
        __real_process_vm_readv(specimen->ruby->pid, &(struct iovec){page, PAGE}, 1,
                                &(struct iovec){(void *)start, PAGE}, 1, 0) != PAGE) {
        rt_free(page);
        return 0;
    }
    specimen->pages[specimen->page_count++] = page;
    rt_map_put(&specimen->page_numbers, start, (uint32_t)specimen->page_count);
    return (uint32_t)specimen->page_count;
}

static uint8_t *byte_at(uint64_t address)
{
    uint32_t number = rt_map_get(&specimen->page_numbers, address / PAGE * PAGE);
    if (!number && is_learning)
        number = copy_page(address / PAGE * PAGE);
    return number ? specimen->pages[number - 1] + address % PAGE : NULL;
}

static void list_words(uint64_t address, size_t size)
{
    struct rt_addresses *words = &specimen->words;
    for (uint64_t word = address / 8 * 8; word < address + size; word += 8)
        if (!rt_map_get(&specimen->is_listed, word) && !rt_map_put(&specimen->is_listed, word, 1) &&
            !RT_RESERVE(words->list, words->capacity, words->count + 1))
            words->list[words->count++] = word;
}

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                                const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    if (!specimen)
        return __real_process_vm_readv(pid, local, local_count, remote, remote_count, flags);
    ssize_t total = 0;
    for (size_t index = 0; index < remote_count; index++) {
        for (size_t done = 0, size; done < remote[index].iov_len; done += size, total += (ssize_t)size) {
            uint64_t address = (uintptr_t)remote[index].iov_base + done;
            const uint8_t *bytes = byte_at(address);
            if (!bytes)
                return total ? total : -1;
            size = RT_MIN(remote[index].iov_len - done, PAGE - address % PAGE);
            memcpy((char *)local[index].iov_base + done, bytes, size);
            if (is_learning)
                list_words(address, size);
        }
    }
    return total;
}

static size_t write_stack(const struct rt_stack_reader *reader)
{
    struct rt_writer *writer = rig.journal.writer;
    uint32_t stack = 0;
    for (size_t index = 0; index < reader->depth; index++) {
        const struct rt_site *site = &reader->sites[index];
        if (!site->code->method_id)
            site->code->method_id = rt_writer_method(writer, &site->code->method);
        stack = rt_writer_stack(writer, stack, rt_writer_frame(writer, site->code->method_id, site->line));
    }
    if (rt_budget_used() > MOST_BYTES)
        fuzz_fail("the decoder holds %zu bytes", rt_budget_used());
    return reader->has_unknown ? 0 : reader->depth;
}

static uint64_t size_of_frames(const struct rt_ruby *ruby, uint64_t context)
{
    return rt_memory_word(ruby->pid, context + ruby->layout.context_stack) +
           rt_memory_word(ruby->pid, context + ruby->layout.context_stack_size) * 8 -
           rt_memory_word(ruby->pid, context + ruby->layout.context_frame);
}

static size_t decode_thread(struct rt_stack_reader *reader, const struct rt_scheduler *scheduler,
                            uint64_t address, unsigned extras)
{
    struct rt_ruby *ruby = reader->cache.ruby;
    struct rt_ruby_thread thread;
    struct rt_stack_copy copy;
    struct rt_name name = {0};
    if (!rt_ruby_read_thread(ruby, address, &thread))
        return 0;
    if (rt_name_add_string(ruby, &name, thread.name, NULL))
        rt_writer_string(rig.journal.writer,
                         (struct rt_text){name.bytes.bytes, name.bytes.size, name.encoding});
    rt_buffer_free(&name.bytes);
    rt_ruby_tid(ruby, &thread);
    rt_ruby_is_in_c_method(ruby, address, "sleep");
    rt_scheduler_holds_gvl(scheduler, &thread);
    rt_scheduler_waits_for_gvl(scheduler, &thread);
    if (!(extras & DEEP_STACKS) && size_of_frames(ruby, thread.context) > DEEP_STACK)
        return 0;
    return rt_stack_copy(reader, thread.context, &copy) && rt_stack_decode(reader, &copy)
               ? write_stack(reader)
               : 0;
}

/* Returns the depth of the main thread's stack, or 0 if any of it is unknown. */
static size_t decode(struct rt_stack_reader *reader, unsigned extras)
{
    struct rt_ruby *ruby = reader->cache.ruby;
    struct rt_scheduler scheduler = {0};
    struct rt_addresses threads = {0};
    size_t depth = 0;
    bool is_listed =
        rt_scheduler_read(&scheduler, ruby) && rt_scheduler_list_threads(&scheduler, ruby, &threads);
    for (size_t index = threads.count; is_listed && index--;)
        depth = decode_thread(reader, &scheduler, threads.list[index], extras);
    rt_scheduler_free(&scheduler);
    rt_free(threads.list);
    return depth;
}

static void verify(struct rt_ruby *ruby, unsigned extras)
{
    struct rt_ruby_thread main_thread;
    if (extras & SEARCHES) {
        size_t count;
        uint64_t *data = rt_copy_words(ruby->pid, ruby->data, &count);
        rt_ruby_find_symbols(ruby, data, count);
        rt_free(data);
    }
    ruby->encodings_were_sought = !(extras & SEARCHES);
    if (!rt_verify_is_vm(ruby, ruby->vm) || rt_verify_threads(ruby, &main_thread))
        return;
    rt_verify_stack(ruby, &main_thread);
    rt_verify_class_names(ruby, &main_thread);
    rt_verify_thread_names(ruby, &main_thread);
    rt_ruby_jit(ruby);
}

static uint64_t *word_at(uint64_t address)
{
    return (uint64_t *)byte_at(address);
}

/* Returns the word's place, and its old value. */
static uint64_t *apply(const struct change *change, size_t word_count, uint64_t *old)
{
    uint32_t index = 0;
    uint32_t operand;
    memcpy(&index, change->word, sizeof change->word);
    memcpy(&operand, change->operand, sizeof operand);
    uint64_t address = specimen->words.list[index % word_count];
    uint64_t other = specimen->words.list[operand % word_count];
    uint64_t *word = word_at(address);
    const uint64_t values[] = {
        0,
        (uint64_t)(int32_t)operand,
        *word ^ UINT64_C(1) << operand % 64,
        *word + (uint64_t)(int8_t)operand * 8,
        *word >> 32 << 32 | operand,
        rt_pair(operand, (uint32_t)*word),
        *word_at(other),
        other,
        address + (uint64_t)(int8_t)operand * 8,
        *word_at(
            specimen->words.list[(index % word_count + word_count + (uint64_t)(int8_t)operand) % word_count]),
    };
    *old = *word;
    *word = values[change->how % 16 % RT_COUNT(values)];
    return word;
}

static size_t run(unsigned extras, const struct change *changes, size_t count)
{
    struct {
        uint64_t *word;
        uint64_t old;
    } undo[CHANGE_LIMIT];
    struct rt_ruby *ruby = rt_ruby_of_fork(specimen->ruby, specimen->ruby->pid);
    struct rt_stack_reader reader = {.cache.ruby = ruby};
    uint64_t *gc_count = word_at(ruby->gc_count);
    uint64_t collections = gc_count ? *gc_count : 0;
    size_t depth = 0;
    rig_open(&rig, getpid(), false);
    for (size_t done = 0, round = 0; round < ROUND_LIMIT && (!round || done < count); round++) {
        /* A change's high bits may end the round, and have the collector run before the next. */
        unsigned ending = 0;
        for (; done < count && ending < 12; ending = changes[done++].how / 16)
            undo[done].word = apply(
                &changes[done], extras ? specimen->words.count : specimen->usual_word_count, &undo[done].old);
        if (!round)
            verify(ruby, extras);
        depth = decode(&reader, extras);
        if (ending > 12 && gc_count)
            ++*gc_count;
        if (ending == 15)
            rt_cache_forget_provisional(&reader.cache);
        count = round + 1 == ROUND_LIMIT ? done : count;
    }
    while (count--)
        *undo[count].word = undo[count].old;
    if (gc_count)
        *gc_count = collections;
    rt_stack_reader_free(&reader);
    rt_ruby_free(ruby);
    rig_close(&rig, NULL);
    return depth;
}

static void learn(char *program)
{
    struct specimen *next = &specimens[specimen_count++];
    struct rt_handle handle;
    struct rt_error error;
    int status;
    pid_t pid = rig_start((char *[]){program, "--disable-gems", "tests/programs/many_frames.rb", NULL});
    specimen = NULL;
    if (kill(pid, SIGSTOP) || waitpid(pid, &status, WUNTRACED) != pid || !WIFSTOPPED(status))
        fuzz_fail("%s has ended", program);
    int result = rt_handle_open(&handle, pid, &error);
    result = result ? result : rt_ruby_discover(&handle, NULL, &next->ruby, &error);
    rt_handle_close(&handle);
    size_t depth = 0;
    if (!result) {
        specimen = next;
        is_learning = true;
        run(0, NULL, 0);
        specimen->usual_word_count = specimen->words.count;
        depth = run(SEARCHES | DEEP_STACKS, NULL, 0);
        is_learning = false;
    }
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    if (result || depth < 20)
        fuzz_fail("%s can't be decoded as it is: %s", program, result ? error.message : "frames are missing");
}

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer sets the types
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *build = getenv("RT_BUILD");
    char pattern[4096];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/external/ruby-*[0-9]/bin/ruby", build ? build : "build");
    glob(pattern, 0, NULL, &found);
    learn("ruby");
    for (size_t index = 0; index < found.gl_pathc && specimen_count < SPECIMEN_LIMIT; index++)
        learn(found.gl_pathv[index]);
    globfree(&found);
    for (size_t index = 0; index < specimen_count; index++)
        fprintf(stderr, "Ruby %s: %zu words\n", specimens[index].ruby->version,
                specimens[index].usual_word_count);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    specimen = &specimens[data[0] % specimen_count];
    run(data[1] >= 0xf8 ? data[1] % 4 : 0, (const struct change *)(data + 2),
        RT_MIN((size - 2) / sizeof(struct change), CHANGE_LIMIT));
    return 0;
}
