#include "kernel/places/debug_files.h"

#include "budget.h"
#include "fail.h"
#include "io.h"
#include "native/elf_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    SMALL_FILE_LIMIT = 64 << 10,
    FOLDER_DEPTH_LIMIT = 12,
    BUILD_ID_SIZE = 2 * RT_BUILD_ID_LIMIT + 1,
};

enum verdict {
    FITS,
    UNREADABLE, /* errno says why */
    NOT_ELF,
    OTHER_BUILD,
    NO_DWARF,
};

/* False if the path doesn't fit. */
__attribute__((format(printf, 2, 3))) static bool make_path(char path[PATH_MAX], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return size >= 0 && size < PATH_MAX;
}

/* From a file of bare ELF notes, as /sys has them. Empty if there is none. */
static void read_build_id(const char *path, char build_id[BUILD_ID_SIZE])
{
    struct rt_buffer notes = {0};
    Elf64_Nhdr note;
    *build_id = '\0';
    if (rt_read_file(AT_FDCWD, path, SMALL_FILE_LIMIT, &notes))
        notes.size = 0;
    for (size_t at = 0; !*build_id && at + sizeof note <= notes.size;) {
        memcpy(&note, notes.bytes + at, sizeof note);
        size_t name = at + sizeof note;
        size_t value = name + ((size_t)note.n_namesz + 3) / 4 * 4;
        at = value + ((size_t)note.n_descsz + 3) / 4 * 4;
        if (value + note.n_descsz <= notes.size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            memcmp(notes.bytes + name, "GNU", 4) == 0)
            rt_format_build_id(build_id, (const uint8_t *)notes.bytes + value, note.n_descsz);
    }
    rt_buffer_free(&notes);
}

/* libdwfl's own search would also ask the servers in DEBUGINFOD_URLS. */
static int look_no_further(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)path, (void)link, (void)checksum, (void)found;
    return -1;
}

void rt_kernel_file_close(struct rt_kernel_file *file)
{
    dwfl_end(file->session);
    *file = (struct rt_kernel_file){0};
}

static enum verdict judge(struct rt_kernel_file *file, const char *wanted, char found[BUILD_ID_SIZE])
{
    const unsigned char *bytes;
    GElf_Addr address;
    if (!file->module || !dwfl_module_getelf(file->module, &address))
        return NOT_ELF;
    int size = dwfl_module_build_id(file->module, &bytes, &address);
    if (size > 0)
        rt_format_build_id(found, bytes, (size_t)size);
    if (*wanted && strcmp(wanted, found) != 0)
        return OTHER_BUILD;
    file->dwarf = dwfl_module_getdwarf(file->module, &file->bias);
    return file->dwarf ? FITS : NO_DWARF;
}

/* An empty `wanted` accepts any build. The file is left open only if it fits. */
static enum verdict try_path(struct rt_kernel_file *file, const char *path, const char *wanted,
                             char found[BUILD_ID_SIZE])
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = look_no_further,
                                             .section_address = dwfl_offline_section_address};
    struct stat status;
    *found = '\0';
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return UNREADABLE;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (file->session = dwfl_begin(&callbacks))) {
        file->module = dwfl_report_offline(file->session, "", path, fd);
        dwfl_report_end(file->session, NULL, NULL);
    }
    /* A module takes the descriptor over. */
    if (!file->module)
        rt_close(&fd);
    enum verdict verdict = judge(file, wanted, found);
    if (verdict != FITS)
        rt_kernel_file_close(file);
    return verdict;
}

static bool path_by_build_id(char path[PATH_MAX], const struct rt_kernel_search *search, const char *build_id)
{
    return make_path(path, "%s/usr/lib/debug/.build-id/%.2s/%s.debug", search->root, build_id, build_id + 2);
}

static int open_given(struct rt_kernel_file *file, struct rt_kernel_search *search, const char *path,
                      const char *build_id, struct rt_error *error)
{
    char found[BUILD_ID_SIZE];
    switch (try_path(file, path, build_id, found)) {
    case UNREADABLE: {
        int code = rt_errno();
        return rt_fail(error, code, "can't open --vmlinux %s: %s", path, strerror(-code));
    }
    case NOT_ELF:
        return rt_fail(
            error, -ENOEXEC,
            "--vmlinux %s is not an ELF file; name the vmlinux from the kernel's debug package or its "
            "build folder, not the vmlinuz that boots",
            path);
    case OTHER_BUILD:
        return rt_fail(
            error, -ESTALE,
            "--vmlinux %s is not the running kernel, so its lines would be wrong: its build id is %s, "
            "and that of %s is %s",
            path, *found ? found : "missing", search->release, build_id);
    case NO_DWARF:
        return rt_fail(
            error, -ENODATA,
            "--vmlinux %s has no DWARF; name the one from the kernel's debug package, or build the "
            "kernel with CONFIG_DEBUG_INFO",
            path);
    default:
        break;
    }
    if (!*build_id)
        rt_error_set(&search->warning,
                     "/sys/kernel/notes gives no build id, so %s can't be checked; if it isn't the running "
                     "kernel, source lines will be wrong",
                     path);
    if (!realpath(path, search->vmlinux))
        make_path(search->vmlinux, "%s", path);
    return 0;
}

static void open_usual(struct rt_kernel_file *file, struct rt_kernel_search *search, const char *build_id)
{
    /* What comes before and after the release. */
    static const char *const usual[][2] = {
        {"/usr/lib/debug/boot/vmlinux-", ""},
        {"/usr/lib/debug/boot/vmlinux-", ".debug"},
        {"/usr/lib/debug/lib/modules/", "/vmlinux"},
        {"/usr/lib/debug/usr/lib/modules/", "/vmlinux.debug"},
        {"/boot/vmlinux-", ""},
        {"/lib/modules/", "/build/vmlinux"},
        {"/lib/modules/", "/vmlinux"},
    };
    char found[BUILD_ID_SIZE];
    char *path = search->vmlinux;
    for (size_t index = 0; index <= RT_COUNT(usual); index++) {
        bool has_path = index == RT_COUNT(usual) ? path_by_build_id(path, search, build_id)
                                                 : make_path(path, "%s%s%s%s", search->root, usual[index][0],
                                                             search->release, usual[index][1]);
        enum verdict verdict = has_path ? try_path(file, path, build_id, found) : UNREADABLE;
        if (verdict == FITS) {
            *search->warning.message = '\0';
            return;
        }
        if (verdict == OTHER_BUILD)
            rt_error_set(&search->warning,
                         "%s is from another build than the running kernel, so there are no source lines; "
                         "name the right file with --vmlinux",
                         path);
    }
    *path = '\0';
}

int rt_kernel_file_open_vmlinux(struct rt_kernel_file *file, struct rt_kernel_search *search,
                                const char *root, const char *given, struct rt_error *error)
{
    char path[PATH_MAX];
    char build_id[BUILD_ID_SIZE] = "";
    struct rt_buffer text = {0};
    make_path(search->root, "%s", root ? root : "");
    if (make_path(path, "%s/proc/sys/kernel/osrelease", search->root) &&
        !rt_read_file(AT_FDCWD, path, SMALL_FILE_LIMIT, &text)) {
        const char *line = rt_buffer_string(&text);
        snprintf(search->release, sizeof search->release, "%.*s", (int)strcspn(line, "\n"), line);
    }
    rt_buffer_free(&text);
    if (make_path(path, "%s/sys/kernel/notes", search->root))
        read_build_id(path, build_id);
    if (given)
        return open_given(file, search, given, build_id, error);
    if (*build_id)
        open_usual(file, search, build_id);
    return 0;
}

/* "nf-nat.ko.debug" is a file of nf_nat. */
static bool is_file_of(const char *file, const char *name)
{
    for (; *name; name++, file++)
        if (*name != (*file == '-' ? '_' : *file))
            return false;
    return strncmp(file, ".ko", 3) == 0;
}

/* Looks through a tree, without following links to folders. */
static bool search_folder(struct rt_kernel_file *file, char path[PATH_MAX], const char *name,
                          const char *build_id)
{
    char found[BUILD_ID_SIZE];
    DIR *folders[FOLDER_DEPTH_LIMIT] = {opendir(path)};
    size_t lengths[FOLDER_DEPTH_LIMIT] = {strlen(path)};
    for (size_t depth = *folders ? 1 : 0; depth;) {
        const struct dirent *entry = file->dwarf ? NULL : readdir(folders[depth - 1]);
        if (!entry) {
            closedir(folders[--depth]);
            continue;
        }
        size_t used = lengths[depth - 1];
        size_t length = used + 1 + strlen(entry->d_name);
        if (*entry->d_name == '.' || length >= PATH_MAX)
            continue;
        snprintf(path + used, PATH_MAX - used, "/%s", entry->d_name);
        if (is_file_of(entry->d_name, name))
            try_path(file, path, build_id, found);
        else if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && depth < FOLDER_DEPTH_LIMIT &&
                 (folders[depth] = opendir(path)))
            lengths[depth++] = length;
    }
    return file->dwarf != NULL;
}

bool rt_kernel_file_open_module(struct rt_kernel_file *file, const struct rt_kernel_search *search,
                                const char *name)
{
    char path[PATH_MAX];
    char build_id[BUILD_ID_SIZE] = "";
    char found[BUILD_ID_SIZE];
    if (make_path(path, "%s/sys/module/%s/notes/.note.gnu.build-id", search->root, name))
        read_build_id(path, build_id);
    if (!*build_id || !*search->vmlinux)
        return false;
    if (path_by_build_id(path, search, build_id) && try_path(file, path, build_id, found) == FITS)
        return true;
    /* Where a debug package has them, be it installed or only unpacked; then the installed modules. */
    const char *slash = strrchr(search->vmlinux, '/');
    int size = slash ? (int)(slash - search->vmlinux) : 0;
    if (make_path(path, "%.*s/../lib/modules/%s", size, search->vmlinux, search->release) &&
        search_folder(file, path, name, build_id))
        return true;
    static const char *const usual[] = {"/usr/lib/debug/lib", "/usr/lib/debug/usr/lib", "/lib"};
    for (size_t index = 0; index < RT_COUNT(usual); index++)
        if (make_path(path, "%s%s/modules/%s", search->root, usual[index], search->release) &&
            search_folder(file, path, name, build_id))
            return true;
    /* A build folder has its modules below its vmlinux. Any other folder may be huge. */
    struct stat status;
    return make_path(path, "%.*s/modules.order", size, search->vmlinux) && stat(path, &status) == 0 &&
           make_path(path, "%.*s", size, search->vmlinux) && search_folder(file, path, name, build_id);
}
