#include "options.h"

#include "fail.h"
#include "units.h"

#include <string.h>

enum {
    HELP_COLUMN = 28
};

struct parser {
    const struct rt_option_group *groups;
    size_t group_count;
    char **next; /* the argument after the one being parsed */
    char **end;
    struct rt_error *error;
};

int rt_option_flag(const char *value, void *field, struct rt_error *error)
{
    (void)value;
    (void)error;
    *(bool *)field = true;
    return 0;
}

int rt_option_string(const char *value, void *field, struct rt_error *error)
{
    *(const char **)field = value;
    return *value ? 0 : rt_fail(error, -EINVAL, "expected a value that isn't empty");
}

int rt_option_count(const char *value, void *field, struct rt_error *error)
{
    return rt_parse_count(value, field) ? 0 : rt_fail(error, -EINVAL, "expected a whole number");
}

int rt_option_duration(const char *value, void *field, struct rt_error *error)
{
    return rt_parse_duration(value, field)
               ? 0
               : rt_fail(error, -EINVAL, "expected a time such as 30, 30s, 500ms or 2m");
}

int rt_option_size(const char *value, void *field, struct rt_error *error)
{
    return rt_parse_size(value, field) ? 0
                                       : rt_fail(error, -EINVAL, "expected a size such as 512K, 25M or 2G");
}

/* Looks an option up by `name` if there is one, else by `letter`. */
static const struct rt_option *find(const struct parser *parser, const char *name, size_t size, char letter,
                                    void **field)
{
    for (size_t index = 0; index < parser->group_count; index++) {
        for (const struct rt_option *option = parser->groups[index].options; option->name; option++) {
            if (name ? strlen(option->name) == size && memcmp(option->name, name, size) == 0
                     : option->letter == letter) {
                *field = (char *)parser->groups[index].settings + option->offset;
                return option;
            }
        }
    }
    return NULL;
}

static int apply(struct parser *parser, const struct rt_option *option, void *field, const char *value)
{
    if (!option->value && value)
        return rt_fail(parser->error, -EINVAL, "--%s takes no value", option->name);
    if (option->value && !value && *option->value != '[') {
        if (parser->next == parser->end || strcmp(*parser->next, "--") == 0)
            return rt_fail(parser->error, -EINVAL, "--%s needs a value: %s", option->name, option->value);
        value = *parser->next++;
    }
    struct rt_error reason = {{0}};
    int result = option->parse(value, field, &reason);
    if (result)
        return rt_fail(parser->error, result, "--%s '%s': %s", option->name, value ? value : "",
                       reason.message);
    return 0;
}

static int parse_long(struct parser *parser, const char *name)
{
    size_t size = strcspn(name, "=");
    void *field;
    const struct rt_option *option = find(parser, name, size, 0, &field);
    if (!option)
        return rt_fail(parser->error, -EINVAL, "unknown option --%.*s; --help lists them", (int)size, name);
    return apply(parser, option, field, name[size] ? name + size + 1 : NULL);
}

static int parse_letters(struct parser *parser, const char *letters)
{
    for (; *letters; letters++) {
        void *field;
        const struct rt_option *option = find(parser, NULL, 0, *letters, &field);
        if (!option)
            return rt_fail(parser->error, -EINVAL, "unknown option -%c; --help lists them", *letters);
        int result = apply(parser, option, field, option->value && letters[1] ? letters + 1 : NULL);
        if (result || option->value)
            return result;
    }
    return 0;
}

int rt_options_parse(const struct rt_option_group *groups, size_t group_count, int argc, char **argv,
                     bool operand_ends_options, struct rt_error *error)
{
    struct parser parser = {groups, group_count, argv + 1, argv + argc, error};
    int operands = 0;
    bool ended = false;
    while (parser.next < parser.end) {
        char *argument = *parser.next++;
        int result = 0;
        if (ended || argument[0] != '-' || !argument[1]) {
            argv[++operands] = argument;
            ended |= operand_ends_options;
        } else if (strcmp(argument, "--") == 0) {
            ended = true;
        } else {
            result =
                argument[1] == '-' ? parse_long(&parser, argument + 2) : parse_letters(&parser, argument + 1);
        }
        if (result)
            return result;
    }
    if (argc > 0)
        argv[operands + 1] = NULL;
    return operands;
}

static void print_option(const struct rt_option *option, FILE *out)
{
    int column = option->letter ? fprintf(out, "  -%c, ", option->letter) : fprintf(out, "      ");
    const char *value = option->value ? option->value : "";
    column += fprintf(out, "--%s%s%s", option->name, *value == '[' ? "" : " ", value);
    if (!*option->help)
        fputc('\n', out);
    for (const char *line = option->help; *line; column = 0) {
        int size = (int)strcspn(line, "\n");
        fprintf(out, "%*s%.*s\n", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", size, line);
        line += size + (line[size] == '\n');
    }
}

void rt_options_print(const struct rt_option_group *groups, size_t group_count, FILE *out)
{
    for (size_t index = 0; index < group_count; index++) {
        fprintf(out, "\n%s:\n", groups[index].title);
        for (const struct rt_option *option = groups[index].options; option->name; option++)
            print_option(option, out);
    }
}
