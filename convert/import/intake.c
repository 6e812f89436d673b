#include "intake.h"

#include "budget.h"
#include "console.h"
#include "fail.h"
#include "importer.h"
#include "io.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void show_reading(uint64_t bytes, void *context)
{
    struct rt_intake *intake = context;
    rt_frontend_set_budget(intake->frontend, bytes);
    if (bytes >> 23 != intake->shown)
        rt_status("Reading: %s", rt_format_size(bytes).text);
    intake->shown = bytes >> 23;
}

static int explain_file(int result, struct rt_error *error)
{
    return result ? rt_fail(error, result, "can't keep it in %s: %s; set TMPDIR to another folder",
                            rt_spool_directory(), strerror(-result))
                  : 0;
}

static int make_file(struct rt_input *input, struct rt_error *error)
{
    struct rt_spool file = {0};
    int result = rt_spool_open(&file);
    input->fd = file.is_open ? file.fd : -1;
    return explain_file(result, error);
}

/* The reader looks no further than a chunk's length for a first header, so endless junk isn't copied. */
static int copy_capture(struct rt_source *source, int fd)
{
    bool has_header = false;
    int result = 1;
    while (result > 0 && (has_header || source->bytes_read <= RT_MAX_PAYLOAD)) {
        struct rt_text bytes = rt_source_ahead(source);
        has_header = has_header || rt_text_holds(bytes, RT_CAPTURE_MARK);
        source->position += bytes.size;
        result = explain_file(rt_write_all(fd, bytes.bytes, bytes.size), source->error);
        if (!result)
            result = rt_source_more(source);
    }
    return RT_MIN(result, 0);
}

static int import_profile(const struct rt_intake *intake, struct rt_source *source,
                          const struct rt_input *input)
{
    struct rt_import import = {input->name, input->fd, source};
    int result = rt_import(&import);
    const struct rt_buffer *notices = &import.notices;
    for (size_t at = 0; !result && intake->says_notices && at < notices->size;
         at += strlen(notices->bytes + at) + 1)
        rt_say("warning: %s", notices->bytes + at);
    rt_import_free(&import);
    return result == -ENOSPC || result == -EDQUOT || result == -EFBIG ? explain_file(result, source->error)
                                                                      : result;
}

static ssize_t read_piped(void *context, void *bytes, size_t size)
{
    struct rt_piped *piped = context;
    if (piped->position == piped->start.size)
        return rt_read_some(piped->fd, bytes, size);
    size = RT_MIN(size, piped->start.size - piped->position);
    memcpy(bytes, piped->start.bytes + piped->position, size);
    piped->position += size;
    return (ssize_t)size;
}

/* One writer may fill several named pipes in turn, so each of those is drained before the next is opened. */
static bool may_stream(const struct rt_intake *intake, const struct rt_source *source)
{
    return !intake->needs_files && !source->is_zipped && !source->is_wide &&
           (source->fd == STDIN_FILENO || intake->count == intake->total);
}

static void keep_piped(struct rt_intake *intake, struct rt_input *input, struct rt_source *source)
{
    struct rt_piped *piped = &intake->pipes[input - intake->inputs];
    *piped = (struct rt_piped){source->fd, source->text, source->position};
    source->text = (struct rt_buffer){0};
    *input = (struct rt_input){input->name, piped->fd, .source = read_piped, .context = piped};
}

/* A capture is read where it is, if that will do. Anything else becomes one in a temporary file. */
static int prepare(struct rt_intake *intake, struct rt_input *input, int fd, struct rt_error *error)
{
    struct rt_source source = {fd, error, show_reading, intake};
    off_t start = lseek(fd, 0, SEEK_CUR);
    int result = rt_source_open(&source);
    bool is_capture = !result && rt_source_may_be_capture(&source);
    bool stays = is_capture && !source.is_zipped && start >= 0 &&
                 !(fd == STDIN_FILENO && intake->needs_files) && lseek(fd, start, SEEK_SET) == start;
    /* Every pass sees the same part of a file that is still growing. */
    struct stat status;
    if (stays && intake->needs_files && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        input->size = (uint64_t)status.st_size;
    if (is_capture && !stays && may_stream(intake, &source)) {
        keep_piped(intake, input, &source);
        stays = true;
    }
    if (!result && !stays)
        result = make_file(input, error);
    if (!result && !stays)
        result = is_capture ? copy_capture(&source, input->fd) : import_profile(intake, &source, input);
    rt_source_close(&source);
    return result && result != -ENOMEM ? rt_fail(error, result, "%s: %s", input->name, error->message)
                                       : result;
}

static int open_input(struct rt_intake *intake, const char *operand, bool *has_stdin, struct rt_error *error)
{
    bool is_stdin = strcmp(operand, "-") == 0;
    struct rt_input *input = &intake->inputs[intake->count++];
    *input = (struct rt_input){is_stdin ? "standard input" : operand, is_stdin ? STDIN_FILENO : -1};
    if (is_stdin && (*has_stdin || isatty(STDIN_FILENO)))
        return rt_fail(error, -EINVAL, "'-' reads a capture from standard input, which %s",
                       *has_stdin ? "can be read only once" : "is a terminal; pipe one in, or name a file");
    *has_stdin |= is_stdin;
    int fd = is_stdin ? STDIN_FILENO : open(operand, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        int code = rt_errno();
        return rt_fail(error, code, "can't open %s: %s", input->name, strerror(-code));
    }
    int result = prepare(intake, input, fd, error);
    if (!is_stdin && fd != input->fd)
        close(fd);
    return result;
}

bool rt_intake_open(struct rt_intake *intake, struct rt_frontend *frontend, const char *base)
{
    size_t count = 0;
    while (frontend->operands[count])
        count++;
    struct rt_error error;
    bool has_stdin = false;
    intake->frontend = frontend;
    intake->total = count + (base != NULL);
    intake->inputs = rt_allocate(intake->total, sizeof *intake->inputs);
    intake->pipes = rt_allocate(intake->total, sizeof *intake->pipes);
    int result = intake->inputs && intake->pipes ? 0 : -ENOMEM;
    for (size_t index = 0; !result && index < intake->total; index++)
        result = open_input(intake, index < count ? frontend->operands[index] : base, &has_stdin, &error);
    if (result) {
        rt_frontend_say_failure(result, &error);
        return false;
    }
    rt_status_clear();
    frontend->inputs = intake->inputs;
    frontend->base = base ? &intake->inputs[count] : NULL;
    return true;
}

void rt_intake_close(struct rt_intake *intake)
{
    for (size_t index = 0; index < intake->count; index++) {
        if (intake->inputs[index].fd != STDIN_FILENO)
            rt_close(&intake->inputs[index].fd);
        rt_buffer_free(&intake->pipes[index].start);
    }
    rt_free(intake->pipes);
    rt_free(intake->inputs);
}
