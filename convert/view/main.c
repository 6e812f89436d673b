/* rt-view: serves the viewer's page for captures of any size, and follows one that is being written. */
#include "answers.h"
#include "budget.h"
#include "commands/frontend.h"
#include "console.h"
#include "fail.h"
#include "server.h"
#include "tree_json.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define USUAL_ROOM (UINT64_C(16) << 30)
#define LEAST_ROOM (UINT64_C(1) << 20)
#define RESTING_PERIOD (200 * RT_MILLISECOND)

extern char **environ;

struct settings {
    uint64_t port;
    bool open;
    char *base;
    uint64_t max_index;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct rt_option options[] = {
    {"open", 0, NULL, rt_option_flag, FIELD(open), "open the page in a browser"},
    {"port", 0, "N", rt_option_count, FIELD(port), "listen on this port of 127.0.0.1 (default: a free one)"},
    {"base", 0, "FILE", rt_option_string, FIELD(base), "also show the change since this capture"},
    {"max-index", 0, "SIZE", rt_option_size, FIELD(max_index),
     "keep at most this much of the timeline in TMPDIR\n(default: half of what is free, up to 16G)"},
    {0},
};

struct program {
    struct settings settings;
    struct rt_frontend frontend;
    struct rt_view view;
    struct rt_server server;
    struct rt_buffer comparison;
    struct rt_buffer title;
    struct rt_error error;
    pthread_t preparer;
    bool has_preparer;
};

static atomic_bool is_interrupted;

static void print_usage(FILE *out)
{
    fputs("Usage: rt-view FILE... [--open] [--port N] [--base FILE] [SELECTION]\n"
          "Serves a page that shows captures, to this machine only, and prints its address.\n"
          "It follows a capture that is still being written. Ctrl-C ends it.\n",
          out);
}

static void note_signal(int number)
{
    (void)number;
    is_interrupted = true;
}

static void handle_signals(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static uint64_t usual_room(void)
{
    struct statvfs disk;
    if (statvfs(rt_spool_directory(), &disk))
        return USUAL_ROOM;
    return RT_MIN((uint64_t)disk.f_bavail * disk.f_frsize / 2, USUAL_ROOM);
}

/* Rotated captures come by the thousand, and each stays open. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static const char *make_title(struct program *program)
{
    char **names = program->frontend.operands;
    const char *slash = strrchr(*names, '/');
    size_t more = 0;
    while (names[more + 1])
        more++;
    rt_buffer_put_string(&program->title, slash ? slash + 1 : *names);
    if (more)
        rt_buffer_printf(&program->title, " and %zu more", more);
    return rt_buffer_string(&program->title);
}

/* Says why, and returns false, if it can't. */
static bool compare(struct program *program)
{
    struct rt_compared compared;
    bool is_done =
        rt_frontend_compare(&program->frontend, program->settings.base,
                            (struct rt_comparison_rules){RT_USUAL_THRESHOLD, RT_USUAL_FLOOR}, &compared);
    if (is_done && (rt_json_comparison(&program->comparison, compared.comparison, RT_VIEWER_STACKS) ||
                    program->comparison.failed)) {
        rt_frontend_say_failure(-ENOMEM, NULL);
        is_done = false;
    }
    rt_compared_free(&compared);
    program->view.comparison = &program->comparison;
    return is_done;
}

static int wait_and_poll(struct program *program, uint64_t period, struct rt_view_status *status)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)period}, NULL);
    int result = rt_view_poll(&program->view, &program->error);
    uint64_t size = status->size;
    *status = rt_view_status(&program->view);
    if (status->size != size)
        rt_frontend_set_budget(&program->frontend, status->size);
    return result;
}

/* Until all that was there at the start has been read, and at least a chunk. Then the same for what has come
 * meanwhile, for as long as the passes gain on the recorder. */
static int catch_up(struct program *program)
{
    struct rt_view_status status = rt_view_status(&program->view);
    uint64_t size = RT_MAX(status.size, 1);
    uint64_t backlog = size;
    rt_frontend_set_budget(&program->frontend, status.size);
    int result = rt_view_start(&program->view, &program->error);
    program->has_preparer =
        !result && !status.is_growing &&
        pthread_create(&program->preparer, NULL, rt_prepare_first_profile, &program->view) == 0;
    for (unsigned round = 1;
         !result && !is_interrupted && status.is_live && (!status.is_growing || status.bytes < size);
         round++) {
        result = wait_and_poll(program, RT_FOLLOWING_PERIOD, &status);
        if (status.bytes >= size && status.size - size < backlog - backlog / 8) {
            backlog = status.size - size;
            size = status.size;
        }
        if (round % 25 == 0 && status.size)
            rt_status("Reading: %s of %s", rt_format_share(status.bytes, status.size).text,
                      rt_format_size(status.size).text);
        else if (round % 25 == 0)
            rt_status("Waiting for the recorder's first chunk");
    }
    rt_status_clear();
    return result ? result : rt_view_poll(&program->view, &program->error);
}

/* The frontend has the words for what can't be shown, but has to read the capture itself to find them. True
 * if it has said them. */
static bool is_refused(struct program *program, const struct rt_needs *needs)
{
    handle_signals(SIG_DFL);
    struct rt_analysis *analysis = rt_frontend_read(&program->frontend, needs);
    bool has_failed = !analysis;
    rt_analysis_free(analysis);
    handle_signals(note_signal);
    return has_failed;
}

/* Says what a finished capture lacks. False if that is the profile or the time which was asked for. */
static bool check_capture(struct program *program)
{
    struct rt_pass *pass = &program->view.passes[RT_PASS_WALL];
    const struct rt_selection *selection = &program->frontend.selection;
    rt_pass_lock(pass);
    const struct rt_analysis *analysis = pass->finished;
    bool is_doubtful = analysis && selection->profile && !analysis->recorded[selection->profile];
    for (int kind = 0; analysis && kind < RT_PROFILE_KIND_COUNT; kind++)
        is_doubtful |= (selection->since || selection->until) && analysis->summary.amounts[kind].untimed;
    /* That the profile `wall` is empty says nothing of the others. */
    if (analysis && !is_doubtful && !program->settings.base)
        rt_frontend_warn(analysis, &(struct rt_needs){.summary_only = true});
    rt_pass_unlock(pass);
    return !is_doubtful || !is_refused(program, &(struct rt_needs){0});
}

/* A browser outlives rt-view, so it must not share its Ctrl-C, nor inherit the signals that it ignores. */
static int spawn_apart(char *const *command, const posix_spawn_file_actions_t *actions)
{
    posix_spawnattr_t attributes;
    int code = posix_spawnattr_init(&attributes);
    if (code)
        return code;
    sigset_t ignored;
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGCHLD);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    code = posix_spawnp(&(pid_t){0}, *command, actions, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    return code;
}

static void open_browser(char *url)
{
    static char *const openers[] = {"xdg-open", "open"};
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (!code) {
        code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        code = code ? code : posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
        signal(SIGCHLD, SIG_IGN);
        code = code ? code : ENOENT;
        for (size_t index = 0; code == ENOENT && index < RT_COUNT(openers); index++)
            code = spawn_apart((char *[]){openers[index], url, NULL}, &actions);
        posix_spawn_file_actions_destroy(&actions);
    }
    if (code)
        rt_say("warning: can't start xdg-open: %s; open the address in a browser yourself", strerror(code));
}

static int serve(struct program *program)
{
    int result = rt_server_start(&program->server, &program->view, &program->error);
    if (result)
        return result;
    char url[sizeof "http://127.0.0.1:65535//" + sizeof program->server.token];
    snprintf(url, sizeof url, "http://127.0.0.1:%u/%s/", program->server.port, program->server.token);
    if (puts(url) < 0 || fflush(stdout))
        return rt_fail(&program->error, -EIO, "can't write the address to standard output: %s",
                       strerror(errno));
    struct rt_view_status status = rt_view_status(&program->view);
    if (rt_console_is_interactive())
        rt_say("%s %s at that address; Ctrl-C ends it", status.is_growing ? "following" : "showing",
               program->view.title);
    if (program->settings.open)
        open_browser(url);
    for (const char *said = NULL; !result && !is_interrupted; said = status.trouble) {
        result = wait_and_poll(program, status.is_growing ? RT_FOLLOWING_PERIOD : RESTING_PERIOD, &status);
        if (status.trouble != said && status.trouble)
            rt_say("warning: %s", status.trouble);
    }
    return result;
}

static int fail(struct program *program, int result)
{
    if (result != -EILSEQ || !is_refused(program, &(struct rt_needs){.summary_only = true}))
        rt_frontend_say_failure(result, &program->error);
    return RT_STATUS_ERROR;
}

static int run(struct program *program)
{
    const struct settings *settings = &program->settings;
    struct rt_view *view = &program->view;
    view->selection = program->frontend.selection;
    view->room = RT_MAX(settings->max_index ? settings->max_index : usual_room(), LEAST_ROOM);
    view->title = make_title(program);
    int result = rt_view_open(view, program->frontend.operands, &program->error);
    if (!result)
        result = rt_server_open(&program->server, (uint16_t)settings->port, &program->error);
    if (!result && settings->base && view->following.state == RT_FOLLOWING_LIVE)
        rt_say("warning: the comparison is with what has been recorded so far, and won't follow the rest");
    if (!result && settings->base && !compare(program))
        return RT_STATUS_ERROR;
    handle_signals(note_signal);
    if (!result)
        result = catch_up(program);
    if (!result && !is_interrupted && !check_capture(program))
        return RT_STATUS_ERROR;
    if (!result && !is_interrupted)
        result = serve(program);
    return result ? fail(program, result) : RT_STATUS_DONE;
}

int main(int argc, char **argv)
{
    static struct program program = {.server.socket = -1};
    program.frontend = (struct rt_frontend){"rt-view", print_usage, {"Serving", options, &program.settings}};
    int status;
    if (!rt_frontend_start(&program.frontend, argc, argv, &status))
        return status;
    if (!*program.frontend.operands) {
        rt_say("which capture? Name one, as in: rt-view app.rtf");
        return RT_STATUS_ERROR;
    }
    if (program.settings.port > UINT16_MAX) {
        rt_say("--port must be at most %d", UINT16_MAX);
        return RT_STATUS_ERROR;
    }
    allow_many_files();
    status = run(&program);
    rt_view_cancel(&program.view);
    rt_server_close(&program.server);
    if (program.has_preparer)
        pthread_join(program.preparer, NULL);
    rt_view_close(&program.view);
    rt_buffer_free(&program.comparison);
    rt_buffer_free(&program.title);
    return status;
}
