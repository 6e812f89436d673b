/* The specs of --probe, the files that have been searched for them, and the sites that were found. */
#ifndef RT_PROBES_CATALOG_H
#define RT_PROBES_CATALOG_H

#include "kernel/probes/spec.h"
#include "map.h"
#include "settings.h"
#include "target/process.h"

#include <sys/stat.h>

enum {
    RT_PROBE_SPEC_LIMIT = 64 /* each is a bit in a mask */
};

struct rt_probe_file {
    char *path; /* for people */
    struct stat status;
    int fd; /* -1 unless it has sites, and once it is retired */
    size_t first_site;
    size_t site_count;
    uint64_t matches;     /* the specs that have sites in it */
    uint64_t near_misses; /* those that mean this file, and found nothing */
    char *refusal;        /* why a spec that matches has no sites; or NULL */
    char *caveat;         /* or NULL */
    bool is_doubtful;     /* a semaphore would stay unset if it were attached before it is loaded */
    bool is_used;         /* it is, or will surely be, in a recorded process */
    bool was_reported;
    bool is_leased;
};

/* Zero it but for `function_limit`. */
struct rt_probe_catalog {
    size_t function_limit; /* for one spec in one file */
    struct rt_probe_spec specs[RT_PROBE_SPEC_LIMIT];
    struct stat named[RT_PROBE_SPEC_LIMIT]; /* the file at each spec's path */
    size_t spec_count;
    bool wants_files;
    struct rt_probe_sites sites;
    size_t tracepoint_count; /* they are the first sites */
    struct rt_probe_file **files;
    size_t file_count;
    size_t file_capacity;
    struct rt_map file_numbers; /* plus 1 */
    bool is_out_of_memory;
};

/* Parses the specs, but for "list", and finds the tracepoints. Free the catalog whatever the result. */
int rt_probe_catalog_open(struct rt_probe_catalog *catalog, const struct rt_patterns *specs, bool shows_all,
                          struct rt_error *error);
void rt_probe_catalog_free(struct rt_probe_catalog *catalog);

/* Searches a file, unless that has been done. It takes over the descriptor, which may be negative. `path` is
 * the file's in `root`, and `alias` another name for it or NULL. Returns NULL if it can't be read. */
struct rt_probe_file *rt_probe_catalog_add(struct rt_probe_catalog *catalog, int fd, const char *path,
                                           const char *alias, int root);
/* Adds the files whose code a process has mapped, as used, and visits those that have sites. `known`
 * remembers the process's files from one call to the next. Returns a negative errno if the map can't be read.
 */
int rt_probe_catalog_scan(struct rt_probe_catalog *catalog, const struct rt_handle *process,
                          struct rt_map *known, void (*visit)(void *context, struct rt_probe_file *file),
                          void *context);

/* The kernel knows a uprobe by its inode and offset, so it would put breakpoints in the middle of whatever is
 * written over the file. This makes a writer wait until the file is retired, where a lease can be had. */
void rt_probe_file_guard(struct rt_probe_file *file);
/* Whether its sites still hold, and no writer is waiting. */
bool rt_probe_file_is_intact(const struct rt_probe_file *file);
/* Once nothing of it is attached. It is searched anew if it is met again. */
void rt_probe_file_retire(struct rt_probe_file *file);

/* Whether they are one file, perhaps seen through an overlay and without it. */
bool rt_probe_files_are_twins(const struct stat *one, const struct stat *other);

/* The specs of USDT probes and uprobes that have no sites in any used file. With `may_yet_match`, only those
 * that another file could still satisfy. */
uint64_t rt_probe_catalog_unmatched(const struct rt_probe_catalog *catalog, bool may_yet_match);
/* Fails if the used files show that a spec can't be served. */
int rt_probe_catalog_judge(const struct rt_probe_catalog *catalog, struct rt_error *error);

#endif
