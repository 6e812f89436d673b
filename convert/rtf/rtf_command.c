#include "rtf_command.h"

#include "budget.h"
#include "console.h"
#include "fail.h"
#include "fitting.h"

#include <string.h>
#include <sys/stat.h>

#define USUAL_LEVEL 9
#define MOST_WARNINGS 8

int rt_rtf_parse_size(const char *value, void *field, struct rt_error *error)
{
    int result = rt_option_size(value, field, error);
    return result || *(uint64_t *)field ? result : rt_fail(error, -EINVAL, "expected a size above 0");
}

int rt_rtf_parse_level(const char *value, void *field, struct rt_error *error)
{
    uint64_t *level = field;
    return rt_parse_count(value, level) && *level && *level <= RT_HIGHEST_LEVEL
               ? 0
               : rt_fail(error, -EINVAL, "expected a level from 1 to %d", RT_HIGHEST_LEVEL);
}

bool rt_rtf_check(const struct rt_rtf_settings *settings, const struct rt_selection *selection, bool is_rtf)
{
    const char *own = settings->redact     ? "--redact"
                      : settings->max_size ? "--max-size"
                      : settings->level    ? "--level"
                                           : NULL;
    const char *other = selection->focus     ? "--focus"
                        : selection->ignore  ? "--ignore"
                        : selection->profile ? "--profile"
                        : selection->lines   ? "--lines"
                        : selection->classes ? "--classes"
                                             : NULL;
    if (!is_rtf && own)
        rt_say("%s applies only to --to rtf; write a capture with it first, and convert that", own);
    else if (is_rtf && other)
        rt_say(
            "%s doesn't apply to rtf, which keeps whole stacks and every profile; give it when you read the "
            "new file",
            other);
    else if (is_rtf && selection->until && selection->until <= selection->since)
        rt_say("--until must be later than --since; both count from the start");
    else
        return true;
    return false;
}

static void show_reading(uint64_t bytes)
{
    static uint64_t shown;
    if (bytes >> 20 != shown)
        rt_status("Reading: %s", rt_format_size(bytes).text);
    shown = bytes >> 20;
}

static void show_compressing(uint64_t bytes)
{
    rt_status("Compressing: %s", rt_format_size(bytes).text);
}

static void report(const struct rt_rewrite *rewrite)
{
    const struct rt_summary *damage = &rewrite->survey->damage;
    for (size_t index = 0; index < RT_MIN(damage->damage_count, MOST_WARNINGS); index++)
        rt_say("warning: %s: %s", damage->damage[index].file, damage->damage[index].damage.description);
    if (damage->damage_count > MOST_WARNINGS)
        rt_say("warning: there is more damage; rt-analyze verify lists it");
    if (rewrite->gaps)
        rt_say("note: events are missing in %s place%s; the new file is valid, and says so",
               rt_format_count(rewrite->gaps).text, rewrite->gaps == 1 ? "" : "s");
    if (rewrite->unknown_events)
        rt_say(
            "warning: left out %s events of kinds that this version doesn't know; a newer rtrace keeps them",
            rt_format_count(rewrite->unknown_events).text);
    if (rewrite->stray_events)
        rt_say("warning: left out %s events that came after their thread's exit",
               rt_format_count(rewrite->stray_events).text);
    if (rewrite->split_spans || rewrite->split_pauses)
        rt_say(
            "note: the cut goes through spans (%s) and GC pauses (%s), which reports count differently than "
            "with --since and --until",
            rt_format_count(rewrite->split_spans).text, rt_format_count(rewrite->split_pauses).text);
    if (rewrite->plan.notice)
        rt_say("warning: %s", rewrite->plan.notice + strlen(RT_CONVERTER_NOTICE));
}

static int write_capture(struct rt_rewrite *rewrite, uint64_t limit, struct rt_buffer *notice,
                         struct rt_error *error)
{
    int result = limit ? rt_fit(rewrite, limit, notice, error) : 0;
    if (!result)
        result = rt_rewrite(rewrite, error);
    if (!result && limit && rewrite->bytes > limit)
        return rt_fail(error, -EFBIG,
                       "the result doesn't fit after all, because a capture changed meanwhile");
    return result;
}

static int conclude(const struct rt_rewrite *rewrite, struct rt_output_file *destination, const char *name,
                    int result, const struct rt_error *error)
{
    rt_status_clear();
    if (result && result != -ENOMEM && !rewrite->write_failure) {
        rt_say("%s", error->message);
        return RT_STATUS_ERROR;
    }
    if (!result)
        result = rt_output_file_commit(destination);
    if (!result)
        report(rewrite);
    if (!result && !destination->is_stdout && rt_console_is_interactive())
        rt_say("wrote %s (%s, from %s). rt-analyze info shows what it holds.", name,
               rt_format_size(rewrite->bytes).text, rt_format_size(rewrite->survey->bytes).text);
    struct rt_output nothing = {.fd = -1};
    return result ? rt_frontend_finish(&nothing, destination->is_stdout ? NULL : name, result)
                  : RT_STATUS_DONE;
}

/* At the usual level, compressing is most of the work of a cut, which should come at once. */
static int choose_level(const struct rt_rtf_settings *settings, const struct rt_selection *selection)
{
    if (settings->level)
        return (int)settings->level;
    return (selection->since || selection->until) && !settings->max_size ? 0 : USUAL_LEVEL;
}

static uint64_t size_of(const struct rt_input *input)
{
    struct stat status;
    return (input->fd < 0 ? stat(input->name, &status) : fstat(input->fd, &status))
               ? 0
               : (uint64_t)status.st_size;
}

int rt_rtf_convert(const struct rt_frontend *frontend, const struct rt_rtf_settings *settings,
                   struct rt_output_file *destination, const char *name)
{
    struct rt_survey survey = {.selection = frontend->selection, .progress = show_reading};
    struct rt_plan plan = {choose_level(settings, &frontend->selection), settings->redact};
    struct rt_rewrite rewrite = {&survey, plan, destination->fd, show_compressing,
                                 rt_frontend_jobs(frontend)};
    struct rt_buffer notice = {0};
    struct rt_error error;
    size_t count = 0;
    uint64_t bytes = 0;
    while (frontend->operands[count])
        bytes += size_of(&frontend->inputs[count++]);
    rt_frontend_set_budget(frontend, bytes);
    int result = rt_survey_read(&survey, frontend->inputs, count, &error);
    if (!result)
        result = write_capture(&rewrite, settings->max_size, &notice, &error);
    int status = conclude(&rewrite, destination, name, result, &error);
    rt_buffer_free(&notice);
    rt_survey_free(&survey);
    return status;
}
