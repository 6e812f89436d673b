#include "kernel/probes/spec.h"

#include "budget.h"
#include "fail.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

static int parse_argument(struct rt_probe_spec *spec, char *text, struct rt_error *error)
{
    char *rest;
    const char *type = strtok_r(text, " ", &rest);
    const char *name = type ? strtok_r(NULL, " ", &rest) : NULL;
    if (spec->declared_count == RT_PROBE_ARGUMENT_LIMIT)
        return rt_fail(error, -E2BIG, "there may be %d arguments at most", RT_PROBE_ARGUMENT_LIMIT);
    struct rt_probe_argument *argument = &spec->declared[spec->declared_count++];
    *argument = rt_probe_argument_of(name, RT_FORM_WORD, 8);
    if (!type || (name && strtok_r(NULL, " ", &rest)) || !rt_probe_type_parse(type, argument))
        return rt_fail(error, -EINVAL,
                       "each argument is a type and a name, as in (str path,int flags). The types are str, "
                       "int, uint, long, ulong, size_t, ptr, hex, word, bool, i8 to i64 and u8 to u64");
    for (const char *letter = argument->name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '_')
            return rt_fail(error, -EINVAL, "an argument's name is made of letters, digits and _");
    if (argument->form == RT_FORM_FLOAT && spec->kind == RT_PROBE_FUNCTION)
        return rt_fail(error, -EINVAL, "a function's floating-point arguments can't be read; leave them out");
    return 0;
}

/* Cuts "(...)" off the end of `text`. */
static int parse_declaration(struct rt_probe_spec *spec, char *text, struct rt_error *error)
{
    char *list = strchr(text, '(');
    if (!list)
        return 0;
    if (spec->kind == RT_PROBE_TRACEPOINT)
        return rt_fail(error, -EINVAL, "the kernel says what a tracepoint's arguments are; leave them out");
    char *end = strchr(list, ')');
    if (!end || end[1])
        return rt_fail(error, -EINVAL, "expected it to end in the ')' after its arguments");
    *list++ = *end = '\0';
    spec->has_declaration = true;
    int result = 0;
    for (char *rest = list[strspn(list, " ")] ? list : NULL; rest && !result;)
        result = parse_argument(spec, strsep(&rest, ","), error);
    return result;
}

/* Returns what follows the last of the separators, and ends `text` there; or NULL if it has none. */
static char *cut_last(char *text, const char *separators)
{
    for (char *at = text + strlen(text); at > text; at--) {
        if (strchr(separators, at[-1])) {
            at[-1] = '\0';
            return at;
        }
    }
    return NULL;
}

static bool split(struct rt_probe_spec *spec, char *text)
{
    if (spec->kind == RT_PROBE_FUNCTION) {
        /* A C++ name has colons of its own. */
        spec->library = strsep(&text, ":");
        spec->name = text;
    } else if (spec->kind == RT_PROBE_TRACEPOINT) {
        const char *name = cut_last(text, ":/");
        spec->group = name ? text : NULL;
        spec->name = name ? name : text;
        if (name && strpbrk(text, ":/"))
            return false;
    } else {
        char *name = cut_last(text, ":");
        const char *provider = cut_last(text, ":");
        spec->library = provider ? text : NULL;
        spec->group = provider ? provider : text;
        spec->name = name;
    }
    return spec->name && *spec->name && (!spec->library || *spec->library) && (!spec->group || *spec->group);
}

static int parse(struct rt_probe_spec *spec, struct rt_error *error)
{
    static const struct {
        const char *word;
        const char *shape;
    } kinds[] = {
        [RT_PROBE_USDT] = {"usdt", "usdt:PROVIDER:NAME or usdt:LIB:PROVIDER:NAME"},
        [RT_PROBE_FUNCTION] = {"uprobe", "uprobe:LIB:FUNCTION, as in uprobe:libc:open"},
        [RT_PROBE_TRACEPOINT] = {"tracepoint", "tracepoint:NAME or tracepoint:CATEGORY:NAME"},
    };
    char *rest = spec->words;
    const char *word = strsep(&rest, ":");
    for (size_t kind = 0; kind < RT_COUNT(kinds); kind++) {
        if (strcmp(word, kinds[kind].word) != 0)
            continue;
        spec->kind = (enum rt_probe_kind)kind;
        int result = rest ? parse_declaration(spec, rest, error) : 0;
        if (!result && (!rest || !split(spec, rest)))
            return rt_fail(error, -EINVAL, "expected %s", kinds[kind].shape);
        return result;
    }
    return rt_fail(error, -EINVAL,
                   "expected usdt:PROVIDER:NAME, uprobe:LIB:FUNCTION, tracepoint:NAME or list");
}

int rt_probe_spec_parse(struct rt_probe_spec *spec, const char *text, struct rt_error *error)
{
    *spec = (struct rt_probe_spec){text, rt_duplicate(text, strlen(text))};
    if (!spec->words)
        return rt_fail_memory(error);
    int result = parse(spec, error);
    return result ? rt_fail(error, result, "--probe %s: %s", text, error->message) : 0;
}

void rt_probe_spec_free(struct rt_probe_spec *spec)
{
    rt_free(spec->words);
}

bool rt_probe_spec_names_path(const struct rt_probe_spec *spec)
{
    return spec->library && strchr(spec->library, '/');
}

bool rt_probe_glob_is_plain(const char *glob)
{
    return !strpbrk(glob, "*?[");
}

bool rt_probe_glob_matches(const char *glob, const char *text)
{
    return fnmatch(glob, text, 0) == 0;
}

/* Only a version and ".so" may follow the name: libc.so.6, libruby-3.1.so.3.1, ruby3.1. */
static bool is_stem(const char *name, const char *file)
{
    size_t length = strlen(name);
    if (strncmp(name, file, length) != 0)
        return false;
    const char *rest = file + length;
    if (isdigit((unsigned char)rest[*rest == '-' || *rest == '.']))
        rest += strspn(rest, "-.0123456789");
    else
        rest += *rest == '.';
    return !*rest || (rest > file + length && rest[-1] == '.' && strncmp(rest, "so", 2) == 0);
}

bool rt_short_name_matches(const char *name, const char *path)
{
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    return rt_probe_glob_matches(name, file) || is_stem(name, file) ||
           (strncmp(file, "lib", 3) == 0 && is_stem(name, file + 3));
}
