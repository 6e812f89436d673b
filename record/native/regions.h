/* The inside of a space, for the rest of native/. */
#ifndef RT_NATIVE_REGIONS_H
#define RT_NATIVE_REGIONS_H

#include "native/image.h"
#include "native/jit_names.h"

/* One mapping of code. */
struct rt_region {
    struct rt_range range;
    struct rt_image *image; /* NULL for JIT code */
    uint64_t bias;          /* add it to the image's addresses */
    uint64_t offset;
    uint64_t inode;
    uint64_t checked_at;
    bool is_permanent; /* the program and the vDSO can't be unloaded */
    bool is_suspect;   /* it was used, and is to be checked */
    bool is_stale;
};

struct rt_regions {
    struct rt_region *items; /* by address */
    size_t count;
    size_t capacity;
};

struct rt_space {
    struct rt_handle *process;
    int root;
    struct rt_regions regions;
    struct rt_image **images; /* a reference to each that it ever had */
    size_t image_count;
    size_t image_capacity;
    uint64_t refreshed_at;
    uint64_t busy_until;      /* how far ahead the time spent on refreshing is of its allowance */
    struct rt_map data_pages; /* that were taken for code, and were not */
    struct rt_jit_names jit_names;
};

/* By the map as it was last read. A region is valid until the next refresh. */
struct rt_region *rt_space_known_region(const struct rt_space *space, uint64_t address);
/* Refreshes the space if the address may be of new code, and marks the region as suspect. */
struct rt_region *rt_space_region(struct rt_space *space, uint64_t address);
/* Whether the process still has the suspect regions' images. If not, it refreshes the space. */
bool rt_space_confirm(struct rt_space *space);

/* Code, from its file if it has one. */
bool rt_space_read_code(const struct rt_space *space, uint64_t address, void *into, size_t size);

#endif
