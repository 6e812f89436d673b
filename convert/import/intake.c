#include "intake.h"

#include "budget.h"
#include "fail.h"
#include "io.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int keep_in_file(int from, struct rt_input *input, struct rt_error *error)
{
    struct rt_spool file = {0};
    int result = rt_spool_open(&file);
    input->fd = file.is_open ? file.fd : -1;
    char bytes[1 << 16];
    for (ssize_t size; !result && (size = rt_read_some(from, bytes, sizeof bytes));)
        result = size < 0 ? (int)size : rt_write_all(input->fd, bytes, (size_t)size);
    return result ? rt_fail(error, result, "can't keep %s in %s: %s; set TMPDIR to another folder",
                            input->name, rt_spool_directory(), strerror(-result))
                  : 0;
}

static int open_input(struct rt_intake *intake, const char *operand, bool *has_stdin, struct rt_error *error)
{
    bool is_stdin = strcmp(operand, "-") == 0;
    struct rt_input *input = &intake->inputs[intake->count++];
    struct stat status;
    *input = (struct rt_input){is_stdin ? "standard input" : operand, is_stdin ? STDIN_FILENO : -1};
    if (is_stdin && (*has_stdin || isatty(STDIN_FILENO)))
        return rt_fail(error, -EINVAL, "'-' reads a capture from standard input, which %s",
                       *has_stdin ? "can be read only once" : "is a terminal; pipe one in, or name a file");
    *has_stdin |= is_stdin;
    if (!intake->needs_files || (!is_stdin && (stat(operand, &status) || !S_ISFIFO(status.st_mode))))
        return 0;
    int fd = is_stdin ? dup(STDIN_FILENO) : open(operand, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        int code = rt_errno();
        return rt_fail(error, code, "can't open %s: %s", input->name, strerror(-code));
    }
    int result = keep_in_file(fd, input, error);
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
    intake->inputs = rt_allocate(count + 1, sizeof *intake->inputs);
    int result = intake->inputs ? 0 : -ENOMEM;
    for (size_t index = 0; !result && index < count + (base != NULL); index++)
        result = open_input(intake, index < count ? frontend->operands[index] : base, &has_stdin, &error);
    if (result) {
        rt_frontend_say_failure(result, &error);
        return false;
    }
    frontend->inputs = intake->inputs;
    frontend->base = base ? &intake->inputs[count] : NULL;
    return true;
}

void rt_intake_close(struct rt_intake *intake)
{
    for (size_t index = 0; index < intake->count; index++)
        if (intake->inputs[index].fd != STDIN_FILENO)
            rt_close(&intake->inputs[index].fd);
    rt_free(intake->inputs);
}
