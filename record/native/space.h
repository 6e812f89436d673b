/* The machine code in one process: which file, the vDSO or JIT code is where. What is read of a file is
 * shared by all the processes that have it. All of it is untrusted. */
#ifndef RT_NATIVE_SPACE_H
#define RT_NATIVE_SPACE_H

#include "target/mappings.h"

struct rt_space;
/* One program or library. Equal files give equal pointers, which hold until the space is closed. */
struct rt_image;

/* The handle must outlive it. NULL when out of memory. */
struct rt_space *rt_space_open(struct rt_handle *process);
void rt_space_close(struct rt_space *space);

/* Reads the process's map, and opens the files that are new in it, so that their addresses can still be
 * named once the process is gone. If it is gone already, this changes nothing and returns false. */
bool rt_space_refresh(struct rt_space *space);

/* For a process that is gone: takes this for what it had at those addresses. The file is sought under `root`.
 */
void rt_space_add_mapping(struct rt_space *space, int root, const struct rt_mapping *mapping);

/* NULL outside any file's code. */
const struct rt_image *rt_space_image(struct rt_space *space, uint64_t address);
/* The start of the function that holds the address, or 0 if that isn't known. */
uint64_t rt_space_function(struct rt_space *space, uint64_t address);

/* As the process's map shows it; never to be opened as it stands. */
const char *rt_image_path(const struct rt_image *image);

#endif
