/* rt-layout: prints the table that rt-record needs for one build of Ruby. */
#include "budget.h"
#include "console.h"
#include "fail.h"
#include "options.h"
#include "ruby/layout_dwarf.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct settings {
    const char *ruby;
    bool help;
    bool version;
};

/* It must be read back as one word, and whole. */
static int parse_version(const char *value, void *field, struct rt_error *error)
{
    size_t longest = sizeof(struct rt_layout){0}.version - 1;
    if (strlen(value) > longest || value[strcspn(value, " \t\n\v\f\r")])
        return rt_fail(error, -EINVAL, "expected one word of up to %zu characters, such as 3.4.1", longest);
    return rt_option_string(value, field, error);
}

static const struct rt_option options[] = {
    {"ruby", 0, "VERSION", parse_version, offsetof(struct settings, ruby),
     "the version to note in the table, such as 3.4.1"},
    {"help", 'h', NULL, rt_option_flag, offsetof(struct settings, help), "show this help"},
    {"version", 'V', NULL, rt_option_flag, offsetof(struct settings, version), "show the version"},
    {0},
};

static int print_layout(const char *path, const char *version, struct rt_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return rt_fail(error, -EIO, "can't open %s: %s", path, strerror(errno));
    struct rt_layout layout;
    struct rt_error reason;
    int result = rt_layout_from_dwarf(fd, &layout, &reason);
    close(fd);
    if (result)
        return rt_fail(error, result, "%s: %s%s", path, reason.message,
                       result == -ENODATA
                           ? "; name the build's debug file, or an object compiled from its headers"
                           : "");
    snprintf(layout.version, sizeof layout.version, "%s", version ? version : "");
    struct rt_buffer text = {0};
    rt_layout_print(&layout, &text);
    result = text.failed ? rt_fail_memory(error) : 0;
    if (!result)
        fwrite(text.bytes, 1, text.size, stdout);
    rt_buffer_free(&text);
    return result;
}

static int run(int argc, char **argv, struct rt_error *error)
{
    struct settings settings = {0};
    struct rt_option_group group = {"Options", options, &settings};
    int count = rt_options_parse(&group, 1, argc, argv, false, error);
    if (count < 0)
        return count;
    if (settings.help) {
        puts("Usage: rt-layout [OPTIONS] FILE\n"
             "Prints where a build of Ruby keeps its data. FILE is any ELF file with that build's debug\n"
             "information: ruby, libruby, a separate debug file, or an object compiled from its headers.");
        rt_options_print(&group, 1, stdout);
        return 0;
    }
    if (settings.version) {
        puts("rt-layout " RT_VERSION);
        return 0;
    }
    return count == 1 ? print_layout(argv[1], settings.ruby, error)
                      : rt_fail(error, -EINVAL, "name one ELF file; --help says more");
}

int main(int argc, char **argv)
{
    rt_console_open("rt-layout");
    struct rt_error error;
    int result = run(argc, argv, &error);
    if (!result && (fflush(stdout) || ferror(stdout)))
        result = rt_fail(&error, -EIO, "can't write standard output: %s", strerror(errno));
    if (result)
        rt_say("%s", error.message);
    return result ? 2 : 0;
}
