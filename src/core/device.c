#include "culprit/backend.h"

#include <stdarg.h>
#include <stdio.h>

void device_record_failure(culprit_device *device, culprit_cause cause, int code,
                           const char *format, ...) {
    device_failure *failure = &device->failure;
    if (failure->cause != CAUSE_NONE)
        return;
    failure->cause = cause;
    failure->code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->text, sizeof failure->text, format, arguments);
    va_end(arguments);
}
