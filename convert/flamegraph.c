/* An SVG flame graph, root at the top. It is complete as a picture; flamegraph.js adds zoom and search. */
#include "budget.h"
#include "call_tree.h"
#include "change_text.h"
#include "converter.h"
#include "differential.h"
#include "escape.h"
#include "histogram.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const unsigned char script[] = {
#include "flamegraph.js.inc"
};

static const unsigned char style[] = {
#include "flamegraph.css.inc"
};

/* In pixels. The script reads what it needs of these from the group of boxes. */
enum {
    WIDTH = 1200,
    MARGIN = 12,
    GRAPH_WIDTH = WIDTH - 2 * MARGIN,
    HEADER_HEIGHT = 88,
    FOOTER_HEIGHT = 32,
    ROW_HEIGHT = 18,
    PADDING = 4,
};

/* The font is monospace, so that labels can be cut to fit without measuring them. */
#define LETTER_WIDTH 6.65
#define TITLE_LETTERS 88

/* A browser zooms briskly through the usual number of boxes, and copes with the most. */
#define USUAL_BOXES 20000
#define MOST_BOXES 150000
/* A reversed tree can be the square of the profile's size, so its slivers are never built. */
#define FINEST_REVERSED_SHARE 50000

#define SHADES 4

/* The change from which a box has each shade. */
static const double shade_changes[SHADES] = {0.05, 0.15, 0.30, 0.60};
/* This part of the total is added to a box's base value, so that a few stray samples stay pale. */
#define PALE_SHARE 0.01

static const char *const legend[RT_CATEGORY_COUNT] = {
    [RT_CATEGORY_APP] = "app",       [RT_CATEGORY_GEM] = "gem",
    [RT_CATEGORY_STDLIB] = "stdlib", [RT_CATEGORY_C] = "C",
    [RT_CATEGORY_NATIVE] = "native", [RT_CATEGORY_KERNEL] = "kernel",
    [RT_CATEGORY_GC] = "GC",         [RT_CATEGORY_WAITING] = "waiting",
    [RT_CATEGORY_OTHER] = "other",   [RT_CATEGORY_SYSCALL] = "system call",
    [RT_CATEGORY_PROBE] = "probe",
};

struct painter {
    struct rt_conversion *conversion;
    const struct rt_analysis *analysis;
    struct rt_buffer *out;
    struct rt_call_tree tree;
    struct rt_differential differential; /* if the conversion has a comparison */
    struct rt_buffer label;
    int64_t *waiting; /* by function: its self time blocked, less that not blocked */
    uint64_t *starts; /* by depth: where the next box goes */
    uint32_t depth;
    bool in_legend[RT_CATEGORY_COUNT];
};

static enum rt_category category_of(const struct painter *painter, uint32_t location)
{
    uint32_t function = painter->analysis->names.locations[location].function;
    enum rt_category category = painter->analysis->names.functions[function].category;
    return category == RT_CATEGORY_C && painter->waiting[function] > 0 ? RT_CATEGORY_WAITING : category;
}

/* Being blocked adds no frame, so it shows as the colour of C methods that mostly are, such as sleep. */
static int weigh_waiting(struct painter *painter)
{
    const struct rt_analysis *analysis = painter->analysis;
    painter->waiting = rt_allocate((size_t)analysis->names.function_count + 1, sizeof *painter->waiting);
    if (!painter->waiting)
        return -ENOMEM;
    for (size_t index = 0; index < analysis->profile.row_count; index++) {
        const struct rt_row *row = &analysis->profile.rows[index];
        uint32_t function = analysis->names.locations[analysis->stacks.nodes[row->stack].location].function;
        painter->waiting[function] += (int64_t)row->waiting - (int64_t)(row->value - row->waiting);
    }
    return 0;
}

/* Boxes too narrow to see are kept for zooming and searching, as long as there aren't too many. */
static uint64_t choose_minimum(struct painter *painter, uint64_t built)
{
    const struct rt_call_tree *tree = &painter->tree;
    struct rt_histogram totals = {0};
    uint64_t smallest = UINT64_MAX;
    for (uint32_t node = 1; node < tree->stacks->count; node++) {
        if (tree->totals[node]) {
            rt_histogram_add(&totals, tree->totals[node], 1);
            smallest = RT_MIN(smallest, tree->totals[node]);
        }
    }
    uint64_t usual = rt_histogram_cutoff(&totals, USUAL_BOXES);
    uint64_t most = rt_histogram_cutoff(&totals, MOST_BOXES);
    uint64_t minimum = RT_MAX(RT_MIN(usual, tree->totals[0] / GRAPH_WIDTH), RT_MAX(most, built));
    const struct rt_comparison *comparison = painter->conversion->comparison;
    if (smallest < minimum)
        rt_buffer_printf(
            &painter->conversion->note, "%sboxes under %s are left out",
            painter->conversion->note.size ? "; " : "",
            comparison
                ? rt_format_compared(comparison, (double)minimum / painter->differential.scale).text
                : rt_format_value(minimum, rt_profile_type(painter->analysis->profile.kind)->unit).text);
    return minimum;
}

static int lay_out(struct painter *painter)
{
    const struct rt_conversion *conversion = painter->conversion;
    uint64_t built = conversion->reverse && !conversion->full
                         ? painter->analysis->profile.total / FINEST_REVERSED_SHARE
                         : 0;
    int result = conversion->reverse ? rt_conversion_limit_depth(painter->conversion) : 0;
    if (!result && conversion->comparison) {
        painter->analysis = conversion->comparison->matching.merged;
        result = rt_differential_build(&painter->differential, conversion->comparison);
    }
    if (!result)
        result = conversion->reverse ? rt_call_tree_build_reversed(&painter->tree, painter->analysis, built)
                                     : rt_call_tree_build(&painter->tree, painter->analysis);
    if (!result)
        result = rt_call_tree_link(&painter->tree, conversion->full ? 0 : choose_minimum(painter, built),
                                   &painter->analysis->names);
    if (!result)
        result = weigh_waiting(painter);
    if (result)
        return result;
    for (struct rt_walk walk = {0}; rt_call_tree_next(&painter->tree, &walk);) {
        painter->depth = RT_MAX(painter->depth, walk.depth);
        painter->in_legend[category_of(painter, rt_call_tree_location(&painter->tree, walk.node))] = true;
    }
    painter->starts = rt_allocate((size_t)painter->depth + 2, sizeof *painter->starts);
    return painter->starts ? 0 : -ENOMEM;
}

/* Appends as much of the text as fits in `room` letters, with an ellipsis if that isn't all of it. */
static void put_fitted(struct rt_buffer *out, struct rt_text text, size_t room)
{
    size_t used = 0;
    size_t fits = 0;
    for (size_t at = 0; at < text.size && used <= room; at++) {
        unsigned char byte = (unsigned char)text.bytes[at];
        if ((byte & 0xc0) == 0x80)
            continue;
        fits = used < room ? at : fits;
        /* From U+3000 on, letters are mostly twice as wide. */
        used += byte >= 0xe3 ? 2 : 1;
    }
    rt_escape_xml(out, text.bytes, used <= room ? text.size : fits);
    rt_buffer_put_string(out, used <= room ? "" : "\xE2\x80\xA6");
}

/* The same name always has the same shade, so two graphs can be compared by eye. */
static unsigned shade_of(struct rt_text name)
{
    unsigned hash = 0;
    for (size_t at = 0; at < RT_MIN(name.size, 100); at++)
        hash = hash * 31 + (unsigned char)name.bytes[at];
    return (hash ^ hash >> 7) % SHADES;
}

struct box {
    struct rt_text name;
    struct rt_text file;
    enum rt_category category;
    uint32_t depth;
    uint64_t start;
    uint64_t value;
    uint32_t node;
};

struct colour {
    const char *name;
    unsigned shade;
};

static struct colour colour_of(const struct painter *painter, const struct box *box)
{
    const struct rt_differential *differential = &painter->differential;
    if (!differential->comparison)
        return (struct colour){rt_category_name(box->category), shade_of(box->name)};
    if (box->node >= differential->first_vanished)
        return (struct colour){"vanished"};
    double base = rt_differential_value(differential, box->node, RT_BASE);
    double growth = rt_differential_value(differential, box->node, RT_NEW) - base;
    double measure = base + PALE_SHARE * rt_differential_value(differential, 0, RT_BASE);
    for (unsigned shade = SHADES; shade--;)
        if (fabs(growth) > shade_changes[shade] * measure)
            return (struct colour){growth > 0 ? "grew" : "shrank", shade};
    return (struct colour){"same"};
}

static void put_figures(const struct painter *painter, const struct box *box)
{
    const struct rt_profile *profile = &painter->analysis->profile;
    const struct rt_comparison *comparison = painter->differential.comparison;
    if (!comparison) {
        rt_buffer_printf(painter->out, "%s, %s",
                         rt_format_value(box->value, rt_profile_type(profile->kind)->unit).text,
                         rt_format_share(box->value, profile->total).text);
        return;
    }
    double base = rt_differential_value(&painter->differential, box->node, RT_BASE);
    double new = rt_differential_value(&painter->differential, box->node, RT_NEW);
    rt_buffer_printf(painter->out, "%s -&gt; %s, %s", rt_format_compared(comparison, base).text,
                     rt_format_compared(comparison, new).text, rt_format_growth(base, new).text);
}

/* As "%.2f", but several times as fast. Only printf knows which way a near tie goes. */
static void put_pixels(struct rt_buffer *out, const char *before, double pixels)
{
    uint64_t hundredths = (uint64_t)(pixels * 100 + 0.5);
    rt_buffer_put_string(out, before);
    if (fabs(pixels * 100 - (double)hundredths) > 0.499) {
        rt_buffer_printf(out, "%.2f", pixels);
        return;
    }
    rt_put_number(out, hundredths / 100);
    rt_buffer_put(out, (char[]){'.', (char)('0' + hundredths / 10 % 10), (char)('0' + hundredths % 10)}, 3);
}

static int put_box(struct painter *painter, const struct box *box)
{
    const struct rt_profile *profile = &painter->analysis->profile;
    struct rt_buffer *out = painter->out;
    double scale = GRAPH_WIDTH / (double)profile->total;
    double left = MARGIN + (double)box->start * scale;
    double width = (double)box->value * scale;
    uint64_t top = HEADER_HEIGHT + (uint64_t)box->depth * ROW_HEIGHT;
    struct colour colour = colour_of(painter, box);

    rt_buffer_printf(out, "<g class=\"%s s%u\" data-start=\"%" PRIu64 "\" data-value=\"%" PRIu64 "\"><title>",
                     colour.name, colour.shade, box->start, box->value);
    rt_escape_xml(out, box->name.bytes, box->name.size);
    rt_buffer_put_byte(out, '\n');
    put_figures(painter, box);
    rt_buffer_put_string(out, box->file.size ? "\n" : "");
    rt_escape_xml(out, box->file.bytes, box->file.size);
    put_pixels(out, "</title><rect x=\"", left);
    rt_buffer_put_string(out, "\" y=\"");
    rt_put_number(out, top);
    put_pixels(out, "\" width=\"", width > 2 ? width - 1 : width / 2);
    rt_buffer_printf(out, "\" height=\"%d\" rx=\"2\"/>", ROW_HEIGHT - 1);
    double room = (width - 2 * PADDING) / LETTER_WIDTH;
    if (room >= 3) {
        put_pixels(out, "<text x=\"", left + PADDING);
        rt_buffer_printf(out, "\" y=\"%" PRIu64 "\">", top + ROW_HEIGHT - 6);
        put_fitted(out, box->name, (size_t)room);
        rt_buffer_put_string(out, "</text>");
    }
    rt_buffer_put_string(out, "</g>\n");
    return rt_output_drain(painter->conversion->output);
}

static int put_boxes(struct painter *painter)
{
    const struct rt_analysis *analysis = painter->analysis;
    uint64_t total = analysis->profile.total;
    int result =
        total ? put_box(painter, &(struct box){rt_text_of("all"), {0}, RT_CATEGORY_OTHER, .value = total})
              : 0;
    for (struct rt_walk walk = {0}; !result && rt_call_tree_next(&painter->tree, &walk);) {
        if (walk.leaving)
            continue;
        uint32_t location = rt_call_tree_location(&painter->tree, walk.node);
        uint32_t file = analysis->selection.lines ? 0 : analysis->names.locations[location].file;
        rt_analysis_label(analysis, location, &painter->label);
        struct box box = {.name = {painter->label.bytes, painter->label.size},
                          .file = rt_names_text(&analysis->names, file),
                          .category = category_of(painter, location),
                          .depth = walk.depth,
                          .start = painter->starts[walk.depth],
                          .value = painter->tree.totals[walk.node],
                          .node = walk.node};
        painter->starts[walk.depth] += box.value;
        painter->starts[walk.depth + 1] = box.start;
        result = put_box(painter, &box);
    }
    return result;
}

static void put_key(struct rt_buffer *out, const char *colour, const char *text, double *left)
{
    rt_buffer_printf(out,
                     "<g class=\"key %s\"><rect x=\"%.0f\" y=\"63\" width=\"12\" height=\"12\" rx=\"2\"/>"
                     "<text x=\"%.0f\" y=\"73\">%s</text></g>\n",
                     colour, *left, *left + 17, text);
    *left += 17 + (double)strlen(text) * LETTER_WIDTH + 16;
}

static void put_legend(const struct painter *painter)
{
    double left = MARGIN;
    for (int category = 0; category < RT_CATEGORY_COUNT; category++) {
        bool is_rare = (category >= RT_CATEGORY_NATIVE && category <= RT_CATEGORY_PROBE) ||
                       category == RT_CATEGORY_OTHER;
        if (is_rare && !painter->in_legend[category])
            continue;
        put_key(painter->out, rt_category_name((enum rt_category)category), legend[category], &left);
    }
}

static void put_change_legend(struct rt_buffer *out)
{
    static const char *const keys[][2] = {
        {"grew s3", "grew by 60% or more"}, {"grew s0", "by 5%"},
        {"same", "much the same"},          {"shrank s0", "shrank by 5%"},
        {"shrank s3", "by 60% or more"},    {"vanished", "only in base, at its width there"}};
    double left = MARGIN;
    for (size_t index = 0; index < RT_COUNT(keys); index++)
        put_key(out, keys[index][0], keys[index][1], &left);
}

static void put_comparison(struct rt_buffer *out, const struct rt_comparison *comparison)
{
    static const char *const figures[] = {"per run", "per request", "shares"};
    rt_comparison_describe(comparison, out);
    rt_buffer_printf(out, "; widths are the new capture's, and figures are %s; by default, diff says: %s",
                     figures[comparison->basis], rt_verdict_name(comparison->verdict));
}

static void put_header(struct painter *painter, uint64_t height)
{
    struct rt_conversion *conversion = painter->conversion;
    struct rt_buffer *out = painter->out;
    struct rt_text title = rt_conversion_title(conversion);
    rt_buffer_printf(out,
                     "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
                     "width=\"%d\" height=\"%" PRIu64 "\" viewBox=\"0 0 %d %" PRIu64 "\">\n<title>",
                     WIDTH, height, WIDTH, height);
    rt_escape_xml(out, title.bytes, title.size);
    rt_buffer_put_string(out, "</title>\n<style><![CDATA[\n");
    rt_buffer_put(out, style, sizeof style);
    rt_buffer_printf(out,
                     "]]></style>\n<rect id=\"background\" width=\"100%%\" height=\"100%%\"/>\n"
                     "<text id=\"title\" x=\"%d\" y=\"28\">",
                     MARGIN);
    put_fitted(out, title, TITLE_LETTERS);
    rt_buffer_printf(out, "</text>\n<text id=\"subtitle\" x=\"%d\" y=\"48\">", MARGIN);
    if (conversion->comparison)
        put_comparison(out, conversion->comparison);
    else
        rt_profile_describe(&painter->analysis->profile, out);
    if (conversion->reverse)
        rt_buffer_put_string(out, "; reversed, with callers below");
    if (conversion->analysis->summary.damage_count || conversion->analysis->summary.lost.count)
        rt_buffer_put_string(out, "; some of the recording is missing");
    if (conversion->note.size)
        rt_buffer_printf(out, "; %s", rt_buffer_string(&conversion->note));
    rt_buffer_put_string(out, "</text>\n");
    if (conversion->comparison)
        put_change_legend(out);
    else
        put_legend(painter);
}

static int write_flamegraph(struct rt_conversion *conversion)
{
    struct rt_buffer *out = &conversion->output->buffer;
    struct painter painter = {.conversion = conversion, .analysis = conversion->analysis, .out = out};
    int result = lay_out(&painter);
    if (!result) {
        put_header(&painter, HEADER_HEIGHT + ((uint64_t)painter.depth + 1) * ROW_HEIGHT + FOOTER_HEIGHT);
        rt_buffer_printf(out,
                         "<g id=\"boxes\" data-margin=\"%d\" data-padding=\"%d\" data-letter=\"%.2f\">\n",
                         MARGIN, PADDING, LETTER_WIDTH);
        result = put_boxes(&painter);
        rt_buffer_put_string(out, "</g>\n<script><![CDATA[\n");
        rt_buffer_put(out, script, sizeof script);
        rt_buffer_put_string(out, "]]></script>\n</svg>\n");
    }
    if (!result && painter.label.failed)
        result = -ENOMEM;
    rt_call_tree_free(&painter.tree);
    rt_differential_free(&painter.differential);
    rt_buffer_free(&painter.label);
    rt_free(painter.waiting);
    rt_free(painter.starts);
    return result;
}

const struct rt_converter rt_flamegraph_converter = {
    .name = "flamegraph",
    .suffix = ".svg",
    .description = "an interactive picture, for any browser",
    .can_reverse = true,
    .can_compare = true,
    .write = write_flamegraph,
};
