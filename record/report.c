#include "report.h"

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

void rt_report_status(const struct rt_settings *settings, const struct rt_journal *journal, uint64_t now)
{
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
        rt_status("Recording: %s, %s. Ctrl-C finishes the file.", text,
                  rt_format_size(rt_writer_bytes_written(journal->writer)).text);
    }
}

void rt_report_clear_status(void)
{
    print_in_margin("");
    rt_status_clear();
}

static void add_next_steps(struct rt_buffer *text, const char *path)
{
    struct rt_buffer quoted = {0};
    if (*path == '-')
        rt_buffer_put_string(&quoted, "./");
    rt_escape_shell(&quoted, path);
    rt_buffer_printf(text, "\nNext: rt-analyze top %s\n  or: rt-convert %s --to flamegraph",
                     rt_buffer_string(&quoted), rt_buffer_string(&quoted));
    rt_buffer_free(&quoted);
}

void rt_report_summary(const struct rt_settings *settings, const struct rt_tree *tree,
                       struct rt_destination *destination, uint64_t duration)
{
    const struct rt_journal *journal = tree->journal;
    const char *path = destination->path.size ? rt_buffer_string(&destination->path) : "stdout";
    struct rt_buffer text = {0};
    if (settings->trace || journal->traced)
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
    rt_buffer_printf(&text, " over %s%s: %s in %s", rt_format_duration(duration).text,
                     has_loss ? "" : ", none lost", rt_format_size(destination->size).text, path);
    for (enum rt_loss loss = 0; loss < RT_LOSS_COUNT; loss++)
        if (journal->lost[loss])
            rt_buffer_printf(&text, "\n%s lost (%s): %s.", rt_format_count(journal->lost[loss]).text,
                             rt_loss_reasons[loss].name, rt_loss_reasons[loss].explanation);
    if (tree->count && !rt_tree_is_alive(tree, duration))
        rt_buffer_printf(
            &text, "\nNo Ruby was left, so the recording ended; %zu other process%s that it started ran on.",
            tree->count, plural(tree->count, "es"));
    if (destination->old.size)
        rt_buffer_printf(&text, "\nThe earlier capture is now %s.", rt_buffer_string(&destination->old));
    if (!tree->recorded && settings->command)
        rt_buffer_printf(&text, "\nNo Ruby was seen running in '%s'.", settings->command[0]);
    else if (destination->is_file)
        add_next_steps(&text, path);
    rt_say("%s", rt_buffer_string(&text));
    rt_buffer_free(&text);
}
