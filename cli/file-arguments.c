#include "cli/file-arguments.h"

#include <getopt.h>
#include <stdio.h>

#include "analysis/inputs.h"
#include "cli/command.h"
#include "common/strv.h"

int file_arguments_parse(FileArguments *arguments, int argc, char **argv, const char *help,
                         bool with_incidents) {
    static const struct option known[] = {
        {"json", no_argument, nullptr, 'j'},
        {"help", no_argument, nullptr, 'h'},
        {},
    };
    Error error;

    for (int option; (option = getopt_long(argc, argv, ":h", known, nullptr)) >= 0;) {
        if (option == 'h') {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (option != 'j')
            return command_bad_option(option, argv);
        arguments->json = true;
    }
    if (optind == argc)
        return command_misused(argv[0], "name a file, a folder, or - for standard input");
    if (inputs_expand(argv + optind, argc - optind, with_incidents, &arguments->paths, &error) < 0)
        return command_fail(&error);
    return -1;
}

void file_arguments_done(FileArguments *arguments) {
    strv_free(arguments->paths);
}
