#include "change_text.h"

#include "output.h"

#include <math.h>

struct rt_figure rt_format_change(double change)
{
    struct rt_figure figure = {"new"};
    if (!isinf(change))
        snprintf(figure.text, sizeof figure.text, "%+.*f%%", fabs(change) < 0.9995,
                 fabs(change) < 0.0005 ? 0 : 100 * change);
    return figure;
}

struct rt_figure rt_format_growth(double base, double new)
{
    return rt_format_change(base > 0 ? (new - base) / base : new > 0 ? INFINITY : 0);
}

static const struct rt_profile_type *type_of(const struct rt_comparison *comparison)
{
    return rt_profile_type(comparison->sides[RT_NEW].analysis->profile.kind);
}

static struct rt_figure format_mean(const struct rt_comparison *comparison, double value)
{
    struct rt_figure figure;
    if (comparison->is_timed || value >= 1000 || value == floor(value))
        return rt_format_value((uint64_t)fmin(value + 0.5, 0x1p63), type_of(comparison)->unit);
    snprintf(figure.text, sizeof figure.text, "%.2f", value);
    return figure;
}

struct rt_figure rt_format_compared(const struct rt_comparison *comparison, double value)
{
    struct rt_figure figure;
    if (comparison->basis != RT_BASIS_SHARE)
        return format_mean(comparison, value);
    snprintf(figure.text, sizeof figure.text, "%.1f%%", 100 * value);
    return figure;
}

static void put_means(const struct rt_comparison *comparison, const double *means, struct rt_buffer *out)
{
    rt_buffer_printf(out, "%s -> %s, %s", format_mean(comparison, means[RT_BASE]).text,
                     format_mean(comparison, means[RT_NEW]).text,
                     rt_format_growth(means[RT_BASE], means[RT_NEW]).text);
}

void rt_comparison_describe(const struct rt_comparison *comparison, struct rt_buffer *out)
{
    rt_buffer_printf(out, "%s per run: ", type_of(comparison)->title);
    put_means(comparison, comparison->total.per_run, out);
    if (comparison->basis == RT_BASIS_RUN)
        return;
    rt_buffer_printf(out, "; per %s: ", comparison->basis == RT_BASIS_SHARE ? "second" : "request");
    put_means(comparison, comparison->total.compared, out);
}
