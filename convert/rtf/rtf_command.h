/* rt-convert --to rtf: its options, and all that it says. Like main.c it prints, so it is no part of the
 * library. */
#ifndef RT_RTF_COMMAND_H
#define RT_RTF_COMMAND_H

#include "commands/frontend.h"
#include "output_file.h"

struct rt_rtf_settings {
    bool redact;
    uint64_t max_size; /* 0 for any */
    uint64_t level;    /* 0 for the default */
};

/* Rows for a table of options whose settings have a struct rt_rtf_settings at `offset`. */
// clang-format off
#define RT_RTF_OPTIONS(offset)                                                                      \
    {"redact", 0, NULL, rt_option_flag, (offset) + offsetof(struct rt_rtf_settings, redact),        \
     "rtf: keep only names of code, short paths, lines, times and versions"},                       \
    {"max-size", 0, "SIZE", rt_rtf_parse_size, (offset) + offsetof(struct rt_rtf_settings, max_size), \
     "rtf: drop what it takes to fit in this, such as 25M"},                                        \
    {"level", 0, "N", rt_rtf_parse_level, (offset) + offsetof(struct rt_rtf_settings, level),       \
     "rtf: zstd's level, from 1 to 19\n(default: 9, but the recorder's in a cut without --max-size)"}
// clang-format on

rt_option_parser rt_rtf_parse_size;
rt_option_parser rt_rtf_parse_level;

/* Whether the options suit the format, be it rtf or another. If not, it says why. */
bool rt_rtf_check(const struct rt_rtf_settings *settings, const struct rt_selection *selection, bool is_rtf);
/* Reads the frontend's `inputs`. Writes and commits the destination, which messages call `name`. Returns an
 * exit status. */
int rt_rtf_convert(const struct rt_frontend *frontend, const struct rt_rtf_settings *settings,
                   struct rt_output_file *destination, const char *name);

#endif
