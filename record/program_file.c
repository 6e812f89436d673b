#include "program_file.h"

#include "io.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_start {
    char bytes[4096];
    size_t size;
};

static bool read_if_program(const char *path, struct file_start *start)
{
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || access(path, X_OK))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = fd < 0 ? 0 : rt_read_some(fd, start->bytes, sizeof start->bytes - 1);
    start->size = size > 0 ? (size_t)size : 0;
    rt_close(&fd);
    return true;
}

/* Of the file that execvp would run. */
static void read_start(const char *command, struct file_start *start)
{
    *start = (struct file_start){0};
    if (strchr(command, '/')) {
        read_if_program(command, start);
        return;
    }
    for (const char *folder = getenv("PATH"); folder; folder = strchr(folder, ':')) {
        folder += *folder == ':';
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", (int)strcspn(folder, ":"), folder, command);
        if (read_if_program(path, start))
            return;
    }
}

bool rt_command_is_ruby(const char *command)
{
    const char *name = strrchr(command, '/') ? strrchr(command, '/') + 1 : command;
    if (strncmp(name, "ruby", 4) == 0 && !name[4 + strspn(name + 4, "0123456789.-")])
        return true;
    struct file_start start;
    read_start(command, &start);
    start.bytes[strcspn(start.bytes, "\n")] = '\0';
    return strncmp(start.bytes, "#!", 2) == 0 && strstr(start.bytes, "ruby");
}

bool rt_command_is_static(const char *command)
{
    struct file_start start;
    read_start(command, &start);
    Elf64_Ehdr header;
    memcpy(&header, start.bytes, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phoff > start.size || header.e_phnum > (start.size - header.e_phoff) / sizeof(Elf64_Phdr))
        return false;
    for (size_t index = 0; index < header.e_phnum; index++) {
        Elf64_Phdr segment;
        memcpy(&segment, start.bytes + header.e_phoff + index * sizeof segment, sizeof segment);
        if (segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}
