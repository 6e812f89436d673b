#include "report.h"

#include "budget.h"
#include "console.h"
#include "escape.h"
#include "units.h"

#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static int margin_size; /* of what print_in_margin last wrote */

/* A launched command shares the terminal. So the status goes at the right edge, with the cursor put back, and
 * not at all while the command edits a line or draws the screen. */
static void print_in_margin(const char *text)
{
    struct termios modes;
    struct winsize window;
    int size = (int)strlen(text) > margin_size ? (int)strlen(text) : margin_size;
    if (!size || !rt_console_is_interactive() || tcgetattr(STDERR_FILENO, &modes) ||
        !(modes.c_lflag & ICANON))
        return;
    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    if (columns > size)
        fprintf(stderr, "\0337\033[%dG%*s\0338", columns - size, size, text);
    margin_size = *text ? size : 0;
}

static const char *plural(uint64_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}

void rt_report_status(const struct rt_outlet *outlet, const struct rt_journal *journal, uint64_t now)
{
    const struct rt_settings *settings = outlet->settings;
    uint64_t lost = 0;
    for (enum rt_loss loss = 0; loss < RT_LOSS_COUNT; loss++)
        lost += journal->lost[loss];
    char losses[48] = "";
    if (lost)
        snprintf(losses, sizeof losses, ", %s lost", rt_format_count(lost).text);
    char events[48] = "";
    if (journal->traced)
        snprintf(events, sizeof events, ", %s events", rt_format_count(journal->traced).text);
    char text[208];
    snprintf(text, sizeof text, "%.0f s, %s sample%s%s%s", (double)now / RT_SECOND,
             rt_format_count(journal->samples).text, plural(journal->samples, "s"), events, losses);
    if (settings->command) {
        char margin[sizeof text + 16];
        snprintf(margin, sizeof margin, "[rt-record: %s]", text);
        print_in_margin(margin);
    } else {
        rt_status("Recording: %s, %s%s. Ctrl-C %s the file.", text,
                  rt_format_size(rt_outlet_size(outlet)).text, settings->last ? " in memory" : "",
                  settings->last ? "writes" : "finishes");
    }
}

void rt_report_clear_status(void)
{
    print_in_margin("");
    rt_status_clear();
}

static void add_next_steps(struct rt_buffer *text, const char *path, const struct rt_settings *settings)
{
    const struct rt_kernel_wishes *kernel = &settings->kernel;
    const char *profile = kernel->syscalls.count              ? " --profile syscalls"
                          : kernel->probes.count              ? " --profile probes"
                          : settings->trace & RT_TRACE_MALLOC ? " --profile leaked"
                                                              : "";
    const char *command = kernel->entries.count    ? "errors"
                          : kernel->syscalls.count ? "syscalls"
                          : kernel->probes.count   ? "probes"
                                                   : NULL;
    struct rt_buffer quoted = {0};
    if (*path == '-')
        rt_buffer_put_string(&quoted, "./");
    rt_escape_shell(&quoted, path);
    rt_buffer_printf(text, "\nNext: rt-analyze %s %s%s", command ? command : "top", rt_buffer_string(&quoted),
                     command ? "" : profile);
    if (*profile || !command)
        rt_buffer_printf(text, "\n  or: rt-convert %s%s --to flamegraph", rt_buffer_string(&quoted), profile);
    rt_buffer_free(&quoted);
}

void rt_report_flight(const struct rt_outlet *outlet)
{
    rt_say("keeping the last %s in memory; kill -USR1 %d writes it to %s",
           rt_format_duration(outlet->settings->last).text, getpid(), rt_outlet_name(outlet));
}

static void add_files(struct rt_buffer *text, const struct rt_outlet *outlet, uint64_t end)
{
    const struct rt_settings *settings = outlet->settings;
    const char *name = rt_outlet_name(outlet);
    if (settings->last && outlet->is_stream)
        rt_buffer_printf(text, "the last %s went to %s", rt_format_duration(end - outlet->file_begin).text,
                         name);
    else if (settings->last)
        rt_buffer_printf(text, "the last %s are in %s (%s)",
                         rt_format_duration(end - outlet->file_begin).text, name,
                         rt_format_size(outlet->destination.size).text);
    else if (outlet->series.count > 1)
        rt_buffer_printf(text, "%s in %s files, up to %s", rt_format_size(rt_outlet_size(outlet)).text,
                         rt_format_count(outlet->series.count).text, name);
    else
        rt_buffer_printf(text, "%s in %s", rt_format_size(rt_outlet_size(outlet)).text, name);
}

void rt_report_dump(const struct rt_outlet *outlet, const char *reason, uint64_t time)
{
    struct rt_buffer text = {0};
    add_files(&text, outlet, time);
    rt_report_clear_status();
    rt_say("%s: %s", reason, text.failed ? rt_outlet_name(outlet) : rt_buffer_string(&text));
    rt_buffer_free(&text);
}

void rt_report_remains(const struct rt_outlet *outlet)
{
    const struct rt_destination *destination = &outlet->destination;
    if (*destination->temporary.text)
        rt_say("the files before %s are whole", rt_outlet_name(outlet));
    else if (destination->is_file)
        rt_say("%s is unfinished, but the %s in it can be read", rt_outlet_name(outlet),
               rt_format_size(destination->size).text);
}

void rt_report_summary(const struct rt_outlet *outlet, const struct rt_tree *tree, uint64_t duration,
                       uint64_t run, bool goes_on)
{
    const struct rt_settings *settings = outlet->settings;
    const struct rt_journal *journal = tree->journal;
    const struct rt_destination *destination = &outlet->destination;
    struct rt_buffer text = {0};
    if (run)
        rt_buffer_printf(&text, "run %s of %s: ", rt_format_count(run).text,
                         rt_format_count(settings->repeat).text);
    if (settings->trace || rt_kernel_is_wanted(&settings->kernel) || journal->traced)
        rt_buffer_printf(&text, "%s event%s and ", rt_format_count(journal->traced).text,
                         plural(journal->traced, "s"));
    rt_buffer_printf(&text, "%s sample%s of %s thread%s", rt_format_count(journal->samples).text,
                     plural(journal->samples, "s"), rt_format_count(journal->threads).text,
                     plural(journal->threads, "s"));
    if (tree->recorded > 1)
        rt_buffer_printf(&text, " in %s processes", rt_format_count(tree->recorded).text);
    bool has_loss = false;
    for (enum rt_loss loss = 0; loss < RT_LOSS_COUNT; loss++)
        has_loss |= journal->lost[loss] > 0;
    rt_buffer_printf(&text, " over %s%s: ", rt_format_duration(duration).text, has_loss ? "" : ", none lost");
    add_files(&text, outlet, duration);
    if (settings->keep && outlet->series.count > settings->keep)
        rt_buffer_printf(&text, "\nAll but the newest %s have been deleted.",
                         rt_format_count(settings->keep).text);
    for (enum rt_loss loss = 0; loss < RT_LOSS_COUNT; loss++)
        if (journal->lost[loss])
            rt_buffer_printf(&text, "\n%s lost (%s): %s.", rt_format_count(journal->lost[loss]).text,
                             rt_loss_reasons[loss].name, rt_loss_reasons[loss].explanation);
    if (tree->count && !rt_tree_is_alive(tree, duration))
        rt_buffer_printf(
            &text, "\nNo Ruby was left, so the recording ended; %zu other process%s that it started ran on.",
            tree->count, plural(tree->count, "es"));
    if (*destination->old.text)
        rt_buffer_printf(&text, "\nThe earlier capture is now %s.", destination->old.text);
    if (!tree->recorded && settings->command)
        rt_buffer_printf(&text, "\n'%s' was over too soon, or couldn't be read, so nothing of it was seen.",
                         settings->command[0]);
    else if (destination->is_file && !goes_on)
        add_next_steps(&text, rt_outlet_name(outlet), settings);
    if (rt_budget_starved())
        rt_say("the capture is in %s", rt_outlet_name(outlet));
    else
        rt_say("%s", rt_buffer_string(&text));
    rt_buffer_free(&text);
}
