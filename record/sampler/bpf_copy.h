/* The recorder's side of bpf/stack_copy.bpf.h. */
#ifndef RT_SAMPLER_BPF_COPY_H
#define RT_SAMPLER_BPF_COPY_H

#include "sampler/stacker.h"

/* Fills in what concerns Ruby, and leaves the rest 0. */
struct rt_bpf_target rt_bpf_describe_ruby(const struct rt_ruby *ruby);
/* It points into the ring. */
struct rt_glimpse rt_bpf_glimpse(const struct rt_bpf_sample *sample);

#endif
