/* rt-analyze verify: whether a capture is whole. */
#include "command.h"
#include "escape.h"

#include <inttypes.h>
#include <string.h>

void rt_put_damage_text(struct rt_buffer *out, const struct rt_summary *summary)
{
    size_t kept = rt_summary_damage_kept(summary);
    for (const struct rt_damage_summary *entry = summary->damage; entry < summary->damage + kept; entry++) {
        rt_buffer_put_string(out, "  ");
        rt_escape_printable(out, entry->file, strlen(entry->file), NULL);
        rt_buffer_printf(out, ": %s\n", entry->damage.description);
    }
    if (summary->damage_count > kept)
        rt_buffer_printf(out, "  and %s more\n", rt_format_count(summary->damage_count - kept).text);
}

void rt_put_damage_json(struct rt_buffer *out, const struct rt_summary *summary)
{
    rt_buffer_printf(out, "  \"complete\": %s,\n  \"damage_count\": %" PRIu64 ",\n  \"damage\": [",
                     summary->damage_count ? "false" : "true", summary->damage_count);
    for (size_t index = 0; index < rt_summary_damage_kept(summary); index++) {
        const struct rt_damage *damage = &summary->damage[index].damage;
        rt_json_next_item(out, index);
        rt_buffer_put_string(out, "{\"file\": ");
        rt_escape_json(out, summary->damage[index].file, strlen(summary->damage[index].file));
        rt_buffer_printf(
            out, ", \"kind\": \"%s\", \"offset\": %" PRIu64 ", \"size\": %" PRIu64 ", \"description\": ",
            rt_damage_name(damage->kind), damage->offset, damage->size);
        rt_escape_json(out, damage->description, strlen(damage->description));
        rt_buffer_put_byte(out, '}');
    }
    rt_buffer_put_byte(out, ']');
}

static int write_text(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    rt_buffer_printf(
        &report->output->buffer, "%s: %s in %s %s chunk%s\n", summary->damage_count ? "Incomplete" : "OK",
        rt_format_duration(rt_summary_duration(summary)).text, rt_format_count(summary->chunks).text,
        summary->damage_count ? "readable" : "intact", summary->chunks == 1 ? "" : "s");
    rt_put_damage_text(&report->output->buffer, summary);
    return 0;
}

static int write_json(const struct rt_report *report)
{
    const struct rt_summary *summary = &report->analysis->summary;
    struct rt_buffer *out = &report->output->buffer;
    rt_buffer_printf(out, "{\n  \"chunks\": %" PRIu64 ",\n", summary->chunks);
    rt_put_damage_json(out, summary);
    rt_buffer_put_string(out, "\n}\n");
    return 0;
}

const struct rt_command rt_verify_command = {
    .name = "verify",
    .description = "check every chunk; exits with 1 on damage or a missing end record",
    .needs = {.summary_only = true},
    .fails_on_damage = true,
    .write_text = write_text,
    .write_json = write_json,
};
