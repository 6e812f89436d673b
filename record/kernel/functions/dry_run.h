/* --dry-run. */
#ifndef RT_FUNCTIONS_DRY_RUN_H
#define RT_FUNCTIONS_DRY_RUN_H

#include "settings.h"

/* Prints what would be followed and what skipped. It loads nothing into the kernel. */
int rt_functions_list(const struct rt_settings *settings, struct rt_error *error);

#endif
