#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(Error *error, int code, const char *format, ...) {
    va_list arguments;
    Error made; /* An argument may be the message being replaced. */

    if (!error)
        return;

    errno = -code;
    va_start(arguments, format);
    vsnprintf(made.message, sizeof(made.message), format, arguments);
    va_end(arguments);
    *error = made;
}

void error_prefix(Error *error, const char *format, ...) {
    char prefix[sizeof(error->message)];
    va_list arguments;

    if (!error)
        return;

    va_start(arguments, format);
    vsnprintf(prefix, sizeof(prefix), format, arguments);
    va_end(arguments);
    error_format(error, 0, "%s: %s", prefix, error->message);
}
