/* Command-line parsing and --help, both from the same tables. Takes `--name VALUE`, `--name=VALUE`,
 * `-n VALUE`, `-nVALUE` and bundled `-ab`. Long names must be spelled out: an abbreviation that works today
 * would break when a later release adds an option. */
#ifndef RT_OPTIONS_H
#define RT_OPTIONS_H

#include <rtrace/error.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Stores `value` (NULL for a flag) in `field`. On failure, says what was expected. */
typedef int rt_option_parser(const char *value, void *field, struct rt_error *error);

struct rt_option {
    const char *name;  /* without the dashes; NULL ends a table */
    char letter;       /* or 0 */
    const char *value; /* the placeholder in --help; NULL for a flag; "[=X]" if it may be left out */
    rt_option_parser *parse;
    size_t offset; /* of the field in the group's settings */
    const char *help;
};

struct rt_option_group {
    const char *title;
    const struct rt_option *options;
    void *settings;
};

rt_option_parser rt_option_flag;     /* bool */
rt_option_parser rt_option_string;   /* const char *, pointing into argv */
rt_option_parser rt_option_count;    /* uint64_t */
rt_option_parser rt_option_duration; /* uint64_t, nanoseconds */
rt_option_parser rt_option_size;     /* uint64_t, bytes */

/* Parses argv[1] onwards and moves the operands there, followed by NULL. Returns how many there are, or a
 * negative errno. Options end at "--", and also at the first operand if `operand_ends_options`. */
int rt_options_parse(const struct rt_option_group *groups, size_t group_count, int argc, char **argv,
                     bool operand_ends_options, struct rt_error *error);

void rt_options_print(const struct rt_option_group *groups, size_t group_count, FILE *out);

#endif
