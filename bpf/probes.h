/* What the programs that report probe hits share with the recorder. */
#ifndef RT_BPF_PROBES_H
#define RT_BPF_PROBES_H

#include "hits.h"

enum {
    RT_PROBE_SITE_LIMIT = 4096,
    RT_PROBE_ARGUMENT_LIMIT = 12,
    RT_PROBE_STRING_LIMIT = 256, /* one byte more is sent of a longer one */
    RT_PROBE_PAYLOAD_LIMIT = 4096,
    RT_PROBE_DESKS_PER_CPU = 4,
    RT_PROBE_GC_WORDS = 24,
};

enum rt_fetch_flag {
    RT_FETCH_IS_STRING = 1,   /* the value is the address of one */
    RT_FETCH_IN_KERNEL = 2,   /* addresses are the kernel's */
    RT_FETCH_IN_CONTEXT = 4,  /* or offsets in the context */
    RT_FETCH_IS_MEMBER = 8,   /* the base points to a struct, and may be NULL */
    RT_FETCH_IS_PRIVATE = 16, /* that struct is a task, and this is kept back if it is another process's */
    RT_FETCH_IS_UNKNOWN = 32, /* nothing is read */
};

/* The way to one argument: base + index * scale + displacement, and then what is at that address if there is
 * a `load_size`. The base and the index are read from the program's context: registers, a raw tracepoint's
 * arguments, or a trace event's fields. */
struct rt_probe_fetch {
    __s64 displacement;
    __u16 base; /* these two are offsets in the context */
    __u16 index;
    __u16 string_size; /* of an array of characters; otherwise 0 */
    __u8 base_size;    /* 0 if there is no base */
    __u8 scale;        /* 0 if there is no index */
    __u8 load_size;
    __u8 flags;
};

enum rt_gc_edge {
    RT_GC_EDGE_NONE,
    RT_GC_MARK_BEGINS,
    RT_GC_MARK_ENDS,
    RT_GC_SWEEP_BEGINS,
    RT_GC_SWEEP_ENDS,
};

/* What to read at one site. An attachment's cookie is the site's number, and in its upper half the pid that
 * it is for, if the kernel doesn't see to that. */
struct rt_probe_plan {
    __u32 count;
    __u32 gc_edge;
    struct rt_probe_fetch fetches[RT_PROBE_ARGUMENT_LIMIT];
};

/* Each argument in a payload is one of these bytes, and then a string with its NUL or 8 bytes if it was read.
 */
enum rt_fetch_status {
    RT_FETCH_READ,
    RT_FETCH_NULL,
    RT_FETCH_UNREADABLE,
    RT_FETCH_WITHHELD,
};

/* It is sent without the unused part of its payload. */
struct rt_probe_record {
    struct rt_hit_head head;
    __u32 site;
    __u32 losses; /* changes whenever any hit is lost */
    union {
        __u8 payload[RT_PROBE_PAYLOAD_LIMIT];
        /* At a collector's edge, if Ruby's VM is known: GC.count is the last, after what lies before it. */
        __u64 gc_words[RT_PROBE_GC_WORDS];
    };
};

struct rt_probe_choice {
    __u32 fixed_site; /* plus 1, for a program that can have no cookie */
    __u32 desk_count;
};

enum rt_probe_news_kind {
    RT_NEWS_FORK,
    RT_NEWS_EXEC,
    RT_NEWS_EXEC_BY_THREAD, /* which has replaced the main one */
};

/* A process needs uprobes of its own, or may have other files. */
struct rt_probe_news {
    __u32 pid;
    __u32 parent_pid;
    __u32 kind;
};

#endif
