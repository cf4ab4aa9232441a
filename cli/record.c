#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "cli/command.h"
#include "cli/destination.h"
#include "cli/sampling-options.h"
#include "cli/terminal.h"
#include "cli/workload.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/log.h"
#include "common/strv.h"
#include "daemon/recorder/recorder.h"

#define PROGRESS_INTERVAL (250 * NSEC_PER_MSEC)

typedef struct RecordRun {
    SamplingOptions options;
    Destination destination;
    uint64_t duration;
    char **command, **command_line;

    Workload workload;

    sd_event *loop;
    Recorder *recorder;
    Recording *recording;
    uint64_t started;
    bool failed;
    Error error; /* the first failure, or one that a second attempt got over */
} RecordRun;

static void print_help(void) {
    puts("Usage: tacho record [SAMPLING] -o FILE (-d TIME | -- COMMAND...)\n\n"
         "Makes one recording, with no daemon. With a command, it records that command and its\n"
         "children, unless -a, -p, -G or --unit chooses something else to record while it runs.\n"
         "With -p and neither, it lasts until those processes exit. Ctrl-C ends early and keeps\n"
         "the file.\n\n"
         "  -o, --output FILE           The file to write; - for standard output\n"
         "  -d, --duration TIME         How long to record: 500ms, 10s, 1h 30min\n"
         "      --json                  Print a summary as JSON\n");
    sampling_options_help();
    puts("\nExamples:\n"
         "  tacho record -d 10s -o host.perf.data\n"
         "  tacho record -o build.perf.data -- make -j8");
}

/* Returns an exit status, or -1 to go on. */
static int record_parse(RecordRun *run, int argc, char **argv) {
    static const struct option own[] = {
        {"output", required_argument, nullptr, 'o'},
        {"duration", required_argument, nullptr, 'd'},
        {"json", no_argument, nullptr, 'j'},
        {"help", no_argument, nullptr, 'h'},
        {},
    };

    strv_append(&run->command_line, "tacho");
    STRV_FOREACH(word, argv)
        strv_append(&run->command_line, *word);

    for (int c; (c = sampling_getopt(&run->options, argc, argv, "+o:d:h", own)) >= 0;)
        switch (c) {
        case 'o':
            run->destination.path = optarg;
            break;
        case 'd':
            if (!duration_parse(argv[0], optarg, &run->duration))
                return EXIT_USAGE;
            break;
        case 'j':
            run->destination.json = true;
            break;
        case 'h':
            print_help();
            return EXIT_SUCCESS;
        default:
            return EXIT_USAGE;
        }

    run->command = optind < argc ? argv + optind : nullptr;
    bool until_exit = !run->command && !run->duration && run->options.sampling.n_pids > 0;
    if (!run->command == !run->duration && !until_exit)
        return command_misused(argv[0], "give either -d TIME or a command to run");
    return destination_check(&run->destination, argv[0]);
}

static int sink_open(void *userdata, uint64_t start_wall, Error *error) {
    return ((const RecordRun *)userdata)->destination.journal_fd;
}

/* The journal is finished once the recording has stopped, and only if all went well. */
static int sink_close(void *userdata, int journal_fd, Error *error) {
    return 0;
}

static void record_stop(RecordRun *run) {
    if (run->recording)
        recording_stop(run->recording);
}

static void on_news(void *userdata, RecordingNews news, const char *message) {
    RecordRun *run = userdata;

    if (message && !TAKE_VALUE(run->failed, true))
        error_format(&run->error, 0, "%s", message);

    if (news == RECORDING_STOPPED) {
        run->recording = nullptr;
        sd_event_exit(run->loop, 0);
    } else if (message || news == RECORDING_TARGET_GONE)
        record_stop(run);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    RecordRun *run = userdata;

    if (info->ssi_signo != SIGCHLD || workload_reap(&run->workload))
        record_stop(run);
    return 0;
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata) {
    record_stop(userdata);
    return 0;
}

static int on_progress(sd_event_source *source, uint64_t usec, void *userdata) {
    const RecordRun *run = userdata;
    RecordingStatus status;

    recording_status(run->recording, &status);
    progress_show("recording: %.0f of %.0f s, %" PRIu64 " samples",
                  (double)(clock_now() - run->started) / NSEC_PER_SEC,
                  (double)run->duration / NSEC_PER_SEC, status.samples);
    sd_event_source_set_time(source, usec + PROGRESS_INTERVAL / NSEC_PER_USEC);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int record_watch_signals(RecordRun *run) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};

    int r = sd_event_new(&run->loop);
    for (size_t i = 0; i < ELEMENTSOF(signals) && r >= 0; i++) {
        struct sigaction action;

        /* nohup has asked for this one to be ignored. */
        if (signals[i] == SIGHUP && sigaction(SIGHUP, nullptr, &action) == 0 &&
            action.sa_handler == SIG_IGN)
            continue;
        r = sd_event_add_signal(run->loop, nullptr, signals[i] | SD_EVENT_SIGNAL_PROCMASK,
                                on_signal, run);
    }
    return r;
}

static int record_watch_time(RecordRun *run, Error *error) {
    uint64_t usec = run->started / NSEC_PER_USEC;

    int r = sd_event_add_time(run->loop, nullptr, CLOCK_MONOTONIC,
                              usec + run->duration / NSEC_PER_USEC, 1, on_deadline, run);
    if (r >= 0 && isatty(STDERR_FILENO))
        r = sd_event_add_time(run->loop, nullptr, CLOCK_MONOTONIC, usec, 1, on_progress, run);
    return r < 0 ? error_set(error, r, "cannot set a timer: %m") : 0;
}

static int record_start(RecordRun *run, Error *error) {
    const Sampling *sampling = &run->options.sampling;
    bool has_target =
        run->options.whole_host || sampling->n_pids > 0 || sampling->cgroup || sampling->unit;
    RecordingRequest request = {
        .sampling = sampling,
        .command_line = run->command_line,
        .command = has_target ? 0 : run->workload.pid,
        .sink = {sink_open, sink_close},
        .notify = on_news,
        .userdata = run,
    };
    RecordingStatus status;

    run->recorder = recorder_new(run->loop);
    int r = recording_start(run->recorder, &request, &run->recording, error);
    if (r < 0)
        return r;
    run->started = clock_now();

    if (run->command)
        r = workload_release(&run->workload, error);
    else if (run->duration > 0)
        r = record_watch_time(run, error);
    if (r < 0)
        return r;

    recording_status(run->recording, &status);
    STRV_FOREACH(line, status.fallbacks)
        log_info("%s", *line);
    return 0;
}

static int record_run(RecordRun *run) {
    Error *error = &run->error;

    int r = run->command ? workload_prepare(&run->workload, run->command,
                                            streq(run->destination.path, "-"), error)
                         : 0;
    if (r >= 0)
        r = destination_open(&run->destination, error);
    if (r < 0)
        return r;

    io_raise_open_limit();
    r = record_watch_signals(run);
    if (r < 0)
        return error_set(error, r, "cannot set up the event loop: %m; check 'ulimit -n'");

    int started = record_start(run, error);
    run->failed |= started < 0;
    if (started < 0)
        record_stop(run);
    if (run->recording)
        sd_event_loop(run->loop);
    progress_clear();
    if (started < 0)
        return started;

    r = run->failed ? -EIO
                    : destination_finish(&run->destination, run->options.sampling.compress, error);
    if (r < 0)
        destination_keep_journal(&run->destination, error);
    return r;
}

static void record_run_done(RecordRun *run) {
    recorder_free(run->recorder);
    sd_event_unref(run->loop);
    destination_done(&run->destination);
    workload_done(&run->workload);
    strv_free(run->command_line);
    sampling_options_done(&run->options);
}

int command_record(int argc, char **argv) {
    _cleanup_(record_run_done) RecordRun run = {.destination = DESTINATION_INIT};

    int status = record_parse(&run, argc, argv);
    if (status >= 0)
        return status;
    if (record_run(&run) < 0)
        return command_fail(&run.error);

    destination_report(&run.destination, &run.options.sampling);
    return EXIT_SUCCESS;
}
