#include <stdio.h>

#include "cli/analysis-options.h"
#include "cli/command.h"
#include "cli/report-text.h"
#include "cli/terminal.h"
#include "common/text.h"

static int print_help(void) {
    puts(
        "Usage: tacho diff [OPTION...] BEFORE AFTER\n\n"
        "Shows what grew and what shrank, in percentage points of each side's whole, so the two\n"
        "may differ in length and rate. Each side is a file or a folder of recordings.\n\n"
        "  -b, --by KEY                compare these: function (the default), binary, host, unit,\n"
        "                              container, process, thread, label:NAME...\n"
        "  -s, --sort self|total       compare own cost, or with what is called (self)\n"
        "  -n, --limit N               rows to show, or 0 for all (25; all with --json)\n"
        "      --json                  print JSON");
    analysis_options_help();
    puts("\nExample:\n"
         "  tacho diff --unit api.service monday/ tuesday/");
    return EXIT_SUCCESS;
}

int command_diff(int argc, char **argv) {
    static const struct option own[] = {
        {"by", required_argument, nullptr, 'b'},    {"sort", required_argument, nullptr, 's'},
        {"limit", required_argument, nullptr, 'n'}, {"json", no_argument, nullptr, OPTION_OWN},
        {"help", no_argument, nullptr, 'h'},        {},
    };
    _cleanup_(analysis_done) Analysis analysis = {};
    _cleanup_json_ json_t *diff = nullptr;
    ReportOptions options = {.limit = LIMIT_UNSET};
    bool json = false;
    Error error;

    for (int option; (option = analysis_getopt(&analysis, argc, argv, "b:s:n:h", own)) >= 0;) {
        if (option == 'h')
            return print_help();
        if (option == '?' || report_options_take(&options, argv[0], option) != EXIT_SUCCESS)
            return EXIT_USAGE;
        json |= option == OPTION_OWN;
    }
    if (argc - optind != 2)
        return command_misused(argv[0], "name two files or folders: BEFORE and AFTER");
    if (streq(argv[optind], "-") && streq(argv[optind + 1], "-"))
        return command_misused(argv[0], "only one side can be standard input");
    if (options.keys.count > 1 || options.keys.keys[0].kind == KEY_TIME)
        return command_misused(argv[0], "--by takes one key here, and not time");

    report_options_default_limit(&options, json);
    if (analysis_add_scan(&analysis, argv + optind, 1, &error) < 0 ||
        analysis_add_scan(&analysis, argv + optind + 1, 1, &error) < 0 ||
        diff_make(&analysis.scans[0], &analysis.scans[1], &options, &diff, &error) < 0)
        return command_fail(&error);

    if (json)
        print_json(diff);
    else
        diff_print(diff);
    return EXIT_SUCCESS;
}
