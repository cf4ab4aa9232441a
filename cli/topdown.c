#include <signal.h>
#include <stdio.h>

#include "analysis/inputs.h"
#include "analysis/topdown.h"
#include "cli/command.h"
#include "cli/sampling-options.h"
#include "cli/terminal.h"
#include "cli/topdown-text.h"
#include "collectors/topdown/topdown-meter.h"
#include "collectors/topdown/topdown-scope.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/timespan.h"
#include "config/value.h"

#define INTERVAL_MIN (10 * NSEC_PER_MSEC)

typedef struct Arguments {
    SamplingOptions sampling;
    TopdownOptions options;
    uint64_t duration;
    bool json;
    const char *since, *until;
} Arguments;

static void arguments_done(Arguments *arguments) {
    sampling_options_done(&arguments->sampling);
}

static void print_help(void) {
    puts("Usage: tacho topdown [OPTION...] (-d TIME | FILE...)\n\n"
         "Shows whether the CPUs are frontend bound, backend bound, mis-speculating or retiring:\n"
         "now, or in files recorded with --topdown. A folder stands for the files below it.\n\n"
         "      --by WHAT               Also by interval, socket, die or core (always by pmu)\n"
         "  -I, --interval TIME         By intervals of this length\n"
         "      --since WHEN            Only readings of the files from then on\n"
         "      --until WHEN            Only readings of the files up to then\n"
         "      --json                  Print JSON\n\n"
         "Live:\n"
         "  -d, --duration TIME         Count for this long; Ctrl-C ends early\n"
         "  -a, --all-cpus              The whole host (the default)\n"
         "  -p, --pid PID,...           Only these processes\n"
         "  -C, --cpu CPUS              Only these CPUs\n"
         "  -G, --cgroup PATH           Only this cgroup\n"
         "      --unit NAME             Only this systemd unit\n"
         "      --topdown=HOW           Force kernel-events or json-metrics\n"
         "  -M, --metric NAME,...       Also count these metrics or groups\n"
         "      --metric-tables DIR     A pmu-events folder in place of the built-in tables\n\n"
         "Examples:\n"
         "  tacho topdown -d 5s --unit postgresql\n"
         "  tacho topdown --since 1h --interval 5min /var/lib/tacho/always");
}

enum {
    OPTION_BY = 256,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_JSON,
};

static int parse_span(uint64_t *ret, Error *error) {
    int r = timespan_parse(optarg, ret, error);

    if (r >= 0 && *ret < INTERVAL_MIN)
        return error_set(error, -EINVAL, "'%s' is too short a time; the least is 10ms", optarg);
    return r;
}

static int take_option(Arguments *arguments, int option, Error *error) {
    TopdownOptions *options = &arguments->options;
    int r;

    switch (option) {
    case 'd':
        return parse_span(&arguments->duration, error);
    case 'I':
        return parse_span(&options->interval, error);
    case OPTION_SINCE:
        arguments->since = optarg;
        return 0;
    case OPTION_UNTIL:
        arguments->until = optarg;
        return 0;
    case OPTION_BY:
        r = value_parse_choice(optarg, topdown_by_names, error);
        options->by = MAX(r, 0);
        return r;
    default:
        arguments->json = true;
        return 0;
    }
}

static int check_arguments(Arguments *arguments, bool has_files, Error *error) {
    const Sampling *sampling = &arguments->sampling.sampling;
    TopdownOptions *options = &arguments->options;

    if (has_files == (arguments->duration > 0))
        return error_set(error, -EINVAL, "give either -d TIME or files");
    if (has_files && arguments->sampling.settings)
        return error_set(error, -EINVAL, "what to count is chosen when recording, or with -d");
    if (!has_files && (arguments->since || arguments->until))
        return error_set(error, -EINVAL, "--since and --until are for files");
    if (sampling->events || sampling->frequency || sampling->period || sampling->off_cpu)
        return error_set(error, -EINVAL, "nothing is sampled here; use 'tacho record --topdown'");
    if (options->interval > 0 && options->by > TOPDOWN_BY_INTERVAL)
        return error_set(error, -EINVAL, "give --interval or --by %s, not both",
                         topdown_by_names[options->by]);

    if (options->interval > 0)
        options->by = TOPDOWN_BY_INTERVAL;
    return timestamp_parse_range(arguments->since, arguments->until, clock_wall(),
                                 &options->since_wall, &options->until_wall, error);
}

/* Returns false if a signal came first. */
static bool sleep_until(uint64_t time, const sigset_t *signals) {
    for (uint64_t now; (now = clock_now()) < time;) {
        struct timespec left = {(time_t)((time - now) / NSEC_PER_SEC),
                                (long)((time - now) % NSEC_PER_SEC)};

        if (sigtimedwait(signals, nullptr, &left) > 0)
            return false;
    }
    return true;
}

static void count_for(TopdownMeter *meter, const Arguments *arguments, Buffer *notes) {
    uint64_t step = MIN(arguments->options.interval ?: NSEC_PER_SEC, NSEC_PER_SEC);
    uint64_t start = clock_now(), elapsed = 0;
    sigset_t signals, before;
    char left[TIME_TEXT_MAX];

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &before);

    for (bool last = false; !last;) {
        progress_show("Counting, %s left", timespan_format(arguments->duration - elapsed, left));
        elapsed += MIN(step, arguments->duration - elapsed);
        last = !sleep_until(start + elapsed, &signals) || elapsed == arguments->duration;
        topdown_meter_put_reading(meter, clock_now(),
                                  last || arguments->options.by == TOPDOWN_BY_INTERVAL, notes);
    }
    progress_clear();
    sigprocmask(SIG_SETMASK, &before, nullptr);
}

static int measure(const Arguments *arguments, TopdownSummary *summary, Error *error) {
    const PerfHeader header = {.reference_wall = clock_wall(), .reference_time = clock_now()};
    const Sampling *sampling = &arguments->sampling.sampling;
    _cleanup_(topdown_meter_freep) TopdownMeter *meter = nullptr;
    _cleanup_(buffer_done) Buffer notes = {};

    io_raise_open_limit();
    int r = topdown_scope_check(sampling, error);
    if (r >= 0)
        r = topdown_meter_new(sampling, nullptr, 0, &meter, error);
    if (r >= 0)
        r = topdown_meter_wait(meter, error);
    if (r < 0)
        return r;

    topdown_meter_put_plan(meter, &notes);
    if (r > 0)
        count_for(meter, arguments, &notes);
    return topdown_summary_add(summary, &header, &notes, error);
}

static int read_file(void *summary, const char *path, Reader *reader, Error *error) {
    int r = topdown_summary_add(summary, reader_header(reader), reader_notes(reader), error);
    if (r < 0)
        error_prefix(error, "%s", path);
    return r;
}

static int read_files(char *const *names, size_t n, const TopdownOptions *options,
                      TopdownSummary *summary, Error *error) {
    _cleanup_(strv_freep) char **paths = nullptr;

    int r = inputs_expand(names, n, false, &paths, error);
    if (r < 0)
        return r;
    return inputs_visit(paths, options->since_wall, options->until_wall, read_file, summary, error);
}

/* A metric of a group may fail alone, but someone who gets none of theirs must be able to tell. */
static bool has_working_metric(const json_t *pmus) {
    const char *name;
    json_t *pmu, *metric;
    size_t i;

    json_array_foreach(pmus, i, pmu)
        json_object_foreach(json_object_get(pmu, "metrics"), name, metric)
            if (!json_object_get(metric, "failure"))
                return true;
    return false;
}

/* "Unavailable" is an answer too. */
static bool has_answer(const json_t *pmus) {
    json_t *pmu;
    size_t i;

    json_array_foreach(pmus, i, pmu)
        if (json_object_get(pmu, "end") ||
            streq(json_string_value(json_object_get(pmu, "mechanism")), "unavailable"))
            return true;
    return false;
}

static int run(const Arguments *arguments, char *const *files, size_t n_files, Error *error) {
    TopdownOptions options = arguments->options;

    /* Live readings are taken at the interval itself, and would straddle those of the clock. */
    if (n_files == 0 && options.interval <= NSEC_PER_SEC)
        options.interval = 0;

    _cleanup_(topdown_summary_freep) TopdownSummary *summary = topdown_summary_new(&options);
    int r = n_files > 0 ? read_files(files, n_files, &options, summary, error)
                        : measure(arguments, summary, error);
    if (r < 0)
        return r;

    _cleanup_json_ json_t *json = topdown_summary_to_json(summary);
    const json_t *pmus = json_object_get(json, "pmus");
    if (!has_answer(pmus) && (options.since_wall || options.until_wall))
        return error_set(error, -ENODATA,
                         "no topdown readings of that time; 'tacho info' shows what files cover");
    if (!has_answer(pmus) && n_files > 0)
        return error_set(error, -ENODATA,
                         "no topdown readings in %s; record with --topdown or Topdown=auto",
                         n_files == 1 ? files[0] : "these files");

    (arguments->json ? print_json : topdown_print)(json);
    if (arguments->sampling.sampling.metrics && !has_working_metric(pmus))
        return error_set(error, -ENOENT, "none of the metrics asked for can be measured here");
    return 0;
}

int command_topdown(int argc, char **argv) {
    static const struct option options[] = {
        {"by", required_argument, nullptr, OPTION_BY},
        {"duration", required_argument, nullptr, 'd'},
        {"help", no_argument, nullptr, 'h'},
        {"interval", required_argument, nullptr, 'I'},
        {"json", no_argument, nullptr, OPTION_JSON},
        {"since", required_argument, nullptr, OPTION_SINCE},
        {"until", required_argument, nullptr, OPTION_UNTIL},
        {},
    };
    _cleanup_(arguments_done) Arguments arguments = {};
    Error error;

    for (int c; (c = sampling_getopt(&arguments.sampling, argc, argv, "d:hI:", options)) >= 0;) {
        if (c == OPTION_MISUSED)
            return EXIT_USAGE;
        if (c == 'h') {
            print_help();
            return EXIT_SUCCESS;
        }
        if (take_option(&arguments, c, &error) < 0)
            return command_misused(argv[0], "%s", error.message);
    }
    if (check_arguments(&arguments, optind < argc, &error) < 0)
        return command_misused(argv[0], "%s", error.message);

    return run(&arguments, argv + optind, argc - optind, &error) < 0 ? command_fail(&error)
                                                                     : EXIT_SUCCESS;
}
