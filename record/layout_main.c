/* rt-layout: prints the table that rt-record needs for one build of Ruby. */
#include "budget.h"
#include "console.h"
#include "fail.h"
#include "io.h"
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

static const struct rt_option options[] = {
    {"ruby", 0, "VERSION", rt_option_string, offsetof(struct settings, ruby),
     "the version to note in the table, such as 3.4.1"},
    {"help", 'h', NULL, rt_option_flag, offsetof(struct settings, help), "show this help"},
    {"version", 'V', NULL, rt_option_flag, offsetof(struct settings, version), "show the version"},
    {0},
};

static int print_layout(const char *path, const char *version, struct rt_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return rt_fail(error, -EIO, "%s", strerror(errno));
    struct rt_layout layout;
    int result = rt_layout_from_dwarf(fd, &layout, error);
    close(fd);
    if (result)
        return result;
    snprintf(layout.version, sizeof layout.version, "%s", version ? version : "");
    struct rt_buffer text = {0};
    rt_layout_print(&layout, &text);
    result = text.failed ? -ENOMEM : rt_write_all(STDOUT_FILENO, text.bytes, text.size);
    rt_buffer_free(&text);
    return result ? rt_fail(error, result, "can't write its table: %s", strerror(-result)) : 0;
}

int main(int argc, char **argv)
{
    rt_console_open("rt-layout");
    struct settings settings = {0};
    struct rt_option_group group = {"Options", options, &settings};
    struct rt_error error;
    int count = rt_options_parse(&group, 1, argc, argv, false, &error);
    if (count >= 0 && settings.version) {
        puts("rt-layout " RT_VERSION);
        return 0;
    }
    if (count >= 0 && settings.help) {
        puts("Usage: rt-layout [OPTIONS] FILE\n"
             "Prints where a build of Ruby keeps its data. FILE is any ELF file with that build's debug\n"
             "information: ruby, libruby, a separate debug file, or an object compiled from its headers.");
        rt_options_print(&group, 1, stdout);
        return 0;
    }
    if (count != 1) {
        rt_say("%s", count < 0 ? error.message : "name one ELF file; --help says more");
        return 2;
    }
    if (print_layout(argv[1], settings.ruby, &error)) {
        rt_say("%s: %s", argv[1], error.message);
        return 2;
    }
    return 0;
}
