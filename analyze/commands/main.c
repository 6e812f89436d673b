/* rt-analyze: answers questions about captures, as text or JSON. */
#include "budget.h"
#include "command.h"
#include "console.h"
#include "diff.h"
#include "follow.h"
#include "frontend.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* It reads two captures apart, so it has no use for the rest of a command's fields. */
static const struct rt_command diff_command = {
    .name = "diff",
    .description = "what grew and shrank between two captures, and whether that is a regression"};

static const struct rt_command *const commands[] = {
    &rt_info_command,    &rt_verify_command, &rt_top_command,   &rt_tree_command,
    &rt_threads_command, &rt_gc_command,     &rt_spans_command, &rt_syscalls_command,
    &rt_probes_command,  &rt_errors_command, &diff_command,
};

struct settings {
    bool json;
    uint64_t limit;
    bool full;
    bool follow;
    uint64_t window;
    struct rt_diff_settings diff;
};

#define USUAL_LIMIT UINT64_MAX

static const struct rt_option options[] = {
    {"json", 0, NULL, rt_option_flag, offsetof(struct settings, json), "print JSON instead of text"},
    {"limit", 'n', "N", rt_option_count, offsetof(struct settings, limit),
     "list this many rows; 0 for all (default: 200 for tree, 10 for diff, all for errors, else 20)"},
    {"full", 0, NULL, rt_option_flag, offsetof(struct settings, full),
     "list all rows, and in a tree every level of recursion;\nwith info, read and check all of a large "
     "capture too"},
    {"follow", 'f', NULL, rt_option_flag, offsetof(struct settings, follow),
     "with top: keep showing the last seconds of a capture that is being written"},
    {"window", 0, "T", rt_option_duration, offsetof(struct settings, window),
     "how much time --follow shows (default 5s)"},
    {0},
};

static void print_usage(FILE *out)
{
    fputs("Usage: rt-analyze COMMAND FILE... [--json] [SELECTION]\n"
          "       rt-analyze diff BASE NEW [--json|--markdown] [--threshold 10%] [SELECTION]\n"
          "Answers questions about captures. A FILE of '-' is standard input.\n\nCommands:\n",
          out);
    for (size_t index = 0; index < RT_COUNT(commands); index++)
        fprintf(out, "  %-10s%s\n", commands[index]->name, commands[index]->description);
    fputs("\ndiff exits with 0 for a pass, 1 for a regression and 3 if it is inconclusive. An error is 2.\n",
          out);
}

static const struct rt_command *find_command(const char *name)
{
    struct rt_buffer known = {0};
    for (size_t index = 0; name && index < RT_COUNT(commands); index++)
        if (strcmp(name, commands[index]->name) == 0)
            return commands[index];
    for (size_t index = 0; index < RT_COUNT(commands); index++)
        rt_buffer_printf(&known, "%s%s", index ? ", " : "", commands[index]->name);
    if (name && access(name, F_OK) == 0)
        rt_say("a command comes before the file, as in: rt-analyze top %s\nThe commands are: %s", name,
               rt_buffer_string(&known));
    else if (name)
        rt_say("unknown command '%s'; the commands are: %s", name, rt_buffer_string(&known));
    else
        rt_say("which command? There are: %s", rt_buffer_string(&known));
    rt_buffer_free(&known);
    return NULL;
}

static int run(const struct rt_command *command, struct rt_frontend *frontend,
               const struct settings *settings)
{
    if (command->needs.summary_only && rt_selection_narrows(&frontend->selection)) {
        rt_say("warning: %s covers the whole capture, whatever the selection", command->name);
        frontend->selection = (struct rt_selection){0};
    }
    struct rt_needs needs = command->needs;
    needs.limit = settings->full                   ? 0
                  : settings->limit == USUAL_LIMIT ? command->usual_limit
                                                   : settings->limit;
    needs.trusts_synopses &= !settings->full;
    if (settings->json)
        needs.write_group = command->write_group_json;
    struct rt_analysis *analysis = rt_frontend_read(frontend, &needs);
    if (!analysis)
        return RT_STATUS_ERROR;
    /* To the commands that report on the capture itself, what it lacks is the result. */
    if (!command->needs.summary_only)
        rt_frontend_warn(analysis, &command->needs);

    struct rt_output output = rt_frontend_output(STDOUT_FILENO);
    struct rt_report report = {analysis, &output, needs.limit, settings->full};
    int result = settings->json ? command->write_json(&report) : command->write_text(&report);
    int status = rt_frontend_finish(&output, NULL, result);
    if (status == RT_STATUS_DONE && command->fails_on_damage && analysis->summary.damage_count)
        status = RT_STATUS_FAULT_FOUND;
    rt_analysis_free(analysis);
    return status;
}

static int run_diff(struct rt_frontend *frontend, struct settings *settings)
{
    if (isnan(settings->diff.rules.threshold))
        settings->diff.rules.threshold = RT_USUAL_THRESHOLD;
    if (settings->limit == USUAL_LIMIT)
        settings->limit = settings->json ? 0 : RT_DIFF_USUAL_LIMIT;
    return rt_run_diff(frontend, &settings->diff, settings->json, settings->full ? 0 : settings->limit);
}

static int run_follow(const struct rt_frontend *frontend, const struct settings *settings)
{
    uint64_t limit = settings->limit == USUAL_LIMIT ? RT_FOLLOW_FITTING : settings->limit;
    return rt_run_follow(
        frontend, (struct rt_follow_settings){settings->window, settings->full ? 0 : limit, settings->json});
}

int main(int argc, char **argv)
{
    struct settings settings = {.limit = USUAL_LIMIT, .diff.rules = {NAN, RT_USUAL_FLOOR}};
    struct rt_frontend frontend = {"rt-analyze",
                                   print_usage,
                                   {"Output", options, &settings},
                                   {"Options of diff", rt_diff_options, &settings.diff}};
    int status;
    if (!rt_frontend_start(&frontend, argc, argv, &status))
        return status;
    const struct rt_command *command = find_command(*frontend.operands);
    if (!command)
        return RT_STATUS_ERROR;
    frontend.operands++;
    if (settings.follow ? command != &rt_top_command : settings.window != 0) {
        rt_say("--follow and --window apply only to top, as in: rt-analyze top --follow app.rtf");
        return RT_STATUS_ERROR;
    }
    if (command == &diff_command)
        return run_diff(&frontend, &settings);
    if (settings.diff.markdown || !isnan(settings.diff.rules.threshold) || settings.diff.rules.floor >= 0) {
        rt_say("--threshold, --floor and --markdown apply only to diff");
        return RT_STATUS_ERROR;
    }
    if (!*frontend.operands) {
        rt_say("which capture? Name one, as in: rt-analyze %s app.rtf", command->name);
        return RT_STATUS_ERROR;
    }
    if (settings.follow)
        return run_follow(&frontend, &settings);
    return run(command, &frontend, &settings);
}
