/* The names of a recording's files, when it has many: app-000001.rtf, app-000002.rtf and so on. No name is
 * one that exists, so a restarted recorder replaces nothing. */
#ifndef RT_SERIES_H
#define RT_SERIES_H

#include "buffer.h"
#include "path.h"

#include <rtrace/error.h>
#include <sys/types.h>

/* Zeroed but for the first four members is empty. */
struct rt_series {
    const char *pattern;
    pid_t pid;
    bool starts_plain; /* the first file has no number */
    uint64_t keep;     /* how many files; 0 for all */
    uint64_t number;   /* of the last file */
    uint64_t count;
    struct rt_buffer kept; /* their names, each with a NUL, if there is a limit */
};

void rt_series_free(struct rt_series *series);

/* Gives the same name until that file is there. */
int rt_series_name(struct rt_series *series, struct rt_path *path, struct rt_error *error);
/* A file has its name. Deletes the oldest of its forerunners if there are too many. */
void rt_series_add(struct rt_series *series, const char *path);

#endif
