/* Acting as the user who typed sudo, and giving up what recording doesn't need. */
#ifndef RT_PRIVILEGES_H
#define RT_PRIVILEGES_H

#include <rtrace/error.h>
#include <stdbool.h>

/* For a launched command: under sudo, becomes that user for good, with their HOME and USER. */
int rt_privileges_give_up(struct rt_error *error);

/* For the recorder, before it touches files: under sudo, becomes that user, and holds its capabilities in
 * reserve. */
int rt_privileges_set_aside(struct rt_error *error);
/* After that: takes up the few capabilities that reading a target needs, and drops the rest for good.
 * `needs_admin` is for reading the seccomp filters of processes that are yet to be found, and
 * `needs_leases` for guarding the files that are yet to be probed. */
int rt_privileges_keep_least(bool needs_admin, bool needs_leases, bool makes_files, struct rt_error *error);
/* After that, with `makes_files`: while it is on, the rights are those that the first file was made with. */
void rt_privileges_for_files(bool is_on);

#endif
