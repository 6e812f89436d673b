#include "native/image.h"

#include "budget.h"
#include "io.h"
#include "native/debug_file.h"
#include "target/module.h"
#include "units.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum {
    PAGE = 4096,
    COPY_LIMIT = 64 << 20,
    HEADER_LIMIT = 64,
};

static struct rt_image *images;
static size_t image_count;

static struct rt_image *share(const struct rt_image_key *key)
{
    for (struct rt_image *image = images; image; image = image->next) {
        if (memcmp(&image->key, key, sizeof *key) == 0) {
            image->users++;
            return image;
        }
    }
    return NULL;
}

static void take_fingerprint(struct rt_image *image)
{
    const struct rt_elf_file *file = &image->file;
    const GElf_Phdr *first = image->segments;
    size_t size =
        file->build_id_address ? strlen(file->build_id) / 2 : RT_MIN(first->p_filesz, RT_FINGERPRINT_LIMIT);
    image->fingerprint_address = file->build_id_address ? file->build_id_address : first->p_vaddr;
    if (rt_buffer_reserve(&image->fingerprint, size) &&
        rt_image_read(image, image->fingerprint_address, image->fingerprint.bytes, size))
        image->fingerprint.size = size;
}

/* Takes over the file. */
static struct rt_image *add(struct rt_elf_file *file, const struct rt_image_key *key, const char *path)
{
    struct rt_image *image = rt_allocate(1, sizeof *image);
    char *copy = rt_duplicate(path, strlen(path));
    if (!image || !copy) {
        rt_elf_file_close(file);
        rt_free(image);
        rt_free(copy);
        return NULL;
    }
    *image = (struct rt_image){.next = images, .users = 1, .key = *key, .path = copy, .file = *file};
    images = image;
    image_count++;

    GElf_Ehdr header;
    image->entry = gelf_getehdr(file->elf, &header) ? header.e_entry : 0;
    GElf_Phdr segment;
    for (int index = 0; gelf_getphdr(file->elf, index, &segment); index++)
        if (segment.p_type == PT_LOAD && image->segment_count < RT_IMAGE_SEGMENT_LIMIT)
            image->segments[image->segment_count++] = segment;
    take_fingerprint(image);
    return image;
}

/* An image may come to hold three descriptors, and the rest of the recorder needs some too. */
static bool has_descriptors_to_spare(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) || image_count < limit.rlim_cur / 4;
}

struct rt_image *rt_image_of_file(int fd, const char *path)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status)) {
        rt_close(&fd);
        return NULL;
    }
    struct rt_image_key key = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                               (uint64_t)status.st_mtim.tv_sec * RT_SECOND +
                                   (uint64_t)status.st_mtim.tv_nsec};
    struct rt_image *image = share(&key);
    if (image || !has_descriptors_to_spare()) {
        rt_close(&fd);
        return image;
    }
    struct rt_elf_file file;
    return rt_elf_file_open(&file, fd) ? add(&file, &key, path) : NULL;
}

static bool is_constant(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && segment->p_offset <= COPY_LIMIT &&
           segment->p_filesz <= COPY_LIMIT - segment->p_offset;
}

/* Puts the segments that the process can't have changed back where they were in the file. */
static char *copy_file(pid_t pid, uint64_t start, bool is_whole, size_t *size)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[HEADER_LIMIT];
    if (!rt_memory_read(pid, start, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_phnum > HEADER_LIMIT ||
        !rt_memory_read(pid, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return NULL;
    struct rt_read reads[HEADER_LIMIT + 1];
    const Elf64_Phdr *first = NULL;
    *size = sizeof header;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++)
        if (is_constant(segment))
            *size = RT_MAX(*size, segment->p_offset + segment->p_filesz);
    if (is_whole && header.e_shoff < COPY_LIMIT)
        *size = RT_MAX(*size, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));
    char *bytes = rt_allocate(*size, 1);
    size_t count = 0;
    for (const Elf64_Phdr *segment = segments; bytes && segment < segments + header.e_phnum; segment++) {
        first = !first && segment->p_type == PT_LOAD ? segment : first;
        if (first && is_constant(segment))
            reads[count++] = (struct rt_read){start + segment->p_vaddr - (first->p_vaddr - first->p_offset),
                                              segment->p_filesz, bytes + segment->p_offset};
    }
    if (is_whole)
        reads[count++] = (struct rt_read){start, *size, bytes};
    if (!bytes || !rt_memory_read_many(pid, reads, count)) {
        rt_free(bytes);
        return NULL;
    }
    if (!is_whole)
        header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    memcpy(bytes, &header, sizeof header);
    return bytes;
}

struct rt_image *rt_image_of_memory(pid_t pid, uint64_t header, const char *path)
{
    size_t size;
    char *bytes = copy_file(pid, header, strcmp(path, "[vdso]") == 0, &size);
    if (!bytes)
        return NULL;
    struct rt_image_key key = {.size = size, .hash = rt_hash(bytes, size)};
    struct rt_image *image = share(&key);
    if (image) {
        rt_free(bytes);
        return image;
    }
    struct rt_elf_file file;
    return rt_elf_file_open_bytes(&file, bytes, size) ? add(&file, &key, path) : NULL;
}

void rt_image_release(struct rt_image *image)
{
    if (--image->users)
        return;
    struct rt_image **link = &images;
    while (*link != image)
        link = &(*link)->next;
    *link = image->next;
    image_count--;
    rt_frame_cache_free(&image->frames);
    rt_rules_free(&image->rules);
    rt_debug_info_close(image->debug_info);
    rt_symbols_free(&image->symbols);
    rt_elf_file_close(&image->debug_file);
    rt_elf_file_close(&image->file);
    rt_buffer_free(&image->fingerprint);
    rt_free(image->path);
    rt_free(image);
}

const char *rt_image_path(const struct rt_image *image)
{
    return image->path;
}

/* lld packs segments, so a page of the file may belong to several. Only one of them is code. */
bool rt_image_bias(const struct rt_image *image, const struct rt_mapping *mapping, uint64_t *bias)
{
    for (const GElf_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        if ((segment->p_flags & PF_X) && mapping->offset >= segment->p_offset / PAGE * PAGE &&
            mapping->offset < segment->p_offset + segment->p_filesz) {
            *bias = mapping->range.start - mapping->offset - (segment->p_vaddr - segment->p_offset);
            return true;
        }
    }
    return false;
}

bool rt_image_read(const struct rt_image *image, uint64_t address, void *into, size_t size)
{
    for (const GElf_Phdr *segment = image->segments; segment < image->segments + image->segment_count;
         segment++)
        if (address - segment->p_vaddr < segment->p_filesz)
            return rt_elf_file_read(&image->file, address - segment->p_vaddr + segment->p_offset, into, size);
    return false;
}

static const struct rt_elf_file *fullest_file(struct rt_image *image, int root, const char *section)
{
    GElf_Shdr header;
    if (rt_elf_file_section(&image->file, section, &header))
        return &image->file;
    if (!image->has_sought_debug_file)
        rt_debug_file_open(&image->debug_file, &image->file, image->path, root);
    image->has_sought_debug_file = true;
    return rt_elf_file_section(&image->debug_file, section, &header) ? &image->debug_file : &image->file;
}

const struct rt_symbols *rt_image_symbols(struct rt_image *image, int root)
{
    if (!image->has_read_symbols)
        rt_symbols_read(&image->symbols, &image->file, fullest_file(image, root, ".symtab"));
    image->has_read_symbols = true;
    return &image->symbols;
}

struct rt_debug_info *rt_image_debug_info(struct rt_image *image, int root)
{
    if (!image->has_opened_debug_info)
        image->debug_info = rt_debug_info_open(fullest_file(image, root, ".debug_info"), image->path, root);
    image->has_opened_debug_info = true;
    return image->debug_info;
}
