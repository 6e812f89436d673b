/* The names that a JIT compiler gives to its code in /tmp/perf-PID.map. A zeroed struct has none yet. */
#ifndef RT_NATIVE_JIT_NAMES_H
#define RT_NATIVE_JIT_NAMES_H

#include "native/symbols.h"
#include "target/process.h"

struct rt_jit_names {
    struct rt_symbols symbols;
    uint64_t longest; /* of their sizes */
    uint64_t offset;  /* up to which the file has been read */
    uint64_t tail;    /* a hash of the bytes before that */
    uint64_t next_look;
};

void rt_jit_names_free(struct rt_jit_names *names);
/* NULL if it has none. Reads what the file has gained. `root` is the process's root directory. */
const char *rt_jit_name(struct rt_jit_names *names, const struct rt_handle *process, int root,
                        uint64_t address);

#endif
