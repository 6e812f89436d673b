/* An untrusted ELF file, open in libelf. It is read and never mapped, so that it can't raise SIGBUS by
 * shrinking. */
#ifndef RT_NATIVE_ELF_FILE_H
#define RT_NATIVE_ELF_FILE_H

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    RT_BUILD_ID_LIMIT = 64,
    RT_SECTION_LIMIT = 128 << 20, /* libelf reads a section whole */
};

/* Zeroed is closed. */
struct rt_elf_file {
    Elf *elf;
    int fd;      /* -1 if it is in memory */
    char *bytes; /* if it is */
    size_t size;
    char build_id[2 * RT_BUILD_ID_LIMIT + 1]; /* in hexadecimal, or empty */
    uint64_t build_id_address;                /* 0 unless it is loaded */
};

/* They take over the descriptor, which may be negative, or the rt_allocate'd bytes. False unless it is ELF
 * for this processor. */
bool rt_elf_file_open(struct rt_elf_file *file, int fd);
bool rt_elf_file_open_bytes(struct rt_elf_file *file, char *bytes, size_t size);
void rt_elf_file_close(struct rt_elf_file *file);

bool rt_elf_file_read(const struct rt_elf_file *file, uint64_t offset, void *into, size_t size);
/* NULL if there is none with contents. `header` is set otherwise. */
Elf_Scn *rt_elf_file_section(const struct rt_elf_file *file, const char *name, GElf_Shdr *header);
/* Its contents, or NULL if they are missing, compressed or too large. */
Elf_Data *rt_elf_section_data(Elf_Scn *section);
/* The string at `offset` in a table that may be NULL; or "". */
const char *rt_elf_string(const Elf_Data *table, uint64_t offset);

/* `out` has room for RT_BUILD_ID_LIMIT bytes in hexadecimal. A longer id is left empty. */
void rt_format_build_id(char *out, const uint8_t *bytes, size_t size);

#endif
