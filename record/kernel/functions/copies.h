/* An fentry or fexit program is verified for one function. libbpf loads each of ours once, as a model, and
 * this loads it again for each function. A zeroed struct is empty. */
#ifndef RT_FUNCTIONS_COPIES_H
#define RT_FUNCTIONS_COPIES_H

#include "kernel/functions/choice.h"

#include <bpf/bpf.h>

struct bpf_program;

struct rt_copies {
    int handlers[2];       /* of libbpf, for our sections */
    uint32_t model_target; /* a function that any kernel has */
    struct rt_model {
        const struct bpf_program *program;
        struct bpf_prog_load_opts options;
        void *functions; /* what `options` says of the program's own */
    } models[4];
    size_t model_count;
    const char *module; /* of the latest copy, and its BTF */
    int module_btf;
};

/* Before the object is opened, whatever the mode. The struct mustn't move. Returns 0 or a negative errno. */
int rt_copies_prepare(struct rt_copies *copies, const struct rt_function_choice *choice);
/* After the object is closed. */
void rt_copies_free(struct rt_copies *copies);

/* Returns the descriptor of a new program, or a negative errno. */
int rt_copies_load(struct rt_copies *copies, const char *program, const struct rt_function *function);

#endif
