#include "kernel/probes/foresight.h"

#include "budget.h"
#include "interner.h"
#include "io.h"
#include "machine/probe_points.h"
#include "native/elf_file.h"
#include "target/module.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define USUAL_FOLDERS                                              \
    "/lib/" RT_MACHINE_MULTIARCH ":/usr/lib/" RT_MACHINE_MULTIARCH \
    ":/lib64:/usr/lib64:/lib:/usr/local/lib:/usr/lib"

enum {
    CACHE_LIMIT = 16 << 20,
    CACHE_HEADER = 48,
    FILE_LIMIT = 512,
    WORD_LIMIT = 16,
    SCRIPT_DEPTH_LIMIT = 5,
};

struct cache_entry {
    uint32_t flags;
    uint32_t name;
    uint32_t path;
    uint32_t unused;
    uint64_t capabilities;
};

struct walk {
    int root;
    struct rt_buffer cache;
    struct rt_interner names; /* of the libraries that have been sought */
    struct rt_interner paths; /* of the files to visit, in order */
};

static int open_root(int root)
{
    return root < 0 ? open("/", O_PATH | O_DIRECTORY | O_CLOEXEC) : fcntl(root, F_DUPFD_CLOEXEC, 0);
}

static struct walk begin_walk(int root)
{
    struct walk walk = {open_root(root)};
    int fd = rt_root_open_file(walk.root, "/etc/ld.so.cache");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (fd < 0 || rt_read_file(AT_FDCWD, path, CACHE_LIMIT, &walk.cache))
        rt_buffer_clear(&walk.cache);
    rt_close(&fd);
    return walk;
}

static void end_walk(struct walk *walk)
{
    rt_close(&walk->root);
    rt_buffer_free(&walk->cache);
    rt_interner_free(&walk->names);
    rt_interner_free(&walk->paths);
}

/* False after the last entry of the loader's cache. An older table may come before the one that is read. */
static bool read_cache(struct walk *walk, size_t index, const char **name, const char **path)
{
    const char *bytes = rt_buffer_string(&walk->cache);
    const char *table =
        walk->cache.failed ? NULL : memmem(bytes, walk->cache.size, CACHE_MAGIC, strlen(CACHE_MAGIC));
    size_t size = table ? walk->cache.size - (size_t)(table - bytes) : 0;
    struct cache_entry entry;
    uint32_t count;
    if (size < CACHE_HEADER + (index + 1) * sizeof entry)
        return false;
    memcpy(&count, table + strlen(CACHE_MAGIC), sizeof count);
    memcpy(&entry, table + CACHE_HEADER + index * sizeof entry, sizeof entry);
    *name = table + RT_MIN(entry.name, size);
    *path = table + RT_MIN(entry.path, size);
    return index < count;
}

/* A relative path is from the recorder's folder. */
static int open_file(int root, const char *path)
{
    char absolute[PATH_MAX];
    if (*path == '/')
        return rt_root_open_file(root, path);
    int own_root = open_root(-1);
    int fd = realpath(path, absolute) ? rt_root_open_file(own_root, absolute) : -1;
    rt_close(&own_root);
    return fd;
}

/* The path that a process's map would show, with no symbolic links. */
static void find_real_path(int fd, char real[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, real, PATH_MAX - 1);
    real[size > 0 ? size : 0] = '\0';
}

static void add_file(struct rt_probe_catalog *catalog, int root, const char *path, bool is_sure)
{
    char real[PATH_MAX];
    int fd = open_file(root, path);
    find_real_path(fd, real);
    struct rt_probe_file *file = rt_probe_catalog_add(catalog, fd, real, path, root);
    if (file)
        file->is_used |= is_sure;
}

void rt_foresee_named_files(struct rt_probe_catalog *catalog, int root)
{
    root = open_root(root);
    /* A file is searched only once, so all specs must know theirs by then. */
    for (int round = 0; round < 2; round++) {
        for (size_t index = 0; index < catalog->spec_count; index++) {
            const struct rt_probe_spec *spec = &catalog->specs[index];
            int fd = rt_probe_spec_names_path(spec) ? open_file(root, spec->library) : -1;
            if (fd >= 0 && !fstat(fd, &catalog->named[index]) && round)
                add_file(catalog, root, spec->library, true);
            rt_close(&fd);
        }
    }
    rt_close(&root);
}

/* The loader too passes over a file for another processor. */
static bool queue_if_fit(struct walk *walk, const char *path)
{
    struct rt_elf_file file;
    if (!rt_elf_file_open(&file, open_file(walk->root, path)))
        return false;
    rt_elf_file_close(&file);
    rt_interner_add(&walk->paths, path, strlen(path));
    return true;
}

/* `origin` is the path of the file whose folder $ORIGIN means. */
static bool search_folders(struct walk *walk, const char *folders, const char *origin, const char *name)
{
    for (const char *folder = folders; folder && *folder; folder += *folder == ':') {
        size_t length = strcspn(folder, ":");
        size_t token = strncmp(folder, "$ORIGIN", 7) == 0 ? 7 : strncmp(folder, "${ORIGIN}", 9) == 0 ? 9 : 0;
        const char *slash = token ? strrchr(origin, '/') : NULL;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s%.*s/%s", slash ? (int)(slash - origin) : 0, origin,
                 (int)(length - token), folder + token, name);
        if (length && queue_if_fit(walk, path))
            return true;
        folder += length;
    }
    return false;
}

struct places {
    const char *origin;
    const char *early; /* DT_RPATH, which comes before LD_LIBRARY_PATH */
    const char *late;  /* DT_RUNPATH */
};

static void seek_library(struct walk *walk, const struct places *places, const char *name)
{
    uint32_t sought = walk->names.count;
    if (rt_interner_add(&walk->names, name, strlen(name)) <= sought ||
        (strchr(name, '/') && queue_if_fit(walk, name)) ||
        search_folders(walk, places->late ? NULL : places->early, places->origin, name) ||
        search_folders(walk, getenv("LD_LIBRARY_PATH"), places->origin, name) ||
        search_folders(walk, places->late, places->origin, name))
        return;
    bool is_found = false;
    const char *cached;
    const char *path;
    /* There may be several builds, for different levels of the processor. */
    for (size_t index = 0; read_cache(walk, index, &cached, &path); index++)
        is_found |= strcmp(cached, name) == 0 && queue_if_fit(walk, path);
    if (!is_found)
        search_folders(walk, USUAL_FOLDERS, "", name);
}

static void seek_needs(struct walk *walk, const struct rt_elf_file *file)
{
    GElf_Shdr header;
    const Elf_Data *loader = rt_elf_section_data(rt_elf_file_section(file, ".interp", &header));
    if (loader)
        queue_if_fit(walk, rt_elf_string(loader, 0));
    Elf_Data *entries = rt_elf_section_data(rt_elf_file_section(file, ".dynamic", &header));
    const Elf_Data *strings = entries ? rt_elf_section_data(elf_getscn(file->elf, header.sh_link)) : NULL;
    char origin[PATH_MAX];
    find_real_path(file->fd, origin);
    struct places places = {origin};
    GElf_Dyn entry;
    for (int index = 0; strings && gelf_getdyn(entries, index, &entry); index++)
        if (entry.d_tag == DT_RPATH || entry.d_tag == DT_RUNPATH)
            *(entry.d_tag == DT_RPATH ? &places.early : &places.late) =
                rt_elf_string(strings, entry.d_un.d_val);
    for (int index = 0; strings && walk->names.count < FILE_LIMIT && gelf_getdyn(entries, index, &entry);
         index++)
        if (entry.d_tag == DT_NEEDED)
            seek_library(walk, &places, rt_elf_string(strings, entry.d_un.d_val));
}

static bool find_program(const char *command, char path[PATH_MAX])
{
    const char *folder = strchr(command, '/') ? "" : getenv("PATH");
    folder = folder ? folder : "/bin:/usr/bin";
    for (size_t length;; folder += length + 1) {
        struct stat status;
        length = strcspn(folder, ":");
        snprintf(path, PATH_MAX, "%.*s%s%s", (int)length, folder, length ? "/" : "", command);
        if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
            return true;
        if (!folder[length])
            return false;
    }
}

/* Replaces the path of a script with that of its interpreter. For `#!/usr/bin/env ruby`, that is Ruby. */
static bool follow_script(struct walk *walk, char path[PATH_MAX])
{
    char line[256] = "";
    int fd = open_file(walk->root, path);
    bool is_script = fd >= 0 && rt_read_some(fd, line, sizeof line - 1) > 2 && strncmp(line, "#!", 2) == 0;
    rt_close(&fd);
    line[strcspn(line, "\n")] = '\0';
    char *rest;
    const char *word = is_script ? strtok_r(line + 2, " \t", &rest) : NULL;
    if (word && rt_short_name_matches("env", word) && queue_if_fit(walk, word))
        while ((word = strtok_r(NULL, " \t", &rest)) && (*word == '-' || strchr(word, '=')))
            continue;
    return word && find_program(word, path);
}

bool rt_foresee_command(struct rt_probe_catalog *catalog, const char *command, bool is_sure)
{
    char path[PATH_MAX];
    if (!find_program(command, path))
        return false;
    struct walk walk = begin_walk(-1);
    for (int depth = 0; depth < SCRIPT_DEPTH_LIMIT && follow_script(&walk, path); depth++)
        continue;
    queue_if_fit(&walk, path);
    for (uint32_t id = 1; id <= walk.paths.count; id++) {
        struct rt_elf_file file;
        snprintf(path, sizeof path, "%s", rt_interner_get(&walk.paths, id, NULL));
        add_file(catalog, walk.root, path, is_sure);
        if (rt_elf_file_open(&file, open_file(walk.root, path)))
            seek_needs(&walk, &file);
        rt_elf_file_close(&file);
    }
    end_walk(&walk);
    return true;
}

void rt_foresee_guesses(struct rt_probe_catalog *catalog, char *const *command, int root)
{
    uint64_t unmatched = rt_probe_catalog_unmatched(catalog, true);
    if (!unmatched)
        return;
    for (size_t index = 0; command && index < WORD_LIMIT && command[index]; index++)
        rt_foresee_command(catalog, command[index], false);
    if (command)
        rt_foresee_command(catalog, "ruby", false);
    struct walk walk = begin_walk(root);
    const char *name;
    const char *path;
    for (size_t entry = 0; read_cache(&walk, entry, &name, &path); entry++) {
        for (size_t index = 0; index < catalog->spec_count; index++) {
            const char *library = catalog->specs[index].library;
            if ((unmatched >> index & 1) && library && rt_probe_glob_is_plain(library) &&
                rt_short_name_matches(library, name))
                add_file(catalog, walk.root, path, false);
        }
    }
    end_walk(&walk);
}
