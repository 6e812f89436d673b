#include "document.h"

#include "escape.h"

static const uint8_t script[] = {
#include "page.js.inc"
};

static const uint8_t style[] = {
#include "page.css.inc"
};

static const uint8_t script_digest[] = {
#include "page.js.sha256"
};

static const uint8_t style_digest[] = {
#include "page.css.sha256"
};

static const uint8_t markup[] = {
#include "page.html.inc"
};

void rt_put_base64(struct rt_buffer *out, const void *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *from = bytes;
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t index = at; index < at + 3; index++)
            group = group << 8 | (index < size ? from[index] : 0);
        for (size_t digit = 0; digit < 4; digit++)
            rt_buffer_put_byte(out,
                               (uint8_t)(at + digit <= size ? digits[group >> (18 - 6 * digit) & 63] : '='));
    }
}

static void allow(struct rt_buffer *out, const char *directive, const uint8_t *digest, size_t size)
{
    rt_buffer_printf(out, "; %s 'sha256-", directive);
    rt_put_base64(out, digest, size);
    rt_buffer_put_byte(out, '\'');
}

void rt_document_put_policy(struct rt_buffer *out, bool is_served)
{
    rt_buffer_put_string(out, "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:");
    allow(out, "script-src", script_digest, sizeof script_digest);
    allow(out, "style-src", style_digest, sizeof style_digest);
    rt_buffer_put_string(out, is_served ? "; connect-src 'self'" : "");
}

void rt_document_begin(struct rt_buffer *out, struct rt_text title, bool is_served)
{
    rt_buffer_put_string(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                              "<meta http-equiv=\"Content-Security-Policy\" content=\"");
    rt_document_put_policy(out, is_served);
    /* Without an icon of its own, a browser would ask for one. */
    rt_buffer_put_string(out,
                         "\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                         "<meta name=\"referrer\" content=\"no-referrer\">\n"
                         "<link rel=\"icon\" href=\"data:,\">\n<title>");
    rt_escape_xml(out, title.bytes, title.size);
    rt_buffer_put_string(out, "</title>\n<style>");
    rt_buffer_put(out, style, sizeof style);
    rt_buffer_printf(out, "</style>\n</head>\n<body%s>", is_served ? " data-served" : "");
    rt_buffer_put(out, markup, sizeof markup);
}

void rt_document_end(struct rt_buffer *out)
{
    rt_buffer_put_string(out, "<script>");
    rt_buffer_put(out, script, sizeof script);
    rt_buffer_put_string(out, "</script>\n</body>\n</html>\n");
}
