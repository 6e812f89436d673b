/* One program or library, shared by every process that has it mapped. Its addresses are those in the file.
 * Only its headers are read at first; each other part waits until it is needed. */
#ifndef RT_NATIVE_IMAGE_H
#define RT_NATIVE_IMAGE_H

#include "native/debug_info.h"
#include "native/frame_cache.h"
#include "native/rules.h"
#include "native/space.h"
#include "native/symbols.h"
#include "target/mappings.h"

enum {
    RT_IMAGE_SEGMENT_LIMIT = 16,
    RT_FINGERPRINT_LIMIT = 4096,
};

/* What tells one file from another. A copy from memory has only a size and a hash. */
struct rt_image_key {
    uint64_t device, inode, size, changed, hash;
};

struct rt_image {
    struct rt_image *next;
    size_t users;
    struct rt_image_key key;
    char *path;
    struct rt_elf_file file;
    uint64_t entry;
    GElf_Phdr segments[RT_IMAGE_SEGMENT_LIMIT]; /* those that are loaded */
    size_t segment_count;
    /* Bytes that a process has at this address for as long as it has the image: the build id, or without one
     * the first page. */
    uint64_t fingerprint_address;
    struct rt_buffer fingerprint;

    struct rt_rules rules;
    bool has_sought_debug_file, has_read_symbols, has_opened_debug_info;
    struct rt_elf_file debug_file;
    struct rt_symbols symbols;
    struct rt_debug_info *debug_info;
    struct rt_frame_cache frames;
};

/* They return a reference to release, or NULL if it isn't ELF or can't be read. The first takes over `fd`,
 * which may be negative. */
struct rt_image *rt_image_of_file(int fd, const char *path);
/* For the vDSO and for a file that is out of reach, whose ELF header the process has at `header`. */
struct rt_image *rt_image_of_memory(pid_t pid, uint64_t header, const char *path);
void rt_image_release(struct rt_image *image);

/* What to add to the image's addresses to get those of this mapping of its code. */
bool rt_image_bias(const struct rt_image *image, const struct rt_mapping *mapping, uint64_t *bias);
bool rt_image_read(const struct rt_image *image, uint64_t address, void *into, size_t size);

/* `root` is the directory in which to look for a separate debug file, if that hasn't been done yet. */
const struct rt_symbols *rt_image_symbols(struct rt_image *image, int root);
/* NULL if it has none. */
struct rt_debug_info *rt_image_debug_info(struct rt_image *image, int root);

#endif
