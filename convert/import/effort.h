/* Where a few bytes can refer to a long name or message, a small file could take hours. An importer counts
 * the bytes that it, or the writer, goes over again for each such reference. */
#ifndef RT_EFFORT_H
#define RT_EFFORT_H

#include "import.h"

#define RT_FREE_EFFORT (UINT64_C(32) << 20)
#define RT_EFFORT_PER_BYTE 1024

static inline void rt_import_spend(struct rt_import *import, uint64_t *effort, size_t bytes)
{
    *effort += bytes;
    if (*effort > RT_FREE_EFFORT + RT_EFFORT_PER_BYTE * import->source->bytes_read)
        rt_import_fail(import, "it refers to far more text than any real profile of its size");
}

#endif
