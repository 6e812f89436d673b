/* Writes the golden captures of the current format version into the working directory, and refuses to replace
 * a file. See tests/golden/README.md. */
#include "columns.h"
#include "packer.h"

#include <math.h>
#include <rtrace/writer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMIT(key, at, name, ...) \
    rt_writer_event(writer,      \
                    &(struct rt_event){.kind = RT_EVENT_##name, .time = (at), .thread = (key), __VA_ARGS__})
#define TEXT(literal, encoding) ((struct rt_text){literal, sizeof(literal) - 1, encoding})
#define PUT(buffer, literal) rt_buffer_put(buffer, literal, sizeof(literal) - 1)

static struct rt_writer *writer;
static struct rt_buffer file;
static size_t chunk_ends[16];
static size_t chunk_count;
static uint64_t synopsis_from;

static int collect(void *context, const void *bytes, size_t size)
{
    rt_buffer_put(context, bytes, size);
    chunk_ends[chunk_count++] = file.size;
    return 0;
}

static void die(const char *message)
{
    fprintf(stderr, "write_golden: %s\n", message);
    exit(1);
}

/* Saves `file` less the bytes from `gap` to `gap_end`. */
static void save_without(const char *name, size_t gap, size_t gap_end)
{
    FILE *out = fopen(name, "wbx");
    if (!out || fwrite(file.bytes, 1, gap, out) != gap ||
        fwrite(file.bytes + gap_end, 1, file.size - gap_end, out) != file.size - gap_end || fclose(out)) {
        perror(name);
        exit(1);
    }
}

static void save(const char *name)
{
    save_without(name, 0, 0);
    file.size = chunk_count = 0;
}

static void save_flipped(const char *name, size_t offset)
{
    file.bytes[offset] ^= 0x10;
    save_without(name, 0, 0);
    file.bytes[offset] ^= 0x10;
}

static void begin(uint8_t id, uint32_t time_unit, uint64_t start)
{
    struct rt_meta meta[] = {{RT_META_USER, rt_text_of("branch"), rt_text_of("main")},
                             {RT_META_SYSTEM, rt_text_of("host"), rt_text_of("example")}};
    struct rt_run run = {UINT64_C(1700000000000000000), 5000, start, 100, meta, 2};
    struct rt_writer_options options = {.size = sizeof options,
                                        .write = collect,
                                        .context = &file,
                                        .time_unit = time_unit,
                                        .epoch_duration = 2000,
                                        .synopsis_from = synopsis_from};
    memset(options.id, id, sizeof options.id);
    struct rt_error error;
    if (rt_writer_new(&options, &run, &writer, &error))
        die(error.message);
    rt_writer_process(writer, &(struct rt_process){0, 100, 1, 99, rt_text_of("ruby app.rb"),
                                                   rt_text_of("ruby 3.4.1"), rt_text_of("yjit")});
    rt_writer_thread(writer, &(struct rt_thread){0, 1, 100, 1, rt_text_of("main")});
}

static void finish(uint64_t time, const char *reason)
{
    struct rt_error error;
    rt_writer_finish(writer, time, reason);
    if (rt_writer_error(writer, &error))
        die(error.message);
    rt_writer_free(writer);
}

static uint32_t string(const char *text)
{
    return rt_writer_string(writer, rt_text_of(text));
}

static uint32_t method(const char *name)
{
    return rt_writer_method(writer, &(struct rt_method){rt_text_of(name), rt_text_of("app.rb"), 1});
}

static uint32_t push(uint32_t parent, const char *name, int32_t line)
{
    return rt_writer_stack(writer, parent, rt_writer_frame(writer, method(name), line));
}

static uint32_t push_method(uint32_t parent, struct rt_method entry, int32_t line)
{
    return rt_writer_stack(writer, parent, rt_writer_frame(writer, rt_writer_method(writer, &entry), line));
}

static void write_events(void)
{
    begin(0xe1, 10, 0);
    uint32_t top = push(0, "<main>", 9);
    uint32_t total = push(top, "Cart#total", 4);
    uint32_t sleeping =
        push_method(top, (struct rt_method){rt_text_of("Kernel#sleep"), .kind = RT_METHOD_C}, 0);
    rt_writer_thread(writer, &(struct rt_thread){0, 1, 101, 2, rt_text_of("")});
    EMIT(1, 100, SAMPLE, .sample = {3, 97, total, RT_STATE_CPU, 1});
    EMIT(1, 900, SAMPLE, .sample = {150, 750, sleeping, RT_STATE_BLOCKED, 8});
    EMIT(1, 0, CALL_STACK, .call_stack = {0, top});
    EMIT(1, 107, CALL, .call = {method("Cart#total")});
    EMIT(1, 500, GC, .gc = {120, 70, 30, 12, RT_GC_MAJOR | RT_GC_STARTS_CYCLE, string("newobj"), total});
    EMIT(1, 0, THREAD_START);
    EMIT(1, 100, THREAD_STATE, .state = {RT_STATE_CPU});
    EMIT(2, 200, THREAD_START);
    EMIT(2, 210, THREAD_STATE, .state = {RT_STATE_GVL_WAIT});
    EMIT(0, 50, NOTICE, .notice = {string("no BPF")});
    rt_writer_flush(writer, 1000);

    rt_writer_thread(writer, &(struct rt_thread){2, 1, 101, 2, rt_text_of("worker")});
    rt_writer_process(writer, &(struct rt_process){0, 200, 3, 100, rt_text_of("ruby job.rb")});
    rt_writer_thread(writer, &(struct rt_thread){0, 2, 0, 0, rt_text_of("job")});
    EMIT(1, 1100, FIBER, .fiber = {UINT64_MAX});
    EMIT(1, 1200, CALL, .call = {method("Feed#each")});
    EMIT(2, 1300, SAMPLE, .sample = {200, 1100, 0, RT_STATE_GVL_WAIT, 0});
    EMIT(3, 1400, THREAD_START);
    EMIT(3, 1500, CALL, .call = {method("Job#run")});
    EMIT(3, 1600, LOST, .lost = {7, string("ring full")});
    EMIT(3, 1700, CALL, .call = {method("Job#step")});
    rt_writer_flush(writer, 2000);

    EMIT(1, 2100, RETURN);
    EMIT(1, 2100, FIBER, .fiber = {0});
    EMIT(1, 2200, RETURN);
    EMIT(1, 2300, SAMPLE, .sample = {2000, 300, rt_writer_carry_stack(writer, total), RT_STATE_GC, 1});
    EMIT(2, 2400, THREAD_EXIT);
    EMIT(3, 2500, THREAD_EXIT);
    EMIT(0, 2500, PROCESS_EXIT, .process_exit = {2, RT_EXIT_SIGNAL, 9});
    EMIT(0, 2600, LOST, .lost = {3, string("unreadable stack")});
    rt_writer_flush(writer, 4000);

    /* 254, 255 and 256 units apart: around the longest step that one byte holds. */
    EMIT(1, 6540, CALL, .call = {method("Cart#total")});
    EMIT(1, 9090, RETURN);
    EMIT(1, 11650, RETURN);
    EMIT(1, UINT64_C(90000000000), SAMPLE, .sample = {2300, UINT64_C(89999997700), 0, RT_STATE_RUNNABLE, 1});
    EMIT(1, UINT64_C(90000000000), THREAD_EXIT);
    EMIT(0, UINT64_C(90000000000), PROCESS_EXIT, .process_exit = {1, RT_EXIT_CODE, 3});
    finish(UINT64_C(90000000010), "target exited");
    save("events.rtf");
}

/* What version 1.1 added. */
static void write_traced(void)
{
    begin(0x17, 10, 0);
    uint32_t total = push(push(0, "<main>", 9), "Cart#total", 4);
    rt_writer_process(writer, &(struct rt_process){0, 200, 3, 100, rt_text_of("ruby job.rb")});
    rt_writer_thread(writer, &(struct rt_thread){0, 2, 200, 3, rt_text_of("job")});
    EMIT(1, 100, THREAD_STATE, .state = {RT_STATE_BLOCKED});
    EMIT(1, 105, SPAN_BEGIN, .span_begin = {UINT64_MAX, .name = string("request")});
    EMIT(1, 200, SPAN_BEGIN, .span_begin = {2, .name = string("query")});
    EMIT(1, 210, SPAN_BEGIN, .span_begin = {1, .name = string("render")});
    EMIT(1, 300, ALLOC, .alloc = {64, string("String"), total});
    EMIT(1, 400, RAISE, .raise = {string("KeyError"), total});
    EMIT(1, 500, SPAN_END, .span_end = {2});
    EMIT(1, 600, MARK, .mark = {string("warm")});
    EMIT(1, 700, LOG, .log = {string("cache miss")});
    rt_writer_calls(writer, 1, (struct rt_call[]){{300, method("Cart#total")}, {409, 0}}, 2);
    EMIT(1, 800, THREAD_STATE, .state = {.unknown = 1});
    EMIT(2, 900, SPAN_BEGIN, .span_begin = {1, .name = string("job")});
    EMIT(2, 950, THREAD_EXIT);
    EMIT(0, 950, PROCESS_EXIT, .process_exit = {2, RT_EXIT_CODE, 0});
    rt_writer_flush(writer, 2000);

    const double values[] = {0, 3, -0.1, INFINITY, NAN};
    for (size_t index = 0; index < sizeof values / sizeof *values; index++)
        EMIT(1, 2100 + 10 * index, COUNTER, .counter = {values[index], string("queue")});
    EMIT(1, 2200, SPAN_END, .span_end = {UINT64_MAX, string("GET /cart")});
    EMIT(1, 2300, SPAN_END, .span_end = {99});
    EMIT(1, 2400, SPAN_END, .span_end = {1, .unfinished = 1});
    EMIT(0, 2500, RETAINED, .retained = {128, string("Array"), push(0, "Job#run", 7), 2, 2});
    finish(2600, "done");
    save("traced.rtf");
}

static uint32_t push_native(uint32_t parent, const char *name, const char *source, const char *module,
                            uint64_t offset)
{
    struct rt_method entry = {
        rt_text_of(name),   rt_text_of(source ? source : module), source ? 3 : 0, RT_METHOD_NATIVE,
        rt_text_of(module), rt_text_of(source ? "c0ffee01" : ""), offset};
    return push_method(parent, entry, source ? 5 : 0);
}

/* What version 1.2 added. */
static void write_native(void)
{
    begin(0x12, 10, 0);
    uint32_t top = push_native(0, "main", "/src/app.c", "/bin/app", 0x1130);
    uint32_t unnamed = push_native(top, "libz.so.1+0x1a2b0", NULL, "/lib/libz.so.1", 0x1a2b0);
    EMIT(1, 100, CALL_STACK, .call_stack = {0, top});
    EMIT(1, 200, MALLOC, .blocks = {4096, 1, 0, top});
    EMIT(1, 300, MALLOC, .blocks = {RT_MAX_TIME, 8192, 2, unnamed});
    EMIT(1, 400, FREE, .blocks = {4096, 1});
    rt_writer_flush(writer, 2000);

    uint32_t highest = push_native(0, "last", NULL, "[vdso]", UINT64_MAX);
    EMIT(0, 2500, LEAKED, .leaked = {700, 2, highest, 1, 1, 30});
    finish(2600, "done");
    save("native.rtf");
}

static uint32_t push_kernel(uint32_t parent, const char *name, const char *source, const char *module,
                            int32_t line)
{
    struct rt_method entry = {rt_text_of(name), rt_text_of(source ? source : module), source ? 3 : 0,
                              RT_METHOD_KERNEL, rt_text_of(module)};
    return push_method(parent, entry, line);
}

/* What version 1.3 added. */
static void write_kernel(void)
{
    begin(0x13, 10, 0);
    uint32_t top = push(0, "<main>", 9);
    EMIT(1, 105, SYSCALL, .syscall = {0, 33, (uint64_t)-2, string("openat"), string("ENOENT"), top});
    EMIT(1, 200, SYSCALL, .syscall = {0, 7, INT64_MAX, string("lseek")});
    EMIT(1, 300, PROBE, .probe = {0, string("ruby:raise"), string("class=\"KeyError\""), top});
    EMIT(1, 900, SAMPLE, .sample = {0, 900, top, RT_STATE_CPU, 1});
    rt_writer_flush(writer, 2000);

    /* It ended before the sample that has been written, so it is stored late. */
    top = push(0, "<main>", 9);
    uint32_t entry = push_kernel(0, "do_syscall_64", NULL, "[kernel]", 0);
    uint32_t opening = push_kernel(0, "vfs_open", "fs/open.c", "[kernel]", 12);
    uint32_t inlined = push_kernel(opening, "may_open", "fs/namei.c", "[kernel]", 40);
    uint32_t finding = push_kernel(0, "btrfs_lookup", NULL, "[btrfs]", 0);
    EMIT(1, 850, KERNEL_STACK, .kernel_stack = {0, 500, top, string("ruby"), string("ENOMEM"), 3, 2, 1, 4});
    EMIT(1, 850, KERNEL_CALL, .kernel_call = {.place = entry, .offset = 0x55});
    EMIT(1, 850, KERNEL_CALL,
         .kernel_call = {500, 500, (uint64_t)-12, RT_RESULT_SIGNED, string("ENOMEM"), inlined, 0x1f});
    EMIT(1, 850, KERNEL_CALL, .kernel_call = {300, 100, 0, RT_RESULT_POINTER, string("NULL"), finding});
    EMIT(1, 850, KERNEL_CALL,
         .kernel_call = {500, 500, (uint64_t)-12, RT_RESULT_SIGNED, string("ENOMEM"), opening, 0, 0,
                         string("flags=2")});
    EMIT(1, 850, KERNEL_CALL,
         .kernel_call = {450, 20, UINT64_C(0xffff888000001000), RT_RESULT_POINTER, 0, finding, 0, 1});
    EMIT(1, 850, BRANCH, .branch = {finding, 0x30, inlined, 0x1f});
    EMIT(1, 2500, SYSCALL, .syscall = {0, 1500, 0, string("futex"), 0, top, 1});
    finish(2600, "done");
    save("kernel.rtf");
}

/* What version 1.4 added. */
static void write_imported(void)
{
    begin(0x14, 1, 0);
    uint32_t top = push(0, "<main>", 9);
    uint32_t work = push(top, "work", 2);
    EMIT(1, 0, AMOUNT, .amount = {7, 7, 0, RT_MEASURE_SAMPLES, work, .primary = 1});
    EMIT(1, 0, AMOUNT, .amount = {RT_MAX_TIME, 2, 30, RT_MEASURE_LEAKED, top});
    EMIT(1, 0, AMOUNT, .amount = {40, 4, 0, RT_MEASURE_ALLOC, 0, string("String")});
    EMIT(1, 0, AMOUNT, .amount = {5, 1, 0, 99, top});
    EMIT(1, 100, AMOUNT, .amount = {900, 1, 0, RT_MEASURE_WALL, work, .timed = 1});
    finish(100, "imported");
    save("imported.rtf");
}

static void write_names(void)
{
    begin(0xa2, 1, 0);
    const struct rt_method methods[] = {
        {TEXT("caf\xc3\xa9", NULL), TEXT("caf\xe9.rb", "ISO-8859-1"), INT32_MAX},
        {TEXT("\x93\xfa\x96\x7b", "Shift_JIS"), TEXT("(eval)", NULL), INT32_MIN},
        {TEXT("\x93\xfa\x96\x7b", "BINARY"), .kind = RT_METHOD_NATIVE},
        {TEXT("\xff\0\n\033[2J", NULL), .kind = RT_METHOD_KERNEL},
        {TEXT("</script>;\"&\\", NULL), TEXT("../../etc/passwd", NULL)},
        {TEXT("[truncated]", NULL), .kind = RT_METHOD_MARKER},
    };
    for (uint32_t index = 0; index < sizeof methods / sizeof *methods; index++)
        EMIT(1, index, SAMPLE,
             .sample = {index, 1, push_method(0, methods[index], methods[index].line), 0, 1});
    rt_writer_thread(writer, &(struct rt_thread){1, 1, 100, 1, TEXT("\0\xe2\x80\xae", NULL)});
    finish(10, "");
    save("names.rtf");

    begin(0xd3, 1, 0);
    uint32_t stack = push(0, "<main>", 9);
    for (int depth = 0; depth < 5000; depth++)
        stack = push(stack, "descend", 2);
    EMIT(1, 5, SAMPLE, .sample = {0, 5, stack, RT_STATE_CPU, 1});
    finish(10, "done");
    save("deep.rtf");
}

/* What version 1.5 added. */
static void write_synopsis(void)
{
    synopsis_from = 1;
    begin(0x97, 1, 0);
    synopsis_from = 0;
    uint32_t stack = push(0, "work", 2);
    EMIT(1, 100, SAMPLE, .sample = {0, 100, stack, RT_STATE_CPU, 3});
    EMIT(1, 200, CALL_STACK, .call_stack = {0, stack});
    EMIT(0, 300, LOST, .lost = {2, rt_writer_string(writer, rt_text_of("full"))});
    rt_writer_flush(writer, 1000);
    EMIT(0, 1400, LOST, .lost = {3, rt_writer_string(writer, rt_text_of("full"))});
    EMIT(1, 1500, LOG, .log = {rt_writer_string(writer, rt_text_of("hello"))});
    rt_writer_flush(writer, 2000);
    rt_writer_thread(writer, &(struct rt_thread){1, 1, 100, 1, rt_text_of("worker")});
    EMIT(1, 2500, SYSCALL, .syscall = {.late = 700, .name = rt_writer_string(writer, rt_text_of("read"))});
    EMIT(1, 2600, RETURN);
    EMIT(0, 2700, NOTICE, .notice = {rt_writer_string(writer, rt_text_of("careful"))});
    EMIT(0, 2900, PROCESS_EXIT, .process_exit = {1, RT_EXIT_CODE, 7});
    finish(3000, "done");
    save("synopsis.rtf");
}

/* Five chunks: two epochs of two, then the end. Each sample's stack is built on one from the chunk before. */
static void write_plain(void)
{
    static const char *const names[] = {"first", "second", "third", "fourth"};
    begin(0xb4, 0, 0);
    uint32_t stack = 0;
    for (uint64_t index = 0; index < 4; index++) {
        stack = push(index % 2 ? stack : 0, names[index], 2);
        EMIT(1, 1024 * (index + 1), SAMPLE, .sample = {1024 * index, 1024, stack, RT_STATE_CPU, 1});
        rt_writer_flush(writer, 1024 * (index + 1));
    }
    finish(4096, "done");
}

static void write_damaged(void)
{
    write_plain();
    save_without("plain.rtf", 0, 0);
    save_without("cut.rtf", chunk_ends[3] - 5, file.size);
    save_without("missing-chunk.rtf", chunk_ends[0], chunk_ends[1]);
    save_flipped("damaged-payload.rtf", chunk_ends[1] + RT_HEADER_SIZE + 20);
    save_flipped("damaged-header.rtf", 44);
    begin(0xc5, 1, 700);
    EMIT(1, 800, SAMPLE, .sample = {700, 100, push(0, "again", 3), RT_STATE_CPU, 1});
    finish(900, "interrupted");
    save("joined.rtf");
}

/* One chunk that no writer of this version makes, with `extra` bytes more in its header. */
static void write_foreign(const char *name, struct rt_header header, size_t extra)
{
    struct rt_buffer payload = {0};
    /* Sizes, of five tables. Then a block of type 40. */
    PUT(&payload, "\x01\x05\0\0\0\0\0"
                  "\x28\x03???");
    /* Two strings, "work" and "done", with a column 9. */
    PUT(&payload, "\x02\x14\x02\x03"
                  "\x00\x02\x04\x04"
                  "\x02\x08workdone"
                  "\x09\x02\x01\x01");
    /* A method of kind 17, and a byte left over. */
    PUT(&payload, "\x03\x09\x01\x02\x00\x01\x01\x03\x01\x11?");
    /* The run, process 1, and its thread 1. */
    PUT(&payload, "\x07\x02\x01\x00"
                  "\x08\x05\x01\x01\x00\x01\x01"
                  "\x09\x08\x01\x02\x00\x01\x01\x01\x01\x01");
    /* Thread 1: a call, kind 30, a state and a return, with a column for calls (3), the unused field of
     * thread_state (114) and a field of kind 30 (480). */
    PUT(&payload, "\x0a\x1f\x01\x01\x01\x04\x0a\x06"
                  "\x00\x04\x40\x1e\x07\x00"
                  "\x01\x04\x00\x05\x05\x05"
                  "\x03\x01\x7f\x70\x01\x03\x72\x01\x7f\xe0\x03\x01\x7f");
    /* Thread 0: the end. Then a block of type 11. */
    PUT(&payload, "\x0a\x10\x00\x01\x01\x01\x1e\x03\x00\x01\x0b\x01\x01\x00\xb0\x01\x01\x02"
                  "\x0b\x00");
    header.flags = RT_CHUNK_STARTS_EPOCH | RT_CHUNK_STARTS_PIECE | RT_CHUNK_ENDS_PIECE | 0x100;
    header.last_time = 30;
    memset(header.id, 0xf6, sizeof header.id);
    struct rt_packer packer = {0};
    if (rt_packer_pack(&packer, &header, &payload, 3))
        die("can't compress");

    rt_buffer_put(&file, packer.chunk.bytes, RT_HEADER_SIZE - 4);
    file.bytes[4] = (char)(RT_HEADER_SIZE - 8 + extra);
    while (extra--)
        rt_buffer_put_byte(&file, '?');
    uint32_t checksum = rt_checksum(file.bytes, file.size);
    for (int shift = 0; shift < 32; shift += 8)
        rt_buffer_put_byte(&file, (uint8_t)(checksum >> shift));
    rt_buffer_put(&file, packer.chunk.bytes + RT_HEADER_SIZE, header.packed_size);
    save(name);
    rt_packer_free(&packer);
    rt_buffer_free(&payload);
}

int main(void)
{
    write_events();
    write_traced();
    write_native();
    write_kernel();
    write_imported();
    write_synopsis();
    write_names();
    write_damaged();
    write_foreign("newer-minor.rtf", (struct rt_header){.major = 1, .minor = 999}, 12);
    write_foreign("newer-major.rtf", (struct rt_header){.major = 999}, 0);
    write_foreign("required-feature.rtf", (struct rt_header){.major = 1, .minor = 999, .required = 1U << 31},
                  0);
    rt_buffer_free(&file);
    return 0;
}
