/* Finds the files that a process will load, before it does. A uprobe on a file that isn't mapped costs
 * nothing, and is in place from the moment that it is. Nothing is run to find out. */
#ifndef RT_PROBES_FORESIGHT_H
#define RT_PROBES_FORESIGHT_H

#include "kernel/probes/catalog.h"

/* These add files to the catalog. `root` is that of the target, or -1 for the recorder's own. */

/* Those that specs name by their paths, as used. This comes before the others. */
void rt_foresee_named_files(struct rt_probe_catalog *catalog, int root);
/* The program that execvp would run, or its interpreter, and the libraries that it is linked with. False if
 * there is no such program. */
bool rt_foresee_command(struct rt_probe_catalog *catalog, const char *command, bool is_sure);
/* For specs that are still unmatched: the system's libraries that they name. With a `command`, which may be
 * empty, also the programs among its words and the Ruby on the PATH, since it may be a wrapper. */
void rt_foresee_guesses(struct rt_probe_catalog *catalog, char *const *command, int root);

#endif
