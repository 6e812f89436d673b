#include "outlet.h"

#include "budget.h"
#include "fail.h"
#include "privileges.h"

#include <string.h>

static bool numbers_files(const struct rt_outlet *outlet)
{
    return rt_settings_make_series(outlet->settings) && !outlet->is_stream;
}

static int open_file(struct rt_outlet *outlet, struct rt_destination *destination, struct rt_error *error)
{
    const struct rt_settings *settings = outlet->settings;
    struct rt_path path;
    *destination = (struct rt_destination){.fd = -1};
    int result = numbers_files(outlet)
                     ? rt_series_name(&outlet->series, &path, error)
                     : rt_destination_name(settings->output, outlet->series.pid, &path, error);
    /* Whatever takes a numbered file's name in the meantime is avoided when that is placed. */
    if (!result)
        result = rt_destination_open(destination, &path, settings->force || numbers_files(outlet), error);
    destination->should_wait = outlet->should_wait;
    destination->context = outlet->context;
    return result;
}

int rt_outlet_open(struct rt_outlet *outlet, pid_t pid, struct rt_error *error)
{
    const struct rt_settings *settings = outlet->settings;
    outlet->series = (struct rt_series){settings->output, pid, settings->last != 0, settings->keep};
    outlet->flight = (struct rt_flight){settings->last, settings->last_size};
    outlet->next_rotation = settings->rotate;
    outlet->is_stream = rt_destination_is_stream(settings->output);
    if (outlet->is_stream && (settings->rotate || settings->keep))
        return rt_fail(error, -EINVAL, "--%s is for files, and %s can't be the name of one; use -o app.rtf",
                       settings->rotate ? "rotate" : "keep", settings->output);
    int result = open_file(outlet, &outlet->destination, error);
    if (!result && settings->last && !outlet->is_stream)
        rt_destination_close(&outlet->destination);
    return result;
}

void rt_outlet_take_over(struct rt_outlet *outlet, struct rt_baton *baton)
{
    outlet->destination =
        (struct rt_destination){.should_wait = outlet->should_wait, .context = outlet->context};
    rt_destination_take_over(&outlet->destination, baton);
}

int rt_outlet_place(struct rt_outlet *outlet, struct rt_error *error)
{
    struct rt_destination *destination = &outlet->destination;
    if (!numbers_files(outlet))
        return rt_destination_place(destination, error);
    /* Another recorder may have been writing to the same name. */
    int result = rt_destination_place_new(destination, error);
    while (result == -EEXIST) {
        outlet->series.number++;
        result = rt_series_name(&outlet->series, &destination->path, error);
        result = result ? result : rt_destination_place_new(destination, error);
    }
    return result;
}

int rt_outlet_keep(struct rt_outlet *outlet, struct rt_error *error)
{
    if (outlet->destination.is_placed)
        rt_series_add(&outlet->series, rt_outlet_name(outlet));
    return rt_destination_keep(&outlet->destination, error);
}

static int publish(struct rt_outlet *outlet, struct rt_error *error)
{
    int result = rt_outlet_place(outlet, error);
    return result ? result : rt_outlet_keep(outlet, error);
}

int rt_outlet_write(void *context, const void *bytes, size_t size)
{
    struct rt_outlet *outlet = context;
    /* What was gathered since may have lost a part of a name, a frame or a thread, and no reader could tell.
     */
    if (rt_budget_starved() || (outlet->settings->last && rt_flight_add(&outlet->flight, bytes, size)))
        return rt_fail_memory(&outlet->write_failure);
    if (outlet->settings->last)
        return 0;
    int result = rt_destination_write(&outlet->destination, bytes, size);
    if (result)
        return rt_fail(&outlet->write_failure, result, "can't write the capture: %s",
                       rt_destination_explain(result));
    /* A rotated file gets its name once it holds a chunk. */
    if (outlet->series.count && *outlet->destination.temporary.text) {
        rt_privileges_for_files(true);
        result = publish(outlet, &outlet->write_failure);
        rt_privileges_for_files(false);
    }
    return result;
}

void rt_outlet_close(struct rt_outlet *outlet)
{
    rt_privileges_for_files(true);
    rt_destination_close(&outlet->destination);
    rt_privileges_for_files(false);
    rt_series_free(&outlet->series);
    rt_flight_free(&outlet->flight);
}

void rt_outlet_request(struct rt_outlet *outlet, const char *reason)
{
    outlet->request = reason;
    outlet->request_due = 0;
}

void rt_outlet_note_slow_span(struct rt_outlet *outlet)
{
    if (outlet->request)
        return;
    outlet->request = "slow span";
    outlet->request_due = outlet->quiet_until;
}

uint64_t rt_outlet_cut_due(const struct rt_outlet *outlet)
{
    const struct rt_settings *settings = outlet->settings;
    uint64_t due = settings->last     ? rt_flight_piece_due(&outlet->flight)
                   : settings->rotate ? outlet->next_rotation
                                      : UINT64_MAX;
    return outlet->request ? RT_MIN(due, outlet->request_due) : due;
}

static void trim(struct rt_outlet *outlet, uint64_t now)
{
    if (rt_flight_trim(&outlet->flight, now))
        outlet->short_until = rt_flight_begin(&outlet->flight) + outlet->settings->last;
}

struct rt_cut rt_outlet_plan_cut(struct rt_outlet *outlet, uint64_t now, const char *end_reason)
{
    const char *reason = end_reason;
    if (!reason && outlet->request && now >= outlet->request_due) {
        reason = outlet->request;
        outlet->request = NULL;
    }
    if (!outlet->settings->last)
        return (struct rt_cut){reason ? reason : "rotate", true, outlet->file_begin};
    trim(outlet, now);
    return (struct rt_cut){reason ? reason : "continued", reason != NULL, rt_flight_begin(&outlet->flight),
                           now < outlet->short_until};
}

static int finish_file(struct rt_outlet *outlet, struct rt_error *error)
{
    int result = rt_destination_finish(&outlet->destination);
    return result ? rt_fail(error, result, "can't finish writing %s: %s", rt_outlet_name(outlet),
                            strerror(-result))
                  : 0;
}

static int rotate(struct rt_outlet *outlet, uint64_t time, struct rt_error *error)
{
    uint64_t interval = outlet->settings->rotate;
    outlet->next_rotation = (time / interval + 1) * interval;
    struct rt_destination next;
    int result = open_file(outlet, &next, error);
    if (result) {
        rt_destination_close(&next);
        return rt_fail(error, result, "%s; the recording goes on in %s", error->message,
                       rt_outlet_name(outlet));
    }
    result = finish_file(outlet, error);
    outlet->earlier_size += outlet->destination.size;
    rt_destination_close(&outlet->destination);
    outlet->destination = next;
    outlet->file_begin = time;
    return result;
}

static int write_pieces(struct rt_outlet *outlet, struct rt_error *error)
{
    const struct rt_flight *flight = &outlet->flight;
    int result = 0;
    for (size_t index = 0; !result && index <= flight->count; index++) {
        const struct rt_buffer *chunks =
            index < flight->count ? &flight->pieces[index].chunks : &flight->current.chunks;
        result = rt_destination_write(&outlet->destination, chunks->bytes, chunks->size);
    }
    return result ? rt_fail(error, result, "can't write %s: %s", rt_outlet_name(outlet),
                            rt_destination_explain(result))
                  : 0;
}

/* A file appears whole or not at all. A stream gets each piece once. */
static int dump(struct rt_outlet *outlet, uint64_t time, struct rt_error *error)
{
    outlet->file_begin = rt_flight_begin(&outlet->flight);
    outlet->quiet_until = time + outlet->settings->last / 2;
    if (outlet->is_stream) {
        int result = write_pieces(outlet, error);
        rt_flight_clear(&outlet->flight);
        return result;
    }
    rt_destination_close(&outlet->destination);
    int result = open_file(outlet, &outlet->destination, error);
    outlet->destination.needs_no_reserve = true;
    result = result ? result : write_pieces(outlet, error);
    result = result ? result : finish_file(outlet, error);
    result = result ? result : publish(outlet, error);
    if (result)
        rt_destination_close(&outlet->destination);
    return result;
}

int rt_outlet_cut(struct rt_outlet *outlet, const struct rt_cut *cut, uint64_t time, struct rt_error *error)
{
    if (outlet->settings->last)
        rt_flight_end_piece(&outlet->flight, time);
    if (!cut->ends_file)
        return 0;
    rt_privileges_for_files(true);
    int result = outlet->settings->last ? dump(outlet, time, error) : rotate(outlet, time, error);
    rt_privileges_for_files(false);
    return result;
}

int rt_outlet_finish(struct rt_outlet *outlet, uint64_t time, struct rt_error *error)
{
    int result =
        outlet->settings->last ? rt_outlet_cut(outlet, &(struct rt_cut){.ends_file = true}, time, error) : 0;
    return result || outlet->destination.fd < 0 ? result : finish_file(outlet, error);
}

uint64_t rt_outlet_size(const struct rt_outlet *outlet)
{
    return outlet->settings->last ? outlet->flight.size : outlet->earlier_size + outlet->destination.size;
}

const char *rt_outlet_name(const struct rt_outlet *outlet)
{
    return *outlet->destination.path.text ? outlet->destination.path.text : "stdout";
}
