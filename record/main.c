/* rt-record: records a running program into a capture. */
#include "check.h"
#include "console.h"
#include "kernel/listing.h"
#include "launch.h"
#include "recording.h"
#include "repeat.h"
#include "snapshot.h"

int main(int argc, char **argv)
{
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
    rt_settings_free(&settings);
    return status;
}
