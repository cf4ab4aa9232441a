#pragma once

/* Messages go to stderr, with control characters escaped, or to the journal when stderr leads
 * there. Any thread may log. */

#include <syslog.h>

#include "common/macro.h"

/* TACHO_DEBUG in the environment turns debug messages on. */
void log_setup(void);

/* `fields` are extra journal fields ("TACHO_RECORDING=always"), ended by nullptr, or nullptr. */
void log_full(int level, const char *const *fields, const char *format, ...) _printf_(3, 4);

#define log_debug(...) log_full(LOG_DEBUG, nullptr, __VA_ARGS__)
#define log_info(...) log_full(LOG_INFO, nullptr, __VA_ARGS__)
#define log_warning(...) log_full(LOG_WARNING, nullptr, __VA_ARGS__)
#define log_error(...) log_full(LOG_ERR, nullptr, __VA_ARGS__)

/* Yields `code`, a negative errno, which "%m" describes. */
#define log_error_errno(code, ...)                                                                 \
    ({                                                                                             \
        int log_code_ = (code);                                                                    \
        errno = -log_code_;                                                                        \
        log_error(__VA_ARGS__);                                                                    \
        log_code_;                                                                                 \
    })
