#include "text.h"

#include "budget.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <strings.h>

/* Only these reach iconv: a stranger's file doesn't get to choose among all of the system's converters. */
static const char *const same_in_iconv[] = {
    "ISO-8859-1",   "ISO-8859-2",   "ISO-8859-3",   "ISO-8859-4",   "ISO-8859-5",   "ISO-8859-6",
    "ISO-8859-7",   "ISO-8859-8",   "ISO-8859-9",   "ISO-8859-10",  "ISO-8859-11",  "ISO-8859-13",
    "ISO-8859-14",  "ISO-8859-15",  "ISO-8859-16",  "Windows-1250", "Windows-1251", "Windows-1252",
    "Windows-1253", "Windows-1254", "Windows-1255", "Windows-1256", "Windows-1257", "Windows-1258",
    "KOI8-R",       "KOI8-U",       "IBM437",       "IBM866",       "CP850",        "TIS-620",
    "EUC-JP",       "EUC-KR",       "EUC-TW",       "CP949",        "Big5",         "GB2312",
    "GBK",          "GB18030",      "UTF-16LE",     "UTF-16BE",     "UTF-32LE",     "UTF-32BE",
};

static const struct {
    const char *ruby;
    const char *iconv;
} renamed[] = {
    /* iconv's own Shift_JIS would turn "\" and "~" into other characters. */
    {"Shift_JIS", "CP932"}, {"Windows-31J", "CP932"},  {"eucJP-ms", "EUC-JP"},
    {"CP51932", "EUC-JP"},  {"macRoman", "MACINTOSH"},
};

static const char *iconv_name(const char *encoding)
{
    for (size_t index = 0; index < RT_COUNT(same_in_iconv); index++)
        if (strcasecmp(encoding, same_in_iconv[index]) == 0)
            return same_in_iconv[index];
    for (size_t index = 0; index < RT_COUNT(renamed); index++)
        if (strcasecmp(encoding, renamed[index].ruby) == 0)
            return renamed[index].iconv;
    return NULL;
}

static bool transcode(struct rt_buffer *out, struct rt_text text, const char *from)
{
    size_t room = 4 * text.size;
    if (!rt_buffer_reserve(out, room))
        return false;
    iconv_t converter = iconv_open("UTF-8", from);
    if (converter == (iconv_t)-1) {
        /* EINVAL says only that this system lacks the encoding. */
        out->failed |= errno != EINVAL;
        return false;
    }
    char *source = (char *)text.bytes;
    char *target = out->bytes + out->size;
    /* The second call flushes a letter that was held back in case an accent followed. */
    bool done = iconv(converter, &source, &text.size, &target, &room) == 0 &&
                iconv(converter, NULL, NULL, &target, &room) == 0;
    iconv_close(converter);
    if (done)
        out->size = (size_t)(target - out->bytes);
    return done;
}

void rt_text_decode(struct rt_buffer *out, struct rt_text text)
{
    const char *from = text.encoding && text.size ? iconv_name(text.encoding) : NULL;
    if (!from || !transcode(out, text, from))
        rt_buffer_put(out, text.bytes, text.size);
}
