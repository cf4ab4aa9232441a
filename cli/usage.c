#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

#include "cli/command.h"
#include "common/log.h"

int command_fail(const Error *error) {
    log_error("%s", error->message);
    return EXIT_FAILURE;
}

int command_misused(const char *command, const char *format, ...) {
    va_list arguments;
    Error error;

    va_start(arguments, format);
    vsnprintf(error.message, sizeof(error.message), format, arguments);
    va_end(arguments);

    log_error("%s (see 'tacho %s --help')", error.message, command);
    return EXIT_USAGE;
}

int command_bad_option(int option, char **argv) {
    if (option == ':')
        return command_misused(argv[0], "%s needs a value", argv[optind - 1]);
    if (optopt > 0 && optopt <= UINT8_MAX && !startswith(argv[optind - 1], "--"))
        return command_misused(argv[0], "unknown option -%c", optopt);
    return command_misused(argv[0], "unknown option %s", argv[optind - 1]);
}
