/* What rt-analyze and rt-convert do alike as programs: their common options, the memory budget, progress, and
 * the warnings about what they read. It prints, so it is linked into both and is no part of the library. */
#ifndef RT_FRONTEND_H
#define RT_FRONTEND_H

#include "comparison.h"
#include "output.h"

enum {
    RT_STATUS_DONE = 0,
    RT_STATUS_FAULT_FOUND = 1,
    RT_STATUS_ERROR = 2,
    RT_STATUS_INCONCLUSIVE = 3,
};

struct rt_frontend {
    const char *program;
    void (*print_usage)(FILE *out);      /* what --help says before the options */
    struct rt_option_group options;      /* the program's own */
    struct rt_option_group more_options; /* may be left out */

    struct rt_selection selection;
    uint64_t max_memory;
    uint64_t jobs; /* 0 for one on each processor */
    bool help;
    bool version;
    char **operands; /* ends with NULL */

    bool shows_everything; /* so there is no need to point to the other profiles */
    /* If set, these are read in place of the operands, one for each, and of the base. */
    const struct rt_input *inputs;
    const struct rt_input *base;
};

/* Parses the arguments. If that is all there is to do, it returns false and the exit status. */
bool rt_frontend_start(struct rt_frontend *frontend, int argc, char **argv, int *status);

/* Analyzes the operands, which are files or "-". Says why, and returns NULL, if it can't. */
struct rt_analysis *rt_frontend_read(const struct rt_frontend *frontend, const struct rt_needs *needs);

/* A request for the frontend's `inputs`, which must be set, from their start. It shows progress and earns
 * memory on top of what `earlier` bytes have, and holds until the next one is made. */
struct rt_request rt_frontend_request(const struct rt_frontend *frontend, const struct rt_needs *needs,
                                      uint64_t earlier);
/* Sets the memory budget to what that many bytes of captures earn. */
void rt_frontend_set_budget(const struct rt_frontend *frontend, uint64_t bytes);
/* As many threads as --jobs allows. */
unsigned rt_frontend_jobs(const struct rt_frontend *frontend);
/* Says why something failed with this negative errno. */
void rt_frontend_say_failure(int result, const struct rt_error *error);

/* Says what the captures lack, and why the result is empty if the selection made it so. */
void rt_frontend_warn(const struct rt_analysis *analysis, const struct rt_needs *needs);

struct rt_compared {
    struct rt_analysis *sides[RT_SIDE_COUNT];
    struct rt_comparison *comparison;
};

/* Compares the operands with `base`, and warns of what either lacks. Says why, and returns false, if it
 * can't. Free `compared` either way. */
bool rt_frontend_compare(const struct rt_frontend *frontend, char *base, struct rt_comparison_rules rules,
                         struct rt_compared *compared);
void rt_compared_free(struct rt_compared *compared);

/* An output that shows progress. Finish it with rt_frontend_finish. */
struct rt_output rt_frontend_output(int fd);
/* Flushes and frees the output, whose writer returned `result`. Says what failed; returns an exit status.
 * `path` is NULL for standard output. */
int rt_frontend_finish(struct rt_output *output, const char *path, int result);

#endif
