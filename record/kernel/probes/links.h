/* Loads the programs of bpf/probes.bpf.c, and attaches them. Every attachment is a descriptor and nothing
 * else, so the kernel undoes it however the recorder ends. */
#ifndef RT_PROBES_LINKS_H
#define RT_PROBES_LINKS_H

#include "kernel/probes/catalog.h"
#include "kernel/probes/closer.h"
#include "kernel/tap.h"

/* Zeroed is empty. */
struct rt_descriptors {
    int *list;
    size_t count;
    size_t capacity;
};

/* Zero it but for the first two members. */
struct rt_probe_links {
    struct rt_hits *hits;
    const struct rt_probe_sites *sites;
    struct bpf_object **objects; /* the first has the maps */
    size_t object_count;
    size_t object_capacity;
    int plans; /* these three are maps */
    int news;
    int members;
    size_t planned; /* sites that the kernel knows */
    struct rt_descriptors tracepoints;
    struct rt_closer closer;
};

/* Whether one link takes all the uprobes of a file. Otherwise each is a perf event, which is slow to close
 * and takes CAP_SYS_ADMIN. */
bool rt_probe_links_are_multiple(void);

/* Attaches the catalog's tracepoints, and gets ready for uprobes if it wants any. Close the links whatever
 * the result. */
int rt_probe_links_open(struct rt_probe_links *links, const struct rt_probe_catalog *catalog,
                        struct rt_error *error);
void rt_probe_links_close(struct rt_probe_links *links);

/* Attaches a file's sites for one process, or with `pid` 0 for all. If a site fails, the others are still
 * attached. -ESRCH means that the process has gone. */
int rt_probe_links_attach(struct rt_probe_links *links, const struct rt_probe_file *file, pid_t pid,
                          struct rt_descriptors *attached, struct rt_error *error);
/* Detaches in the background, and frees the list. */
void rt_probe_links_detach(struct rt_probe_links *links, struct rt_descriptors *attached);

/* False if there is none. */
bool rt_probe_links_take_news(const struct rt_probe_links *links, struct rt_probe_news *news);
/* How many tracepoint hits, of any process, the kernel has skipped because one was being handled. */
uint64_t rt_probe_links_skipped(const struct rt_probe_links *links);

#endif
