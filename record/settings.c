#include "settings.h"

#include "budget.h"
#include "destination.h"
#include "escape.h"
#include "fail.h"
#include "options.h"
#include "units.h"

#include <limits.h>
#include <string.h>

enum {
    DEFAULT_RATE = 99,
    RATE_LIMIT = 10000,
    META_LIMIT = 1024,
    DEFAULT_LAST_SIZE = 128 << 20,
};

static const char default_output[] = "rtrace-%t-%p.rtf";

static int parse_pid(const char *value, void *field, struct rt_error *error)
{
    struct rt_pids *pids = field;
    uint64_t pid;
    if (!rt_parse_count(value, &pid) || !pid || pid > INT_MAX)
        return rt_fail(error, -EINVAL, "expected one process id; 'pgrep -a ruby' lists the Rubies that run");
    for (size_t index = 0; index < pids->count; index++)
        if (pids->list[index] == (pid_t)pid)
            return 0;
    if (RT_RESERVE(pids->list, pids->capacity, pids->count + 1))
        return rt_fail_memory(error);
    pids->list[pids->count++] = (pid_t)pid;
    return 0;
}

static int parse_rate(const char *value, void *field, struct rt_error *error)
{
    uint64_t *rate = field;
    if (!rt_parse_count(value, rate) || *rate > RATE_LIMIT)
        return rt_fail(error, -EINVAL, "expected a whole number of samples a second, from 0 to %d",
                       RATE_LIMIT);
    return 0;
}

static int parse_backend(const char *value, void *field, struct rt_error *error)
{
    if (strcmp(value, "auto") != 0 && strcmp(value, "bpf") != 0 && strcmp(value, "ptrace") != 0)
        return rt_fail(error, -EINVAL, "expected auto, bpf or ptrace");
    *(const char **)field = strcmp(value, "auto") == 0 ? NULL : value;
    return 0;
}

static int parse_time(const char *value, void *field, struct rt_error *error)
{
    int result = rt_option_duration(value, field, error);
    if (!result && *(uint64_t *)field < RT_MILLISECOND)
        return rt_fail(error, -EINVAL, "expected a time of at least 1ms");
    return result;
}

static int parse_interval(const char *value, void *field, struct rt_error *error)
{
    int result = rt_option_duration(value, field, error);
    if (!result && *(uint64_t *)field < 100 * RT_MILLISECOND)
        return rt_fail(error, -EINVAL, "expected a time of at least 100ms");
    return result;
}

static int parse_last_size(const char *value, void *field, struct rt_error *error)
{
    const uint64_t *size = field;
    int result = rt_option_size(value, field, error);
    if (!result && (*size < 64 << 10 || *size > 1 << 30))
        return rt_fail(error, -EINVAL, "expected a size from 64K to 1G");
    return result;
}

static int parse_malloc_every(const char *value, void *field, struct rt_error *error)
{
    const uint64_t *size = field;
    int result = rt_option_size(value, field, error);
    if (!result && (!*size || *size > 1 << 30))
        return rt_fail(error, -EINVAL, "expected a size from 1 to 1G");
    return result;
}

static int parse_meta(const char *value, void *field, struct rt_error *error)
{
    struct rt_pairs *pairs = field;
    size_t size = strcspn(value, "=");
    if (!size || !value[size])
        return rt_fail(error, -EINVAL, "expected KEY=VALUE");
    size_t index = 0;
    while (index < pairs->count &&
           (pairs->list[index].key.size != size || memcmp(pairs->list[index].key.bytes, value, size) != 0))
        index++;
    if (index == META_LIMIT)
        return rt_fail(error, -E2BIG, "there may be %d pairs at most", META_LIMIT);
    if (RT_RESERVE(pairs->list, pairs->capacity, index + 1))
        return rt_fail_memory(error);
    pairs->list[index] = (struct rt_meta){RT_META_USER, {value, size}, rt_text_of(value + size + 1)};
    pairs->count = RT_MAX(pairs->count, index + 1);
    return 0;
}

static int parse_trace(const char *value, void *field, struct rt_error *error)
{
    /* In the order of enum rt_trace_kind. */
    static const char *const words[] = {"calls", "c-calls",  "gc",    "gvl",   "raise",
                                        "alloc", "retained", "spans", "malloc"};
    for (const char *word = value;; word++) {
        size_t size = strcspn(word, ",");
        size_t index = 0;
        while (index < RT_COUNT(words) &&
               (strlen(words[index]) != size || memcmp(words[index], word, size) != 0))
            index++;
        if (index == RT_COUNT(words))
            return rt_fail(
                error, -EINVAL,
                "there is no '%.*s'; expected some of calls,c-calls,gc,gvl,raise,alloc,retained,spans,malloc",
                (int)size, word);
        *(unsigned *)field |= 1U << index;
        word += size;
        if (!*word)
            return 0;
    }
}

static int parse_pattern(const char *value, void *field, struct rt_error *error)
{
    if (!*value)
        return rt_fail(error, -EINVAL,
                       "expected a method's name, in which * stands for anything: 'Shop::Cart#*'");
    return rt_option_pattern(value, field, error);
}

static int parse_positive(const char *value, void *field, struct rt_error *error)
{
    uint64_t *number = field;
    if (!rt_parse_count(value, number) || !*number || *number > INT_MAX)
        return rt_fail(error, -EINVAL, "expected a whole number from 1 to %d", INT_MAX);
    return 0;
}

static int parse_on_full(const char *value, void *field, struct rt_error *error)
{
    if (strcmp(value, "wait") != 0 && strcmp(value, "drop") != 0)
        return rt_fail(error, -EINVAL, "expected wait or drop");
    *(enum rt_on_full *)field = *value == 'w' ? RT_ON_FULL_WAIT : RT_ON_FULL_DROP;
    return 0;
}

#define AT(member) offsetof(struct rt_settings, member)
static const struct rt_option options[] = {
    {"output", 'o', "FILE", rt_option_string, AT(output),
     "the capture, or '-' for standard output; %p is the pid and\n%t the time (default: rtrace-%t-%p.rtf)"},
    {"pid", 'p', "PID", parse_pid, AT(pids), "record a running process; may be repeated"},
    {"duration", 'd', "T", parse_time, AT(duration), "stop after T: 30, 30s, 500ms, 2m"},
    {"repeat", 0, "N", parse_positive, AT(repeat), "record N runs into one file, for rt-analyze diff"},
    {"meta", 0, "KEY=VALUE", parse_meta, AT(meta), "store a note in the capture; may be repeated"},
    {"no-children", 0, NULL, rt_option_flag, AT(no_children), "don't record the processes that it starts"},
    {"flush", 0, "T", parse_time, AT(flush), "write at least this often (default: 1s)"},
    {"epoch", 0, "T", parse_time, AT(epoch), "restart the file's tables this often (default: 30s)"},
    {"force", 0, NULL, rt_option_flag, AT(force), "replace FILE whatever it holds, and make no FILE.old"},
    {0},
};

static const struct rt_option sampling_options[] = {
    {"rate", 'r', "HZ", parse_rate, AT(rate), "samples a second; 0 for none (default: 99)"},
    {"native", 0, NULL, rt_option_flag, AT(native), "add the frames of C code to Ruby's stacks"},
    {"native-all", 0, NULL, rt_option_flag, AT(native_all), "add those and the interpreter's own frames"},
    {"kernel-stacks", 0, NULL, rt_option_flag, AT(kernel_stacks), "add the kernel's frames; needs root"},
    {"backend", 0, "auto|bpf|ptrace", parse_backend, AT(backend),
     "how running threads are sampled (default: auto)"},
    {"layout", 0, "FILE", rt_option_string, AT(layout),
     "a table from rt-layout, for a Ruby that isn't known"},
    {0},
};

static const struct rt_option looking_options[] = {
    {"snapshot", 0, NULL, rt_option_flag, AT(snapshot),
     "print each thread's stack and state once; needs --pid"},
    {"check", 0, NULL, rt_option_flag, AT(check), "say what will work here, and with --pid on that process"},
    {0},
};

static const struct rt_option other_options[] = {
    {"quiet", 'q', NULL, rt_option_flag, AT(quiet), "no status line and no summary"},
    {"verbose", 'v', NULL, rt_option_flag, AT(verbose), "show libbpf's and the verifier's logs"},
    {"help", 'h', NULL, rt_option_flag, AT(help), "show this help"},
    {"version", 'V', NULL, rt_option_flag, AT(version), "show the version"},
    {0},
};

static const struct rt_option series_options[] = {
    {"last", 0, "T", parse_interval, AT(last),
     "keep the last T in memory, and write it on SIGUSR1\nand when the program or the recording ends"},
    {"dump-slower-than", 0, "T", parse_time, AT(slower_than),
     "with --last: also write it when a span outlasts T"},
    {"last-size", 0, "SIZE", parse_last_size, AT(last_size), "the most that --last keeps (default: 128M)"},
    {"rotate", 0, "T", parse_interval, AT(rotate), "start a new, numbered file every T, and on SIGUSR1"},
    {"keep", 0, "N", parse_positive, AT(keep), "delete all but this recording's N newest files"},
    {0},
};

static const struct rt_option trace_options[] = {
    {"trace", 0, "WHAT,...", parse_trace, AT(trace),
     "load an agent that records each of these exactly:\ncalls, c-calls, gc, gvl, raise, alloc, retained, "
     "spans, malloc"},
    {"trace-stacks", 0, NULL, rt_option_flag, AT(trace_stacks),
     "unwind the whole stack at each call of a C function"},
    {"only", 0, "METHOD", parse_pattern, AT(only),
     "keep only what runs under METHOD, such as 'Shop::Cart#*';\nmay be repeated"},
    {"min-duration", 0, "T", rt_option_duration, AT(min_duration),
     "leave out calls shorter than T: 50us, 1ms"},
    {"max-depth", 0, "N", parse_positive, AT(max_depth), "leave out calls that are more than N deep"},
    {"alloc-every", 0, "N", parse_positive, AT(alloc_every), "trace one object in N"},
    {"malloc-every", 0, "SIZE", parse_malloc_every, AT(malloc_every),
     "trace about one malloc for every SIZE bytes: 512K"},
    {"on-full", 0, "wait|drop", parse_on_full, AT(on_full),
     "what the program does when the recorder falls behind\n(default: a command waits, a --pid drops)"},
    {"paused", 0, NULL, rt_option_flag, AT(paused), "record nothing until the program calls Rtrace.start"},
    {"trust-seccomp", 0, NULL, rt_option_flag, AT(trust_seccomp),
     "trace even under a seccomp filter that can't be read"},
    {0},
};

struct groups {
    struct rt_option_group list[7];
};

static struct groups groups_of(struct rt_settings *settings)
{
    return (struct groups){{{"Recording", options, settings},
                            {"Sampling", sampling_options, settings},
                            {"Tracing", trace_options, settings},
                            {"Into the kernel (as root)", rt_kernel_options, &settings->kernel},
                            {"Recording for days", series_options, settings},
                            {"Looking without recording", looking_options, settings},
                            {"Other options", other_options, settings}}};
}

void rt_settings_print_help(FILE *out)
{
    fputs("Usage: rt-record [OPTIONS] --pid PID\n"
          "       rt-record [OPTIONS] -- COMMAND [ARG...]\n"
          "       rt-record --snapshot --pid PID\n"
          "       rt-record --check [--pid PID]\n"
          "Records what every thread of a Ruby or native program does, into one file for rt-analyze and "
          "rt-convert.\n"
          "Ctrl-C finishes the file. An existing capture is kept as FILE.old.\n",
          out);
    struct groups groups = groups_of(&(struct rt_settings){0});
    rt_options_print(groups.list, RT_COUNT(groups.list), out);
    fputs("\nUnder sudo the command runs as you, but with sudo's environment. To keep your own:\n"
          "  sudo -E env PATH=\"$PATH\" rt-record -o app.rtf -- COMMAND\n"
          "\nExit status: the command's own; otherwise 0, or 125 if rt-record failed, 126 if the command\n"
          "can't be run and 127 if it wasn't found.\n",
          out);
}

static int check_tracing(const struct rt_settings *settings, struct rt_error *error)
{
    unsigned trace = settings->trace;
    if ((settings->min_duration || settings->max_depth) && !(trace & RT_TRACE_ANY_CALLS))
        return rt_fail(error, -EINVAL,
                       "--min-duration and --max-depth choose among calls: add --trace calls");
    if (settings->only.count && !(trace & (RT_TRACE_ANY_CALLS | RT_TRACE_OBJECTS | RT_TRACE_RAISE)))
        return rt_fail(error, -EINVAL, "--only chooses among calls, objects and raises: add --trace calls");
    if (settings->alloc_every && !(trace & RT_TRACE_OBJECTS))
        return rt_fail(error, -EINVAL, "--alloc-every chooses among objects: add --trace alloc");
    if (settings->malloc_every && !(trace & RT_TRACE_MALLOC))
        return rt_fail(error, -EINVAL, "--malloc-every chooses among calls of malloc: add --trace malloc");
    if ((trace & RT_TRACE_MALLOC) && settings->pids.count)
        return rt_fail(error, -EINVAL,
                       "--trace malloc preloads a library, so it can't be used with --pid; launch the "
                       "program: rt-record --trace malloc -- PROGRAM");
    if (settings->trace_stacks && !(trace & RT_TRACE_CALLS))
        return rt_fail(error, -EINVAL, "--trace-stacks adds stacks to calls: add --trace calls");
    if (settings->paused && settings->pids.count && !trace)
        return rt_fail(error, -EINVAL,
                       "with --pid, Rtrace.start works only through the agent: add --trace spans");
    return 0;
}

static int check_series(const struct rt_settings *settings, struct rt_error *error)
{
    int modes = !!settings->last + !!settings->rotate + !!settings->repeat;
    if (modes > 1)
        return rt_fail(error, -EINVAL, "give only one of --last, --rotate and --repeat");
    if ((settings->slower_than || settings->last_size) && !settings->last)
        return rt_fail(error, -EINVAL, "--%s is for the flight recorder: add --last 60s",
                       settings->slower_than ? "dump-slower-than" : "last-size");
    if (settings->slower_than && !settings->trace)
        return rt_fail(error, -EINVAL, "--dump-slower-than needs the program's spans: add --trace spans");
    if (settings->keep && !rt_settings_make_series(settings))
        return rt_fail(error, -EINVAL, "--keep chooses among the files of --rotate or --last: add one");
    if (settings->repeat && !settings->command && !settings->duration)
        return rt_fail(error, -EINVAL, "without a command, --repeat needs the length of a run: add -d 10s");
    return check_tracing(settings, error);
}

static int check_snapshot(const struct rt_settings *settings, struct rt_error *error)
{
    const struct {
        const char *name;
        bool is_given;
    } for_recordings[] = {
        {"--output", settings->output != default_output},
        {"--duration", settings->duration},
        {"--native, --native-all or --kernel-stacks",
         settings->native || settings->native_all || settings->kernel_stacks},
        {"--trace", settings->trace},
        {"--syscalls, --probe or --kernel", rt_kernel_is_wanted(&settings->kernel)},
        {"--last, --rotate or --repeat", rt_settings_make_series(settings) || settings->repeat},
    };
    if (settings->check || !settings->pids.count)
        return rt_fail(error, -EINVAL,
                       "--snapshot looks at a running process: use it as rt-record --snapshot --pid PID");
    for (size_t index = 0; index < RT_COUNT(for_recordings); index++)
        if (for_recordings[index].is_given)
            return rt_fail(
                error, -EINVAL,
                "--snapshot records nothing, so it can't be used with %s: it prints Ruby's stacks once",
                for_recordings[index].name);
    return 0;
}

static int check(const struct rt_settings *settings, struct rt_error *error)
{
    uint64_t number;
    if (settings->command && rt_parse_count(settings->command[0], &number) && !settings->command[1])
        return rt_fail(error, -EINVAL, "to record process %s, use --pid %s", settings->command[0],
                       settings->command[0]);
    if (settings->command && settings->pids.count)
        return rt_fail(error, -EINVAL, "give either --pid or a command ('%s'), not both",
                       settings->command[0]);
    if (settings->snapshot && check_snapshot(settings, error))
        return -EINVAL;
    if (settings->check && settings->command)
        return rt_fail(error, -EINVAL, "--check runs no command: use it alone, or with --pid PID");
    if (!settings->command && !settings->pids.count && !settings->check &&
        !rt_kernel_is_system_wide(&settings->kernel) && !rt_kernel_only_lists(&settings->kernel))
        return rt_fail(error, -EINVAL,
                       "nothing to record: give --pid PID, or a command after --, as in\n"
                       "rt-record -o app.rtf -- ruby app.rb");
    if (settings->kernel.print && rt_destination_is_stdout(settings->output))
        return rt_fail(error, -EINVAL,
                       "--print writes to stdout, so the capture can't go there: give -o FILE");
    if (rt_settings_need_agent(settings) && !rt_settings_have_target(settings) && !settings->check)
        return rt_fail(error, -EINVAL, "--trace and --paused need a target: give --pid PID, or a command");
    int result = rt_kernel_wishes_check(&settings->kernel, error);
    return result ? result : check_series(settings, error);
}

int rt_settings_parse(struct rt_settings *settings, int argc, char **argv, struct rt_error *error)
{
    *settings = (struct rt_settings){.output = default_output, .rate = DEFAULT_RATE, .flush = RT_SECOND};
    /* Parsing moves the operands over the options. */
    char **typed = rt_allocate((size_t)argc + 1, sizeof *typed);
    if (!typed)
        return rt_fail_memory(error);
    memcpy(typed, argv, (size_t)argc * sizeof *typed);
    struct groups groups = groups_of(settings);
    int count = rt_options_parse(groups.list, RT_COUNT(groups.list), argc, argv, true, error);
    for (int index = 1; count >= 0 && index < argc - count && strcmp(typed[index], "--") != 0; index++) {
        if (index > 1)
            rt_buffer_put_byte(&settings->as_typed, ' ');
        rt_escape_shell(&settings->as_typed, typed[index]);
    }
    rt_free(typed);
    if (count < 0)
        return count;
    settings->command = count ? argv + 1 : NULL;
    int result = settings->help || settings->version ? 0 : check(settings, error);
    settings->native |= settings->native_all;
    if (!rt_settings_have_target(settings) && !settings->check)
        settings->rate = 0;
    settings->last_size = settings->last_size ? settings->last_size : DEFAULT_LAST_SIZE;
    return result;
}

void rt_settings_free(struct rt_settings *settings)
{
    rt_free(settings->pids.list);
    rt_free(settings->meta.list);
    rt_free(settings->only.list);
    rt_kernel_wishes_free(&settings->kernel);
    rt_buffer_free(&settings->as_typed);
}

uint64_t rt_settings_period(const struct rt_settings *settings)
{
    return settings->rate ? RT_SECOND / settings->rate : 0;
}
