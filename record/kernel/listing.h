/* `--syscalls list`, `--probe list` and --dry-run, which print and record nothing. */
#ifndef RT_KERNEL_LISTING_H
#define RT_KERNEL_LISTING_H

#include "settings.h"

int rt_hits_list(const struct rt_settings *settings, struct rt_error *error);

#endif
