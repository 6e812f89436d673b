/* Makes rt-convert's operands ready to be read as captures: another tool's profile is imported into an
 * unlinked temporary file. Like main.c it prints, so it is no part of the library. */
#ifndef RT_INTAKE_H
#define RT_INTAKE_H

#include "commands/frontend.h"

/* A capture in a pipe, whose start was read to recognise it. */
struct rt_piped {
    int fd;
    struct rt_buffer start;
    size_t position;
};

struct rt_intake {
    bool needs_files;  /* the inputs are read more than once, from their start */
    bool says_notices; /* of imports, because no analysis will */

    const struct rt_frontend *frontend;
    uint64_t shown;
    struct rt_input *inputs;
    struct rt_piped *pipes; /* by input */
    size_t total;
    size_t count; /* of those opened so far */
};

/* Sets the frontend's `inputs`, and its `base` unless that is NULL. Says why, and returns false, if it can't.
 * Close the intake either way. */
bool rt_intake_open(struct rt_intake *intake, struct rt_frontend *frontend, const char *base);
void rt_intake_close(struct rt_intake *intake);

#endif
