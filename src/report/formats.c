#include "report_view.h"

#include <strings.h>

static const report_format formats[] = {
    {"text", "the verdict, what to do, and a compact matrix", report_text},
    {"json", "the same for scripts", report_json},
    {NULL, NULL, NULL},
};

const report_format *report_formats(void) {
    return formats;
}

const report_format *report_find(const char *name) {
    for (const report_format *format = formats; format->name; format++)
        if (strcasecmp(format->name, name) == 0)
            return format;
    return NULL;
}

void report_write(const report_format *format, const report_input *input, FILE *out) {
    report_view view = view_new(input);
    format->write(&view, out);
    view_free(&view);
}
