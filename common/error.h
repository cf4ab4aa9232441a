#pragma once

#include "common/macro.h"

/* One line for a person, naming the cause and the fix. The function that knows both fills it in;
 * the command or the daemon shows it once. A nullptr Error discards the text. */
typedef struct Error {
    char message[1024];
} Error;

void error_format(Error *error, int code, const char *format, ...) _printf_(3, 4);
void error_prefix(Error *error, const char *format, ...) _printf_(2, 3);

/* Yields `code`, a negative errno, which "%m" describes. */
#define error_set(error, code, ...)                                                                \
    ({                                                                                             \
        int error_code_ = (code);                                                                  \
        error_format((error), error_code_, __VA_ARGS__);                                           \
        error_code_;                                                                               \
    })

/* The same for the system call that just failed. */
#define error_set_errno(error, ...) error_set(error, negative_errno(), __VA_ARGS__)
