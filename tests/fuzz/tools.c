#include "tools.h"

#include "budget.h"
#include "commands/frontend.h"
#include "import/importer.h"
#include "io.h"

#include <rtrace/reader.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <yajl/yajl_parse.h>

/* The programs' own main functions, renamed by build.mk. */
int rt_analyze_main(int argc, char **argv);
int rt_convert_main(int argc, char **argv);

#define MOST_FILE_SIZE (16 << 20)
#define MOST_WORDS 40

enum product {
    OTHER,
    JSON,
    CAPTURE
};

/* "@" stands for the capture. seeds/offline pairs each row with a seed, so it counts these lines. */
static const struct command {
    const char *words;
    enum product product;
} commands[] = {
    {"rt-analyze info @"},
    {"rt-analyze info @ --json", JSON},
    {"rt-analyze verify @"},
    {"rt-analyze verify @ --json", JSON},
    {"rt-analyze top @"},
    {"rt-analyze top @ --json", JSON},
    {"rt-analyze tree @"},
    {"rt-analyze tree @ --json", JSON},
    {"rt-analyze threads @"},
    {"rt-analyze threads @ --json", JSON},
    {"rt-analyze gc @"},
    {"rt-analyze gc @ --json", JSON},
    {"rt-analyze spans @"},
    {"rt-analyze spans @ --json", JSON},
    {"rt-analyze syscalls @"},
    {"rt-analyze syscalls @ --json", JSON},
    {"rt-analyze probes @"},
    {"rt-analyze probes @ --json", JSON},
    {"rt-analyze errors @"},
    {"rt-analyze errors @ --json", JSON},
    {"rt-analyze diff samples/shop.rtf @"},
    {"rt-analyze diff @ tests/golden/1.4/traced.rtf --markdown"},
    {"rt-analyze diff @ @ --json", JSON},
    {"rt-convert @ -o - --to flamegraph"},
    {"rt-convert @ -o - --to flamegraph --reverse"},
    {"rt-convert @ -o - --to flamegraph --base tests/golden/1.4/events.rtf"},
    {"rt-convert @ -o - --to folded"},
    {"rt-convert @ @ -o - --to folded --reverse"},
    {"rt-convert @ -o - --to pprof"},
    {"rt-convert @ -o - --to chrome", JSON},
    {"rt-convert @ -o - --to speedscope", JSON},
    {"rt-convert @ -o - --to html"},
    {"rt-convert @ -o - --to html --base @"},
    {"rt-convert @ -o - --to perfetto"},
    {"rt-convert @ -o - --to jsonl", JSON},
    {"rt-convert @ -o - --to rtf --level 1", CAPTURE},
    {"rt-convert @ @ -o - --to rtf --level 1", CAPTURE},
    {"rt-convert @ -o - --to rtf --level 1 --redact", CAPTURE},
    {"rt-convert @ -o - --to rtf --level 1 --max-size 700", CAPTURE},
};

static const char *const profiles[] = {"cpu",     "wall",   "calls", "call-count", "alloc",    "retained",
                                       "malloc",  "leaked", "raise", "spans",      "syscalls", "probes",
                                       "samples", "time",   "count", "bytes"};

static const char *const ranges[] = {
    "--since 0.000001",    "--until 0.000002", "--since 0.0000005 --until 0.00001",
    "--since 1ms",         "--until 5ms",      "--since 2ms --until 40ms",
    "--since 1 --until 2", "--since 31"};

/* A bit chooses each. */
static const char *const filters[] = {"--lines",         "--classes",     "--full",    "--focus a.*[et]",
                                      "--ignore ^[A-M]", "--thread main", "--pid 100", "--thread 101"};

static int scratch_descriptor(enum scratch file)
{
    static int descriptors[SCRATCH_COUNT];
    if (!descriptors[file]) {
        descriptors[file] = memfd_create("scratch", 0);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){MOST_FILE_SIZE, MOST_FILE_SIZE});
    }
    return descriptors[file];
}

int scratch_fill(enum scratch file, const void *bytes, size_t size)
{
    int fd = scratch_descriptor(file);
    if (ftruncate(fd, 0) || pwrite(fd, bytes, size, 0) != (ssize_t)size || lseek(fd, 0, SEEK_SET))
        fuzz_fail("can't write a file in memory");
    return fd;
}

void expect_sound_capture(enum scratch file, bool may_lack)
{
    struct rt_reader *reader = NULL;
    struct rt_error error;
    struct rt_event event;
    lseek(scratch_descriptor(file), 0, SEEK_SET);
    int result = rt_reader_new(scratch_descriptor(file), &reader, &error);
    while (result >= 0 && (result = rt_reader_next(reader, &event, &error)) > 0)
        if (event.kind == RT_EVENT_DAMAGE && !(may_lack && (event.damage->kind == RT_DAMAGE_MISSING ||
                                                            event.damage->kind == RT_DAMAGE_UNFINISHED)))
            fuzz_fail("we wrote a damaged capture: %s", event.damage->description);
    if (result && result != -ENOMEM)
        fuzz_fail("we wrote a capture that we refuse: %s", error.message);
    rt_reader_free(reader);
}

static void expect_json(const char *line)
{
    static unsigned char piece[1 << 16];
    int fd = scratch_descriptor(SCRATCH_OUTPUT);
    yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
    yajl_config(parser, yajl_allow_multiple_values, 1);
    yajl_status status = yajl_status_ok;
    lseek(fd, 0, SEEK_SET);
    for (ssize_t size; !status && (size = read(fd, piece, sizeof piece)) > 0;)
        status = yajl_parse(parser, piece, (size_t)size);
    if (status || (lseek(fd, 0, SEEK_CUR) && yajl_complete_parse(parser)))
        fuzz_fail("%s wrote bad JSON: %s", line, yajl_get_error(parser, 0, NULL, 0));
    yajl_free(parser);
}

static void put_options(FILE *line, const struct command *command, const uint8_t choice[CHOICE_SIZE])
{
    if (choice[1] && choice[1] <= RT_COUNT(profiles) && command->product != CAPTURE)
        fprintf(line, " --profile %s", profiles[choice[1] - 1]);
    if (choice[2] % 16 && choice[2] % 16 <= RT_COUNT(ranges))
        fprintf(line, " %s", ranges[choice[2] % 16 - 1]);
    for (size_t bit = 0; bit < RT_COUNT(filters); bit++)
        if (choice[3] >> bit & 1)
            fprintf(line, " %s", filters[bit]);
}

static int run_line(const char *line)
{
    char text[512];
    char path[32];
    char *words[MOST_WORDS] = {0};
    int count = 0;
    snprintf(text, sizeof text, "%s", line);
    snprintf(path, sizeof path, "/proc/self/fd/%d", scratch_descriptor(SCRATCH_CAPTURE));
    for (char *rest = text, *word; (word = strsep(&rest, " "));)
        words[count++] = strcmp(word, "@") == 0 ? path : word;
    dup2(scratch_fill(SCRATCH_OUTPUT, "", 0), STDOUT_FILENO);
    fprintf(stderr, "%s\n", line);
    return strcmp(text, "rt-analyze") == 0 ? rt_analyze_main(count, words) : rt_convert_main(count, words);
}

void run_chosen_tool(const uint8_t choice[CHOICE_SIZE])
{
    const struct command *command = &commands[choice[0] % RT_COUNT(commands)];
    char line[512];
    FILE *stream = fmemopen(line, sizeof line, "w");
    fputs(command->words, stream);
    put_options(stream, command, choice);
    fclose(stream);

    size_t used = rt_budget_used();
    int status = run_line(line);
    if (status < RT_STATUS_DONE || status > RT_STATUS_INCONCLUSIVE)
        fuzz_fail("%s exited with %d", line, status);
    if (rt_budget_used() != used)
        fuzz_fail("%s kept %zu bytes", line, rt_budget_used() - used);
    if (status != RT_STATUS_ERROR && command->product == JSON)
        expect_json(line);
    if (status != RT_STATUS_ERROR && command->product == CAPTURE)
        expect_sound_capture(SCRATCH_OUTPUT, true);
}

static void set_budget(uint64_t bytes, void *context)
{
    rt_frontend_set_budget(context, bytes);
}

int fuzz_importer(const char *format, const uint8_t *data, size_t size)
{
    if (size <= CHOICE_SIZE)
        return 0;
    size_t used = rt_budget_used();
    struct rt_frontend frontend = {0};
    struct rt_error error = {{0}};
    struct rt_source source = {scratch_fill(SCRATCH_SOURCE, data + CHOICE_SIZE, size - CHOICE_SIZE), &error,
                               set_budget, &frontend};
    struct rt_import import = {"input", scratch_fill(SCRATCH_CAPTURE, "", 0), &source};
    int result = rt_source_open(&source);
    bool is_profile = !result && !rt_source_may_be_capture(&source);
    if (is_profile)
        result = rt_import(&import);
    bool is_imported = is_profile && !result && strcmp(import.format, format) == 0;
    rt_import_free(&import);
    rt_source_close(&source);
    if (result && result != -ENOMEM && !error.message[0])
        fuzz_fail("the import failed with %d, and didn't say why", result);
    if (rt_budget_used() != used)
        fuzz_fail("the import kept %zu bytes", rt_budget_used() - used);
    if (is_imported) {
        expect_sound_capture(SCRATCH_CAPTURE, false);
        run_chosen_tool(data);
    }
    return 0;
}
