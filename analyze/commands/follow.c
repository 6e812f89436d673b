#include "follow.h"

#include "budget.h"
#include "command.h"
#include "console.h"
#include "excerpt.h"
#include "io.h"
#include "ranking.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define USUAL_WINDOW (5 * RT_SECOND)
#define SCREEN_PERIOD (500 * RT_MILLISECOND)
#define LISTING_PERIOD RT_SECOND
#define LINES_BESIDE_ROWS 9

/* The other screen, with no cursor and with long lines cut off; and back. */
#define TAKE_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define GIVE_SCREEN_BACK "\033[?7h\033[?25h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[J"

struct follower {
    const struct rt_frontend *frontend;
    struct rt_follow_settings settings;
    struct rt_following following;
    struct rt_output output;
    struct rt_error error;
    bool is_terminal;
    bool has_screen;
    uint64_t frames;
    struct rt_analysis *analysis; /* of the window, which lies between these times of the last run */
    uint64_t begin;
    uint64_t end;
};

static atomic_bool is_interrupted;
static atomic_bool is_suspended;
static atomic_bool is_resized;

static void note_signal(int number)
{
    if (number == SIGTSTP)
        is_suspended = true;
    else if (number == SIGWINCH)
        is_resized = true;
    else
        is_interrupted = true;
}

/* Only a terminal needs tidying up, and a handler couldn't end a write to a pipe that nobody reads. */
static void catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    for (size_t index = 0; index < RT_COUNT(numbers); index++)
        sigaction(numbers[index], &action, NULL);
}

static void hold_screen(struct follower *follower, bool holds)
{
    const char *codes = holds ? TAKE_SCREEN : GIVE_SCREEN_BACK;
    if (follower->has_screen != holds)
        rt_write_all(STDOUT_FILENO, codes, strlen(codes));
    follower->has_screen = holds;
}

static uint64_t row_limit(const struct follower *follower)
{
    struct winsize size;
    if (follower->settings.limit != RT_FOLLOW_FITTING)
        return follower->settings.limit;
    if (!follower->is_terminal || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !size.ws_row)
        return rt_top_command.usual_limit;
    return size.ws_row > LINES_BESIDE_ROWS ? size.ws_row - LINES_BESIDE_ROWS : 1;
}

static int analyze_window(struct follower *follower)
{
    const struct rt_following *following = &follower->following;
    struct rt_request request = {.selection = follower->frontend->selection, .needs = rt_top_command.needs};
    struct rt_excerpt excerpt = rt_excerpt_of_all(following);
    uint64_t begin = 0;
    uint64_t end = 0;
    if (following->run_count) {
        size_t run = following->run_count - 1;
        end = following->runs[run].end;
        begin = RT_MAX(end - RT_MIN(end, follower->settings.window),
                       following->epochs[following->runs[run].first_epoch].first_time);
        excerpt = rt_excerpt_of_time(following, run, begin, end + 1, request.selection.profile);
    }
    struct rt_analysis *analysis;
    rt_frontend_set_budget(follower->frontend, following->bytes);
    int result = rt_excerpt_analyze(&excerpt, request, &is_interrupted, &analysis, &follower->error);
    if (result)
        return is_interrupted ? 0 : result;
    rt_analysis_free(follower->analysis);
    follower->analysis = analysis;
    follower->begin = begin;
    follower->end = end;
    return 0;
}

static uint64_t count_lost(const struct rt_summary *summary)
{
    uint64_t count = 0;
    for (size_t index = 0; index < summary->lost.count; index++)
        count = rt_add_capped(count, summary->lost.items[index].count);
    return count;
}

static int put_table(struct follower *follower)
{
    const struct rt_summary *summary = &follower->analysis->summary;
    struct rt_buffer *out = &follower->output.buffer;
    rt_buffer_put_string(out, follower->has_screen                         ? CLEAR_SCREEN
                              : follower->frames && !follower->is_terminal ? "\n"
                                                                           : "");
    rt_buffer_printf(out, "From %.1f s to %.1f s%s\n", (double)follower->begin / RT_SECOND,
                     (double)follower->end / RT_SECOND,
                     follower->has_screen ? "; Ctrl-C stops following" : "");
    if (summary->lost.count)
        rt_buffer_printf(out, "Events lost in or near this time: %s\n",
                         rt_format_count(count_lost(summary)).text);
    if (summary->damage_count)
        rt_buffer_put_string(out, "The capture is damaged in or near this time; see rt-analyze verify\n");
    return rt_top_command.write_text(
        &(struct rt_report){follower->analysis, &follower->output, row_limit(follower)});
}

static int put_line(struct follower *follower)
{
    const struct rt_analysis *analysis = follower->analysis;
    const struct rt_profile_type *type = rt_profile_type(analysis->profile.kind);
    struct rt_buffer *out = &follower->output.buffer;
    struct rt_buffer label = {0};
    struct rt_cost *costs = NULL;
    size_t count = 0;
    int result = rt_rank_costs(analysis, &costs, &count);
    rt_buffer_printf(
        out,
        "{\"begin_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64 ", \"live\": %s, \"lost\": %" PRIu64
        ", \"damage_count\": %" PRIu64 ", \"profile\": \"%s\", \"unit\": \"%s\", \"total\": %" PRIu64
        ", \"count\": %" PRIu64 ", \"functions\": [",
        follower->begin, follower->end, follower->following.state == RT_FOLLOWING_LIVE ? "true" : "false",
        count_lost(&analysis->summary), analysis->summary.damage_count, type->name, rt_unit_name(type->unit),
        analysis->profile.total, analysis->profile.count);
    count = result ? 0 : rt_report_rows(&(struct rt_report){.limit = row_limit(follower)}, count);
    for (size_t index = 0; index < count; index++) {
        rt_buffer_put_string(out, index ? ", " : "");
        rt_put_cost_json(out, analysis, &costs[index], &label);
    }
    rt_buffer_put_string(out, "]}\n");
    rt_free(costs);
    rt_buffer_free(&label);
    return result;
}

/* A failure is left in the output. */
static void draw(struct follower *follower)
{
    int result = follower->settings.json ? put_line(follower) : put_table(follower);
    follower->output.failure = result ? result : rt_output_flush(&follower->output);
    follower->frames++;
}

static void redraw_if_asked(struct follower *follower)
{
    if (is_suspended) {
        bool had_screen = follower->has_screen;
        hold_screen(follower, false);
        raise(SIGSTOP);
        hold_screen(follower, had_screen);
    }
    if ((is_suspended || is_resized) && follower->has_screen)
        draw(follower);
    is_suspended = is_resized = false;
}

static int follow(struct follower *follower)
{
    const struct rt_following *following = &follower->following;
    uint64_t shown_bytes = 0;
    uint64_t due = 0;
    int result = 0;
    while (!result && following->state == RT_FOLLOWING_LIVE && !is_interrupted && !follower->output.failure) {
        uint64_t now = rt_now();
        if (following->run_count && following->bytes != shown_bytes && now >= due) {
            shown_bytes = following->bytes;
            result = analyze_window(follower);
            /* However busy the capture, this leaves half of a processor to the program. */
            due = now + RT_MAX(follower->is_terminal ? SCREEN_PERIOD : LISTING_PERIOD, 2 * (rt_now() - now));
            if (result || is_interrupted)
                break;
            hold_screen(follower, follower->is_terminal);
            draw(follower);
        }
        nanosleep(&(struct timespec){.tv_nsec = 5 * RT_FOLLOWING_PERIOD}, NULL);
        redraw_if_asked(follower);
        result = rt_following_poll(&follower->following, &follower->error);
    }
    return result;
}

/* The last table stays on the ordinary screen. */
static int conclude(struct follower *follower, int result)
{
    bool had_screen = follower->has_screen;
    bool is_over = follower->following.state != RT_FOLLOWING_LIVE;
    bool can_read = follower->following.state != RT_FOLLOWING_TRUNCATED;
    hold_screen(follower, false);
    if (!result && is_over && can_read)
        result = analyze_window(follower);
    if (!result && follower->analysis && !follower->output.failure && (had_screen || (is_over && can_read)))
        draw(follower);
    int status = rt_frontend_finish(&follower->output, NULL, follower->output.failure);
    const char *trouble = rt_following_trouble(&follower->following);
    enum rt_profile_kind wanted = follower->frontend->selection.profile;
    if (result)
        rt_frontend_say_failure(result, &follower->error);
    else if (trouble)
        rt_say("warning: %s", trouble);
    else if (is_over && !(follower->following.latest.flags & RT_CHUNK_ENDS_PIECE))
        rt_say("warning: the capture has no end record, and nothing is writing it");
    if (!result && wanted && follower->analysis && !follower->analysis->recorded[wanted])
        rt_say("warning: --profile %s needs %s, and there are none here", rt_profile_type(wanted)->name,
               rt_profile_type(wanted)->needs);
    return result ? RT_STATUS_ERROR : status;
}

int rt_run_follow(const struct rt_frontend *frontend, struct rt_follow_settings settings)
{
    if (frontend->selection.since || frontend->selection.until) {
        rt_say("--since and --until don't go with --follow, which shows the last seconds; --window says how "
               "many");
        return RT_STATUS_ERROR;
    }
    const char *terminal = getenv("TERM");
    settings.window = settings.window ? settings.window : USUAL_WINDOW;
    struct follower follower = {frontend, settings, .output = {.fd = STDOUT_FILENO},
                                .is_terminal = !settings.json && isatty(STDOUT_FILENO) &&
                                               !(terminal && strcmp(terminal, "dumb") == 0)};
    if (follower.is_terminal)
        catch_signals();
    int result = rt_following_open(&follower.following, frontend->operands, &follower.error);
    int status = conclude(&follower, result ? result : follow(&follower));
    rt_analysis_free(follower.analysis);
    rt_following_close(&follower.following);
    return status;
}
