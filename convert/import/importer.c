#include "importer.h"

#include "budget.h"
#include "scanner.h"

#include <string.h>

#define LONGEST_QUOTE 60

const struct rt_importer *const rt_importers[] = {
    &rt_pprof_importer,
    &rt_stackprof_importer,
    &rt_speedscope_importer,
    &rt_chrome_importer,
    &rt_perf_importer,
    &rt_folded_importer,
    NULL,
};

static const struct rt_importer *recognise(struct rt_text head)
{
    bool is_json = rt_json_recognises(head);
    const struct rt_importer *const *importer = rt_importers;
    while (*importer && !((*importer)->json ? is_json : (*importer)->recognises(head)))
        importer++;
    return *importer;
}

bool rt_source_may_be_capture(const struct rt_source *source)
{
    struct rt_text head = rt_source_ahead(source);
    if (rt_text_holds(head, RT_CAPTURE_MARK) || !source->bytes_read)
        return true;
    return !source->is_zipped && !source->is_wide && rt_text_is_binary(head) && !recognise(head) &&
           !rt_lookalike(head.bytes, head.size);
}

int rt_import(struct rt_import *import)
{
    struct rt_text head = rt_source_ahead(import->source);
    const struct rt_importer *importer = recognise(head);
    const char *lookalike = rt_lookalike(head.bytes, head.size);
    /* Its second line would be the advice to come here. */
    if (!importer && lookalike)
        return rt_import_fail(import, "not an rtrace capture: it is %.*s", (int)strcspn(lookalike, "\n"),
                              lookalike);
    if (!importer) {
        struct rt_text first = rt_text_trim(head);
        return rt_import_fail(import, "not an rtrace capture, nor " RT_IMPORTED_FORMATS "\nIt begins: %.*s",
                              (int)RT_MIN(strcspn(first.bytes, "\r\n"), LONGEST_QUOTE), first.bytes);
    }
    import->format = importer->name;
    if (importer->json)
        rt_json_read(import);
    else
        importer->read(import);
    return import->failure ? import->failure : rt_import_finish(import);
}
