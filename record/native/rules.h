/* How to get from an instruction's frame to its caller's. libdw works a rule out of the image's call frame
 * information when an address is first met, and it is kept in a form that takes a few loads to apply. */
#ifndef RT_NATIVE_RULES_H
#define RT_NATIVE_RULES_H

#include "machine/code.h"
#include "map.h"

#include <elfutils/libdw.h>

enum rt_rule_kind {
    RT_RULE_NONE,
    RT_RULE_ROOT, /* there is no caller */
    RT_RULE_OFFSETS,
    RT_RULE_EXPRESSIONS,
};

/* The frame's address is the stack pointer that the caller had before its call. */
struct rt_rule {
    uint64_t function;                 /* its start, or 0 */
    Dwarf_Frame *frame;                /* for RT_RULE_EXPRESSIONS */
    int32_t offset;                    /* from the register `base` to the frame's address */
    uint32_t saved;                    /* a bit for each register that is in the frame */
    int16_t places[RT_REGISTER_COUNT]; /* of those, from the frame's address */
    uint8_t base;
    uint8_t kind;
    uint8_t landing; /* what the next byte starts, if that is returned to */
    bool is_signal;  /* the caller was interrupted, and made no call */
    bool is_entry;   /* it has no rule, and is just after the entry point; as in musl and in glibc's loader */
};

/* Zeroed is empty. */
struct rt_rules {
    bool is_open;
    Dwarf_CFI *information;
    Elf *whole_file;       /* if it has no sections to read that from */
    const uint8_t *starts; /* the search table of .eh_frame_hdr */
    size_t start_count;
    uint64_t starts_base;
    struct rt_map indexes; /* by address, plus 1 */
    struct rt_rule *items;
    size_t count;
    size_t capacity;
};

struct rt_image;

void rt_rules_free(struct rt_rules *rules);
/* Never NULL, and valid until the next call. `root` is as for rt_image_symbols. */
const struct rt_rule *rt_rule_at(struct rt_image *image, int root, uint64_t address);

#endif
