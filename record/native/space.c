#include "native/regions.h"

#include "budget.h"
#include "io.h"
#include "target/module.h"
#include "units.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum {
    PAGE = 4096,
    IMAGE_LIMIT = 4096,
    DATA_PAGE_LIMIT = 4096,
    CHECK_BATCH = 16,
    REFRESH_TRIES = 4,
    REFRESH_SHARE = 10, /* unasked refreshing takes one part in this many of the time, after a burst */
};

#define REFRESH_BURST (500 * RT_MILLISECOND)
/* How long to believe that memory without a file holds JIT code, or holds no code. */
#define ANONYMOUS_LIFETIME (250 * RT_MILLISECOND)
/* Less than it takes to unload one library and load another. */
#define CHECK_LIFETIME (20 * RT_MICROSECOND)

struct rt_space *rt_space_open(struct rt_handle *process)
{
    struct rt_space *space = rt_allocate(1, sizeof *space);
    if (space) {
        space->process = process;
        space->root = rt_root_open(process);
    }
    return space;
}

void rt_space_close(struct rt_space *space)
{
    if (!space)
        return;
    for (size_t index = 0; index < space->image_count; index++)
        rt_image_release(space->images[index]);
    rt_free(space->images);
    rt_free(space->regions.items);
    rt_map_free(&space->data_pages);
    rt_jit_names_free(&space->jit_names);
    rt_close(&space->root);
    rt_free(space);
}

struct rt_region *rt_space_known_region(const struct rt_space *space, uint64_t address)
{
    for (size_t low = 0, high = space->regions.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct rt_region *region = &space->regions.items[middle];
        if (address < region->range.start)
            high = middle;
        else if (address >= region->range.end)
            low = middle + 1;
        else
            return region;
    }
    return NULL;
}

/* Takes over the reference. */
static struct rt_image *keep(struct rt_space *space, struct rt_image *image)
{
    for (size_t index = 0; index < space->image_count; index++) {
        if (space->images[index] == image) {
            rt_image_release(image);
            return image;
        }
    }
    if (space->image_count == IMAGE_LIMIT ||
        RT_RESERVE(space->images, space->image_capacity, space->image_count + 1)) {
        rt_image_release(image);
        return NULL;
    }
    return space->images[space->image_count++] = image;
}

struct survey {
    struct rt_space *space;
    struct rt_regions regions;
    uint64_t header; /* the last mapping of a file's start */
    uint64_t header_inode;
};

static void identify(struct survey *survey, const struct rt_mapping *mapping, struct rt_region *region)
{
    const struct rt_handle *process = survey->space->process;
    bool is_vdso = strcmp(mapping->path, "[vdso]") == 0;
    struct rt_image *image = NULL;
    if (is_vdso)
        image = rt_image_of_memory(process->member, mapping->range.start, mapping->path);
    else if (*mapping->path == '/')
        image = rt_image_of_file(rt_mapping_open(mapping, process), mapping->path);
    if (!image && mapping->inode && mapping->inode == survey->header_inode)
        image = rt_image_of_memory(process->member, survey->header, mapping->path);
    image = image ? keep(survey->space, image) : NULL;
    if (image && rt_image_bias(image, mapping, &region->bias)) {
        region->image = image;
        region->is_permanent = is_vdso || rt_mapping_is_program(mapping, process);
    }
}

static int add_region(void *context, const struct rt_mapping *mapping)
{
    struct survey *survey = context;
    struct rt_regions *regions = &survey->regions;
    /* With lld, a small file's first page is mapped once for each segment. */
    if (!mapping->offset && !(mapping->is_executable && mapping->inode == survey->header_inode)) {
        survey->header = mapping->range.start;
        survey->header_inode = mapping->inode;
    }
    /* A JIT compiler makes its code writable instead of executable while it adds to it. */
    const struct rt_region *old = rt_space_known_region(survey->space, mapping->range.start);
    bool was_generated =
        old && !old->image && !old->inode && !*mapping->path && mapping->range.end <= old->range.end;
    /* A map that changes while it is read may repeat itself. */
    if (!(mapping->is_executable || was_generated) ||
        (regions->count && mapping->range.start < regions->items[regions->count - 1].range.end))
        return 0;
    if (RT_RESERVE(regions->items, regions->capacity, regions->count + 1))
        return -ENOMEM;
    struct rt_region *region = &regions->items[regions->count++];
    if (old && !old->is_stale && old->inode == mapping->inode && old->offset == mapping->offset &&
        old->range.start == mapping->range.start && old->range.end == mapping->range.end) {
        *region = *old;
        return 0;
    }
    *region = (struct rt_region){.range = mapping->range, .offset = mapping->offset, .inode = mapping->inode};
    identify(survey, mapping, region);
    return 0;
}

bool rt_space_refresh(struct rt_space *space)
{
    struct survey survey;
    int result;
    space->refreshed_at = rt_now();
    /* What was read through a thread that exited meanwhile may lack anything. */
    for (int tries = 1;; tries++) {
        survey = (struct survey){space};
        result = rt_mappings_each_of_all(space->process, add_region, &survey);
        if (!rt_handle_follow_threads(space->process))
            break;
        rt_free(survey.regions.items);
        if (tries == REFRESH_TRIES)
            return false;
    }
    if (result || !survey.regions.count || !rt_handle_is_same_program(space->process)) {
        rt_free(survey.regions.items);
        return false;
    }
    rt_free(space->regions.items);
    space->regions = survey.regions;
    return true;
}

void rt_space_add_mapping(struct rt_space *space, int root, const struct rt_mapping *mapping)
{
    struct rt_regions *regions = &space->regions;
    const struct rt_region *old = rt_space_known_region(space, mapping->range.start);
    if (old && old->image && !old->is_stale && old->inode == mapping->inode &&
        old->range.start - old->offset == mapping->range.start - mapping->offset)
        return;
    if (RT_RESERVE(regions->items, regions->capacity, regions->count + 1))
        return;
    if (space->root < 0)
        space->root = fcntl(root, F_DUPFD_CLOEXEC, 0);
    struct rt_region added = {.range = mapping->range, .offset = mapping->offset, .inode = mapping->inode};
    struct rt_image *image = rt_image_of_file(rt_mapping_open_in_root(mapping, root), mapping->path);
    image = image ? keep(space, image) : NULL;
    added.image = image && rt_image_bias(image, mapping, &added.bias) ? image : NULL;

    size_t first = 0;
    while (first < regions->count && regions->items[first].range.end <= added.range.start)
        first++;
    size_t end = first;
    while (end < regions->count && regions->items[end].range.start < added.range.end)
        end++;
    size_t count = added.image ? 1 : 0;
    memmove(regions->items + first + count, regions->items + end, (regions->count - end) * sizeof added);
    regions->count += first + count - end;
    if (count)
        regions->items[first] = added;
}

static bool refresh_within_allowance(struct rt_space *space)
{
    uint64_t now = rt_now();
    if (space->busy_until > now + REFRESH_BURST)
        return false;
    /* By the processor's time, so that being preempted doesn't use up the allowance. */
    uint64_t before = rt_read_clock(CLOCK_THREAD_CPUTIME_ID);
    bool is_refreshed = rt_space_refresh(space);
    space->busy_until =
        RT_MAX(space->busy_until, now) + REFRESH_SHARE * (rt_read_clock(CLOCK_THREAD_CPUTIME_ID) - before);
    return is_refreshed;
}

static bool is_outdated(const struct rt_space *space)
{
    return rt_now() - space->refreshed_at > ANONYMOUS_LIFETIME;
}

/* Where nothing is mapped, the map has nothing to add. Such a page is not remembered, so a library that is
 * loaded there later is found at once. */
static struct rt_region *discover(struct rt_space *space, uint64_t address)
{
    char byte;
    if ((rt_map_get(&space->data_pages, address / PAGE) && !is_outdated(space)) ||
        !rt_handle_read(space->process, address, &byte, 1) || !refresh_within_allowance(space))
        return NULL;
    struct rt_region *region = rt_space_known_region(space, address);
    if (region || space->data_pages.count == DATA_PAGE_LIMIT)
        rt_map_free(&space->data_pages);
    if (!region)
        rt_map_put(&space->data_pages, address / PAGE, 1);
    return region;
}

struct rt_region *rt_space_region(struct rt_space *space, uint64_t address)
{
    struct rt_region *region = rt_space_known_region(space, address);
    if (region && !region->image && is_outdated(space) && refresh_within_allowance(space))
        region = rt_space_known_region(space, address);
    if (!region || region->is_stale)
        region = discover(space, address);
    if (!region || region->is_stale)
        return NULL;
    region->is_suspect = region->image && !region->is_permanent;
    return region;
}

/* Marks those that the process no longer has as stale. A process that is gone keeps what was known. */
static bool check(struct rt_space *space, struct rt_region **regions, size_t count)
{
    static char found[CHECK_BATCH][RT_FINGERPRINT_LIMIT];
    struct rt_read reads[CHECK_BATCH];
    for (size_t index = 0; index < count; index++) {
        const struct rt_image *image = regions[index]->image;
        reads[index] = (struct rt_read){regions[index]->bias + image->fingerprint_address,
                                        image->fingerprint.size, found[index]};
    }
    rt_memory_read_many(space->process->member, reads, count);
    bool is_right = true;
    for (size_t index = 0; index < count; index++) {
        const struct rt_buffer *expected = &regions[index]->image->fingerprint;
        bool is_read = reads[index].is_done ||
                       rt_handle_read(space->process, reads[index].address, found[index], expected->size);
        if (!expected->size || (is_read && memcmp(found[index], expected->bytes, expected->size) == 0))
            continue;
        if (!rt_handle_is_same_program(space->process))
            break;
        regions[index]->is_stale = true;
        is_right = false;
    }
    return is_right;
}

bool rt_space_confirm(struct rt_space *space)
{
    uint64_t now = rt_now();
    struct rt_region *batch[CHECK_BATCH];
    size_t count = 0;
    bool is_right = true;
    for (size_t index = 0; index < space->regions.count; index++) {
        struct rt_region *region = &space->regions.items[index];
        if (region->is_suspect && now - region->checked_at > CHECK_LIFETIME) {
            region->checked_at = now;
            batch[count++] = region;
        }
        region->is_suspect = false;
        if (count == CHECK_BATCH || (count && index + 1 == space->regions.count)) {
            is_right &= check(space, batch, count);
            count = 0;
        }
    }
    if (!is_right)
        refresh_within_allowance(space);
    return is_right;
}

static struct rt_region *confirmed_region(struct rt_space *space, uint64_t address)
{
    struct rt_region *region = rt_space_region(space, address);
    return !region || !region->is_suspect || rt_space_confirm(space) ? region
                                                                     : rt_space_region(space, address);
}

const struct rt_image *rt_space_image(struct rt_space *space, uint64_t address)
{
    const struct rt_region *region = confirmed_region(space, address);
    return region ? region->image : NULL;
}

uint64_t rt_space_function(struct rt_space *space, uint64_t address)
{
    const struct rt_region *region = confirmed_region(space, address);
    if (!region || !region->image)
        return 0;
    uint64_t function = rt_rule_at(region->image, space->root, address - region->bias)->function;
    return function ? function + region->bias : 0;
}

bool rt_space_read_code(const struct rt_space *space, uint64_t address, void *into, size_t size)
{
    const struct rt_region *region = rt_space_known_region(space, address);
    if (region && region->image)
        return rt_image_read(region->image, address - region->bias, into, size);
    return region && rt_handle_read(space->process, address, into, size);
}
