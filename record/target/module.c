#include "target/module.h"

#include "budget.h"
#include "io.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The target decides these sizes, so each has a bound far above any real file's. */
enum {
    SECTION_LIMIT = 32 << 20,
    SEGMENT_LIMIT = 64,
    DYNAMIC_LIMIT = 256,
    CHAIN_LIMIT = 256
};
enum {
    PAGE = 4096,
    OPEN_TRIES = 128
};

struct listing {
    int (*visit)(void *context, struct rt_module *module);
    void *context;
    char program[PATH_MAX];
    struct rt_module module;
};

static int visit_mapping(void *context, const struct rt_mapping *mapping)
{
    struct listing *listing = context;
    struct rt_module *module = &listing->module;
    if (mapping->offset)
        return 0;
    module->first_mapping = mapping->range;
    module->inode = mapping->inode;
    snprintf(module->path, sizeof module->path, "%s", mapping->path);
    module->is_program = strcmp(module->path, listing->program) == 0;
    return listing->visit(listing->context, module);
}

int rt_module_each(const struct rt_handle *process, int (*visit)(void *context, struct rt_module *module),
                   void *context)
{
    struct listing listing = {visit, context, .module.pid = process->member};
    ssize_t size = readlinkat(process->member_directory, "exe", listing.program, sizeof listing.program - 1);
    listing.program[size > 0 ? size : 0] = '\0';
    return rt_mappings_each(process, visit_mapping, &listing);
}

/* Takes over `place`, an O_PATH descriptor. Merely opening a device or a FIFO could block or have effects, so
 * the file is looked at first. */
static int open_if_regular(int place, const uint64_t *inode)
{
    if (place < 0)
        return -1;
    struct stat status;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", place);
    bool is_right = !fstat(place, &status) && S_ISREG(status.st_mode) && (!inode || status.st_ino == *inode);
    int fd = is_right ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    close(place);
    return fd;
}

static void open_root(int directory, void *root)
{
    rt_close(root);
    *(int *)root = openat(directory, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int rt_root_open(const struct rt_handle *process)
{
    int root = -1;
    rt_handle_look(process, open_root, &root);
    return root;
}

static int find_in_root(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    /* A path with ".." is refused if anything on the machine is renamed or mounted meanwhile. */
    for (int tries = 0; root >= 0 && tries < OPEN_TRIES; tries++) {
        int place = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
        if (place >= 0 || errno != EAGAIN)
            return place;
    }
    return -1;
}

int rt_root_open_file(int root, const char *path)
{
    return open_if_regular(find_in_root(root, path), NULL);
}

int rt_mapping_open_in_root(const struct rt_mapping *mapping, int root)
{
    return open_if_regular(find_in_root(root, mapping->path), &mapping->inode);
}

int rt_mapping_open(const struct rt_mapping *mapping, const struct rt_handle *process)
{
    char link[64];
    snprintf(link, sizeof link, "map_files/%" PRIx64 "-%" PRIx64, mapping->range.start, mapping->range.end);
    /* Following that link takes a capability, even for one's own process. */
    int fd = open_if_regular(openat(process->member_directory, link, O_PATH | O_CLOEXEC), NULL);
    if (fd < 0 && rt_mapping_is_program(mapping, process))
        fd = open_if_regular(openat(process->member_directory, "exe", O_PATH | O_CLOEXEC), NULL);
    if (fd < 0) {
        int root = rt_root_open(process);
        fd = rt_mapping_open_in_root(mapping, root);
        rt_close(&root);
    }
    return fd < 0 ? -ENOENT : fd;
}

bool rt_mapping_is_program(const struct rt_mapping *mapping, const struct rt_handle *process)
{
    char program[PATH_MAX];
    ssize_t size = readlinkat(process->member_directory, "exe", program, sizeof program - 1);
    program[size > 0 ? size : 0] = '\0';
    return size > 0 && strcmp(program, mapping->path) == 0;
}

int rt_module_open(const struct rt_module *module, const struct rt_handle *process)
{
    struct rt_mapping mapping = {
        .range = module->first_mapping, .inode = module->inode, .path = module->path};
    return rt_mapping_open(&mapping, process);
}

static void read_dynamic(struct rt_module *module, const Elf64_Phdr *segment)
{
    Elf64_Dyn entries[DYNAMIC_LIMIT];
    size_t count = RT_MIN(segment->p_memsz / sizeof *entries, RT_COUNT(entries));
    if (!rt_memory_read(module->pid, module->bias + segment->p_vaddr, entries, count * sizeof *entries))
        return;
    for (const Elf64_Dyn *entry = entries; entry < entries + count && entry->d_tag != DT_NULL; entry++) {
        /* glibc relocates these in place, and musl doesn't. */
        uint64_t address =
            entry->d_un.d_ptr + (entry->d_un.d_ptr < module->first_mapping.start ? module->bias : 0);
        if (entry->d_tag == DT_SYMTAB)
            module->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            module->strings = address;
        else if (entry->d_tag == DT_GNU_HASH)
            module->gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            module->sysv_hash = address;
    }
}

bool rt_module_load(struct rt_module *module)
{
    module->machine = 0;
    module->data = (struct rt_range){0};
    module->symbols = module->strings = module->gnu_hash = module->sysv_hash = 0;
    uint64_t base = module->first_mapping.start;
    Elf64_Ehdr header;
    if (!rt_memory_read(module->pid, base, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return true;
    module->machine = header.e_machine;

    Elf64_Phdr segments[SEGMENT_LIMIT];
    size_t count = RT_MIN(header.e_phnum, RT_COUNT(segments));
    if (!rt_memory_read(module->pid, base + header.e_phoff, segments, count * sizeof *segments))
        return false;
    bool has_bias = false;
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (!has_bias)
            module->bias = base - (segment->p_vaddr & ~(uint64_t)(PAGE - 1));
        has_bias = true;
        /* The largest one: patchelf adds small writable segments of its own. */
        uint64_t start = (module->bias + segment->p_vaddr) & ~UINT64_C(7);
        if ((segment->p_flags & PF_W) && segment->p_memsz > module->data.end - module->data.start)
            module->data = (struct rt_range){start, start + segment->p_memsz};
    }
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++)
        if (segment->p_type == PT_DYNAMIC)
            read_dynamic(module, segment);
    return has_bias;
}

static uint32_t read_u32(const struct rt_module *module, uint64_t table, uint64_t index)
{
    uint32_t value;
    return rt_memory_read(module->pid, table + index * sizeof value, &value, sizeof value) ? value : 0;
}

/* The symbol's address, if this one has that name. */
static uint64_t match(const struct rt_module *module, uint64_t index, const char *name)
{
    Elf64_Sym symbol;
    char found[128];
    if (!rt_memory_read(module->pid, module->symbols + index * sizeof symbol, &symbol, sizeof symbol) ||
        symbol.st_shndx == SHN_UNDEF ||
        !rt_memory_string(module->pid, module->strings + symbol.st_name, found, sizeof found))
        return 0;
    return strcmp(found, name) == 0 ? module->bias + symbol.st_value : 0;
}

static uint64_t look_up_gnu(const struct rt_module *module, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    struct {
        uint32_t bucket_count, first_symbol, bloom_words, bloom_shift;
    } header;
    if (!rt_memory_read(module->pid, module->gnu_hash, &header, sizeof header) || !header.bucket_count)
        return 0;
    uint64_t buckets = module->gnu_hash + sizeof header + (uint64_t)header.bloom_words * 8;
    uint64_t first = read_u32(module, buckets, hash % header.bucket_count);
    for (uint64_t index = first; first && first >= header.first_symbol && index < first + CHAIN_LIMIT;
         index++) {
        uint32_t link = read_u32(module, buckets, header.bucket_count + index - header.first_symbol);
        uint64_t address = (link | 1) == (hash | 1) ? match(module, index, name) : 0;
        if (address || (link & 1))
            return address;
    }
    return 0;
}

static uint64_t look_up_sysv(const struct rt_module *module, const char *name)
{
    uint32_t hash = 0;
    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (uint8_t)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t bucket_count = read_u32(module, module->sysv_hash, 0);
    uint64_t index = bucket_count ? read_u32(module, module->sysv_hash, 2 + hash % bucket_count) : 0;
    for (int step = 0; index && step < CHAIN_LIMIT; step++) {
        uint64_t address = match(module, index, name);
        if (address)
            return address;
        index = read_u32(module, module->sysv_hash, 2 + bucket_count + index);
    }
    return 0;
}

static bool read_at(int fd, uint64_t offset, void *into, size_t size)
{
    return offset <= INT64_MAX && pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool read_section_header(int fd, const Elf64_Ehdr *file, uint64_t index, Elf64_Shdr *section)
{
    return index < file->e_shnum &&
           read_at(fd, file->e_shoff + index * sizeof *section, section, sizeof *section);
}

/* Ends the bytes with a NUL, which isn't counted. */
static bool read_section(int fd, const Elf64_Shdr *section, struct rt_buffer *out)
{
    if (section->sh_size > SECTION_LIMIT || !rt_buffer_reserve(out, section->sh_size + 1) ||
        !read_at(fd, section->sh_offset, out->bytes, section->sh_size))
        return false;
    out->size = section->sh_size;
    out->bytes[out->size] = '\0';
    return true;
}

void rt_module_read_all_symbols(struct rt_module *module, const struct rt_handle *process)
{
    int fd = rt_module_open(module, process);
    if (fd < 0)
        return;
    Elf64_Ehdr file;
    Elf64_Shdr symbols;
    Elf64_Shdr names;
    bool has_header = read_at(fd, 0, &file, sizeof file);
    for (uint64_t index = 0; has_header && read_section_header(fd, &file, index, &symbols); index++) {
        if (symbols.sh_type != SHT_SYMTAB)
            continue;
        if (read_section_header(fd, &file, symbols.sh_link, &names) &&
            read_section(fd, &names, &module->all_names))
            read_section(fd, &symbols, &module->all_symbols);
        break;
    }
    close(fd);
}

void rt_module_free(struct rt_module *module)
{
    rt_buffer_free(&module->all_symbols);
    rt_buffer_free(&module->all_names);
}

static uint64_t look_up_in_all(const struct rt_module *module, const char *name)
{
    Elf64_Sym symbol;
    for (size_t offset = 0; offset + sizeof symbol <= module->all_symbols.size; offset += sizeof symbol) {
        memcpy(&symbol, module->all_symbols.bytes + offset, sizeof symbol);
        if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < module->all_names.size &&
            strcmp(module->all_names.bytes + symbol.st_name, name) == 0)
            return module->bias + symbol.st_value;
    }
    return 0;
}

uint64_t rt_module_symbol(const struct rt_module *module, const char *name)
{
    if (module->all_symbols.size)
        return look_up_in_all(module, name);
    return module->gnu_hash ? look_up_gnu(module, name) : module->sysv_hash ? look_up_sysv(module, name) : 0;
}
