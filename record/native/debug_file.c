#include "native/debug_file.h"

#include "io.h"
#include "target/module.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_FOLDER "/usr/lib/debug"

enum {
    CHECKSUM_LIMIT = 256 << 20
};

static bool has_checksum(int fd, uint32_t expected)
{
    uint8_t block[32 << 10];
    uLong checksum = 0;
    off_t size = lseek(fd, 0, SEEK_END);
    if (size > CHECKSUM_LIMIT)
        return false;
    ssize_t count;
    for (off_t offset = 0; offset < size && (count = pread(fd, block, sizeof block, offset)) > 0;
         offset += count)
        checksum = crc32(checksum, block, (uInt)count);
    return checksum == expected;
}

/* The checksum serves only if there is no build id. */
static bool try_path(struct rt_elf_file *found, int root, const char *path, const char *build_id,
                     uint32_t checksum)
{
    if (!rt_elf_file_open(found, rt_root_open_file(root, path)))
        return false;
    if (*build_id ? strcmp(found->build_id, build_id) == 0 : has_checksum(found->fd, checksum))
        return true;
    rt_elf_file_close(found);
    return false;
}

static bool try_build_id(struct rt_elf_file *found, int root, const char *build_id)
{
    if (!*build_id)
        return false;
    char path[PATH_MAX];
    snprintf(path, sizeof path, DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    if (try_path(found, root, path, build_id, 0))
        return true;
    int own_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool is_found = try_path(found, own_root, path, build_id, 0);
    rt_close(&own_root);
    return is_found;
}

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) : 0;
}

bool rt_debug_file_open(struct rt_elf_file *found, const struct rt_elf_file *program, const char *path,
                        int root)
{
    if (try_build_id(found, root, program->build_id))
        return true;
    /* A name, padding and a checksum. */
    GElf_Shdr header;
    const Elf_Data *link = rt_elf_section_data(rt_elf_file_section(program, ".gnu_debuglink", &header));
    uint32_t checksum;
    if (!link || link->d_size <= sizeof checksum || !memchr(link->d_buf, 0, link->d_size - sizeof checksum))
        return false;
    const char *name = link->d_buf;
    memcpy(&checksum, name + link->d_size - sizeof checksum, sizeof checksum);
    static const char *const places[][2] = {{"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
    for (size_t index = 0; index < sizeof places / sizeof *places && !strchr(name, '/'); index++) {
        char candidate[PATH_MAX];
        snprintf(candidate, sizeof candidate, "%s%.*s%s/%s", places[index][0], folder_length(path), path,
                 places[index][1], name);
        if (try_path(found, root, candidate, program->build_id, checksum))
            return true;
    }
    return false;
}

bool rt_debug_file_open_shared(struct rt_elf_file *found, const Elf_Data *link, const char *path, int root)
{
    /* A path and a build id. */
    const char *name = link->d_buf;
    size_t length = strnlen(name, link->d_size) + 1;
    char build_id[sizeof found->build_id];
    if (length >= link->d_size)
        return false;
    rt_format_build_id(build_id, (const uint8_t *)name + length, link->d_size - length);
    char candidate[PATH_MAX];
    snprintf(candidate, sizeof candidate, "%.*s/%s", *name == '/' ? 0 : folder_length(path), path, name);
    return *build_id &&
           (try_path(found, root, candidate, build_id, 0) || try_build_id(found, root, build_id));
}
