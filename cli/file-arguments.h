#pragma once

/* The command line of a command that takes files and --json, and nothing else. */

#include "common/macro.h"

typedef struct FileArguments {
    char **paths;
    bool json;
} FileArguments;

/* Returns -1 to go on, or else the exit status. `with_incidents` is as for inputs_expand(). */
int file_arguments_parse(FileArguments *arguments, int argc, char **argv, const char *help,
                         bool with_incidents);
void file_arguments_done(FileArguments *arguments);
