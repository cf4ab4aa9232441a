#include <stdio.h>

#include "cli/analysis-options.h"
#include "cli/command.h"
#include "cli/report-text.h"
#include "cli/terminal.h"
#include "common/log.h"
#include "common/number.h"
#include "common/text.h"

#define CALLERS_DEPTH_DEFAULT 6
#define CALLERS_DEPTH_MAX 128

enum {
    OPTION_JSON = OPTION_OWN,
    OPTION_CALLERS,
    OPTION_DEPTH
};

static int print_help(void) {
    puts(
        "Usage: tacho report [OPTION...] FILE...\n\n"
        "Shows where the time went. A FILE may be a folder of recordings, or - for standard "
        "input.\n"
        "SELF is the cost of a function's own code, and TOTAL includes what it calls.\n\n"
        "  -b, --by KEY,...            group by these, each within the one before: function\n"
        "                              (the default), binary, host, recording, label:NAME, unit,\n"
        "                              container, cgroup, process, pid, thread, tid, cpu, socket,\n"
        "                              state, time or time:INTERVAL\n"
        "      --callers FUNCTION      show who calls it\n"
        "      --depth N               levels of callers (6)\n"
        "  -s, --sort self|total       order of the rows (self)\n"
        "  -n, --limit N               rows to show, or 0 for all (25; all with --json)\n"
        "      --json                  print JSON");
    analysis_options_help();
    puts("\nExamples:\n"
         "  tacho report --since 03:10 --until 03:15 --by unit,function /var/lib/tacho\n"
         "  tacho report --callers malloc --process nginx now.perf.data\n"
         "  tacho report --by function,host fleet/");
    return EXIT_SUCCESS;
}

static void options_complete(ReportOptions *options, const Scan *scan) {
    if (options->callers_of)
        options->order = ORDER_TOTAL;
    else if (options->keys.count == 0)
        options->keys = (KeyList){.keys = {{.kind = KEY_FUNCTION}}, .count = 1};
    key_list_default_intervals(&options->keys, scan->paths[1]);
}

static bool has_rows(const json_t *report) {
    json_t *event;
    size_t i;

    json_array_foreach(json_object_get(report, "events"), i, event)
        if (json_array_size(json_object_get(event, "rows")) > 0)
            return true;
    return false;
}

static int run_report(Scan *scan, ReportOptions *options, bool json) {
    _cleanup_json_ json_t *report = nullptr;
    Error error;

    options_complete(options, scan);
    if (report_make(scan, options, &report, &error) < 0)
        return command_fail(&error);

    /* An idle host has no samples, and that is an answer. */
    if (scan_require_samples(scan, &error) < 0)
        log_warning("%s", error.message);
    else if (!has_rows(report))
        log_warning("no stack has a function '%s'; '*' matches any part of a name",
                    options->callers_of);

    if (json)
        print_json(report);
    else if (has_rows(report))
        report_print(report, options->callers_of);
    return EXIT_SUCCESS;
}

int command_report(int argc, char **argv) {
    static const struct option own[] = {
        {"by", required_argument, nullptr, 'b'},
        {"callers", required_argument, nullptr, OPTION_CALLERS},
        {"depth", required_argument, nullptr, OPTION_DEPTH},
        {"sort", required_argument, nullptr, 's'},
        {"limit", required_argument, nullptr, 'n'},
        {"json", no_argument, nullptr, OPTION_JSON},
        {"help", no_argument, nullptr, 'h'},
        {},
    };
    _cleanup_(analysis_done) Analysis analysis = {};
    ReportOptions options = {.limit = LIMIT_UNSET};
    int depth = CALLERS_DEPTH_DEFAULT;
    bool json = false;
    Error error;

    for (int option; (option = analysis_getopt(&analysis, argc, argv, "b:s:n:h", own)) >= 0;) {
        if (option == 'h')
            return print_help();
        if (option == '?' || report_options_take(&options, argv[0], option) != EXIT_SUCCESS)
            return EXIT_USAGE;
        if (option == OPTION_DEPTH &&
            (number_parse_int(optarg, &depth) < 0 || depth < 1 || depth > CALLERS_DEPTH_MAX))
            return command_misused(argv[0], "--depth takes 1 to %d", CALLERS_DEPTH_MAX);
        if (option == OPTION_CALLERS)
            options.callers_of = optarg;
        json |= option == OPTION_JSON;
    }
    if (optind == argc)
        return command_misused(argv[0], "name a file or a folder of recordings");
    if (options.callers_of && options.keys.count > 0)
        return command_misused(argv[0], "give --callers or --by; --function goes with --by");

    options.callers_depth = depth;
    report_options_default_limit(&options, json);
    if (analysis_add_scan(&analysis, argv + optind, argc - optind, &error) < 0)
        return command_fail(&error);
    return run_report(analysis.scans, &options, json);
}
