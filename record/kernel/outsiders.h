/* For --all-processes and --comm. */
#ifndef RT_KERNEL_OUTSIDERS_H
#define RT_KERNEL_OUTSIDERS_H

#include "kernel/programs.h"

/* Finds the Rubies that are running outside the tree, so that even their first hits have Ruby's stacks. */
void rt_outsiders_admit_rubies(struct rt_programs *programs);

#endif
