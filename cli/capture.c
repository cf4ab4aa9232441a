#include <inttypes.h>
#include <stdio.h>

#include "cli/client.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/sampling-options.h"
#include "cli/terminal.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/perfdata/summary.h"
#include "common/strv.h"

typedef struct CaptureRun {
    Client client;
    SamplingOptions options;
    Destination destination;
    uint64_t duration;

    uint64_t id; /* 0 until the daemon has begun */
    bool interrupted, stopped;
} CaptureRun;

static void print_help(void) {
    puts("Usage: tacho capture [SAMPLING] -d TIME -o FILE\n\n"
         "Has the daemon record now, beside whatever else it records. Ctrl-C ends early and keeps\n"
         "the file.\n\n"
         "  -o, --output FILE           The file to write; - for standard output\n"
         "  -d, --duration TIME         How long to record: 500ms, 10s, at most "
         "1d\n" CLIENT_OPTIONS_HELP);
    sampling_options_help();
    puts("\nExample:\n"
         "  tacho capture --unit nginx -d 10s -o nginx.perf.data");
}

/* Returns an exit status, or -1 to go on. */
static int capture_parse(CaptureRun *run, int argc, char **argv) {
    static const struct option own[] = {
        {"output", required_argument, nullptr, 'o'},
        {"duration", required_argument, nullptr, 'd'},
        CLIENT_OPTIONS,
        {},
    };

    for (int c; (c = sampling_getopt(&run->options, argc, argv, "o:d:h", own)) >= 0;)
        switch (c) {
        case 'o':
            run->destination.path = optarg;
            break;
        case 'd':
            if (!duration_parse(argv[0], optarg, &run->duration))
                return EXIT_USAGE;
            break;
        case 'h':
            print_help();
            return EXIT_SUCCESS;
        case OPTION_MISUSED:
            return EXIT_USAGE;
        default:
            client_take_option(&run->client, c, argv, nullptr);
        }

    if (optind < argc)
        return command_misused(argv[0], "unexpected '%s'; to run a command, use 'tacho record'",
                               argv[optind]);
    if (run->duration == 0)
        return command_misused(argv[0], "say how long to record with -d TIME");

    run->destination.json = run->client.json;
    return destination_check(&run->destination, argv[0]);
}

static int capture_request(CaptureRun *run, Error *error) {
    json_t *settings = json_array();
    _cleanup_json_ json_t *parameters =
        json_pack("{s:o, s:o}", "duration", json_sprintf("%" PRIu64 "ns", run->duration),
                  "settings", settings);

    STRV_FOREACH(line, run->options.settings)
        json_array_append_new(settings, text_to_json(*line));
    return client_send(&run->client, "Capture", parameters, run->destination.journal_fd, error);
}

static void capture_take_progress(CaptureRun *run, const json_t *progress) {
    const json_t *line;
    size_t i;

    if (run->id == 0)
        json_array_foreach(json_object_get(progress, "fallbacks"), i, line)
            log_info("%s", json_string_value(line) ?: "");

    run->id = reply_count(progress, "id");
    progress_show("capturing: %.0f of %.0f s, %" PRIu64 " samples",
                  reply_number(progress, "seconds"), (double)run->duration / NSEC_PER_SEC,
                  reply_count(progress, "samples"));
}

/* The first connection is busy with the capture, and takes no other call. */
static int capture_stop(CaptureRun *run, Error *error) {
    _cleanup_(client_done) Client second = CLIENT_INIT;
    _cleanup_json_ json_t *parameters = json_pack("{s:I}", "id", (json_int_t)run->id);
    _cleanup_json_ json_t *reply = nullptr;

    second.socket = run->client.socket;
    int r = client_call(&second, "StopCapture", parameters, &reply, error);

    /* A refusal may just mean that it has ended anyway; if not, the next progress brings a retry.
     */
    run->stopped = r >= 0;
    return r == -EREMOTEIO || r == -EINTR ? 0 : r;
}

static int capture_follow(CaptureRun *run, Error *error) {
    for (;;) {
        _cleanup_json_ json_t *reply = nullptr;

        int r = client_receive(&run->client, &reply, error);
        if (r == -EINTR)
            run->interrupted = true;
        else if (r > 0)
            capture_take_progress(run, json_object_get(reply, "progress"));
        else if (r == 0 && *reply_text(reply, "problem"))
            return error_set(error, -EIO, "%s", reply_text(reply, "problem"));
        else
            return r;

        if (run->interrupted && run->id > 0 && !run->stopped && (r = capture_stop(run, error)) < 0)
            return r;
    }
}

static int capture_run(CaptureRun *run, Error *error) {
    Destination *destination = &run->destination;
    PerfSummary summary;

    int r = destination_open(destination, error);
    if (r < 0)
        return r;

    client_catch_signals(true);
    r = capture_request(run, error);
    if (r >= 0)
        r = capture_follow(run, error);
    progress_clear();
    client_catch_signals(destination->output.temporary);

    if (r >= 0)
        r = destination_finish(destination, run->options.sampling.compress, error);
    if (r < 0 && perf_summary_read(destination->journal_fd, &summary) >= 0 && summary.n_samples > 0)
        destination_keep_journal(destination, error);
    return r;
}

static void capture_run_done(CaptureRun *run) {
    client_done(&run->client);
    sampling_options_done(&run->options);
    destination_done(&run->destination);
}

int command_capture(int argc, char **argv) {
    _cleanup_(capture_run_done) CaptureRun run = {CLIENT_INIT, .destination = DESTINATION_INIT};
    Error error;

    int status = capture_parse(&run, argc, argv);
    if (status >= 0)
        return status;
    if (capture_run(&run, &error) < 0)
        return command_fail(&error);

    destination_report(&run.destination, &run.options.sampling);
    return EXIT_SUCCESS;
}
