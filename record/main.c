/* rt-record: records a running program into a capture. */
#include "check.h"
#include "console.h"
#include "io.h"
#include "kernel/listing.h"
#include "launch.h"
#include "recording.h"
#include "repeat.h"
#include "snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Otherwise the capture could get the number of stderr, and with it the messages. These can't be written to,
 * and a command finds them closed, as they were. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/", O_PATH | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    rt_close(&fd);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    rt_console_open("rt-record");
    struct rt_settings settings;
    struct rt_error error;
    int status = 0;
    if (rt_settings_parse(&settings, argc, argv, &error)) {
        rt_say("%s", error.message);
        status = RT_STATUS_FAILED;
    } else if (settings.help) {
        rt_settings_print_help(stdout);
    } else if (settings.version) {
        puts("rt-record " RT_VERSION);
    } else if (rt_kernel_only_lists(&settings.kernel)) {
        status = rt_hits_list(&settings, &error) ? RT_STATUS_FAILED : 0;
        if (status)
            rt_say("%s", error.message);
    } else if (settings.check) {
        status = rt_check_run(&settings);
    } else if (settings.snapshot) {
        status = rt_snapshot_run(&settings);
    } else if (settings.repeat > 1) {
        status = rt_repeat_run(&settings);
    } else {
        status = rt_recording_run(&settings, NULL);
    }
    if (!status && (settings.help || settings.version) && (fflush(stdout) || ferror(stdout))) {
        rt_say("can't write standard output: %s", strerror(errno));
        status = RT_STATUS_FAILED;
    }
    rt_settings_free(&settings);
    return status;
}
