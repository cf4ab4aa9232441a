#include "cli/analysis-options.h"

#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <sys/stat.h>

#include "analysis/inputs.h"
#include "analysis/symbol-search.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "collectors/binaries/kernel.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/sysroot.h"
#include "common/timespan.h"
#include "config/value.h"

enum {
    OPTION_FILTER = 0x100, /* plus a KeyKind */
    OPTION_SINCE = 0x200,
    OPTION_UNTIL,
    OPTION_DEBUG_DIR,
};

static const struct Flag {
    const char *name, *value;
    int option;
    const char *help;
} flags[] = {
    {"event", "NAME", 'e', "one event, or on-cpu, off-cpu or wall"},
    {"since", "WHEN", OPTION_SINCE, "from a time: 5min (ago), 03:12, 2027-01-02T03:12:00Z"},
    {"until", "WHEN", OPTION_UNTIL, "up to a time"},
    {"host", "NAME", OPTION_FILTER + KEY_HOST, "this host"},
    {"recording", "NAME", OPTION_FILTER + KEY_RECORDING, "this recording of the daemon's"},
    {"label", "KEY=VALUE", OPTION_FILTER + KEY_LABEL, "samples with this label"},
    {"unit", "NAME", OPTION_FILTER + KEY_UNIT, "this systemd unit or slice"},
    {"container", "ID", OPTION_FILTER + KEY_CONTAINER, "the container whose id starts so"},
    {"cgroup", "PATH", OPTION_FILTER + KEY_CGROUP, "this cgroup and those below it"},
    {"process", "NAME|PID", OPTION_FILTER + KEY_PROCESS, "this process"},
    {"thread", "NAME|TID", OPTION_FILTER + KEY_THREAD, "this thread"},
    {"cpu", "LIST", OPTION_FILTER + KEY_CPU, "these CPUs: 0-3,8"},
    {"socket", "LIST", OPTION_FILTER + KEY_SOCKET, "these CPU sockets"},
    {"state", "STATE", OPTION_FILTER + KEY_STATE, "running, sleeping or runnable"},
    {"binary", "NAME", OPTION_FILTER + KEY_BINARY, "samples in this binary itself"},
    {"function", "NAME", OPTION_FILTER + KEY_FUNCTION, "stacks that pass through this function"},
    {"debug-dir", "DIR", OPTION_DEBUG_DIR, "also look here for missing names, by build id"},
};

void analysis_options_help(void) {
    puts("\nWhich samples (names take * and ?; repeat a filter for any of several):");
    for (const struct Flag *flag = flags; flag < flags + ELEMENTSOF(flags); flag++) {
        _cleanup_free_ char *usage =
            xasprintf("%s --%s %s", flag->option == 'e' ? "-e," : "   ", flag->name, flag->value);

        printf("%s  %-27s %s\n", flag->option == OPTION_DEBUG_DIR ? "\nSymbols:\n" : "", usage,
               flag->help);
    }
}

void analysis_done(Analysis *analysis) {
    for (size_t i = 0; i < analysis->n_scans; i++) {
        strv_free((char **)analysis->scans[i].paths);
        scan_done(&analysis->scans[i]);
    }
    namer_free(analysis->namer);
    symbol_search_free(analysis->search);
    strv_free(analysis->debug_folders);
    selection_done(&analysis->selection);
}

static int analysis_take(Analysis *analysis, int option, const char *value, Error *error) {
    Selection *selection = &analysis->selection;
    struct stat st;

    switch (option) {
    case 'e':
        if (selection->event)
            return error_set(error, -EINVAL, "give one event; * matches several");
        selection->event = value;
        return 0;
    case OPTION_SINCE:
        analysis->since = value;
        return 0;
    case OPTION_UNTIL:
        analysis->until = value;
        return 0;
    case OPTION_DEBUG_DIR:
        if (stat(value, &st) < 0 || !S_ISDIR(st.st_mode))
            return error_set(error, -ENOTDIR, "'%s' is not a folder", value);
        strv_append(&analysis->debug_folders, value);
        return 0;
    default:
        return selection_add(selection, option - OPTION_FILTER, value, error);
    }
}

static struct option *options_join(const struct option *own) {
    struct option *all = nullptr;
    size_t n = 0;

    for (; own->name; own++)
        *ARRAY_APPEND(all, n) = *own;
    for (const struct Flag *flag = flags; flag < flags + ELEMENTSOF(flags); flag++)
        *ARRAY_APPEND(all, n) =
            (struct option){flag->name, required_argument, nullptr, flag->option};
    (void)ARRAY_APPEND(all, n);
    return all;
}

int analysis_getopt(Analysis *analysis, int argc, char **argv, const char *letters,
                    const struct option *own) {
    _cleanup_free_ char *all_letters = xasprintf(":e:%s", letters);
    _cleanup_free_ struct option *all = options_join(own);
    Selection *selection = &analysis->selection;
    Error error;

    for (int option; (option = getopt_long(argc, argv, all_letters, all, nullptr)) >= 0;) {
        const struct Flag *flag = flags;

        if (option == '?' || option == ':') {
            command_bad_option(option, argv);
            return '?';
        }
        while (flag < flags + ELEMENTSOF(flags) && flag->option != option)
            flag++;
        if (flag == flags + ELEMENTSOF(flags))
            return option;
        if (analysis_take(analysis, option, optarg, &error) < 0) {
            command_misused(argv[0], "--%s: %s", flag->name, error.message);
            return '?';
        }
    }

    if (timestamp_parse_range(analysis->since, analysis->until, clock_wall(),
                              &selection->since_wall, &selection->until_wall, &error) < 0) {
        command_misused(argv[0], "%s", error.message);
        return '?';
    }
    return -1;
}

static void show_progress(size_t done, size_t total) {
    if (done > 0 && done < total)
        progress_show("read %zu of %zu files", done, total);
    else
        progress_clear();
}

static FILE *open_live_kallsyms(const BuildId *id) {
    _cleanup_(kernel_code_freep) KernelCode *kernel = kernel_code_new();

    /* Old files pad every id to the full length. */
    if (memcmp(kernel_code_image(kernel)->build_id.bytes, id->bytes, sizeof(id->bytes)) != 0)
        return nullptr;
    return fdopen(sysroot_open(O_RDONLY, "/proc/kallsyms"), "r");
}

int analysis_add_scan(Analysis *analysis, char *const *arguments, size_t n, Error *error) {
    char **paths;

    int r = inputs_expand(arguments, n, false, &paths, error);
    if (r < 0)
        return r;

    if (!analysis->namer) {
        /* So that '?' stands for a character, and not for a byte. */
        setlocale(LC_CTYPE, "C.UTF-8");
        analysis->search = symbol_search_new(analysis->debug_folders, open_live_kallsyms);
        analysis->namer = namer_new(analysis->search);
    }
    assert(analysis->n_scans < ELEMENTSOF(analysis->scans));
    analysis->scans[analysis->n_scans++] =
        (Scan){paths, &analysis->selection, analysis->namer, .progress = show_progress};
    return 0;
}

int report_options_take(ReportOptions *options, const char *command, int option) {
    static const char *const orders[] = {[ORDER_SELF] = "self", [ORDER_TOTAL] = "total", nullptr};
    uint64_t limit;
    Error error;

    if (option == 'b' && key_list_parse(&options->keys, optarg, &error) < 0)
        return command_misused(command, "--by: %s", error.message);
    if (option == 's') {
        int order = value_parse_choice(optarg, orders, &error);
        if (order < 0)
            return command_misused(command, "--sort: %s", error.message);
        options->order = order;
    }
    if (option == 'n') {
        if (number_parse_u64(optarg, 10, &limit) < 0 || limit > INT32_MAX)
            return command_misused(command, "--limit takes a number of rows, or 0 for all");
        options->limit = limit;
    }
    return EXIT_SUCCESS;
}

void report_options_default_limit(ReportOptions *options, bool json) {
    if (options->limit == LIMIT_UNSET)
        options->limit = json ? 0 : 25;
}
