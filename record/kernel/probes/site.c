#include "kernel/probes/site.h"

#include "budget.h"
#include "fail.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Of two names for one type, the first is shown. */
static const struct {
    const char *name;
    enum rt_argument_form form;
    unsigned size;
} types[] = {
    {"str", RT_FORM_STRING, 8},      {"int", RT_FORM_SIGNED, 4},      {"uint", RT_FORM_UNSIGNED, 4},
    {"long", RT_FORM_SIGNED, 8},     {"ulong", RT_FORM_UNSIGNED, 8},  {"size_t", RT_FORM_UNSIGNED, 8},
    {"ptr", RT_FORM_HEXADECIMAL, 8}, {"hex", RT_FORM_HEXADECIMAL, 4}, {"word", RT_FORM_WORD, 8},
    {"bool", RT_FORM_BOOLEAN, 1},    {"i8", RT_FORM_SIGNED, 1},       {"u8", RT_FORM_UNSIGNED, 1},
    {"i16", RT_FORM_SIGNED, 2},      {"u16", RT_FORM_UNSIGNED, 2},    {"i32", RT_FORM_SIGNED, 4},
    {"u32", RT_FORM_UNSIGNED, 4},    {"i64", RT_FORM_SIGNED, 8},      {"u64", RT_FORM_UNSIGNED, 8},
    {"float", RT_FORM_FLOAT, 4},     {"double", RT_FORM_FLOAT, 8},
};

int rt_probe_sites_add(struct rt_probe_sites *sites, const char *group, const char *name,
                       struct rt_probe_site **added, struct rt_error *error)
{
    if (sites->count == RT_PROBE_SITE_LIMIT)
        return rt_fail(error, -E2BIG, "there may be probes at %d places at most; name fewer",
                       RT_PROBE_SITE_LIMIT);
    char full[1024];
    snprintf(full, sizeof full, "%s:%s", group, name);
    char *copy =
        RT_RESERVE(sites->list, sites->capacity, sites->count + 1) ? NULL : rt_duplicate(full, strlen(full));
    if (!copy)
        return rt_fail_memory(error);
    *added = &sites->list[sites->count++];
    **added = (struct rt_probe_site){copy};
    return 0;
}

void rt_probe_sites_cut(struct rt_probe_sites *sites, size_t count)
{
    while (sites->count > count)
        rt_free(sites->list[--sites->count].name);
}

void rt_probe_sites_free(struct rt_probe_sites *sites)
{
    rt_probe_sites_cut(sites, 0);
    rt_free(sites->list);
    *sites = (struct rt_probe_sites){0};
}

struct rt_probe_argument rt_probe_argument_of(const char *name, enum rt_argument_form form, unsigned size)
{
    struct rt_probe_argument argument = {.form = form, .size = size};
    snprintf(argument.name, sizeof argument.name, "%s", name ? name : "");
    return argument;
}

void rt_probe_site_add_argument(struct rt_probe_site *site, struct rt_probe_argument argument,
                                struct rt_probe_fetch fetch)
{
    uint32_t position = site->plan.count;
    if (position == RT_PROBE_ARGUMENT_LIMIT)
        return;
    if (!*argument.name)
        snprintf(argument.name, sizeof argument.name, "arg%" PRIu32, position);
    if (argument.form == RT_FORM_STRING)
        fetch.flags |= RT_FETCH_IS_STRING;
    site->arguments[position] = argument;
    site->plan.fetches[position] = fetch;
    site->plan.count++;
}

bool rt_probe_type_parse(const char *word, struct rt_probe_argument *argument)
{
    for (size_t index = 0; index < RT_COUNT(types); index++) {
        if (strcmp(types[index].name, word) == 0) {
            argument->form = types[index].form;
            argument->size = types[index].size;
            return true;
        }
    }
    return false;
}

static const char *type_name(const struct rt_probe_argument *argument)
{
    for (size_t index = 0; index < RT_COUNT(types); index++)
        if (types[index].form == argument->form && types[index].size == argument->size)
            return types[index].name;
    return "hex";
}

void rt_probe_site_describe(const struct rt_probe_site *site, struct rt_buffer *out)
{
    rt_buffer_put_byte(out, '(');
    for (size_t index = 0; index < site->plan.count; index++)
        rt_buffer_printf(out, "%s%s %s", index ? ", " : "", type_name(&site->arguments[index]),
                         site->arguments[index].name);
    rt_buffer_put_byte(out, ')');
}

/* Each output escapes what is unfit for it. This only keeps the string apart from what follows. */
static void put_string(struct rt_buffer *out, const uint8_t *bytes, size_t size)
{
    rt_buffer_put_byte(out, '"');
    for (size_t index = 0; index < RT_MIN(size, RT_PROBE_STRING_LIMIT); index++) {
        uint8_t byte = bytes[index];
        if (byte == '"' || byte == '\\' || byte == '\n')
            rt_buffer_put_byte(out, '\\');
        rt_buffer_put_byte(out, byte == '\n' ? 'n' : byte);
    }
    rt_buffer_put_string(out, size > RT_PROBE_STRING_LIMIT ? "\"..." : "\"");
}

static void put_number(struct rt_buffer *out, const struct rt_probe_argument *argument, const uint8_t *bytes)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } value = {0};
    memcpy(&value, bytes, argument->size);
    uint64_t sign = UINT64_C(1) << (8 * argument->size - 1);
    enum rt_argument_form form = argument->form;
    if (form == RT_FORM_SIGNED)
        rt_buffer_printf(out, "%" PRId64, (int64_t)((value.bits ^ sign) - sign));
    else if (form == RT_FORM_FLOAT && argument->size == sizeof value.narrow)
        rt_buffer_printf(out, "%.9g", (double)value.narrow);
    else if (form == RT_FORM_FLOAT)
        rt_buffer_printf(out, "%.17g", value.wide);
    else if (form == RT_FORM_BOOLEAN)
        rt_buffer_put_string(out, value.bits ? "true" : "false");
    else if (form == RT_FORM_HEXADECIMAL || (form == RT_FORM_WORD && value.bits > UINT32_MAX))
        rt_buffer_printf(out, "0x%" PRIx64, value.bits);
    else
        rt_buffer_printf(out, "%" PRIu64, value.bits);
}

void rt_probe_site_format(const struct rt_probe_site *site, const uint8_t *payload, size_t size,
                          struct rt_buffer *out)
{
    size_t at = 0;
    for (size_t index = 0; index < site->plan.count && at < size; index++) {
        const struct rt_probe_argument *argument = &site->arguments[index];
        enum rt_fetch_status status = payload[at++];
        rt_buffer_put_string(out, index ? ", " : "");
        rt_buffer_put_string(out, argument->name);
        rt_buffer_put_byte(out, '=');
        if (status == RT_FETCH_READ && argument->form == RT_FORM_STRING) {
            size_t length = strnlen((const char *)payload + at, size - at);
            put_string(out, payload + at, length);
            at += length + 1;
        } else if (status == RT_FETCH_READ && size - at >= sizeof(uint64_t)) {
            put_number(out, argument, payload + at);
            at += sizeof(uint64_t);
        } else {
            rt_buffer_put_string(out, status == RT_FETCH_NULL       ? "NULL"
                                      : status == RT_FETCH_WITHHELD ? "[other process]"
                                                                    : "[unreadable]");
        }
    }
}
