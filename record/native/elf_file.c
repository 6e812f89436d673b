#include "native/elf_file.h"

#include "budget.h"
#include "io.h"
#include "machine/code.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    SECTION_COUNT_LIMIT = 4096,
    SEGMENT_COUNT_LIMIT = 256,
    NOTES_LIMIT = 64 << 10,
};

bool rt_elf_file_read(const struct rt_elf_file *file, uint64_t offset, void *into, size_t size)
{
    if (!file->bytes)
        return offset <= INT64_MAX && pread(file->fd, into, size, (off_t)offset) == (ssize_t)size;
    if (offset > file->size || size > file->size - offset)
        return false;
    memcpy(into, file->bytes + offset, size);
    return true;
}

void rt_format_build_id(char *out, const uint8_t *bytes, size_t size)
{
    *out = '\0';
    for (size_t index = 0; index < size && size <= RT_BUILD_ID_LIMIT; index++)
        snprintf(out + 2 * index, 3, "%02x", bytes[index]);
}

static void find_build_id(struct rt_elf_file *file, Elf_Data *notes, uint64_t address)
{
    GElf_Nhdr note;
    size_t name;
    size_t value;
    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value));) {
        const uint8_t *bytes = notes->d_buf;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && memcmp(bytes + name, "GNU", 4) == 0) {
            rt_format_build_id(file->build_id, bytes + value, note.n_descsz);
            file->build_id_address = address && *file->build_id ? address + value : 0;
        }
    }
}

/* A debug file's segments may point nowhere, and a file copied from memory has no sections. */
static void read_build_id(struct rt_elf_file *file)
{
    GElf_Shdr header;
    Elf_Scn *section = rt_elf_file_section(file, ".note.gnu.build-id", &header);
    if (section && header.sh_size <= NOTES_LIMIT)
        find_build_id(file, rt_elf_section_data(section), header.sh_addr);
    GElf_Phdr segment;
    for (int index = 0; !*file->build_id && gelf_getphdr(file->elf, index, &segment); index++)
        if (segment.p_type == PT_NOTE && segment.p_filesz <= NOTES_LIMIT)
            find_build_id(file,
                          elf_getdata_rawchunk(file->elf, (int64_t)segment.p_offset, segment.p_filesz,
                                               segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR),
                          segment.p_vaddr);
}

/* libelf allocates by these counts at once. With no count of sections, it takes one from the first. */
static bool is_acceptable(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_machine == RT_ELF_MACHINE &&
           header->e_phnum <= SEGMENT_COUNT_LIMIT && header->e_shnum <= SECTION_COUNT_LIMIT &&
           (header->e_shnum || !header->e_shoff);
}

/* Both libraries read the table of section names whole, and inflate it if it is compressed. */
static bool has_modest_names(Elf *elf)
{
    size_t index;
    GElf_Shdr names;
    return elf_getshdrstrndx(elf, &index) || !gelf_getshdr(elf_getscn(elf, index), &names) ||
           (names.sh_size <= NOTES_LIMIT && !(names.sh_flags & SHF_COMPRESSED));
}

static bool begin(struct rt_elf_file *file)
{
    Elf64_Ehdr header;
    elf_version(EV_CURRENT);
    if (rt_elf_file_read(file, 0, &header, sizeof header) && is_acceptable(&header))
        file->elf = file->bytes ? elf_memory(file->bytes, file->size) : elf_begin(file->fd, ELF_C_READ, NULL);
    if (file->elf && has_modest_names(file->elf)) {
        read_build_id(file);
        return true;
    }
    elf_end(file->elf);
    rt_close(&file->fd);
    rt_free(file->bytes);
    *file = (struct rt_elf_file){0};
    return false;
}

bool rt_elf_file_open(struct rt_elf_file *file, int fd)
{
    *file = (struct rt_elf_file){.fd = fd};
    return begin(file);
}

bool rt_elf_file_open_bytes(struct rt_elf_file *file, char *bytes, size_t size)
{
    *file = (struct rt_elf_file){.fd = -1, .size = size};
    file->bytes = bytes;
    return begin(file);
}

void rt_elf_file_close(struct rt_elf_file *file)
{
    if (!file->elf)
        return;
    elf_end(file->elf);
    rt_close(&file->fd);
    rt_free(file->bytes);
    *file = (struct rt_elf_file){0};
}

Elf_Scn *rt_elf_file_section(const struct rt_elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (!file->elf || elf_getshdrstrndx(file->elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *found =
            gelf_getshdr(section, header) ? elf_strptr(file->elf, names, header->sh_name) : NULL;
        if (found && header->sh_type != SHT_NOBITS && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

Elf_Data *rt_elf_section_data(Elf_Scn *section)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_size > RT_SECTION_LIMIT ||
        (header.sh_flags & SHF_COMPRESSED))
        return NULL;
    Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf && data->d_size ? data : NULL;
}

const char *rt_elf_string(const Elf_Data *table, uint64_t offset)
{
    if (!table || offset >= table->d_size)
        return "";
    const char *strings = table->d_buf;
    return strings[table->d_size - 1] ? "" : strings + offset;
}
