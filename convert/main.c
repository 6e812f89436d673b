/* rt-convert: turns captures into files for other tools. */
#include "budget.h"
#include "commands/frontend.h"
#include "console.h"
#include "converter.h"
#include "escape.h"
#include "intake.h"
#include "io.h"
#include "output_file.h"
#include "rtf_command.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct settings {
    const char *format;
    const char *output;
    const char *title;
    char *base;
    bool reverse;
    bool full;
    struct rt_rtf_settings rtf;
};

#define FIELD(name) offsetof(struct settings, name)

/* Filled in from the table of converters. */
static char reverse_help[160];
static char base_help[160];

static const struct rt_option options[] = {
    {"to", 't', "FORMAT", rt_option_string, FIELD(format), "the format (default: by the ending of -o)"},
    {"output", 'o', "OUT", rt_option_string, FIELD(output),
     "the file to write, or '-' for standard output\n(default: the first FILE with the format's ending)"},
    {"title", 0, "TEXT", rt_option_string, FIELD(title),
     "the title, in a format that shows one (default: the command)"},
    {"reverse", 0, NULL, rt_option_flag, FIELD(reverse), reverse_help},
    {"base", 0, "FILE", rt_option_string, FIELD(base), base_help},
    {"full", 0, NULL, rt_option_flag, FIELD(full), "keep every detail, even if no viewer can load that much"},
    RT_RTF_OPTIONS(FIELD(rtf)),
    {0},
};

/* Writes the names of the converters that have the flag at this offset, and then the ending. */
static void list_converters(char *out, size_t size, size_t flag, const char *ending)
{
    struct rt_buffer names = {0};
    for (const struct rt_converter *const *converter = rt_converters; *converter; converter++)
        if (*(const bool *)((const char *)*converter + flag))
            rt_buffer_printf(&names, "%s%s", names.size ? ", " : "", (*converter)->name);
    snprintf(out, size, "%s%s", rt_buffer_string(&names), ending);
    rt_buffer_free(&names);
}

#define LIST_CONVERTERS(array, flag, ending) \
    list_converters(array, sizeof(array), offsetof(struct rt_converter, flag), ending)

static void print_usage(FILE *out)
{
    fputs("Usage: rt-convert FILE... --to FORMAT [-o OUT] [SELECTION]\n"
          "Turns captures into files for other tools. A FILE of '-' is standard input.\n"
          "A FILE may also be folded stacks, pprof, the text of perf script, or the JSON of stackprof,\n"
          "speedscope or a Chrome trace, gzipped or not.\n\nFormats:\n",
          out);
    for (const struct rt_converter *const *converter = rt_converters; *converter; converter++)
        fprintf(out, "  %-12sapp%-18s%s\n", (*converter)->name, (*converter)->suffix,
                (*converter)->description);
}

static void ask_for_format(const struct settings *settings, const char *input)
{
    struct rt_buffer known = {0};
    struct rt_buffer file = {0};
    for (const struct rt_converter *const *converter = rt_converters; *converter; converter++)
        rt_buffer_printf(&known, "%s%s", known.size ? ", " : "", (*converter)->name);
    rt_escape_shell(&file, input);
    if (settings->format)
        rt_say("unknown format '%s'; the formats are: %s", settings->format, rt_buffer_string(&known));
    else if (settings->output && rt_converter_named(settings->output))
        rt_say("-o names the file to write, and --to the format. Try: rt-convert %s --to %s",
               rt_buffer_string(&file), settings->output);
    else
        rt_say("which format? Try: rt-convert %s --to flamegraph\nThe formats are: %s",
               rt_buffer_string(&file), rt_buffer_string(&known));
    rt_buffer_free(&known);
    rt_buffer_free(&file);
}

/* Says why, and returns NULL, if the settings don't name one that suits them. */
static const struct rt_converter *choose_converter(const struct settings *settings, const char *input)
{
    const struct rt_converter *converter = settings->format   ? rt_converter_named(settings->format)
                                           : settings->output ? rt_converter_for_path(settings->output)
                                                              : NULL;
    if (!converter && settings->base && !settings->format &&
        !(settings->output && rt_converter_named(settings->output)))
        converter = &rt_flamegraph_converter;
    if (!converter) {
        ask_for_format(settings, input);
    } else if (settings->base && !converter->can_compare) {
        char names[80];
        LIST_CONVERTERS(names, can_compare, "");
        rt_say("--base applies only to %s, not %s; rt-analyze diff compares in text and JSON", names,
               converter->name);
        return NULL;
    } else if (settings->base && settings->reverse) {
        rt_say("--reverse doesn't go with --base; rt-analyze diff lists the changes by function");
        return NULL;
    } else if (settings->reverse && !converter->can_reverse) {
        rt_say("--reverse doesn't apply to %s, whose viewers can show callers themselves", converter->name);
        return NULL;
    } else if (converter == &rt_rtf_converter && (settings->title || settings->full)) {
        rt_say("%s doesn't apply to rtf", settings->title ? "--title" : "--full");
        return NULL;
    } else if (converter == &rt_rtf_converter && !settings->output) {
        rt_say("--to rtf needs a name for the new capture, as in: -o shared.rtf");
        return NULL;
    }
    return converter;
}

static void name_output(const char *input, const struct rt_converter *converter, struct rt_buffer *name)
{
    static const char ending[] = ".rtf";
    struct stat status;
    if (strcmp(input, "-") == 0 || (stat(input, &status) == 0 && S_ISFIFO(status.st_mode))) {
        rt_buffer_put_byte(name, '-');
        return;
    }
    size_t size = strlen(input);
    if (size > strlen(ending) && strcmp(input + size - strlen(ending), ending) == 0)
        size -= strlen(ending);
    rt_buffer_put(name, input, size);
    rt_buffer_put_string(name, converter->suffix);
}

/* This protects even a capture whose start is too damaged to be known as one. */
static bool is_an_input(const char *path, char **inputs)
{
    struct stat output;
    struct stat input;
    if ((strcmp(path, "-") == 0 ? fstat(STDOUT_FILENO, &output) : stat(path, &output)) ||
        !S_ISREG(output.st_mode))
        return false;
    for (; *inputs; inputs++)
        if ((strcmp(*inputs, "-") == 0 ? fstat(STDIN_FILENO, &input) : stat(*inputs, &input)) == 0 &&
            input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            return true;
    return false;
}

static const char *volatile unfinished_file;

static void remove_unfinished_file(int signal_number)
{
    static const char message[] = "\nrt-convert: stopped by a signal, so the output wasn't written\n";
    /* On a terminal, the line holds the progress and "^C". */
    size_t start = !isatty(STDERR_FILENO);
    if (unfinished_file && unlink(unfinished_file) == 0)
        rt_write_all(STDERR_FILENO, message + start, sizeof message - 1 - start);
    /* Not SA_RESETHAND, with which a second signal, such as timeout sends, could come before the unlink. */
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void clean_up_on_signals(const char *path)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGXCPU, SIGUSR1, SIGUSR2};
    struct sigaction action = {.sa_handler = remove_unfinished_file};
    unfinished_file = path;
    for (size_t index = 0; index < RT_COUNT(signals); index++) {
        struct sigaction old;
        if (sigaction(signals[index], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signals[index], &action, NULL);
    }
}

/* Reads the operands as the new side, and the base if there is one. Says why, and returns false, if it can't.
 */
static bool read_captures(const struct rt_frontend *frontend, char *base, const struct rt_needs *needs,
                          struct rt_compared *captures)
{
    if (!base) {
        *captures = (struct rt_compared){.sides[RT_NEW] = rt_frontend_read(frontend, needs)};
        if (captures->sides[RT_NEW])
            rt_frontend_warn(captures->sides[RT_NEW], needs);
        return captures->sides[RT_NEW] != NULL;
    }
    if (!rt_frontend_compare(frontend, base, (struct rt_comparison_rules){RT_USUAL_THRESHOLD, RT_USUAL_FLOOR},
                             captures))
        return false;
    struct rt_comparison *comparison = captures->comparison;
    if (comparison->reasons.size)
        rt_say("%s:\n%.*s",
               comparison->is_mismatch ? "these can't be compared"
                                       : "warning: rt-analyze diff would be inconclusive",
               (int)comparison->reasons.size - 1, comparison->reasons.bytes);
    return !comparison->is_mismatch;
}

/* Returns an exit status. */
static int write_output(const struct rt_converter *converter, struct rt_conversion *conversion,
                        const struct rt_request *request, struct rt_output_file *destination,
                        const char *name)
{
    struct rt_error error = {0};
    int result =
        converter->stream ? converter->stream(conversion, request, &error) : converter->write(conversion);
    if (result && result != -EPIPE && error.message[0]) {
        rt_frontend_say_failure(result, &error);
        rt_buffer_free(&conversion->output->buffer);
        return RT_STATUS_ERROR;
    }
    if (!result)
        result = conversion->note.failed ? -ENOMEM : rt_output_flush(conversion->output);
    if (!result)
        result = rt_output_file_commit(destination);
    int status = rt_frontend_finish(conversion->output, destination->is_stdout ? NULL : name, result);
    if (!result && conversion->note.size)
        rt_say("note: %s%s", rt_buffer_string(&conversion->note),
               conversion->full_would_fail ? "" : "; --full keeps everything");
    if (!result && !destination->is_stdout && rt_console_is_interactive()) {
        rt_buffer_clear(&conversion->note);
        if (rt_needs_profile(&request->needs))
            rt_profile_describe(&conversion->analysis->profile, &conversion->note);
        rt_say("wrote %s (%s). %s", name, rt_format_size(conversion->output->written).text,
               rt_buffer_string(&conversion->note));
    }
    return status;
}

static int convert(const struct rt_frontend *frontend, const struct settings *settings,
                   const struct rt_converter *converter, struct rt_output_file *destination)
{
    if (converter == &rt_rtf_converter)
        return rt_rtf_convert(frontend, &settings->rtf, destination, settings->output);
    struct rt_needs needs = converter->needs;
    if (settings->full && needs.steps)
        needs.steps = SIZE_MAX;
    struct rt_compared captures;
    if (!read_captures(frontend, settings->base, &needs, &captures)) {
        rt_compared_free(&captures);
        return RT_STATUS_ERROR;
    }

    struct rt_analysis *analysis = captures.sides[RT_NEW];
    struct rt_output output = rt_frontend_output(destination->fd);
    uint64_t bytes = analysis->summary.bytes;
    if (captures.sides[RT_BASE])
        bytes += captures.sides[RT_BASE]->summary.bytes;
    struct rt_request request = rt_frontend_request(frontend, &needs, bytes);
    struct rt_conversion conversion = {analysis,          &output,        settings->title,
                                       settings->reverse, settings->full, .comparison = captures.comparison};
    int status = write_output(converter, &conversion, &request, destination, settings->output);
    rt_buffer_free(&conversion.note);
    rt_compared_free(&captures);
    return status;
}

static int run(struct rt_frontend *frontend, const struct settings *settings,
               const struct rt_converter *converter)
{
    if (is_an_input(settings->output, frontend->operands) ||
        is_an_input(settings->output, (char *[]){settings->base, NULL})) {
        rt_say("the output is the capture being read, and won't be overwritten; choose another name with -o");
        return RT_STATUS_ERROR;
    }
    struct rt_output_file destination;
    struct rt_error error;
    int status = RT_STATUS_ERROR;
    if (rt_output_file_open(&destination, settings->output, converter == &rt_rtf_converter, &error)) {
        rt_say("%s", error.message);
    } else if (converter->is_binary && isatty(destination.fd)) {
        rt_say("%s is binary, and would garble the terminal; name a file with -o, or redirect it",
               converter->name);
    } else {
        struct rt_intake intake = {.needs_files = converter->stream || converter == &rt_rtf_converter,
                                   .says_notices = converter == &rt_rtf_converter};
        clean_up_on_signals(destination.temporary.bytes);
        if (rt_intake_open(&intake, frontend, settings->base))
            status = convert(frontend, settings, converter, &destination);
        rt_intake_close(&intake);
        unfinished_file = NULL;
    }
    rt_output_file_close(&destination);
    return status;
}

int main(int argc, char **argv)
{
    struct settings settings = {0};
    struct rt_frontend frontend = {"rt-convert", print_usage, {"Output", options, &settings}};
    int status;
    LIST_CONVERTERS(reverse_help, can_reverse, ": leaves first, then their callers");
    LIST_CONVERTERS(base_help, can_compare, ": colour it by the change since this capture");
    if (!rt_frontend_start(&frontend, argc, argv, &status))
        return status;
    const char *input = frontend.operands[0];
    if (!input) {
        rt_say("which capture? Name one, as in: rt-convert app.rtf --to flamegraph");
        return RT_STATUS_ERROR;
    }
    const struct rt_converter *converter = choose_converter(&settings, input);
    if (!converter || !rt_rtf_check(&settings.rtf, &frontend.selection, converter == &rt_rtf_converter))
        return RT_STATUS_ERROR;
    struct rt_buffer name = {0};
    if (!settings.output) {
        name_output(input, converter, &name);
        settings.output = rt_buffer_string(&name);
    }
    frontend.shows_everything = converter == &rt_html_converter;
    if (name.failed)
        rt_frontend_say_failure(-ENOMEM, NULL);
    status = name.failed ? RT_STATUS_ERROR : run(&frontend, &settings, converter);
    rt_buffer_free(&name);
    return status;
}
