/* Unwinds and names the stacks of a child of its own, beside libdw's unwinder.
 *
 *   native_stacks stops N COMMAND...   at N moments taken at random
 *   native_stacks marks N COMMAND...   at each breakpoint that the program runs, and at N instructions after
 * it native_stacks gone 0 COMMAND...    at its first breakpoint, but only once it is dead native_stacks rests
 * N COMMAND...   once it is blocked in system call N, from two registers and no copy native_stacks files N
 * FILE...      maps each file as code, and starts from every Nth byte with a random stack
 *
 * Prints a line of JSON for each stack's addresses, innermost first. Then it reads back the capture that it
 * wrote, and prints a line for each stack's names. COPY_ONLY in the environment forbids reading a stack
 * beyond its copy, and BLANK_PAGE=N makes that page of the copy zeros. */
#include "budget.h"
#include "escape.h"
#include "io.h"
#include "native/naming.h"
#include "target/memory.h"
#include "units.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <rtrace/reader.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    COPY_PAGES = 64,
};

static pid_t child;
static struct rt_handle process;
static struct rt_space *space;
static struct rt_writer *writer;
static struct rt_native_stack stack;
static uint64_t samples;
static uint8_t copy[COPY_PAGES * PAGE];

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    perror(what);
    if (child)
        kill(child, SIGKILL);
    exit(1);
}

static void open_space(pid_t pid)
{
    require(!rt_handle_open(&process, pid, NULL) && (space = rt_space_open(&process)), "opening the process");
}

static void close_space(void)
{
    rt_space_close(space);
    rt_handle_close(&process);
}

static void end_child(void)
{
    if (child)
        kill(child, SIGKILL);
    child = 0;
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
}

static struct rt_machine_stack copy_stack(pid_t tid)
{
    struct user_regs_struct user;
    require(!ptrace(PTRACE_GETREGS, tid, NULL, &user), "reading registers");
    struct rt_machine_stack from = {
        .state = {{user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi, user.rbp, user.rsp, user.r8,
                   user.r9, user.r10, user.r11, user.r12, user.r13, user.r14, user.r15, user.rip},
                  RT_ALL_REGISTERS},
        .start = user.rsp / PAGE * PAGE,
        .bytes = copy,
        .still_from = getenv("COPY_ONLY") ? UINT64_MAX : 0,
    };
    while (from.size < sizeof copy && rt_memory_read(tid, from.start + from.size, copy + from.size, PAGE))
        from.size += PAGE;
    /* As when BPF can't copy a page. */
    const char *blank = getenv("BLANK_PAGE");
    if (blank)
        memset(copy + strtoul(blank, NULL, 10) * PAGE, 0, PAGE);
    return from;
}

/* Leaves its line open. The time is that of a second go, with the rules known. */
static void take_sample(const struct rt_machine_stack *from)
{
    uint64_t before = rt_now();
    require(rt_unwind(space, from, &stack), "unwinding");
    uint32_t id = rt_native_intern(space, writer, &stack);
    uint64_t first = rt_now() - before;
    samples++;
    rt_writer_event(writer, &(struct rt_event){RT_EVENT_SAMPLE, 1, samples * 100,
                                               .sample = {samples * 100, 100, id, RT_STATE_CPU, 1}});
    if (samples % 64 == 0)
        rt_writer_end_epoch(writer, samples * 100);
    printf("{\"complete\":%s,\"addresses\":[", stack.is_complete ? "true" : "false");
    for (size_t index = 0; index < stack.depth; index++)
        printf("%s%" PRIu64, index ? "," : "", stack.frames[index].address);
    before = rt_now();
    rt_unwind(space, from, &stack);
    printf("],\"first_ns\":%" PRIu64 ",\"again_ns\":%" PRIu64, first, rt_now() - before);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf(",\"peak_kilobytes\":%ld", usage.ru_maxrss);
}

struct second_opinion {
    Dwfl *session;
    size_t depth;
};

static int print_frame(Dwfl_Frame *frame, void *context)
{
    struct second_opinion *opinion = context;
    Dwarf_Addr address;
    bool is_exact;
    if (!dwfl_frame_pc(frame, &address, &is_exact))
        return DWARF_CB_ABORT;
    address -= !is_exact;
    Dwarf_Addr bias = 0;
    dwfl_module_getelf(dwfl_addrmodule(opinion->session, address), &bias);
    printf("%s[%" PRIu64 ",%" PRIu64 "]", opinion->depth++ ? "," : "", address, address - bias);
    return opinion->depth < 1000 ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* Each of libdw's frames is an address in the process, and the same in its file. */
static void print_libdw_frames(Dwfl *session, pid_t tid)
{
    dwfl_report_begin(session);
    require(!dwfl_linux_proc_report(session, child) && !dwfl_report_end(session, NULL, NULL), "libdw's map");
    if (dwfl_pid(session) < 0)
        require(!dwfl_linux_proc_attach(session, child, true), "libdw's attaching");
    printf(",\"libdw\":[");
    dwfl_getthread_frames(session, tid, print_frame, &(struct second_opinion){session});
    puts("]}");
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)checksum, (void)found;
    return -1;
}

static void start_child(char **command, bool is_traced)
{
    child = fork();
    require(child >= 0, "fork");
    if (!child) {
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        if (!is_traced || !ptrace(PTRACE_TRACEME, 0, NULL, NULL))
            execvp(*command, command);
        perror(*command);
        _exit(127);
    }
    if (is_traced)
        require(waitpid(child, NULL, 0) == child &&
                    !ptrace(PTRACE_SETOPTIONS, child, NULL,
                            PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL),
                "tracing");
}

/* Resumes `tid`, and returns the next thread to trap; or 0 at the end. Other signals are passed on. */
static pid_t run_to_trap(pid_t tid, bool is_stepping)
{
    ptrace(is_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, tid, NULL, NULL);
    int status;
    while ((tid = waitpid(-1, &status, __WALL)) > 0) {
        if (!WIFSTOPPED(status))
            continue;
        long number = WSTOPSIG(status);
        if (status >> 8 == SIGTRAP)
            return tid;
        if (status >> 16 == PTRACE_EVENT_EXEC) {
            close_space();
            open_space(child);
        }
        ptrace(is_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, tid, NULL,
               number == SIGTRAP || number == SIGSTOP ? 0 : number);
    }
    return child = 0;
}

static void trap_child(int number)
{
    (void)number;
    if (child)
        tgkill(child, child, SIGTRAP);
}

static void follow_child(bool is_random, long count)
{
    static const Dwfl_Callbacks callbacks = {dwfl_linux_proc_find_elf, find_no_debug_file};
    Dwfl *session = dwfl_begin(&callbacks);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = trap_child, .sa_flags = SA_RESTART}, NULL);
    pid_t tid = child;
    struct rt_frame_state previous = {0};
    for (long taken = 0; !is_random || taken < count;) {
        if (is_random)
            ualarm((useconds_t)(200 + random() % 1500), 0);
        if (!(tid = run_to_trap(tid, !is_random && taken % (count + 1))))
            break;
        struct rt_machine_stack from = copy_stack(tid);
        /* On a busy machine, it may not have run at all. */
        if (is_random && memcmp(&previous, &from.state, sizeof previous) == 0)
            continue;
        previous = from.state;
        taken++;
        take_sample(&from);
        print_libdw_frames(session, tid);
    }
    dwfl_end(session);
}

static void sample_dead_child(void)
{
    struct rt_machine_stack from = copy_stack(run_to_trap(child, false));
    require(rt_space_refresh(space), "refreshing");
    end_child();
    require(!rt_space_refresh(space), "refreshing what is gone");
    take_sample(&from);
    puts("}");
}

/* The file has the call's number, six arguments, the stack pointer and the program counter. */
static void sample_resting_child(long call)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/syscall", child);
    struct rt_buffer text = {0};
    char *field;
    do {
        usleep(2000);
        require(!waitpid(child, NULL, WNOHANG) && !rt_read_file(AT_FDCWD, path, PAGE, &text), path);
    } while (strtol(rt_buffer_string(&text), &field, 10) != call || field == text.bytes);
    struct rt_machine_stack from = {.state.known = 1 << RT_REGISTER_SP | 1 << RT_REGISTER_PC};
    for (int index = 0; index < 7; index++)
        from.state.registers[RT_REGISTER_SP] = from.start = from.still_from = strtoull(field, &field, 16);
    from.state.registers[RT_REGISTER_PC] = strtoull(field, NULL, 16);
    rt_buffer_free(&text);
    open_space(child);
    take_sample(&from);
    puts("}");
}

/* A file whose name starts with "shrinking" is emptied once it is open. */
static void sample_file(const char *path, long stride)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *code = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    require(code != MAP_FAILED && rt_space_refresh(space), path);
    if (strncmp(path, "shrinking", strlen("shrinking")) == 0)
        require(!ftruncate(fd, PAGE), path);
    uint64_t words[256];
    struct rt_machine_stack from = {.state.known = RT_ALL_REGISTERS,
                                    .start = PAGE,
                                    .bytes = (uint8_t *)words,
                                    .size = sizeof words,
                                    .still_from = UINT64_MAX};
    size = RT_MIN(size, PAGE);
    for (size_t index = 0; index < RT_COUNT(words); index++)
        words[index] =
            random() % 4 ? (uintptr_t)code + (size_t)random() % size : PAGE + (size_t)random() % sizeof words;
    for (size_t offset = 0; offset < size; offset += (size_t)stride) {
        from.state.registers[RT_REGISTER_SP] = PAGE;
        from.state.registers[RT_REGISTER_FP] = PAGE + 64;
        from.state.registers[RT_REGISTER_PC] = (uintptr_t)code + offset;
        /* A file whose headers misplace its build id never seems to be the one mapped, and gives no stack. */
        require(rt_unwind(space, &from, &stack) && (!stack.depth || rt_native_intern(space, writer, &stack)),
                path);
    }
    from.state.registers[RT_REGISTER_PC] = (uintptr_t)code;
    take_sample(&from);
    puts("}");
    close(fd);
}

static void put_text(struct rt_buffer *out, const char *key, struct rt_text text)
{
    rt_buffer_printf(out, ",\"%s\":", key);
    rt_escape_json(out, text.bytes, text.size);
}

static void print_names(int fd)
{
    struct rt_reader *reader;
    struct rt_event event;
    struct rt_buffer out = {0};
    require(!lseek(fd, 0, SEEK_SET) && !rt_reader_new(fd, &reader, NULL), "reading back");
    while (rt_reader_next(reader, &event, NULL) > 0) {
        if (event.kind != RT_EVENT_SAMPLE)
            continue;
        rt_buffer_clear(&out);
        for (uint32_t id = event.sample.stack; id; id = rt_reader_stack(reader, id).parent) {
            struct rt_frame frame = rt_reader_frame(reader, rt_reader_stack(reader, id).frame);
            struct rt_method method = rt_reader_method(reader, frame.method);
            rt_buffer_printf(&out, "%s{\"line\":%d,\"offset\":%" PRIu64, out.size ? "," : "", frame.line,
                             method.offset);
            put_text(&out, "name", method.name);
            put_text(&out, "file", method.file);
            put_text(&out, "module", method.module);
            put_text(&out, "build_id", method.build_id);
            rt_buffer_put_byte(&out, '}');
        }
        for (uint32_t merged = 0; merged < event.sample.count; merged++)
            printf("{\"frames\":[%s]}\n", rt_buffer_string(&out));
    }
    rt_buffer_free(&out);
    rt_reader_free(reader);
}

static void run(const char *mode, long number, char **arguments)
{
    if (strcmp(mode, "files") == 0) {
        open_space(getpid());
        while (*arguments)
            sample_file(*arguments++, number);
    } else if (strcmp(mode, "rests") == 0) {
        start_child(arguments, false);
        sample_resting_child(number);
    } else {
        start_child(arguments, true);
        open_space(child);
        if (strcmp(mode, "gone") == 0)
            sample_dead_child();
        else
            follow_child(strcmp(mode, "stops") == 0, number);
    }
    end_child();
    close_space();
}

int main(int argc, char **argv)
{
    require(argc > 3, "usage: native_stacks MODE N ARGUMENT...");
    struct rt_writer_options options = {.size = sizeof options, .fd = memfd_create("capture", MFD_CLOEXEC)};
    require(!rt_writer_new(&options, &(struct rt_run){0}, &writer, NULL), "the writer");
    rt_writer_thread(writer,
                     &(struct rt_thread){.process = rt_writer_process(writer, &(struct rt_process){0})});
    run(argv[1], strtol(argv[2], NULL, 10), argv + 3);
    require(!rt_writer_finish(writer, (samples + 1) * 100, "done"), "writing");
    print_names(options.fd);
    rt_writer_free(writer);
    rt_native_stack_free(&stack);
    return 0;
}
